"""Which files a source means: folders, globs, templates and days."""

import datetime
import os

import pytest

from corpusops.errors import InputError, RecipeError, TransientError
from corpusops.inputs.listing.sources import list_shards
from corpusops.recipe.loading import load_recipe, make_source
from tests.helpers import write_recipe, write_shard
from tests.inputs.building import assert_holds, build, line

DAY = datetime.date(2026, 12, 3)


def touch(folder, *names):
    for name in names:
        write_shard(folder / name, line("a"))


def names(folder, date=None, **source):
    return [shard.name for shard in list_shards("web", make_source(source, str(folder)), date)]


def test_a_folder_gives_its_data_and_none_of_what_tools_leave_in_it(tmp_path):
    data = ["_extra.jsonl", "_unknown/a.jsonl", "a.jsonl", "lang=en/b.json.gz", "license.jsonl"]
    touch(tmp_path, *data, "_SUCCESS", "lang=en/_SUCCESS", "_common_metadata", "_committed_12")
    touch(tmp_path, "README", "readme.txt", "README_zh.md", "LICENSE.txt", "dataset_info.json")
    touch(tmp_path, ".DS_Store", "._a.jsonl", ".git/c.json", "__MACOSX/a.jsonl", "Thumbs.db")
    touch(tmp_path, "_temporary/0/a.jsonl", "_delta_log/0.json", "recipe.yaml", "load.py")
    touch(tmp_path, "a.jsonl~", "a.jsonl.bak", "c.jsonl.tmp", "a.jsonl.md5", "SHA256SUMS")
    for files in (".", "*", "**", "**/*"):
        assert names(tmp_path, files=files) == data


def test_a_folder_of_texts_keeps_those_with_everyday_names(tmp_path):
    touch(tmp_path, "_preface.txt", "notice.txt", "README.md", "_SUCCESS")
    assert names(tmp_path, files=".") == ["_preface.txt", "notice.txt"]


def test_files_with_no_ending_are_shards_unless_they_stand_beside_ones_that_have_it(tmp_path):
    touch(tmp_path, "part-0", "part-1.gz", "_SUCCESS")
    assert names(tmp_path, files=".") == ["part-0", "part-1.gz"]
    touch(tmp_path, "a.jsonl")
    with pytest.raises(InputError, match=r"(?s)may or may not be data.*part-0.*`format`"):
        names(tmp_path, files=".")
    assert names(tmp_path, files=".", format="json") == ["a.jsonl", "part-0", "part-1.gz"]


def test_a_stray_file_never_becomes_plain_text_in_silence(tmp_path):
    touch(tmp_path, "a.txt", "make.py")
    with pytest.raises(InputError, match=r"make\.py"):
        names(tmp_path, files=".", document="file")


def test_texts_beside_records_are_refused(tmp_path):
    touch(tmp_path, "a.jsonl", "notes.txt")
    with pytest.raises(InputError, match=r"plain text \(notes\.txt\) and records \(a\.jsonl\)"):
        names(tmp_path, files=".")


def test_a_way_of_cutting_text_is_not_ignored_for_records(tmp_path):
    touch(tmp_path, "a.jsonl")
    with pytest.raises(InputError, match=r"`document: paragraph`.*a\.jsonl is named as records"):
        names(tmp_path, files=".", document="paragraph")
    assert names(tmp_path, files=".", document="paragraph", format="text") == ["a.jsonl"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("*.jsonl", ["a.jsonl"]),
        ("**/*.jsonl", ["a.jsonl", "c0/s1.jsonl", "c1/deep/s2.jsonl"]),
        ("**.jsonl", ["a.jsonl", "c0/s1.jsonl", "c1/deep/s2.jsonl"]),
        ("c?", ["c0/s1.jsonl", "c1/deep/s2.jsonl"]),
        ("c0/s[0-3].jsonl", ["s1.jsonl"]),
        ("*.parquet", ["spark.parquet/part-0.parquet"]),
        (["c0/*.jsonl", "c0", "c0/s1.jsonl", "a.jsonl"], ["a.jsonl", "c0/s1.jsonl"]),
    ],
)
def test_globs(tmp_path, files, expected):
    touch(tmp_path, "a.jsonl", "c0/s1.jsonl", "c1/deep/s2.jsonl")
    touch(tmp_path, "spark.parquet/part-0.parquet", "spark.parquet/_SUCCESS")
    assert names(tmp_path, files=files) == expected


