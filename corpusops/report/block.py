"""The block browser: a block's text, document by document, with where each came from."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from corpusops.formats.version import Manifest
from corpusops.reader.blocks import Traced
from corpusops.reader.dataset import Dataset
from corpusops.reader.index.tokens import Mask, Tokens
from corpusops.report.corpus import Corpus, corpus_of
from corpusops.report.decoding import CONTEXT, Decoded, decode_stretch
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.report.standing import standing_of
from corpusops.report.version import largest_split
from corpusops.store.store import Store

MAX_TOKENS = 2**18
"""A longer block is not decoded: the work falls on a server that others need."""
DOCUMENTS = 100


class Stretch(NamedTuple):
    """Consecutive tokens of a document that are shown alike."""

    role: str | None
    """`BOS`, `EOS` or `control`. These stand apart, so that no text can pass for them."""
    loss: bool
    decoded: Decoded


def block_page(
    store: Store, manifest: Manifest, split: str | None = None, number: int = 0, page: int = 1
) -> str:
    """`split` is one of the manifest's. A number past its end gives its last block."""
    split = split or largest_split(manifest)
    count = manifest.splits[split].num_examples
    asked, number = number, max(min(number, count - 1), 0)
    corpus = corpus_of(store, manifest)
    data = corpus.data
    size = int(data[split].sizes_of([number])[0]) if count else 0
    part, passages, loss = None, [], None
    if 0 < size <= MAX_TOKENS:
        mask, part = data[split].mask(number), part_of(data[split].trace(number), page, DOCUMENTS)
        tokens = _with_context(data, split, part.rows)
        passages = [
            (place, _stretches(corpus, place, own, mask[place.start : place.stop]))
            for place, own in zip(part.rows, tokens, strict=True)
        ]
        loss = int(mask.sum()) if data.masked else None
    return render(
        "block.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        split=split,
        count=count,
        asked=asked,
        number=number,
        size=size,
        loss=loss,
        part=part,
        passages=passages,
    )


def _with_context(data: Dataset, split: str, places: Sequence[Traced]) -> list[Tokens]:
    """Each document's tokens in the block, and up to CONTEXT more on each side."""
    index = data.index(split)
    firsts, ends = index.bounds(np.array([one.document for one in places]))
    starts = firsts + np.array([one.skipped for one in places])
    stops = starts + np.array([one.stop - one.start for one in places])
    starts, stops = np.maximum(starts - CONTEXT, firsts), np.minimum(stops + CONTEXT, ends)
    return np.split(index.read(starts, stops), np.cumsum(stops - starts)[:-1])


def _stretches(corpus: Corpus, place: Traced, tokens: Tokens, mask: Mask) -> list[Stretch]:
    data = corpus.data
    tokenizer, size, lead = data.manifest.tokenizer, len(mask), min(place.skipped, CONTEXT)
    controls = np.flatnonzero(np.isin(tokens[lead : lead + size], corpus.controls))
    roles = dict.fromkeys(controls.tolist(), "control")
    # A conversation has them only where its template does.
    if place.skipped == 0 and tokens[0] == tokenizer.bos:
        roles[0] = "BOS"
    if place.skipped + size == place.num_tokens and tokens[-1] == tokenizer.eos:
        roles[size - 1] = "EOS"
    flips = (np.flatnonzero(np.diff(mask)) + 1).tolist()
    edges = sorted({0, size, *flips, *roles, *(at + 1 for at in roles)})
    return [
        Stretch(
            roles.get(a), bool(mask[a]), decode_stretch(data.decode, tokens, lead + a, lead + b)
        )
        for a, b in pairwise(edges)
    ]
