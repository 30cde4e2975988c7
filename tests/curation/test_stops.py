"""A curated build resumes after a stop at any write, and runs on a bucket."""

import pytest

import corpusops
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.verify import verify
from tests.curation.building import ask, recipe_of, scored
from tests.helpers import stored, write_shard
from tests.stopping import stopped_at_each_write


def curated(folder, **settings):
    write_shard(folder / "gone.txt", "0-5\n")
    web = {"where": "meta.score > 1", "repeat": 1.5}
    curate = {"exclude": "gone.txt", "mix": {"shares": {"web": 1}, "tokens": 1500}}
    return recipe_of(folder, scored(30), web, curate=curate, segment_bytes=4000, **settings)


@pytest.mark.ci
def test_a_curated_build_stopped_at_each_write_resumes_to_the_same_version(tmp_path):
    recipe = curated(tmp_path)
    clean = corpusops.build(recipe, workers=1).version
    for _ in stopped_at_each_write(recipe, at_least=41):
        assert corpusops.build(recipe, workers=1).version == clean
        assert verify(corpusops.load(recipe).store, clean).ok


def test_a_rebuild_does_no_job_again_even_after_gc(tmp_path):
    recipe = curated(tmp_path)
    corpusops.build(recipe, workers=1)
    collect(corpusops.load(recipe).store, 0, delete=True)
    before = stored(tmp_path / "out/work/jobs")
    assert not corpusops.build(recipe, workers=1).published
    assert stored(tmp_path / "out/work/jobs") == before != {}


def test_a_bucket_gives_the_same_version_and_answers(tmp_path, bucket):
    local = corpusops.build(curated(tmp_path), workers=1)
    assert corpusops.build(curated(tmp_path, output="gs://bucket/out"), 2).version == local.version
    query = "select id, copies, dropped, meta.score from documents"
    assert ask(corpusops.load("gs://bucket/out"), query) == ask(
        corpusops.load(local.location), query
    )
