"""Handing a version over: its text, its recipe, and what differs from another."""

import json
import shlex
import shutil
import subprocess

import pytest
import pyzstd
import yaml
from click.testing import CliRunner
from xxhash import xxh3_64_hexdigest

import corpusops
from corpusops.cli.app import app
from corpusops.errors import DatasetError, UsageError
from corpusops.reader.table import rows
from corpusops.stages.export.steps import finish_export, plan_export, write_export
from tests.curation.building import UNCHECKED, ask, built, recipe_of, scored
from tests.helpers import doc_code, make_records, write_recipe, write_shard, write_tokenizer
from tests.reader.test_texts import TEXTS, tokenizer_of

SPLITS = {"train": 4, "validation": 1}


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def exported(data, to, format="jsonl", **options):
    planned = plan_export(data.address, format, to, **options)
    for worker in range(2):
        write_export(planned.dataset, planned.location, worker, 2)
    return finish_export(planned.dataset, planned.location)


def records_in(folder, split="train"):
    files = sorted(folder.glob(f"*/{split}/*.jsonl.zst"))
    return [json.loads(line) for file in files for line in pyzstd.open(file)]


def test_the_text_export_holds_each_kept_document_once_and_builds_the_same_tokens(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(rows, "BATCH_DOCUMENTS", 7)
    web = {"columns": ["url"], "where": "meta.score >= 2", "repeat": "1 + meta.score % 2"}
    data = built(tmp_path, records := scored(120), web, splits=SPLITS, segment_bytes=2000)
    shutil.rmtree(tmp_path / "in")
    result = exported(data, tmp_path / "to", file_bytes=3000)
    assert result.splits["train"].parts > 3
    for split in SPLITS:
        query = f"select line, copies from documents where split = '{split}' and copies > 0"
        expected = [
            {"text": one["text"], "id": one["id"], "source": "web", "shard": "a.jsonl"}
            | {"line": line, "copies": copies, "url": one["url"], "meta.score": (line - 1) % 10}
            | {"text_hash": xxh3_64_hexdigest(one["text"].encode())}
            for line, copies in ask(data, query)
            for one in [records[line - 1]]
        ]
        assert records_in(tmp_path / "to", split) == expected
        assert result.splits[split].rows == len(expected)
    settings = yaml.safe_load(result.configuration)
    again = built(tmp_path / "again", tokenizer=f"{result.location}/tokenizer", **settings)
    query = "select split, id, text, copies from documents where copies > 0 order by all"
    assert ask(again, query) == ask(data, query)


def test_a_tokenizer_that_loses_text_exports_from_the_shard_or_not_at_all(tmp_path):
    records = [{"text": text} for text in TEXTS]
    data = built(tmp_path, records, tokenizer=tokenizer_of(tmp_path, "wordpiece"))
    exported(data, tmp_path / "to")
    assert [one["text"] for one in records_in(tmp_path / "to")] == TEXTS
    shutil.rmtree(tmp_path / "in")
    with pytest.raises(DatasetError, match="do not give its text back"):
        exported(data, tmp_path / "other")
    assert not list(tmp_path.glob("other/*/complete.json"))
    with pytest.raises(UsageError, match="Leave out --shuffle"):
        exported(data, tmp_path / "other", shuffle=1)


def test_a_chat_has_its_rendered_text_in_sql_and_no_text_export(tmp_path):
    recipe_of(tmp_path)
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
    tokenizer = {"name": "chars.json", "chat_template": template}
    web = {"prompt": "q", "response": "a"}
    data = built(
        tmp_path,
        [{"q": "Hi", "a": "Yo"}],
        web,
        tokenizer=tokenizer,
        blocks={"size": 64, "mode": "none"},
    )
    assert ask(data, "select text from documents") == [("user: Hi</s>assistant: Yo</s>",)]
    with pytest.raises(UsageError, match="would lose the turns"):
        exported(data, tmp_path / "to")
    exported(data, tmp_path / "to", "parquet")
    (config,) = tmp_path.glob("to/*/tokenizer/tokenizer_config.json")
    assert json.loads(config.read_text())["chat_template"] == template
    shutil.copy(*tmp_path.glob("to/*/recipe.yaml"), tmp_path / "again.yaml")
    assert corpusops.build(tmp_path / "again.yaml", workers=1).version == data.version


def test_the_printed_recipe_builds_the_version_again_from_moved_inputs(tmp_path):
    old, new = tmp_path / "old [1]", tmp_path / "new"
    write_shard(old / "in/2026-01-01/a.jsonl", scored(40))
    write_shard(old / "in/2026-01-02/a.jsonl", scored(40, seed=1))
    write_shard(old / "side/a.jsonl", [{"id": "0-5", "bad": True}])
    write_shard(old / "blocked.txt", "0-7\n")
    write_shard(old / "own.py", "size = lambda texts: list(map(len, texts))")
    web = {"files": "in/{date}", "since": "2026-01-01", "id": "id"}
    web |= {"scores": {"size": "own.py:size", "side": {"files": "side/a.jsonl"}}}
    web |= {"where": "size > 9 and side.bad is null and url != '語: no'"}
    curate = {"exclude": {"files": "blocked.txt"}, "mix": {"tokens": 2000, "shares": {"web": 1}}}
    settings = {"curate": curate, "splits": SPLITS, "output": "built/out"}
    recipe = write_recipe(old, sources={"web": web}, **settings)
    version = corpusops.build(recipe, workers=1, date="2026-01-02").version
    printed = run("show", old / "built/out", "--recipe")
    old.rename(new)
    assert run("show", new / "recipe.yaml", "--recipe") == printed
    assert (version in printed, "--date 2026-01-02" in printed) == (True, True)
    shutil.rmtree(new / "built")
    (new / "recipe.yaml").write_text(printed)
    assert corpusops.build(new / "recipe.yaml", workers=1, date="2026-01-02").version == version


def test_a_recipe_in_a_folder_of_its_own_is_printed_with_paths_that_move_along(tmp_path):
    old, new, place = tmp_path / "old", tmp_path / "new", "recipes/recipe.yaml"
    write_shard(old / "in/a.jsonl", scored(9))
    (old / "recipes").mkdir()
    write_recipe(old / "recipes", sources={"web": {"files": "../in"}}, output="../out")
    version = corpusops.build(old / place, workers=1).version
    shutil.copytree(old, new, ignore=shutil.ignore_patterns("out"))
    (new / place).write_text(run("show", old / place, "--recipe"))
    shutil.rmtree(old)
    corpusops.build(new / place, workers=1)
    assert corpusops.load(new / "out").version == version


def test_diff_lists_documents_and_says_when_held_out_splits_differ(tmp_path):
    def diff(old, new):
        notes = json.loads(run("diff", old.address, new.address, "--json"))["notes"]
        found = json.loads(run("diff", old.address, new.address, "--documents", "--json"))
        return notes, [(one["id"], one["copies_before"], one["copies_after"]) for one in found]

    def version(records, held, **web):
        write_shard(tmp_path / "held/a.jsonl", [{"id": "h", "text": held}])
        sources = {"web": {"files": "in", **web}, "held": {"files": "held", "split": "test"}}
        return built(tmp_path, records, sources=sources, checks=UNCHECKED)

    records = [*scored(10), {"text": "twice"}, {"text": "twice"}]
    first = version(records, "one")
    second = version(
        records[1:],
        "one",
        where="id is distinct from '0-5'",
        repeat="1 + (id is not distinct from '0-7')::int",
    )
    assert diff(first, second) == ([], [("0-0", 1, None), ("0-5", 1, 0), ("0-7", 1, 2)])
    notes, found = diff(first, version(records, "two"))
    assert notes == ["The held-out split test differs, so losses on it cannot be compared."]
    assert set(found) == {("h", 1, None), ("h", None, 1)}
    assert "filtered" in run("diff", first.address, second.address, "--documents")


def test_gc_clears_a_recipes_old_exports_but_none_that_is_tagged_or_made_by_hand(tmp_path):
    def left():
        return {tuple(one.name.split("-")[:2]) for one in (tmp_path / "to").iterdir()}

    def daily(folder, count):
        return built(folder, make_records(count), exports={"jsonl": str(tmp_path / "to")})

    other = daily(tmp_path / "other", 5)
    days = [daily(tmp_path, count) for count in range(10, 15)]
    exported(days[1], tmp_path / "to", "megatron")
    exported(days[1], tmp_path / "theirs")
    exported(days[2], tmp_path / "to")
    daily(tmp_path, 12)
    run("tag", days[3].address, "paper")
    plan_export(built(tmp_path, make_records(15)).address, "jsonl", tmp_path / "to", by_hand=False)
    run("promote", days[0].address)
    before, arguments = left(), ("gc", tmp_path / "out", "--keep", 0, "--exports", 2)
    assert len(json.loads(run(*arguments, "--json"))["exports"]) == 1
    assert left() == before
    run(*arguments, "--delete")
    assert before - left() == {(days[1].version, "jsonl")}
    run(*arguments[:-1], 0, "--delete")
    staying = {(one.version, "jsonl") for one in (other, days[2], days[3])}
    assert left() == {*staying, (days[1].version, "megatron")}
    assert len(records_in(tmp_path / "theirs")) == 11


def test_the_guide_runs_as_it_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("gpt2.json")
    write_shard("crawl/a.jsonl", [one | one["meta"] for one in scored(60)])
    (tmp_path / "web.yaml").write_text(*doc_code("guides/handover.md", "yaml"))
    for line in "".join(doc_code("guides/handover.md", "sh")).splitlines():
        command, _, file = (
            line.rpartition(" > ") if line.endswith(".yaml") and ">" in line else (line, "", "")
        )
        program, *arguments = shlex.split(command)
        if program != "corpusops":
            subprocess.run([program, *arguments], check=True)
            continue
        printed = run(*arguments, *["--workers", 1] * (arguments[0] in ("build", "export")))
        if file:
            (tmp_path / file).write_text(printed)
    exec(*doc_code("guides/handover.md"), names := {})
    assert names["record"]["score"] >= 2
    assert corpusops.load("theirs/datasets/web").version == corpusops.load("web.yaml").version
    for name in ("recipe.yaml", "tokenizer/tokenizer.json", "complete.json"):
        assert len(list(tmp_path.glob(f"handover/*/{name}"))) == 2


def test_a_trials_recipe_builds_it_again_after_the_version_that_it_names(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    recipe = recipe_of(old, scored(60), {"where": "meta.score > 1"}, splits=SPLITS)
    usual = corpusops.build(recipe, workers=1).version
    overrides = {"sources.web.where": "meta.score > 4"}
    trial = corpusops.build(recipe, workers=1, overrides=overrides).version
    assert json.loads(run("diff", recipe, f"{recipe}@{trial}", "--json"))["notes"] == []
    shutil.copytree(old, new, ignore=shutil.ignore_patterns("out"))
    for version in (usual, trial):
        (new / "recipe.yaml").write_text(run("show", f"{recipe}@{version}", "--recipe"))
        assert corpusops.build(new / "recipe.yaml", workers=1).version == version
