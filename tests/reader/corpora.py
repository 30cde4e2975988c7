"""Small real datasets, and what their blocks should be, worked out the slow and plain way."""

import random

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
