"""The counts on which docs/cluster.md rests its estimate."""

import re

import numpy as np

import corpusops
from corpusops.formats import paths
from tests.helpers import ROOT, make_records, write_recipe, write_shard
from tests.storage.bucket import bucket_fixture  # noqa: F401


def test_requests_and_files_grow_as_the_manual_says(bucket, tmp_path):
    page = (ROOT / "docs/cluster.md").read_text()
    rows = re.findall(r"^\| (?:shard|segment|index shard) \| (\d+) \| (\d+) \|", page, re.MULTILINE)
    settings = {"sources": {"web": {"files": "gs://bucket/in"}}, "output": "gs://bucket/out"}
    settings |= {"segment_bytes": 4096, "splits": {"train": 1, "validation": 1}}
    sizes, costs = [], []
    for shards, records, per_index in [(1, 80, 999), (3, 80, 999), (1, 160, 999), (1, 160, 80)]:
        bucket.reset()
        for one in range(shards):
            shard = write_shard(tmp_path / "shard.jsonl.zst", make_records(records, one))
            bucket.put(f"in/{one}.jsonl.zst", shard.read_bytes())
        recipe = write_recipe(tmp_path, index_documents=per_index, **settings)
        segments = corpusops.build(recipe, workers=1).segments_built
        sizes.append([shards, segments, len(bucket.names(f"out/{paths.JOBS}"))])
        costs.append([len(bucket.requests()), len(bucket.names("out/"))])
    growth = np.diff(sizes, axis=0)
    assert np.linalg.matrix_rank(growth) == 3
    assert (growth @ np.array(rows, int)).tolist() == np.diff(costs, axis=0).tolist()
