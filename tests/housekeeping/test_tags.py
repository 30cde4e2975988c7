"""Tags open versions, stay where they are, and keep `gc` away."""

import json

import pytest
from click.testing import CliRunner

import corpusops
from corpusops.cli.app import app
from corpusops.errors import DatasetError, UsageError
from corpusops.store.tags import check_tag
from tests.helpers import edit_recipe, make_records, tokens_of, write_recipe, write_shard


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_a_tag_opens_its_version_and_keeps_it_until_it_is_deleted(tmp_path):
    write_shard(tmp_path / "in/a.jsonl", make_records(20))
    recipe = write_recipe(tmp_path)
    first = corpusops.build(recipe, 1)
    run("tag", f"{recipe}@{first.version[:6]}", "stage1")
    run("tag", recipe, "stage1")
    second = corpusops.build(edit_recipe(recipe, blocks={"size": 32}), 1).version
    with pytest.raises(UsageError, match=f"names version {first.version}"):
        run("tag", f"{recipe}@{second}", "stage1")
    run("gc", recipe, "--keep", 0, "--delete")
    data = corpusops.load(tmp_path / "out", version="stage1")
    assert (data.version, len(tokens_of(data))) == (first.version, first.tokens)
    listed = json.loads(run("versions", recipe, "--json"))
    assert [(one["tags"], one["train_tokens"]) for one in listed] == [
        ([], first.tokens),
        (["stage1"], first.tokens),
    ]
    (tmp_path / "out/tags/stage1.json").write_text("{")
    with pytest.raises(DatasetError, match="is damaged"):
        run("gc", recipe, "--keep", 0, "--delete")
    run("tag", f"{recipe}@{first.version}", "stage1", "--move")
    run("tag", recipe, "stage1", "--move")
    assert second in run("show", f"{recipe}@stage1")
    run("tag", recipe, "stage1", "--delete")
    with pytest.raises(UsageError, match="not a version, a tag"):
        corpusops.load(f"{recipe}@stage1")


@pytest.mark.parametrize(
    "name", ["latest", "Latest", "beef", "3F9C1", "2026-12-01", "../x", "a/b", "a@b", "", "x\n"]
)
def test_no_tag_passes_for_a_version_a_date_or_a_path(name):
    with pytest.raises(UsageError, match="cannot be a tag"):
        check_tag(name)
