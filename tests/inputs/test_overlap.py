"""No file is read twice in a source, or into two splits."""

import datetime
import os

import pytest

import corpusops
from corpusops.errors import InputError, RecipeError
from corpusops.inputs.listing.sources import list_shards, list_source
from corpusops.recipe.loading import make_source
from corpusops.storage.base import DEFAULT_LOGIN
from tests.helpers import write_recipe, write_shard
from tests.inputs.building import assert_holds, build, documents, line, parquet


def test_links_do_not_double_a_file_or_rename_it(tmp_path):
    shard = write_shard(tmp_path / "in/day1/a.jsonl", line("a"))
    (tmp_path / "in/current").symlink_to("day1")
    (tmp_path / "in/a.jsonl").symlink_to("day1/a.jsonl")
    os.link(shard, tmp_path / "in/hard.jsonl")
    build(tmp_path, {"day2/a.jsonl": line("a")})
    assert documents(tmp_path, "shard") == [("day1/a.jsonl",), ("day2/a.jsonl",)]


@pytest.mark.parametrize(
    ("web", "other"),
    [
        ({}, {"files": "in/test.jsonl", "split": "test"}),
        ({}, {"files": "link/test.jsonl", "split": "test"}),
        ({}, {"files": "hard.jsonl", "split": "test"}),
        ({"split": "train"}, {"files": "in", "splits": {"train": 9, "valid": 1}}),
        ({"splits": {"train": 1, "valid": 1}}, {"files": "in", "splits": {"train": 9, "valid": 1}}),
    ],
)
def test_one_file_in_two_splits_is_refused(tmp_path, web, other):
    os.link(write_shard(tmp_path / "in/test.jsonl", line("a")), tmp_path / "hard.jsonl")
    (tmp_path / "link").symlink_to("in")
    recipe = write_recipe(tmp_path, sources={"web": {"files": "in", **web}, "ev": other})
    with pytest.raises(
        RecipeError, match=r"test\.jsonl is in source web .* source ev .*two splits"
    ):
        corpusops.build(recipe, 1)


def test_two_sources_may_share_a_file_within_one_split(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", line("a", title="t"))
    sources = {"web": {"files": "in"}, "titles": {"files": "in", "text": "title", "split": "train"}}
    corpusops.build(write_recipe(tmp_path, sources=sources), 1)
    assert_holds(tmp_path, ["a", "t"])


@pytest.mark.parametrize(
    "shards",
    [
        {"a.jsonl": line("a"), "a.jsonl.zst": line("a")},
        {"a.jsonl.gz": line("a"), "a.jsonl.zst": line("a")},
        {"a.jsonl": line("a"), "a.jsonl.gz": line("a") + line("not yet unpacked")},
        {"a.csv": "text\na\n", "a.parquet": parquet({"text": ["a"]})},
    ],
    ids=lambda shards: " ".join(shards),
)
def test_a_shard_in_two_forms_stops_the_build_unless_both_are_named(tmp_path, shards):
    with pytest.raises(InputError, match=r"two forms.*\n.*{} and .*{}\n".format(*shards)):
        build(tmp_path, shards)
    assert build(tmp_path, {}, {"files": [f"in/{name}" for name in shards]}).shards == 2


def test_files_of_one_name_with_different_documents_are_both_read(tmp_path):
    build(tmp_path, {"a.jsonl": line("a"), "a.jsonl.zst": line("b")})
    assert_holds(tmp_path, ["a", "b"])


def test_a_listing_tells_what_it_passed_over(tmp_path):
    left = [".a.jsonl", "README.md", "_SUCCESS", "_temporary/b.jsonl", "link.jsonl"]
    for name in ["a.jsonl", *left[:-1]]:
        write_shard(tmp_path / name, line("a"))
    (tmp_path / "link.jsonl").symlink_to("a.jsonl")
    for files, wanted in ((tmp_path, left), (tmp_path / "*.jsonl", [left[0], left[-1]])):
        listing = list_source("web", make_source({"files": files}), None, None, DEFAULT_LOGIN)
        assert [shard.name for shard in listing.shards] == ["a.jsonl"]
        assert listing.passed_over == [str(tmp_path / name) for name in wanted]


def test_a_dated_shard_has_the_first_day_that_found_it(tmp_path):
    for name in ("01/a.jsonl", "02/a.jsonl", "fixed.jsonl"):
        write_shard(tmp_path / name, line(name))
    settings = {"files": ["{date:%m}", "fixed.jsonl"], "since": "2026-01-30"}
    source, date = make_source(settings, str(tmp_path)), datetime.date(2026, 2, 2)
    days = [str(shard.day) for shard in list_shards("web", source, date)]
    assert days == ["2026-01-30", "2026-02-01", "None"]