@pytest.mark.parametrize("files", ["in/*.parquet", "*/*.parquet", "**/*.parquet"])
def test_a_glob_that_matches_files_and_folders_takes_both(tmp_path, files):
    shards = ["a.parquet", "b.parquet/part-0.parquet", "c.parquet/year=2026/part-0.parquet"]
    touch(tmp_path / "in", *shards, "b.parquet/_SUCCESS", "other/d.jsonl")
    assert [name.removeprefix("in/") for name in names(tmp_path, files=files)] == shards


@pytest.mark.parametrize("name", ["my data", "données 語", "v[2]", "~", "a~b", "{x}"])
def test_paths_with_odd_characters_mean_themselves(tmp_path, name):
    touch(tmp_path, f"in/{name}/{name}.jsonl", "in/v2/v2.jsonl")
    for files in (f"in/{name}", f"in/{name}/*.jsonl", f"in/{name}/{name}.jsonl"):
        assert names(tmp_path, files=files) == [f"{name}.jsonl"]


def test_a_leading_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    touch(tmp_path, "home/in/a.jsonl")
    assert names(tmp_path, files="~/in") == ["a.jsonl"]


@pytest.mark.parametrize("odd", ["[ab]", "a*", "?", "{0}", "{5}", "{date}", "{}", "[*]"])
def test_the_recipes_own_folder_is_never_a_pattern(tmp_path, odd):
    touch(tmp_path / odd, "in/s0.jsonl", "in/_SUCCESS", "2026-12-03/s0.jsonl")
    touch(tmp_path / "a", "in/s1.jsonl")
    sources = {
        "folder": {"files": "in", "ready": "_SUCCESS"},
        "file": {"files": "in/s0.jsonl"},
        "glob": {"files": "in/s[0-9].jsonl", "ready": "_SUCCESS"},
        "template": {"template": "in/s{0}.jsonl", "layout": [1], "ready": "_SUCCESS"},
        "days": {"files": "{date}/*.jsonl"},
    }
    for name, source in load_recipe(write_recipe(tmp_path / odd, sources=sources)).sources.items():
        (shard,) = list_shards(name, source, DAY)
        assert shard.name == ("2026-12-03/s0.jsonl" if name == "days" else "s0.jsonl")
        assert source.dated == (name == "days")


def test_a_glob_that_matches_nothing_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no file that matches .*/in/\*\.jsonl"):
        names(tmp_path, files="in/*.jsonl")


def test_a_folder_with_no_data_lists_what_was_passed_over(tmp_path):
    touch(tmp_path, "guide.md")
    with pytest.raises(InputError, match=r"name them in a glob:\n.*guide\.md"):
        names(tmp_path, files=".")
    assert names(tmp_path, files=".", document="file") == ["guide.md"]


def test_a_dead_link_and_a_name_that_is_not_utf8_are_errors(tmp_path):
    touch(tmp_path, "a/a.jsonl", os.fsdecode(b"b/caf\xe9.jsonl"))
    (tmp_path / "a/b.jsonl").symlink_to("nowhere")
    with pytest.raises(InputError, match=r"(?s)lead nowhere.*b\.jsonl"):
        names(tmp_path, files="a")
    with pytest.raises(InputError, match="not UTF-8"):
        names(tmp_path, files="b")


def test_an_output_inside_the_source_folder_is_not_read_back(tmp_path):
    first = build(tmp_path, {"a.jsonl": line("a")}, output="in/tokens")
    assert build(tmp_path, {}, output="in/tokens").version == first.version


