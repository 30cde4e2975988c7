"""The guides to ablations and to an anneal run as they are written."""

import shlex

from click.testing import CliRunner

import corpusops
from corpusops.cli.app import app
from tests.curation.test_stages import page, pages, texts
from tests.helpers import doc_code, tokens_of, write_shard, write_tokenizer


def follow(guide, *recipes):
    """Returns what its commands printed, and the names that its Python left."""
    write_tokenizer("tokenizer.json")
    write_shard("crawl/a.jsonl", pages(0, 300))
    write_shard("math/a.jsonl", [{"text": page(family, 0)} for family in range(150, 190)])
    for name, recipe in zip(recipes, doc_code(guide, "yaml"), strict=True):
        write_shard(name, recipe)
    printed, names = "", {}
    for line in "".join(doc_code(guide, "sh")).splitlines():
        done = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        printed += done.stdout
    exec(*doc_code(guide), names)
    return printed, names


def test_the_trials_of_a_sweep_can_be_found_and_compared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, names = follow("guides/ablations.md", "edu.yaml")
    assert "strict  sources.web.where=score >= 3" in printed
    base, strict = (corpusops.load(f"edu.yaml@{tag}") for tag in ("base", "strict"))
    assert corpusops.load("edu.yaml").version == base.version
    for trial in (strict, names["data"]):
        assert tokens_of(trial, "validation") == tokens_of(base, "validation") != []
        assert texts(trial, "train") != texts(base, "train")


def test_an_anneal_replays_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed, names = follow("guides/anneal.md", "pretrain.yaml", "anneal.yaml")
    first, second = names["first"], names["second"]
    assert "seen" in printed
    assert tokens_of(second, "validation") == tokens_of(first, "validation") != []
    assert texts(second, "train", True).isdisjoint(texts(first, "train", True))
