"""The datasets in stored.zip, and what is noted of each. Only names of the manual are used here,
so that the release that stored them can run it too."""

import hashlib
import json
from itertools import islice
from pathlib import Path

import corpusops

ARCHIVE = Path(__file__).with_name("stored.zip")
EXPECTED = Path(__file__).with_name("expected.json")
BUCKET = "gs://bucket"

DAYS = ("2026-12-01", "2026-12-02")
COMMON = {
    "tokenizer": f"{BUCKET}/in/chars.json",
    "sources": {
        "web": {"files": f"{BUCKET}/in/web"},
        "book": {"files": f"{BUCKET}/in/book.txt", "document": "paragraph", "split": "test"},
    },
    "splits": {"train": 3, "validation": 1},
    "max_rejected": 0.1,
    "segment_bytes": 2500,
    "index_documents": 30,
}
MODES = ("none", "complete", "complete_doc", "eos", "best_fit")
RECIPES = {
    **{
        mode: COMMON | {"output": f"{BUCKET}/modes", "blocks": {"size": 256, "mode": mode}}
        for mode in MODES
    },
    "daily": {
        "output": f"{BUCKET}/daily",
        "tokenizer": {"name": COMMON["tokenizer"], "bos": "<pad>"},
        "sources": {"web": {"files": f"{BUCKET}/in/days/{{date}}", "since": DAYS[0]}},
        "exports": {"megatron": f"{BUCKET}/exports"},
    },
}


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
    blocks = {name: [data[name][at] for at in range(len(data[name]))] for name in data.splits}
    columns = ["source", "shard", "line", "offset", "id", "num_tokens"]
    return {
        "blocks": {name: _digest([one.tolist() for one in own]) for name, own in blocks.items()},
        "batches": digest_of_batches(loader_of(data)),
        "documents": _digest(data.documents("all")[columns].to_csv(index=False)),
    }


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
