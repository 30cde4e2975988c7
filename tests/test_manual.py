"""The README's commands and code run, and the manual's links lead somewhere."""

import re
import shlex

from corpusops.recipe.loading import load_recipe
from tests.helpers import ROOT, doc_code, run_cli


def test_the_readme_runs_as_it_is_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = "".join(doc_code("../README.md", "sh")).splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("corpusops ")]
    assert [run_cli(*command).returncode for command in commands] == [0, 0, 0]
    exec(*doc_code("../README.md"), {})
    assert re.match(r"\(8, 1024\)\n.*shard='c\d/s\d\d.jsonl.zst'", capsys.readouterr().out)
    (tmp_path / "web.yaml").write_text(*doc_code("../README.md", "yaml"))
    assert load_recipe("web.yaml").blocks.mode == "best_fit"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"(`+).*?\1", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
                assert anchor in slugs, (page.name, anchor)
