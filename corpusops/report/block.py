"""The block browser: a block's text, document by document, with where each came from."""

import time
from functools import lru_cache
from typing import NamedTuple

from corpusops.formats.arrays import Ints
from corpusops.formats.version import Manifest
from corpusops.reader.blocks import Traced
from corpusops.reader.dataset import Dataset
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.report.version import largest_split
from corpusops.store.catalog import read_manifest
from corpusops.store.store import Store

MAX_TOKENS = 2**18
"""A longer block is not decoded: the work falls on a server that others need."""
DOCUMENTS = 100
_KEPT_SECONDS = 300


class Passage(NamedTuple):
    """A document's tokens in one block. BOS and EOS stand apart, so no text can pass for them."""

    place: Traced
    bos: str
    text: str
    eos: str


def block_page(
    store: Store, manifest: Manifest, split: str | None = None, number: int = 0, page: int = 1
) -> str:
    """`split` is one of the manifest's. A number past its end gives its last block."""
    split = split or largest_split(manifest)
    count = manifest.splits[split].num_examples
    asked, number = number, max(min(number, count - 1), 0)
    data = _opened(store, manifest.version, int(time.monotonic() / _KEPT_SECONDS))
    size = int(data[split].sizes_of([number])[0]) if count else 0
    part, passages = None, []
    if 0 < size <= MAX_TOKENS:
        tokens, part = data[split][number], part_of(data[split].trace(number), page, DOCUMENTS)
        passages = [_passage(data, tokens, place) for place in part.rows]
    return render(
        "block.html",
        manifest=manifest,
        split=split,
        count=count,
        asked=asked,
        number=number,
        size=size,
        part=part,
        passages=passages,
    )


@lru_cache(4)
def _opened(store: Store, version: str, period: int) -> Dataset:
    """Kept, as the tokenizer and the shard list take longer than a block. A new `period` opens
    it again, and so sees files that were repaired."""
    return Dataset(store, read_manifest(store, version))


def _passage(data: Dataset, block: Ints, place: Traced) -> Passage:
    tokenizer, tokens = data.manifest.tokenizer, block[place.start : place.stop]
    begins, ends = place.skipped == 0, place.skipped + len(tokens) == place.num_tokens
    start = int(begins and tokenizer.bos is not None)
    stop = len(tokens) - (ends and tokenizer.eos is not None)
    return Passage(place, *map(data.decode, (tokens[:start], tokens[start:stop], tokens[stop:])))
