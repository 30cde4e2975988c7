"""Builds whose sources, tokenizer and output are all in a bucket, against the same on disk."""

import json
import multiprocessing
import os
import signal
import time
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusops
from corpusops.errors import InputError, RecipeError
from corpusops.formats import paths
from corpusops.formats.work import Live
from corpusops.recipe.loading import load_recipe
from corpusops.runner.build import run_stages
from corpusops.stages.ingest.worker import ingest
from corpusops.stages.plan.freezing import Options, make_plan
from corpusops.stages.publish.publishing import publish
from corpusops.storage import stream
from corpusops.store import liveness
from corpusops.store.store import Store
from tests.helpers import (
    COMPRESSORS,
    doc_code,
    make_records,
    run_cli,
    tokens_of,
    write_recipe,
    write_shard,
    write_tokenizer,
)

OUT = "gs://bucket/out"
SETTINGS = {"segment_bytes": 3500, "splits": {"train": 4, "validation": 1}}


def sources(root):
    return {"web": {"files": f"{root}/web"}, "book": {"files": f"{root}/book.txt"}}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A folder with shards of every format in `in`, and the result of building them there."""
    folder = tmp_path_factory.mktemp("local")
    for seed, ending in enumerate(("jsonl.zst", "jsonl.gz", "jsonl")):
        write_shard(folder / f"in/web/s{seed}.{ending}", make_records(60, seed))
    write_shard(folder / "in/web/empty.jsonl", b"")
    pq.write_table(pa.Table.from_pylist(make_records(90, 3)), folder / "in/web/s3.parquet", 30)
    write_shard(folder / "in/book.txt", "\n".join(one["text"] for one in make_records(60, 4)))
    write_tokenizer(folder / "in/tokenizer.json")
    recipe = write_recipe(folder, sources=sources("in"), tokenizer="in", **SETTINGS)
    return folder, corpusops.build(recipe, workers=1)


@pytest.fixture
def recipe(local, bucket, tmp_path):
    root = bucket.put_folder(local[0] / "in", "in")
    return write_recipe(tmp_path, sources=sources(root), tokenizer=root, output=OUT, **SETTINGS)


def assert_as_local(result, local, bucket):
    folder, expected = local
    assert (result.version, result.splits) == (expected.version, expected.splits)
    stored = bucket.contents("out/")
    for path in [*folder.glob("out/data/*/*"), *folder.glob("out/versions/**/*.json")]:
        assert stored[str(path.relative_to(folder))] == path.read_bytes()


@pytest.mark.parametrize("workers", [1, pytest.param(9, marks=pytest.mark.ci)])
def test_a_bucket_gives_the_local_version(recipe, local, bucket, workers):
    assert_as_local(corpusops.build(recipe, workers=workers), local, bucket)
    assert tokens_of(corpusops.load(OUT)) == tokens_of(corpusops.load(local[0] / "out"))
    assert bucket.names("out/work/plans") == bucket.names("out/work/live") == []
    bucket.configure(log=[])
    assert corpusops.build(recipe, workers=workers).segments_built == 0
    assert not [one for one in bucket.requests("download") if one["name"].startswith("in/web")]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.ci) for n in range(1, 5))])
def test_a_tenth_of_requests_failing_changes_nothing(recipe, local, bucket, monkeypatch, seed):
    # Several requests for each shard, as for a large one.
    monkeypatch.setattr(stream, "FIRST_BYTES", 2048)
    monkeypatch.setattr(stream, "BLOCK_BYTES", 4096)
    bucket.configure(fault_rate=0.1, seed=seed, page_size=5)
    assert_as_local(corpusops.build(recipe, workers=2), local, bucket)
    assert len({one["fault"] for one in bucket.requests()} - {None}) >= 3


@pytest.mark.parametrize("name", ["web/s0.jsonl.zst", "web/s2.jsonl", "web/s3.parquet", "book.txt"])
def test_a_shard_that_arrives_with_a_flipped_bit_is_read_again(recipe, local, bucket, name):
    planned = make_plan(load_recipe(recipe), Options())
    bucket.configure(script=[(f"in/{name}", "flip")] * 2, log=[])
    run_stages(planned, before="publish")
    assert_as_local(publish(planned), local, bucket)
    assert sum(one["name"] == f"in/{name}" for one in bucket.requests()) >= 3


def test_a_later_task_renews_the_mark_of_its_run_and_one_beside_it_does_not(bucket, monkeypatch):
    def generation_at(seconds):
        monkeypatch.setattr(liveness, "time", SimpleNamespace(time=lambda: seconds))
        liveness.mark_live(Store(OUT), "plan", Live())
        return Store(OUT).entries(paths.LIVE)[paths.live("plan")].identity

    assert generation_at(0) == generation_at(1) != generation_at(liveness.QUIET_SECONDS / 2)


def test_a_flipped_bit_in_a_field_name_does_not_fail_the_plan(bucket, tmp_path):
    field = "text" * 99
    bucket.put("in/a.jsonl", json.dumps({field: "x"}).encode())
    recipe = write_recipe(tmp_path, sources={"web": {"files": "gs://bucket/in", "text": field}})
    bucket.configure(script=[("in/a.jsonl", "flip")])
    assert make_plan(load_recipe(recipe), Options()).plan.shards == 1
    bucket.put("in/a.jsonl", b'{"body":"x"}')
    with pytest.raises(RecipeError, match="no field 'text"):
        make_plan(load_recipe(recipe), Options())


def test_a_shard_damaged_at_rest_is_named_and_the_rest_are_kept(recipe, local, bucket):
    whole = bucket.contents()["in/web/s0.jsonl.zst"]
    bucket.put("in/web/s0.jsonl.zst", whole[:-20])
    with pytest.raises(InputError, match=r"gs://bucket/in/web/s0\.jsonl\.zst is cut short"):
        corpusops.build(recipe, workers=1)
    assert len(bucket.names("out/work/seals")) == 5


def test_shards_stored_with_gzip_encoding_give_the_same_version(recipe, local, bucket):
    for name, data in bucket.contents("in/").items():
        packed = data if name.endswith(".gz") else COMPRESSORS[".gz"](data)
        bucket.put(name, packed, contentEncoding="gzip")
    assert_as_local(corpusops.build(recipe, workers=1), local, bucket)


def _build_in_own_group(recipe):
    os.setsid()
    corpusops.build(recipe, workers=2)


@pytest.mark.parametrize("steps", [[6], pytest.param([1, 2, 2], marks=pytest.mark.ci)])
def test_a_killed_build_goes_on_from_its_checkpoints(recipe, local, bucket, steps):
    bucket.configure(latency=0.03)
    for step in steps:
        checkpoints = len(bucket.names("out/work/checkpoints")) + step
        process = multiprocessing.get_context("fork").Process(
            target=_build_in_own_group, args=(recipe,)
        )
        process.start()
        while len(bucket.names("out/work/checkpoints")) < checkpoints:
            assert process.is_alive()
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
        process.join()
    bucket.configure(latency=0)
    assert bucket.names("out/latest") == []
    result = corpusops.build(recipe, workers=1)
    assert result.segments_reused >= sum(steps)
    assert_as_local(result, local, bucket)


def test_work_that_another_run_finishes_meanwhile_is_not_done_again(recipe, bucket):
    corpusops.build(recipe, workers=1)
    checkpoints = bucket.contents("out/work/checkpoints")
    bucket.remove("out/work")
    planned = make_plan(load_recipe(recipe), Options())

    def other_run_finishes(_):
        while checkpoints:
            bucket.put(*checkpoints.popitem())

    assert ingest(planned, 0, other_run_finishes).segments_built == 1


@pytest.mark.parametrize(
    "source",
    [
        {"files": "gs://bucket/in/*/*.jsonl"},
        {"template": "gs://bucket/in/c{0}/s{1}.jsonl", "layout": [20, 100]},
    ],
)
def test_planning_lists_and_does_not_ask_for_each_shard(bucket, tmp_path, source):
    for number in range(2000):
        bucket.put(f"in/c{number % 20}/s{number // 20}.jsonl", b'{"text": "x"}')
    recipe = write_recipe(tmp_path, sources={"web": source}, output=OUT)
    assert make_plan(load_recipe(recipe), Options()).plan.shards == 2000
    assert len(bucket.requests()) < 20


def test_the_next_shard_is_opened_while_this_one_is_tokenized(recipe, bucket):
    planned = make_plan(load_recipe(recipe), Options())
    bucket.configure(log=[])

    def wait_for_a_second_shard(_):
        deadline = time.monotonic() + 60
        while len({one["name"] for one in bucket.requests() if one["name"][:3] == "in/"}) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest(planned, 0, wait_for_a_second_shard)


@pytest.mark.ci
def test_the_commands_work_on_a_bucket(recipe, local, bucket):
    def run(*arguments, code=0):
        done = run_cli(*arguments, "--json")
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout)

    first = corpusops.build(recipe, workers=1).version
    assert first in json.dumps(run("show", OUT))
    block = ("--split", "train", "--block", 3)
    assert run("show", OUT, *block) == run("show", local[0] / "out", *block)
    lost, damaged = bucket.names("out/data/tokens")[:2]
    bucket.remove(lost)
    bucket.put(damaged, bucket.contents(damaged)[damaged][::-1])
    found = {one["path"] for one in run("verify", OUT, code=1)["damaged"]}
    assert found == {lost.removeprefix("out/"), damaged.removeprefix("out/")}
    repaired = run("verify", OUT, "--repair")
    assert repaired["ok"]
    assert_as_local(local[1], local, bucket)

    bucket.remove("in/web/s2.jsonl")
    assert run("plan", recipe)["gone"] == ["web/s2.jsonl"]
    second = corpusops.build(recipe, workers=1).version
    assert [one["version"] for one in run("versions", OUT)] == [second, first]
    assert run("diff", f"{OUT}@{first}", OUT)["removed"] == ["web/s2.jsonl"]
    garbage = run("gc", OUT, "--keep", 1, "--delete")
    assert garbage["dropped"] == [first]
    assert not {f"out/{path}" for path in garbage["files"]} & set(bucket.names())
    assert run("verify", OUT)["ok"]


def test_the_recipe_in_the_docs_builds(bucket, local, tmp_path):
    bucket.put_folder(local[0] / "in/web", "crawl")
    bucket.put("tokenizers/chars/tokenizer.json", (local[0] / "in/tokenizer.json").read_bytes())
    (tmp_path / "web.yaml").write_text(doc_code("reference/storage.md", "yaml")[0])
    assert corpusops.build(tmp_path / "web.yaml", workers=1).documents == 120


def test_side_files_in_a_bucket_are_joined_and_a_change_is_noticed(bucket, tmp_path):
    write_shard(tmp_path / "in/a.jsonl", make_records(2))
    web = {"files": "in", "scores": {"s": {"files": "gs://bucket/side/"}}, "where": "s.good"}
    recipe = write_recipe(tmp_path, sources={"web": web}, checks={"max_shrink": None})
    for good in ("0-0", "0-1"):
        row = f'{{"id": "{good}", "good": true}}'.encode()
        Store("gs://bucket/side").write_bytes("a.jsonl", row)
        corpusops.build(recipe, workers=1)
        assert list(corpusops.load(recipe).documents("train")["id"]) == [good]
