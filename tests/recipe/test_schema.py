"""The JSON Schema and the reference agree with the loader."""

import json

import jsonschema
import pytest
import yaml
from msgspec.structs import fields

from corpusops.errors import RecipeError
from corpusops.recipe import curate, model
from corpusops.recipe.loading import load_recipe
from corpusops.recipe.schema import recipe_schema
from corpusops.recipe.source import Source
from tests.helpers import ROOT, doc_code

DOCS = ROOT / "docs"
BASE = "{name: a, output: b, sources: {web: {files: in}}, tokenizer: a/b}"


def verdicts(folder, text):
    """Whether the schema takes a recipe as an editor reads it, and whether the loader does."""
    as_json = json.loads(json.dumps(yaml.safe_load(text), default=str))
    valid = jsonschema.Draft202012Validator(recipe_schema()).is_valid(as_json)
    (folder / "r.yaml").write_text(text)
    try:
        return valid, bool(load_recipe(folder / "r.yaml"))
    except RecipeError:
        return valid, False


def test_the_schema_file_is_current():
    stored = json.loads((DOCS / "recipe.schema.json").read_text())
    remedy = "Run: python -m corpusops.recipe.schema > docs/recipe.schema.json"
    assert stored == json.loads(json.dumps(recipe_schema())), remedy
    jsonschema.Draft202012Validator.check_schema(stored)


def test_every_whole_recipe_in_the_docs_is_valid(tmp_path):
    pages = ["../README.md", *DOCS.rglob("*.md")]
    blocks = [code for page in pages for code in doc_code(page, "yaml")]
    recipes = [code for code in blocks if {"name", "sources"} <= set(yaml.safe_load(code))]
    assert len(recipes) >= 3
    for recipe in recipes:
        assert verdicts(tmp_path, recipe) == (True, True), recipe


@pytest.mark.parametrize(
    ("change", "valid"),
    [
        ("tokenizer: {name: a/b, eos: null}", True),
        ("name: 2026", True),
        ("blocks: null", True),
        ("blocks: {size: '1_024'}", True),
        ("max_rejected: 1e-3", True),
        ("splits: {train: '9', test: 0.5}", True),
        ("sources: {a: {files: [a], split: b, keep_empty: 'yes'}}", True),
        ("sources: {a: {template: 'a{0}{1}', layout: [2, '2'], select: [null, [0]]}}", True),
        ("blocks: {size: big}", False),
        ("blocks: {size: 0}", False),
        ("blocks: {mode: pack}", False),
        ("exports: {csv: a}", False),
        ("sources: {a: {text: b}}", False),
        ("tokeniser: a", False),
    ],
)
def test_the_schema_and_the_loader_agree(tmp_path, change, valid):
    text = yaml.safe_dump(yaml.safe_load(BASE) | yaml.safe_load(change))
    assert verdicts(tmp_path, text) == (valid, valid)


def test_the_reference_has_a_row_for_every_key():
    page = (DOCS / "reference/recipe.md").read_text()
    kinds = (model.Recipe, Source, model.Tokenizer, model.BlockSettings, model.Airflow)
    kinds += (curate.Curate, curate.Exclude, curate.Dedup, curate.Mix, curate.Checks)
    keys = [field.name for kind in kinds for field in fields(kind)]
    assert [key for key in keys if f"\n| `{key}` |" not in page] == []
