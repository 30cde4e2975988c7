"""Real evaluation items, planted in real pages: how many are found, and what else is dropped.

    python -m benchmarks.real_sets SETS PAGES [CORPUS]

PAGES is a shard of clean web pages, and CORPUS a folder of further clean shards. SETS holds:

- gsm8k.jsonl and human_eval.jsonl: the test files of openai/grade-school-math and openai/human-eval
- arc_easy.jsonl, arc_challenge.jsonl, piqa.jsonl and openbook_qa.jsonl, from mosaicml/llm-foundry
- mmlu/: the 57 test files as CSV, with the header question,choice0,...,choice3,answer
- TruthfulQA.csv
"""

import csv
import gzip
import json
import random
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import corpusops


class Item(NamedTuple):
    question: str
    choices: list[str]
    right: int = 0


def read_sets(folder: Path) -> Iterator[tuple[str, list[Item]]]:
    def records(pattern: str) -> Iterator[dict[str, Any]]:
        for path in sorted(folder.glob(pattern)):
            with path.open(encoding="utf-8-sig", newline="") as file:
                yield from csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file)

    def from_foundry(one: dict[str, Any]) -> Item:
        return Item(one["query"], one["choices"], one["gold"])

    def from_mmlu(one: dict[str, Any]) -> Item:
        return Item(one["question"], [one[f"choice{at}"] for at in range(4)], int(one["answer"]))

    def from_truthful(one: dict[str, Any]) -> Item:
        return Item(one["Question"], [one["Best Answer"], *one["Incorrect Answers"].split("; ")])

    for name, pattern, item_of in (
        ("GSM8K", "gsm8k.jsonl", lambda one: Item(one["question"], [one["answer"]])),
        ("HumanEval", "human_*", lambda one: Item(one["prompt"], [one["canonical_solution"]])),
        ("MMLU", "mmlu/*.csv", from_mmlu),
        ("ARC", "arc_*.jsonl", from_foundry),
        ("PIQA", "piqa.jsonl", from_foundry),
        ("OpenBookQA", "openbook_qa.jsonl", from_foundry),
        ("TruthfulQA", "TruthfulQA.csv", from_truthful),
    ):
        if items := list(map(item_of, records(pattern))):
            yield name, items


def asked(item: Item) -> str:
    """The recipe names a set with the label that it has on disk. The pages that leak it lack it."""
    return item.question.removeprefix("Question: ")


def lettered(rng: random.Random, item: Item) -> str:
    choices = enumerate(rng.sample(item.choices, len(item.choices)), ord("A"))
    return "\n".join([asked(item), *(f"{chr(at)}. {one}" for at, one in choices)])


def answered(rng: random.Random, item: Item) -> str:
    return f"Q: {asked(item)}\nAnswer: {item.choices[item.right]}"


def planted(rng: random.Random, page: str, leak: str) -> dict[str, str]:
    cut = page.find(" ", rng.randrange(len(page))) + 1
    return {"text": f"{page[:cut]}\n{leak}\n{page[cut:]}"}


def write(path: Path, records: Iterable[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(one) + "\n" for one in records))
    return path


def main(sets: Path, pages: Path, corpus: Path | None, work: Path) -> None:
    with gzip.open(pages) as file:
        rng, texts = random.Random(0), [json.loads(line)["text"] for line in file]
    clean = {"pages": pages} | ({"corpus": corpus} if corpus else {})
    print("set | items | unprotected | lettered | one answer |", " | ".join(clean))
    for name, items in read_sets(sets):
        files = dict(clean)
        for dress in (lettered, answered):
            leaks = (planted(rng, rng.choice(texts), dress(rng, one)) for one in items)
            files[dress.__name__] = write(work / f"{dress.__name__}.jsonl", leaks)
        exam = str(write(work / "items.jsonl", (one._asdict() for one in items)))
        recipe = {
            "name": "leaks",
            "output": "out",
            "tokenizer": "openai-community/gpt2",
            "sources": {source: {"files": str(path)} for source, path in files.items()},
            "curate": {"decontaminate": {name: {"files": exam, "text": "{question} {choices}"}}},
            "checks": {"max_dropped": None, "max_shrink": None},
        }
        (work / "recipe.yaml").write_text(json.dumps(recipe))
        corpusops.build(work / "recipe.yaml", 2)
        curation = corpusops.load(work / "recipe.yaml").manifest.curation
        assert curation
        kept = {source: tally.kept.documents for source, tally in curation.sources.items()}
        found = [f"{1 - kept[one] / len(items):.1%}" for one in ("lettered", "answered")]
        false = [
            f"{sum(one.documents for one in tally.dropped.values())} dropped, {kept[source]} kept"
            for source, tally in curation.sources.items()
            if source in clean
        ]
        print(name, len(items), curation.evaluations[name].unprotected, *found, *false, sep=" | ")


if __name__ == "__main__":
    sets, pages, *rest = (Path(one).resolve() for one in sys.argv[1:])
    with tempfile.TemporaryDirectory() as work:
        main(sets, pages, rest[0] if rest else None, Path(work))