def test_a_source_may_lie_in_the_output_but_not_among_its_files(tmp_path):
    touch(tmp_path, "out/raw/a.jsonl", "out/data/a.jsonl", "out/a.jsonl")
    for files in ("out", "out/*.jsonl", "out/data"):
        with pytest.raises(RecipeError, match="a folder of its own"):
            build(tmp_path, {}, {"files": files})
    build(tmp_path, {}, {"files": "out/raw"})
    assert_holds(tmp_path, ["a"])


def test_a_template_keeps_cluster_order_and_select_narrows_it(tmp_path):
    every = [f"c{cluster}/s{shard:02}.jsonl" for cluster in range(11) for shard in range(2)]
    touch(tmp_path, *every, "c0/other.jsonl")
    source = {"template": "c{0}/s{1:02}.jsonl", "layout": [11, 2]}
    assert names(tmp_path, **source) == every
    assert names(tmp_path, **source, select=[10, None]) == every[20:]
    assert names(tmp_path, **source, select=[[10, 2], 1]) == [every[5], every[21]]


def test_a_templates_missing_shards_are_listed(tmp_path):
    touch(tmp_path, "s1.jsonl")
    with pytest.raises(InputError, match=r"lacks 2 .*\n.*/s0\.jsonl\n.*/s2\.jsonl"):
        names(tmp_path, template="s{0}.jsonl", layout=[3])


@pytest.mark.parametrize(
    ("template", "layout", "select", "words"),
    [
        ("c{0}.jsonl", [2], [], "`select` is an empty list"),
        ("c{0}/s{1}", [2], None, "uses level 1"),
        ("c{0}/s", [2, 2], None, "for level 1"),
        ("c{0}/s{1}", [2, 2], [None, 2], "2 at level 1"),
        ("c{0}/s{1}", [2, 2], [[0, -1]], "at level 0"),
        ("c{0}", [2], [0, 0], "level 1"),
        ("c{0}/s{1}", [2, 0], None, "Level 1"),
        ("c{0}{1}", [12, 12], None, "two shards one path"),
        ("c{0:s}", [2], None, "where a width goes"),
        ("c{0:99999999999}", [2], None, "where a width goes"),
        ("c{0}/s{1}", [10**6, 10**6], None, "more shards than the 2,000,000"),
    ],
)
def test_a_wrong_template_says_what_is_wrong(tmp_path, template, layout, select, words):
    with pytest.raises(RecipeError, match=words):
        names(tmp_path, template=template, layout=layout, select=select)


def test_select_narrows_a_layout_of_any_size(tmp_path):
    touch(tmp_path, "c7/s9.jsonl")
    source = {"template": "c{0}/s{1}.jsonl", "layout": [10**6, 10**6], "select": [7, 9]}
    assert names(tmp_path, **source) == ["c7/s9.jsonl"]


def test_a_dated_source_reads_its_day_or_every_day_since(tmp_path):
    every = [f"2026-12-0{day}/a.jsonl" for day in range(1, 5)]
    touch(tmp_path, *every)
    assert names(tmp_path, DAY, files="{date}") == every[2:3]
    source = {"files": "{date:%Y-%m-%d}/**/*.jsonl", "since": "2026-12-01"}
    assert names(tmp_path, DAY, **source) == every[:3]
    assert names(tmp_path, DAY, **source, skip=["2026-12-02"]) == [every[0], every[2]]
    with pytest.raises(InputError, match="begins on 2026-12-01"):
        names(tmp_path, datetime.date(2026, 11, 30), **source)


def test_dates_work_in_templates_and_a_months_folder_counts_once(tmp_path):
    touch(tmp_path, "2026/12/s0.jsonl", "2026/12/s1.jsonl")
    source = {"template": "{date:%Y/%m}/s{0}.jsonl", "layout": [2], "since": "2026-12-01"}
    assert names(tmp_path, DAY, **source) == ["2026/12/s0.jsonl", "2026/12/s1.jsonl"]


