"""Stretch a few real web pages to a corpus: python -m benchmarks.make_pages PAGES CORPUS OUT

PAGES is a file of JSON lines with `text`. They come first as they are, and then again and again
with half of their long lower-case words replaced by words of CORPUS. So the rules judge them much
as they judge the pages, and dedup finds few of them alike. But their sentences and rare words do
repeat, which flatters a tokenizer's cache. With a real crawl at hand, use that.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyzstd

from benchmarks.evaluations import first_texts

SHARDS = 16


def rounds(pages: list[str], vocabulary: list[str]) -> Iterator[list[str]]:
    yield pages
    pieces = pc.split_pattern(pa.array(pages), " ")
    words = pa.concat_arrays([pieces.values, pa.array(vocabulary)])
    places = np.flatnonzero(pc.match_substring_regex(pieces.values, "^[a-z]{5,}$"))
    rng = np.random.default_rng(0)
    while True:
        taken, changed = np.arange(len(pieces.values)), places[rng.random(len(places)) < 0.5]
        taken[changed] = rng.integers(len(taken), len(words), len(changed))
        again = pa.ListArray.from_arrays(pieces.offsets, words.take(taken))
        yield pc.binary_join(again, " ").to_pylist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pages", "corpus", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--mb", type=int, default=1600)
    args = parser.parse_args()
    pages = [json.loads(line)["text"] for line in args.pages.read_bytes().splitlines()]
    random.Random(0).shuffle(pages)
    vocabulary = re.findall(r"(?<= )[a-z]{5,}(?= )", " ".join(first_texts(args.corpus, 10_000)))
    texts = enumerate(text for one in rounds(pages, vocabulary) for text in one)
    args.out.mkdir(parents=True)
    for shard in range(SHARDS):
        with pyzstd.open(args.out / f"{shard:02}.jsonl.zst", "wb") as file:
            while file.tell() < args.mb * 10**6 / SHARDS:
                number, text = next(texts)
                record = json.dumps({"id": str(number), "text": text}, ensure_ascii=False)
                file.write(record.encode() + b"\n")


if __name__ == "__main__":
    main()
