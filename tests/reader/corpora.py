"""Small real datasets, and what their blocks should be, worked out the slow and plain way."""

import random
from collections import Counter
from itertools import islice

import numpy as np

import corpusops
from tests.helpers import ALPHABET, char_ids, write_recipe, write_shard

MODES = ["none", "complete", "complete_doc", "eos", "best_fit"]
LETTERS = [one for one in ALPHABET if one.isalnum()]


def texts_of(lengths, seed=0):
    rng = random.Random(seed)
    return ["".join(rng.choices(LETTERS, k=length)) for length in lengths]


def build(folder, texts, mode="none", size=8, **settings):
    """One shard of `texts`, all in train and empty ones kept, unless `splits` are given."""
    records = [{"id": f"d{at}", "text": text} for at, text in enumerate(texts)]
    write_shard(folder / "in" / "a.jsonl", records)
    fixed = {} if "splits" in settings else {"split": "train", "keep_empty": True}
    settings = {"sources": {"web": {"files": "in", **fixed}}} | settings
    recipe = write_recipe(folder, blocks={"size": size, "mode": mode}, **settings)
    corpusops.build(recipe, workers=1)
    return corpusops.load(recipe)


def scattered(folder, mode="none", size=16, count=150, longest=40, **settings):
    """A dataset of two hashed splits, many segments and several index shards, and its texts."""
    rng = random.Random(1)
    texts = texts_of([rng.randint(1, longest) for _ in range(count)])
    layout = {"splits": {"train": 3, "test": 1}, "segment_bytes": 700, "index_documents": 40}
    return build(folder, texts, mode, size, **layout | settings), texts


def documents_of(data, split, texts):
    """The tokens of each of a split's documents, from the texts that went in."""
    return [char_ids([texts[line - 1]]) for line in data.documents(split)["line"]]


def greedy(lengths, size, separator=None):
    """The token ranges of mode `complete`, or of `complete_doc` given a separator's length."""
    blocks, start, at = [], 0, 0
    for length in lengths:
        if at > start and (length == separator or (length and at + length - start > size)):
            blocks.append((start, at))
            start = at
        at += length
        if length == separator:
            start = at
    return blocks + [(start, at)] * (at > start)


def take(batches, count):
    """The next batches, as plain lists."""
    return [{key: rows.tolist() for key, rows in one.items()} for one in islice(batches, count)]


def check_tiling(data, split, documents):
    """Every token is in exactly one block, where `trace` says, by every way of reading."""
    blocks, seen = data[split], Counter()
    listed = [blocks[at].tolist() for at in range(len(blocks))]
    for at, (block, trace) in enumerate(
        zip(listed, blocks.trace_many(range(len(blocks))), strict=True)
    ):
        parts = [range(one.skipped, one.skipped + one.stop - one.start) for one in trace]
        places = [(one.document, k) for one, part in zip(trace, parts, strict=True) for k in part]
        assert block == [documents[document][k] for document, k in places] != []
        assert blocks.positions(at).tolist() == [k for part in parts for k in range(len(part))]
        seen.update(places)
    empty = data.manifest.tokenizer.special_tokens
    dropped = [
        len(one) == empty and data.manifest.settings.mode == "complete_doc" for one in documents
    ]
    assert seen == Counter(
        (at, k) for at, one in enumerate(documents) if not dropped[at] for k in range(len(one))
    )
    assert data.manifest.splits[split].stats.separators == sum(dropped)
    assert [block.tolist() for block in blocks] == listed
    assert blocks.sizes.tolist() == list(map(len, listed))
    backwards = blocks.read(np.arange(len(blocks))[::-1])
    assert backwards.tokens.tolist() == [token for block in listed[::-1] for token in block]
