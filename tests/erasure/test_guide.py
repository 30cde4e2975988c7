"""The guide to a takedown runs as it is written."""

import shlex

from click.testing import CliRunner

from corpusops.cli.app import app
from tests.erasure.test_erasing import page, pages, prose
from tests.erasure.traces import files_in, holding
from tests.helpers import doc_code, write_shard, write_tokenizer


def test_the_guide_takes_a_page_and_its_mirror_down(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tokenizer("gpt2.json")
    text = f"Jane Roe lives at {prose(0)}"
    own = page("jane", text) | {"url": "https://roe.example/\x1b[2J"}
    write_shard("crawl/a.jsonl", [*pages("a"), own, page("mirror\x1b[2J", text)])
    (tmp_path / "web.yaml").write_text(*doc_code("guides/takedown.md", "yaml"))
    printed = []
    for line in "".join(doc_code("guides/takedown.md", "sh")).splitlines():
        done = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert done.exit_code == 0
        printed.append(done.stdout)
    assert printed[1] == printed[2]
    assert printed[1].startswith("Would erase 2 documents from 1 version.")
    assert "\x1b" not in printed[3]
    for part in ("Erased 2 documents", "crawl/a.jsonl", "UTC, 2 documents", "old generations"):
        assert part in printed[3]
    assert "12 documents, 2 empty" in printed[4]
    assert "0 built" in printed[4]
    assert len(list(tmp_path.glob("exports/*/complete.json"))) == 1
    for word in ("Jane Roe", "roe.example", "mirror"):
        assert holding(files_in(tmp_path / "datasets", tmp_path / "exports"), word) == []
