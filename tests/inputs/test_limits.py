"""Input at and past the stated limits, in a process whose memory is capped."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import pyzstd

import corpusops
from benchmarks.harness import CORPUSOPS
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.framing import CHUNK_BYTES, CHUNK_RECORDS
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.loading import make_source
from corpusops.tokenizer.library import load_library
from tests.helpers import GPT2, write_recipe, write_shard
from tests.inputs.building import arrow, build_capped, line, parquet, rejects


@pytest.mark.ci
def test_a_5_gb_line_in_a_small_file_is_rejected_and_its_neighbours_kept(tmp_path):
    middle = pyzstd.compress(b"a" * 50_000_000) * 100
    (tmp_path / "in").mkdir()
    ends = [pyzstd.compress(one) for one in (line("a") + b'{"text": "', b'"}\n' + line("b"))]
    (tmp_path / "in" / "a.jsonl.zst").write_bytes(middle.join(ends))
    done = build_capped(write_recipe(tmp_path, max_rejected=0.5))
    assert json.loads(done.stdout)["documents"] == 2, done.stderr
    assert rejects(tmp_path) == [("a.jsonl.zst", 2, 14, "longer than 256 MiB")]


@pytest.mark.ci
def test_a_layout_of_a_trillion_shards_is_refused(tmp_path):
    sources = {"web": {"template": "c{0}/s{1}.jsonl", "layout": [10**6, 10**6]}}
    done = build_capped(write_recipe(tmp_path, sources=sources))
    assert done.stderr.startswith("Error: The layout [1000000, 1000000] makes more shards")


@pytest.mark.ci
def test_a_line_of_nothing_but_brackets_is_rejected(tmp_path):
    write_shard(tmp_path / "in" / "a.jsonl.zst", line("a") + b"[" * 200_000_000)
    done = build_capped(write_recipe(tmp_path, max_rejected=0.5))
    assert json.loads(done.stdout)["rejected"] == 1, done.stderr


@pytest.mark.ci
def test_a_64_mb_document_among_short_ones_has_the_ids_of_encoding_it_whole(tmp_path):
    texts = ["before", "The café kept its light on,\n  and 12 rivers ran by. " * 1_210_000, "after"]
    write_shard(tmp_path / "in" / "a.jsonl", b"".join(map(line, texts)))
    blocks = {"size": 64, "mode": "eos"}
    corpusops.build(write_recipe(tmp_path, tokenizer=GPT2, blocks=blocks, segment_bytes=2**23), 2)
    data = corpusops.load(tmp_path / "out")
    (stored,) = (tmp_path / "out" / "data" / "tokenizers").iterdir()
    tokenizer = load_library(stored.read_bytes())
    for at, text in enumerate(texts):
        (ids,) = tokenizer.encode([text])
        assert np.array_equal(data["train"][at], np.append(ids, 50256))


PEAK = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@pytest.mark.ci
def test_memory_does_not_grow_with_a_row_group(tmp_path):
    def peak(rows):
        folder = tmp_path / str(rows)
        table = parquet({"text": pa.array(np.arange(rows)).cast(pa.string())}, row_group_size=rows)
        write_shard(folder / "in" / "a.parquet", table)
        recipe = write_recipe(folder, segment_bytes=2**22, index_documents=100_000)
        # A process counts the memory of the one that started it, so a small one stands between.
        command = [sys.executable, "-c", PEAK, *CORPUSOPS, "build", recipe, "--workers", "1"]
        return int(subprocess.check_output(command).split()[-1]) / 1024

    assert peak(2_000_000) < peak(400_000) + 60


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.arrow"])
def test_a_chunk_of_tiny_records_has_a_bounded_number(tmp_path, name):
    content = arrow({"text": ["x"] * 150_000}) if name == "a.arrow" else "x\n" * 150_000
    source = make_source({"files": write_shard(tmp_path / name, content)})
    with open_shard(list_shards("web", source)[0], source) as reader:
        lines = [chunk.lines for chunk in reader.chunks()]
    assert sum(lines) == 150_000
    assert max(lines) <= CHUNK_RECORDS


LONG = "x" * 100_000
SWOLLEN = {
    "skewed": lambda: pa.array(["a"] * 20_000 + [LONG + str(at) for at in range(200)]),
    "dictionary-encoded": lambda: pa.array([LONG] * 200),
    "categorical": lambda: pa.DictionaryArray.from_arrays([0] * 200, [LONG]),
}


@pytest.mark.parametrize("form", SWOLLEN)
def test_parquet_comes_in_small_batches_whatever_its_footer_suggests(tmp_path, form):
    column = SWOLLEN[form]()
    write_shard(tmp_path / "a.parquet", parquet({"text": column}))
    source = make_source({"files": tmp_path})
    with open_shard(list_shards("web", source)[0], source) as reader:
        batches = [list(map(len, reader.texts(rows).texts)) for rows in reader.chunks()]
    assert sum(map(len, batches)) == len(column)
    assert max(map(sum, batches)) < 3 * CHUNK_BYTES
