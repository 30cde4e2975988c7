"""What must hold however large a dataset is, and what reading must not import."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import corpusops
from corpusops.formats.arrays import DOCUMENT
from corpusops.formats.file import File
from corpusops.formats.version import Counts, Segment, ShardSegments
from corpusops.formats.work import IndexedSegment, IndexJob
from corpusops.reader.index.local_files import MappedFiles
from corpusops.recipe.loading import load_recipe
from corpusops.stages.block.indexing import index_segments
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.publish.manifests import compose
from corpusops.stages.publish.publishing import write_version
from tests.helpers import write_recipe, write_shard
from tests.reader.corpora import MODES, build, texts_of

LENGTHS = [2**31 + 1, 2**32 - 1, 5]
TAIL = [11, 12, 13, 14, 15]


def sparse_dataset(folder, mode, size):
    """Two index shards of one segment each, with documents of LENGTHS: all 0 but for TAIL."""
    write_shard(folder / "in/a.jsonl", [{"text": "a"}])
    recipe = write_recipe(folder, blocks={"size": size, "mode": mode})
    planned = make_plan(load_recipe(recipe), Options(1))
    store, plan, total = planned.store, planned.plan, sum(LENGTHS)
    rows = np.zeros(3, DOCUMENT)
    rows["num_tokens"], rows["line"] = LENGTHS, range(3)
    documents = store.put("documents", rows.tobytes() + b"[null,null,null]")
    with open(store.location("sparse.bin"), "wb") as file:
        file.seek(2 * (total - len(TAIL)))
        file.write(np.array(TAIL, "<u2").tobytes())
    counts = Counts(records=3, documents=3, tokens=total)
    segment = Segment(0, 1, 3, counts, File("sparse.bin", "", 2 * total), documents)
    job = IndexJob([IndexedSegment(documents, 3, {"train": 1.0})], mode, size, 1)
    index = index_segments(store, job)
    shards = [ShardSegments("web", "a.jsonl", [segment, segment])]
    manifest, splits = compose(plan, shards, [index, index])
    write_version(store, manifest, shards, splits, {})
    return corpusops.load(recipe, manifest.version)


@pytest.mark.parametrize("mode", MODES)
def test_offsets_hold_past_four_billion_tokens(tmp_path, mode):
    data = sparse_dataset(tmp_path, mode, 2**16)
    blocks = data["train"]
    assert blocks.sizes.sum() == data.splits["train"].num_tokens == 2 * sum(LENGTHS)
    assert data.read_documents("train", [5, 2]).tokens.tolist() == TAIL * 2
    last = len(blocks) - 1
    (traced,) = (one for one in blocks.trace(last) if one.document == 5)
    assert traced.line == 6
    assert blocks[last][traced.start : traced.stop].tolist() == TAIL
    assert blocks.read([last]).tokens[traced.start : traced.stop].tolist() == TAIL
    assert blocks.positions(last)[traced.start : traced.stop].tolist() == list(range(5))


def test_a_block_deep_in_a_huge_document_reads_only_itself(tmp_path):
    data = sparse_dataset(tmp_path, "none", 8)
    blocks, at = data["train"], (sum(LENGTHS) - 10) // 8
    assert blocks.trace(at)[0].skipped == at * 8 - LENGTHS[0]
    assert [one.tolist() for one in blocks.targets(at)] == [[0] * 8] * 3
    assert next(iter(corpusops.Loader(blocks, 4)))["input_ids"].shape == (4, 8)
    batches = data.ordered("train", 2, 8, start=sum(LENGTHS) - 6)
    assert [batch.target.T.tolist() for batch in batches] == [[TAIL, TAIL]]


def python(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_reading_keeps_no_file_open_and_gives_its_maps_back(tmp_path):
    def token_maps():
        return Path("/proc/self/maps").read_text().count(f"{tmp_path}/out/data/tokens")

    data = build(tmp_path, texts_of(range(1, 21)), "eos", 64, segment_bytes=30, index_documents=5)
    gc.collect()
    files, spent, blocks = len(os.listdir("/proc/self/fd")), MappedFiles._spent, data["train"]
    assert [len(blocks[at]) for at in range(20)] == list(range(2, 22))
    assert len(os.listdir("/proc/self/fd")) <= files
    assert token_maps() == sum(one.segment.tokens is not None for one in data.segments) > 10
    del data, blocks
    assert (token_maps(), MappedFiles._spent) == (0, spent)


def test_reading_imports_nothing_heavy(tmp_path):
    code = """
import sys, corpusops
data = corpusops.load(sys.argv[1])
blocks, loader = data["train"], corpusops.Loader(data["train[:50%]"], 2)
blocks[0], blocks.trace(0), blocks.targets(0), data.splits["all"], next(iter(loader))
loader.trace(0, text=False), next(data.document_batches("train"))
next(iter(data.ordered("train", 1, 4, boundaries="whitespace")))
heavy = "airflow dask torch tokenizers pandas pyarrow sentencepiece yaml google.cloud.storage"
print([name for name in heavy.split() if name in sys.modules])
"""
    assert python(code, build(tmp_path, texts_of([20] * 3)).address) == "[]"
