"""Near dedup against brute force, on edited copies of five kinds of text.

The reference shares no code with the package. It follows docs/reference/duplicates.md, and
compares each document with every earlier one that the build kept, so that one miss is counted once.
"""

import json
import random
import re
import shutil
import sysconfig
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyzstd

import corpusops
from benchmarks.builds import build, write_recipe
from benchmarks.harness import Bench, Row

THRESHOLD, ORIGINALS, COPIES = 0.8, 500, 1500
TARGETS = {0.05: 97, 0.1: 99.9}
"""The percentage to find of the documents that are this far above the threshold."""

_UNSPACED = "\u3041-\u3096\u30a1-\u30fa\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_WORD_OR_SYMBOL = re.compile(rf"{_WORD.pattern}|\S")


class Shingles(NamedTuple):
    plain: set[int]
    with_symbols: set[int]
    """Empty unless the text is over a quarter symbols."""


def run(bench: Bench) -> Iterator[Row]:
    rng = random.Random(0)
    for kind, originals in _originals(bench, rng).items():
        texts = _with_copies(originals, rng)
        yield from _judged(kind, texts, _twins(bench, texts))


def _originals(bench: Bench, rng: random.Random) -> dict[str, list[str]]:
    with pyzstd.open(min(bench.corpus.rglob("*.zst"))) as file:
        texts = (json.loads(line)["text"] for line in file)
        pages = list(islice(filter(_WORD.search, texts), ORIGINALS))
    words = _WORD.findall(" ".join(pages))

    def passage(length: int) -> str:
        start = rng.randrange(len(words) - length)
        return " ".join(words[start : start + length])

    library = Path(sysconfig.get_path("stdlib"))
    modules = sorted([*library.glob("*.py"), *library.glob("[a-z]*/[a-z]*.py")])
    code = [path.read_text("utf-8", "replace")[:6000] for path in modules]
    templates = [passage(300) for _ in range(3)]
    # Made up, with a few characters far more common than the others, as in real text.
    characters = [chr(point) for point in [*range(0x3041, 0x3094), *range(0x4E00, 0x5A00)]]
    weights = [1 / rank for rank in range(1, len(characters) + 1)]

    def sentence() -> str:
        return "".join(rng.choices(characters, weights, k=rng.randint(8, 30))) + "。"

    return {
        "pages": pages,
        "code": list(islice(filter(_WORD.search, code), ORIGINALS)),
        "short lines": [passage(rng.randint(5, 40)) for _ in range(ORIGINALS)],
        "templates": [
            f"{rng.choice(templates)}\n{passage(rng.randint(30, 90))}" for _ in range(ORIGINALS)
        ],
        "CJK": ["".join(sentence() for _ in range(rng.randint(2, 30))) for _ in range(ORIGINALS)],
    }


def _with_copies(originals: list[str], rng: random.Random) -> list[str]:
    """Shuffled, so that a copy may come before its original. No two texts are equal."""
    texts = dict.fromkeys(originals)
    wanted = len(texts) + COPIES
    while len(texts) < wanted:
        text, other = rng.choices(originals, k=2)
        spare = _WORD.findall(other)
        spans = [word.span() for word in _WORD.finditer(text)]
        # An edit touches five shingles, so this gives similarities from about 0.5 to 1.
        edits = rng.sample(spans, round(len(spans) * 0.07 * rng.random() ** 2))
        for start, stop in sorted(edits, reverse=True):
            new = rng.choice(spare)
            text = text[:start] + rng.choice(["", new, f"{new} {text[start:stop]}"]) + text[stop:]
        texts[f"{text} {' '.join(rng.choices(spare, k=rng.randint(0, 2)))}"] = None
    return rng.sample(list(texts), len(texts))


def _twins(bench: Bench, texts: list[str]) -> dict[int, int]:
    """The number of each document that a build drops, and that of its twin."""
    shard, out = bench.work / "texts.jsonl", bench.work / "out"
    shard.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    shutil.rmtree(out, ignore_errors=True)
    curate = {"dedup": {"mode": "near", "threshold": THRESHOLD}}
    build(write_recipe(bench, shard, curate=curate, splits={"train": 1}), workers=1)
    query = "select line - 1, match_line - 1 from documents where dropped is not null"
    return dict(corpusops.load(out).sql(query).to_numpy().tolist())


def _judged(kind: str, texts: list[str], twins: dict[int, int]) -> Iterator[Row]:
    shingles = [_shingles(text) for text in texts]
    wrong = sum(
        twin in twins or twin > one or _similarity(shingles[one], shingles[twin]) < THRESHOLD
        for one, twin in twins.items()
    )
    detail = f"of {len(twins):,} drops in {len(texts):,} documents"
    yield Row(f"{kind}: dropped under the threshold", wrong, "documents", detail, ("<=", 0))
    best = list(_best_similarities(shingles, twins))
    for margin, target in TARGETS.items():
        bound = round(THRESHOLD + margin, 2)
        due = {one for one, similarity in enumerate(best) if similarity >= bound}
        found = len(due & twins.keys())
        label, detail = f"{kind}: found at {bound} or more", f"{found:,} of {len(due):,}"
        yield Row(label, 100 * found / len(due), "%", detail, (">=", target))


def _best_similarities(shingles: list[Shingles], twins: dict[int, int]) -> Iterator[float]:
    """Of each document with the kept ones before it, or 0 if none reaches the threshold."""
    holders: defaultdict[int, array[int]] = defaultdict(lambda: array("i"))
    sizes = np.array([len(one.plain) for one in shingles])
    for number, own in enumerate(shingles):
        met = np.frombuffer(b"".join(holders[shingle] for shingle in own.plain), np.intc)
        shared = np.bincount(met, minlength=len(shingles))
        near = np.flatnonzero(shared / np.maximum(sizes + sizes[number] - shared, 1) >= THRESHOLD)
        yield max((_similarity(own, shingles[other]) for other in near), default=0)
        if number not in twins:
            for shingle in own.plain:
                holders[shingle].append(number)


def _shingles(text: str) -> Shingles:
    def of(words: list[str]) -> set[int]:
        return {hash(tuple(words[at : at + 5])) for at in range(len(words) - 4)}

    text = unicodedata.normalize("NFKC", text).casefold()
    words, with_symbols = _WORD.findall(text), _WORD_OR_SYMBOL.findall(text)
    return Shingles(of(words), of(with_symbols if len(words) < 0.75 * len(with_symbols) else []))


def _similarity(one: Shingles, other: Shingles) -> float:
    def jaccard(first: set[int], second: set[int]) -> float:
        return len(first & second) / max(len(first | second), 1)

    plain = jaccard(one.plain, other.plain)
    if one.with_symbols and other.with_symbols:
        return min(plain, jaccard(one.with_symbols, other.with_symbols))
    return plain
