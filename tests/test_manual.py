"""The README's commands and code run, and the manual's links lead somewhere."""

import re
import shlex

import pytest
import yaml

import corpusops
from corpusops.recipe.loading import load_recipe
from tests.helpers import ROOT, doc_code, make_records, run_cli, write_shard


def test_the_readme_runs_as_it_is_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = "".join(doc_code("../README.md", "sh")).splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("corpusops ")]
    assert [run_cli(*command).returncode for command in commands] == [0, 0, 0]
    exec(*doc_code("../README.md"), {})
    assert re.match(r"\(8, 1024\)\n.*shard='c\d/s\d\d.jsonl.zst'", capsys.readouterr().out)
    (tmp_path / "web.yaml").write_text(*doc_code("../README.md", "yaml"))
    assert load_recipe("web.yaml").blocks.mode == "best_fit"


@pytest.mark.ci
def test_the_page_on_migrating_runs_as_it_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = make_records(200)
    write_shard("crawl/a.jsonl", records)
    for at, record in enumerate(records):
        record["metadata"] = {"language": "en" if at % 2 else "de", "language_score": at / 200}
        record["text"] = " ".join(f"w{at}x{word}" for word in range(40))
    records[-1]["text"] = "Buy now. " * 40
    write_shard("scored/00000.jsonl.gz", records)
    for recipe in doc_code("guides/migrating.md", "yaml"):
        (tmp_path / f"{yaml.safe_load(recipe)['name']}.yaml").write_text(recipe)
    for line in "".join(doc_code("guides/migrating.md", "sh")).splitlines():
        done = run_cli(*shlex.split(line)[1:])
        assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("exports/*/complete.json"))) == 2
    kept = corpusops.load("english.yaml").documents("train")
    assert list(kept["id"]) == [record["id"] for record in records[131:-1:2]]


def test_the_tasks_of_the_recipe_page_are_valid(tmp_path):
    whole, *parts = map(yaml.safe_load, doc_code("reference/recipe.md", "yaml"))
    assert parts
    for part in parts:
        (tmp_path / "web.yaml").write_text(yaml.safe_dump(whole | part, sort_keys=False))
        assert list(load_recipe(tmp_path / "web.yaml").sources) == list((whole | part)["sources"])


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"(`+).*?\1", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
                assert anchor in slugs, (page.name, anchor)
