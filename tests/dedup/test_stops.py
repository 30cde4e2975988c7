"""Dedup and decontamination give one version wherever they run, and however they are stopped."""

import pytest

import corpusops
from corpusops.housekeeping.collect import collect
from tests.dedup.texts import prose, recipe_over
from tests.helpers import stored, write_shard
from tests.stopping import stopped_at_each_write
from tests.storage.bucket import bucket_fixture  # noqa: F401

DROPPED = {"contaminated": 1, "duplicate": 1, "near_duplicate": 2}


def cleaned(folder, **settings):
    a, b, item = (prose(seed, 60) for seed in "abc")
    write_shard(folder / "items.jsonl", [{"text": item}])
    curate = {"dedup": "near", "decontaminate": {"exam": {"files": "items.jsonl"}}}
    texts = [a, b, a.upper(), f"See: {item}", b, f"{b} The end."]
    return recipe_over(
        folder, texts, curate=curate, segment_bytes=1500, index_documents=2, **settings
    )


@pytest.mark.ci
def test_a_build_stopped_at_each_write_resumes_to_the_same_version(tmp_path):
    recipe = cleaned(tmp_path)
    clean = corpusops.build(recipe, workers=1)
    assert clean.dropped == DROPPED
    for _ in stopped_at_each_write(recipe, at_least=81):
        assert corpusops.build(recipe, workers=1).version == clean.version


def test_gc_keeps_what_a_rebuild_needs(tmp_path):
    recipe = cleaned(tmp_path)
    corpusops.build(recipe, workers=1)
    collect(corpusops.load(recipe).store, 0, delete=True)
    before = stored(tmp_path / "out/work/jobs")
    assert not corpusops.build(recipe, workers=1).published
    assert stored(tmp_path / "out/work/jobs") == before != {}


@pytest.mark.ci
def test_a_bucket_gives_the_same_version_and_can_be_searched(tmp_path, bucket):
    local = corpusops.build(cleaned(tmp_path), workers=1)
    remote = corpusops.build(cleaned(tmp_path, output="gs://bucket/out"), 2)
    assert (remote.version, remote.dropped) == (local.version, DROPPED)
    found = corpusops.load("gs://bucket/out").find(prose("b", 60)[-40:].split(" ", 1)[1])
    assert found.line.tolist() == [2, 5, 6]
