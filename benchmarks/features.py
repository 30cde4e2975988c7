"""Each feature as a recipe or a question, on an input of any size."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv
import pyzstd
from huggingface_hub import snapshot_download

from benchmarks.evaluations import guarding, made_up_set
from benchmarks.harness import Bench
from benchmarks.scored import scored_corpus
from benchmarks.suites.chat import MODEL, TEXT_BYTES, write_chats

Settings = dict[str, object]

SEPARATOR = "<|endoftext|>"
PHRASE = "the quick brown fox"
QUERY = "select metadata.language, dropped, sum(num_tokens) from documents group by all"
CODE = """
import re
def commas(texts): return [text.count(",") for text in texts]
def mask(texts): return [re.sub(r"@\\w+", "@", text) for text in texts]
"""
TRAINER = """
import transformers as t
model = t.GPT2LMHeadModel(t.GPT2Config(n_embd=8, n_layer=1, n_head=1))
arguments = t.TrainingArguments(sys.argv[1] + "/run", num_train_epochs=1, use_cpu=True)
trainer = t.Trainer(model, arguments, train_dataset=loader().trainer_dataset())
for batch in trainer.get_train_dataloader(): pass
"""


@dataclass
class Input:
    """A corpus in the forms that the features take. Each form is written at its first use."""

    bench: Bench

    @cached_property
    def scored(self) -> Path:
        return scored_corpus(self.bench.corpus, self.bench.work / "scored")

    def sources(self, **keys: object) -> Settings:
        """The scored corpus as the sources a and b, each with these keys."""
        return {"sources": {name: {"files": str(self.scored / name)} | keys for name in "ab"}}

    def curated(self, **rules: object) -> Settings:
        return self.sources() | {"curate": rules}

    def filtered(self) -> Settings:
        columns = ["url", "metadata.language"]
        return self.sources(columns=columns, where="metadata.quality > 0.3")

    def coded(self, **keys: object) -> Settings:
        (self.bench.work.parent / "own.py").write_text(CODE)
        return self.sources(**keys)

    def ranked(self) -> Settings:
        mix = {"by": "metadata.language", "shares": {"en": 2, "de": 1}}
        return self.sources(repeat="percentile(metadata.quality) > 0.5") | {"curate": {"mix": mix}}

    def held(self) -> Settings:
        """Fails `max_dropped`."""
        return self.sources(where="num_tokens % 20 = 0")

    def excluding(self) -> Settings:
        with pyzstd.open(min(self.bench.corpus.rglob("*.zst"))) as file:
            ids = [json.loads(line)["id"] for line in islice(file, 0, 10_000, 10)]
        (path := self.bench.work / "takedowns.txt").write_text("\n".join(ids))
        return self.curated(exclude={"files": str(path)})

    def chats(self, most: int = TEXT_BYTES) -> Settings:
        write_chats(self.bench, folder := self.bench.work / "chats", most)
        return {
            "sources": {"chats": {"files": str(folder), "messages": "messages"}},
            "tokenizer": snapshot_download(
                MODEL, allow_patterns=["tokenizer*.json", "config.json"]
            ),
            "blocks": {"size": 8192},
        }

    def converted(
        self, ending: str, write: Callable[[Path, list[str]], None], **keys: object
    ) -> Settings:
        (folder := self.bench.work / ending).mkdir()
        for number, shard in enumerate(sorted(self.bench.corpus.rglob("*.zst"))):
            with pyzstd.open(shard) as file:
                write(folder / f"{number}.{ending}", [json.loads(line)["text"] for line in file])
        return {"sources": {"web": {"files": str(folder)} | keys}}


def _write_separated(path: Path, texts: list[str]) -> None:
    path.write_bytes(SEPARATOR.join(texts).encode())


def _write_csv(path: Path, texts: list[str]) -> None:
    pyarrow.csv.write_csv(_table(texts), path)


def _write_arrow(path: Path, texts: list[str]) -> None:
    """As `save_to_disk` writes it."""
    table = _table(texts)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 1000)


def _table(texts: list[str]) -> pa.Table:
    return pa.table({"id": list(map(str, range(len(texts)))), "text": texts})


class Build(NamedTuple):
    """What the DAG, `corpusops build` and `corpusops.build` all offer."""

    label: str
    settings: Callable[[Input], Settings]
    start: str | None = "built"
    """The stored output that each run begins with a copy of."""
    held: bool = False
    accept: bool = False
    shares: dict[str, int] | None = None
    """Those of a trial."""


BUILDS = {
    "cold": Build("A cold build", lambda _: {}, None),
    "unchanged": Build("No change, with `checks`", Input.sources),
    "hold": Build("A version that is held", Input.held, held=True),
    "accept": Build("Accepting a held version", Input.held, "held", accept=True),
    "where": Build("New `columns`, with `where`", Input.filtered),
    "exclude": Build("`exclude`", Input.excluding),
    "repeat": Build(
        "`repeat`, with a source's own `splits`",
        lambda it: it.sources(repeat=1.5, splits={"train": 99, "test": 1}),
    ),
    "mix": Build("A mix", lambda it: it.curated(mix={"shares": {"a": 2, "b": 1}})),
    "trial": Build(
        "A trial of other shares",
        lambda it: it.curated(mix={"shares": {"a": 2, "b": 1}}),
        shares={"a": 3, "b": 1},
    ),
    "ranked": Build("`percentile`, and a mix by a column", Input.ranked),
    "heuristics": Build("`heuristics`", lambda it: it.sources(scores={"rules": "heuristics"})),
    "function": Build(
        "A score function that counts commas",
        lambda it: it.coded(scores={"commas": "own.py:commas"}),
    ),
    "edit": Build("A cold build with `edit`", lambda it: it.coded(edit="own.py:mask"), None),
    "exact": Build("Exact dedup", lambda it: it.curated(dedup="exact")),
    "near": Build("Near dedup", lambda it: it.curated(dedup="near")),
    "decontaminate": Build(
        "Decontamination against 1,000 items",
        lambda it: it.curated(**guarding(made_up_set(it.bench, 1000))),
    ),
    "exports": Build(
        "A Megatron export", lambda it: it.sources() | {"exports": {"megatron": "out/exports"}}
    ),
    "chat": Build("Chat, of 24 MB at most", Input.chats, None),
    "csv": Build(
        "CSV, joining two fields",
        lambda it: it.converted("csv", _write_csv, text="{id}\n\n{text}"),
        None,
    ),
    "arrow": Build("Arrow", lambda it: it.converted("arrow", _write_arrow), None),
    "separator": Build(
        "Plain text with a `separator`",
        lambda it: it.converted("txt", _write_separated, separator=SEPARATOR),
        None,
    ),
}


class Command(NamedTuple):
    """What has no task in the DAG. It is given an output whose latest version is filtered."""

    label: str
    arguments: list[str] | None
    """`{out}` stands for the output, and `{first}` for its version before the filter."""
    python: str | None = None
    """Code in which `data` is the latest version, and `loader()` makes a Loader of it."""
    environment: str | None = None
    """The peers' environment that the code needs."""


