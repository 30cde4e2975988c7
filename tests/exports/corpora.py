"""Small datasets whose ids are known from their texts, and plain readers of each layout."""

import csv
import gzip
import random
import struct
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from click.testing import CliRunner

import corpusops
from corpusops.cli.app import app
from corpusops.reader.dataset import Dataset
from corpusops.stages.export.steps import finish_export, plan_export, write_export
from tests.chat.chats import assistant, chat_recipe, records, user
from tests.helpers import ALPHABET, EOS, char_ids, write_recipe, write_shard, write_tokenizer

FORMATS = ["megatron", "datatrove", "olmo", "parquet"]
BLOCK = 16


class Corpus(NamedTuple):
    data: Dataset
    documents: dict[str, list[list[int]]]

    def rows(self, format, split):
        """What an export of a split holds, in source order."""
        if format != "parquet":
            return self.documents[split]
        ids = flat(self.documents[split])
        return [ids[at : at + BLOCK] for at in range(0, len(ids), BLOCK)]


def built(folder, wide=False):
    """Two hashed splits over many segments and several index shards, and an empty third."""
    alphabet = ALPHABET + [chr(0x20000 + at) for at in range(70_000 * wide)]
    ids = {one: at + 3 for at, one in enumerate(alphabet)}
    rng, letters = random.Random(1), [*"abcdefgh", *alphabet[-8:]]
    texts = ["x" + "".join(rng.choices(letters, k=rng.randint(1, 40))) for _ in range(120)]
    write_shard(folder / "in/a.jsonl", [{"id": f"d{n}", "text": t} for n, t in enumerate(texts)])
    write_tokenizer(folder / "chars.json", alphabet)
    recipe = write_recipe(
        folder,
        blocks={"size": BLOCK},
        splits={"train": 3, "validation": 1, "test": 1e-9},
        segment_bytes=1000,
        index_documents=40,
    )
    corpusops.build(recipe, workers=1)
    data = corpusops.load(recipe)
    assert data.dtype.itemsize == (4 if wide else 2)
    lines = {split: data.documents(split)["line"] for split in ("train", "validation")}
    tokens = [[*map(ids.get, text), EOS] for text in texts]
    return Corpus(data, {split: [tokens[n - 1] for n in lines[split]] for split in lines})


def build_chats(folder, loss="assistant", **settings):
    """Chats and plain text in train, and plain text alone in test."""
    talks = [[user("Q" * (n % 5 + 1)), assistant("z" * (n % 9 + 1))] for n in range(20)]
    write_shard(folder / "plain.jsonl", [{"text": f"text {n}"} for n in range(9)])
    write_shard(folder / "test.jsonl", [{"text": "one"}, {"text": "two"}])
    sources = {
        "chats": {"files": "in", "messages": "messages", "loss": loss},
        "plain": {"files": "plain.jsonl"},
        "held": {"files": "test.jsonl", "split": "test"},
    }
    options = {"blocks": {"size": 128}, "splits": {"train": 1}, "segment_bytes": 600, **settings}
    corpusops.build(recipe := chat_recipe(folder, records(*talks), sources=sources, **options), 1)
    return corpusops.load(recipe)


def learned(ids):
    """The mask of one document of `build_chats`: all of a text, or a chat from its first z on."""
    answer = char_ids(["z"])[0]
    first = ids.index(answer) if answer in ids else 0
    return [at >= first for at in range(len(ids))]


def export(data, format, to, **options):
    address = data.address if isinstance(data, Dataset) else data
    planned = plan_export(address, format, to, **options)
    if planned.pending:
        write_export(planned.dataset, planned.location)
    return finish_export(planned.dataset, planned.location)


def invoke(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def flat(lists):
    return [one for some in lists for one in some]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def parts_of(result, split, dtype="<u2"):
    """The rows of each part."""
    ending, read = _READERS[result.format]
    paths = sorted(Path(result.location, split).glob(f"*{ending}"))
    return [read(path, np.dtype(dtype)) for path in paths]


def csv_rows(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.reader(file, strict=True))


def _megatron(path, dtype):
    index = path.with_suffix(".idx").read_bytes()
    magic, version, code, count, boundaries = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, code) == (b"MMIDIDX\0\0", 1, {2: 8, 4: 4}[dtype.itemsize])
    numbers = struct.unpack(f"<{count}i{count}q{boundaries}q", index[34:])
    edges = [0, *accumulate(numbers[:count])]
    assert numbers[count : 2 * count] == tuple(dtype.itemsize * one for one in edges[:-1])
    assert numbers[2 * count :] == tuple(range(count + 1))
    return _cut(path, dtype, edges)


def _datatrove(path, dtype):
    ends = np.fromfile(f"{path}.index", "<u8").tolist()
    name, count, _ = Path(f"{path}.metadata").read_text().split("\n")
    assert (name.split("|")[1:], count) == ([str(dtype.itemsize)], str(ends[-1]))
    return _cut(path, dtype, [0, *ends])


def _olmo(path, dtype):
    spans = [(int(row[0]), int(row[1])) for row in csv_rows(path.with_suffix(".csv.gz"))]
    edges = [0, *(stop for _, stop in spans)]
    assert spans == list(pairwise(edges))
    assert all(start < stop for start, stop in spans)
    return _cut(path, dtype, edges)


def _cut(path, dtype, edges):
    ids = np.fromfile(path, dtype).tolist()
    assert len(ids) == edges[-1] > 0
    return [ids[start:stop] for start, stop in pairwise(edges)]


_READERS = {
    "megatron": (".bin", _megatron),
    "datatrove": (".ds", _datatrove),
    "olmo": (".npy", _olmo),
    "parquet": (".parquet", lambda path, _: pq.read_table(path)["input_ids"].to_pylist()),
}