def test_a_day_with_no_files_is_worth_a_retry_unless_it_is_skipped(tmp_path):
    touch(tmp_path, "2026-12-01/a.jsonl", "2026-12-02/_SUCCESS", "2026-12-03/a.jsonl")
    source = {"files": "{date}", "since": "2026-12-01"}
    with pytest.raises(TransientError, match=r"For 2026-12-02.*`skip`"):
        names(tmp_path, DAY, **source)
    assert len(names(tmp_path, DAY, **source, skip=["2026-12-02"])) == 2


@pytest.mark.parametrize(
    ("files", "ready", "marker"),
    [
        ("{date}", "FINISHED", "2026-12-03/FINISHED"),
        ("{date}/**/*.jsonl", "_SUCCESS", "2026-12-03/_SUCCESS"),
        ("{date}/a.jsonl", "_SUCCESS", "2026-12-03/_SUCCESS"),
        ("{date}/*.jsonl", "{date:%d}.jsonl", "2026-12-03/03.jsonl"),
    ],
)
def test_a_day_counts_once_its_marker_is_there(tmp_path, files, ready, marker):
    touch(tmp_path, "2026-12-03/a.jsonl", "_SUCCESS")
    with pytest.raises(TransientError, match=f"not ready for 2026-12-03: .*{marker} is missing"):
        names(tmp_path, DAY, files=files, ready=ready)
    touch(tmp_path, marker)
    assert names(tmp_path, DAY, files=files, ready=ready) == ["2026-12-03/a.jsonl"]


@pytest.mark.parametrize(
    "source",
    [
        {"files": "c*/{date}/*.jsonl"},
        {"files": "c[0-9]/{date}/*.jsonl"},
        {"files": "**/{date}"},
        {"template": "c{0}/{date}/s{1}.jsonl", "layout": [2, 1]},
    ],
)
def test_a_day_with_several_folders_needs_its_marker_in_each(tmp_path, source):
    shards = [f"c{cluster}/2026-12-03/s0.jsonl" for cluster in range(2)]
    touch(tmp_path, *shards, "_SUCCESS", "c0/2026-12-02/_SUCCESS")
    with pytest.raises(TransientError, match="2026-12-03/_SUCCESS is missing"):
        names(tmp_path, DAY, ready="_SUCCESS", **source)
    touch(tmp_path, "c0/2026-12-03/_SUCCESS")
    with pytest.raises(TransientError, match=f"{shards[1]} lacks _SUCCESS"):
        names(tmp_path, DAY, ready="_SUCCESS", **source)
    touch(tmp_path, "c1/2026-12-03/_SUCCESS")
    assert names(tmp_path, DAY, ready="_SUCCESS", **source) == shards


@pytest.mark.parametrize(
    ("files", "shard", "marker"),
    [
        ("{date}/p[0-9]/*.jsonl", "2026-12-03/p1/a.jsonl", "2026-12-03/_SUCCESS"),
        ("v[2]/{date}/*.jsonl", "v[2]/2026-12-03/a.jsonl", "v[2]/2026-12-03/_SUCCESS"),
        ("v[2]/*.jsonl", "v[2]/a.jsonl", "v[2]/_SUCCESS"),
        ("v[2]/a.jsonl", "v[2]/a.jsonl", "v[2]/_SUCCESS"),
    ],
)
def test_the_marker_is_found_whatever_brackets_mean(tmp_path, files, shard, marker):
    touch(tmp_path, shard, "_SUCCESS")
    with pytest.raises(TransientError, match="not ready"):
        names(tmp_path, DAY, files=files, ready="_SUCCESS")
    touch(tmp_path, marker)
    assert len(names(tmp_path, DAY, files=files, ready="_SUCCESS")) == 1


def test_one_marker_with_the_date_in_its_name_stands_for_all_the_days_folders(tmp_path):
    touch(tmp_path, "c0/2026-12-03/a.jsonl", "2026-12-03.done")
    assert len(names(tmp_path, DAY, files="c*/{date}/*.jsonl", ready="{date}.done")) == 1


def test_the_lost_and_found_of_a_mounted_disk_is_not_entered(tmp_path):
    for name in ("a.jsonl", "lost+found/b.jsonl"):
        write_shard(tmp_path / name, "")
    assert names(tmp_path, files=".") == ["a.jsonl"]