COMMANDS = {
    "sql": Command("`sql` with a `group by`", ["sql", "{out}", QUERY], f"data.sql({QUERY!r})"),
    "find": Command("`find`", ["find", "{out}", PHRASE], f"data.find({PHRASE!r})"),
    "trace": Command(
        "`trace` of ten steps",
        ["trace", "{out}", "--step", "0:10", "--batch-size", "8"],
        "loader().trace(range(10))",
    ),
    "documents": Command("`documents()`", None, "data.documents('train')"),
    "loader": Command("An epoch of the Loader", None, "for batch in loader(): pass"),
    "transformers": Command(
        "The same through `for_transformers`",
        None,
        "for batch in loader(): corpusops.for_transformers(batch)",
    ),
    "trainer": Command(
        "The same through `trainer_dataset()` and Trainer's own DataLoader",
        None,
        TRAINER,
        "transformers",
    ),
    "export": Command(
        "`export --shuffle`",
        ["export", "{out}", "--format", "megatron", "--to", "{out}/exports", "--shuffle", "0"],
    ),
    "text": Command(
        "`export --format jsonl`", ["export", "{out}", "--format", "jsonl", "--to", "{out}/exports"]
    ),
    "erase": Command(
        "`erase --delete`",
        ["erase", "{out}", "--where", "line = 7", "--delete", "--at-most", "9999"],
    ),
    "report": Command("`report`", ["report", "{out}", "-o", "{out}/report.html"]),
    "versions": Command("`versions`", ["versions", "{out}"]),
    "diff": Command("`diff`", ["diff", "{out}@{first}", "{out}"]),
    "verify": Command("`verify`", ["verify", "{out}"]),
    "promote": Command("`promote`", ["promote", "{out}@{first}"]),
    "rename": Command("`rename`", ["rename", "{out}", "renamed"]),
    "gc": Command("`gc --delete`", ["gc", "{out}", "--keep", "1", "--delete"]),
}
