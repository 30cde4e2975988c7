import hashlib
import json
import os
import shutil

import pytest

import corpusops
from corpusops.errors import InputError, UsageError
from tests.helpers import (
    char_ids,
    doc_code,
    edit_recipe,
    make_records,
    tokens_of,
    write_recipe,
    write_shard,
)


def test_the_blocks_hold_every_text_in_source_order(tmp_path):
    first, second = make_records(50, seed=1), make_records(50, seed=2)
    write_shard(tmp_path / "z/a.jsonl.zst", first)
    write_shard(tmp_path / "a/a.jsonl", second)
    sources = {"z": {"files": "z"}, "a": {"files": "a"}}
    recipe = write_recipe(tmp_path, sources=sources, segment_bytes=900, index_documents=16)
    result = corpusops.build(recipe, workers=2)
    data, ids = corpusops.load(recipe), char_ids(one["text"] for one in first + second)
    assert tokens_of(data) == ids
    assert (result.documents, result.tokens) == (100, len(ids))
    assert result.splits["train"].num_examples == len(data["train"]) == -(-len(ids) // 64)
    assert len(data.splits["train"].shard_lengths) > 3


@pytest.mark.parametrize(("shards", "ending"), [(16, "zst"), (1, "zst"), (1, "gz"), (1, "jsonl")])
def test_any_number_of_workers_gives_the_same_version(tmp_path, shards, ending):
    for number in range(shards):
        write_shard(tmp_path / f"in/{number}.{ending}", make_records(320 // shards, seed=number))
    results, busy = [], []
    for workers in (1, 2, 3, 7):
        recipe = write_recipe(tmp_path, output=f"out{workers}", segment_bytes=1500)
        events = []
        results.append(corpusops.build(recipe, workers=workers, watch=events.append))
        busy.append(len({event.worker for event in events[1:] if event.segments_built}))
    assert len({result.version for result in results}) == 1
    assert {result.segments_reused for result in results} == {0}
    assert busy == [1, 2, 3, 7]


def test_a_moved_project_gives_the_same_files_byte_for_byte(project, tmp_path_factory):
    copy = shutil.copytree(project.parent, tmp_path_factory.mktemp("copy") / "elsewhere")
    contents = []
    for folder in (project.parent, copy):
        corpusops.build(folder / project.name)
        files = [*folder.glob("out/versions/**/*.json"), *folder.glob("out/data/*/*")]
        contents.append({path.relative_to(folder): path.read_bytes() for path in files})
    assert contents[0] == contents[1]
    assert len(contents[0]) > 10


def test_a_split_manifest_lists_its_counts_and_its_files_with_digests(project):
    result = corpusops.build(project)
    out = project.parent / "out"
    split = json.loads((out / f"versions/{result.version}/splits/validation.json").read_text())
    assert split["name"] == "validation"
    assert split["num_examples"] == sum(split["shard_lengths"]) > 0
    assert split["num_bytes"] == 2 * split["num_tokens"]
    assert split["num_documents"] == len(corpusops.load(out).documents("validation"))
    assert any("tokens" in file["path"] for file in split["files"])
    for file in split["files"]:
        assert hashlib.sha256((out / file["path"]).read_bytes()).hexdigest() == file["sha256"]


def test_the_format_page_reads_a_split_with_numpy_alone(project, monkeypatch):
    corpusops.build(edit_recipe(project, output="datasets/web", index_documents=50))
    monkeypatch.chdir(project.parent)
    names = {}
    for code in doc_code("reference/format.md"):
        exec(code, names)
    data = corpusops.load(project)
    assert names["tokens"].tolist() == tokens_of(data)
    assert names["block"].tolist() == data["train"][7].tolist()
    first = data.documents("all").query("shard == 's0.jsonl.zst' and line == 1").iloc[0]
    assert (names["ids"][0], names["rows"][0]["num_tokens"]) == (first.id, first.num_tokens)


def test_equal_texts_share_a_split_and_new_data_moves_no_document(tmp_path):
    records = make_records(2000)
    write_shard(tmp_path / "in/b.jsonl", records)
    recipe = write_recipe(tmp_path, splits={"train": 3, "validation": 1})
    corpusops.build(recipe)
    before = set(corpusops.load(recipe).documents("validation").id)
    assert 430 < len(before) < 570
    write_shard(tmp_path / "in/a.jsonl", records[::-1] + make_records(100, seed=9))
    corpusops.build(recipe)
    held = corpusops.load(recipe).documents("validation").id.value_counts()
    assert set(held[held == 2].index) == before
    assert all(name.startswith("9-") for name in held[held == 1].index)


def test_weights_mean_the_same_in_any_order_or_scale(project):
    first = corpusops.build(project).version
    edit_recipe(project, splits={"validation": 0.2, "train": 0.8})
    assert corpusops.build(project).version == first


def test_every_damaged_shard_is_named_and_finished_work_is_kept(project):
    folder = project.parent / "in"
    whole = (folder / "s0.jsonl.zst").read_bytes()
    (folder / "cut.jsonl.zst").write_bytes(whole[:-20])
    (folder / "plain.jsonl.gz").write_text('{"text": "x"}\n' * 100)
    with pytest.raises(InputError) as caught:
        corpusops.build(project, workers=3)
    assert all(name in str(caught.value) for name in ("cut.jsonl.zst", "plain.jsonl.gz"))
    assert not (project.parent / "out/latest.json").exists()
    assert not (project.parent / "out/versions").exists()
    (folder / "cut.jsonl.zst").unlink()
    (folder / "plain.jsonl.gz").unlink()
    assert corpusops.build(project).segments_built == 0


def test_others_may_read_what_is_published(project):
    before = os.umask(0o022)
    try:
        corpusops.build(project)
    finally:
        os.umask(before)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in project.parent.glob("out/**/*"))


def test_no_workers_is_refused(project):
    with pytest.raises(UsageError, match="from 1 to 1024"):
        corpusops.build(project, workers=0)


def test_the_example_on_the_builds_page_runs(project, monkeypatch, capsys):
    monkeypatch.chdir(project.rename(project.with_name("web.yaml")).parent)
    exec(*doc_code("guides/builds.md"), {})
    assert capsys.readouterr().out.startswith(corpusops.load("web.yaml").version)


@pytest.mark.parametrize("ending", ["gz", "xz"])
def test_zeros_after_a_compressed_stream_are_padding(tmp_path, ending):
    shard = write_shard(tmp_path / f"in/a.jsonl.{ending}", make_records(3))
    shard.write_bytes((shard.read_bytes() + bytes(512)) * 2)
    assert corpusops.build(write_recipe(tmp_path)).documents == 6
