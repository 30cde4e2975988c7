"""What is noted of a stored version. Only names of the manual are used here, so that the release
that stored it can run this too."""

import hashlib
import json
from itertools import islice
from pathlib import Path

import corpusops

HERE = Path(__file__).parent
BUCKET = "gs://bucket"
DAYS = ("2026-12-01", "2026-12-02")
TRACED = ("source", "shard", "line", "offset", "id", "start", "stop", "document", "skipped")


def put_inputs(bucket, files):
    """Always with the same generations, which are part of a checkpoint's key."""
    bucket.configure(generations=iter(range(1, 10**9)))
    for name in sorted(files):
        bucket.put(name, files[name])


def loader_of(data):
    return corpusops.Loader(data["train"], batch_size=3, seed=7)


def digest_of_batches(loader):
    batches = [{key: one[key].tolist() for key in sorted(one)} for one in islice(loader, 4)]
    return _digest(batches)


def as_read(dataset):
    """What a trainer gets of a version."""
    data = corpusops.load(dataset)
    columns = ["source", "shard", "line", "offset", "id", "num_tokens"]
    return {
        "blocks": _each_split(data, lambda blocks, at: blocks[at].tolist()),
        "batches": digest_of_batches(loader_of(data)),
        "documents": _digest(data.documents("all")[columns].to_csv(index=False)),
    }


def as_traced(dataset):
    """Which tokens of each block carry loss, and where they came from."""

    def trace(blocks, at):
        return [[getattr(one, name) for name in TRACED] for one in blocks.trace(at)]

    data = corpusops.load(dataset)
    masks = _each_split(data, lambda blocks, at: blocks.mask(at).tolist())
    return {"masks": masks, "traces": _each_split(data, trace)}


def _each_split(data, read):
    splits = {name: data[name] for name in data.splits}
    return {
        name: _digest([read(blocks, at) for at in range(len(blocks))])
        for name, blocks in splits.items()
    }


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
