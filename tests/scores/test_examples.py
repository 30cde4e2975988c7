"""The examples with real models, and the page that shows them."""

import os
import shutil
import subprocess

import pytest
import yaml

import corpusops
from benchmarks.harness import peer_python
from corpusops.recipe.loading import load_recipe
from tests.curation.building import UNCHECKED, ask, ids_of, recipe_of
from tests.helpers import ROOT, doc_code, run_cli


@pytest.mark.ci
def test_a_hub_classifier_through_transformers(tmp_path):
    shutil.copy(ROOT / "examples/sentiment.py", tmp_path)
    texts = {"good": "A wonderful film. " * 400, "bad": "A dull and dreadful film."}
    records = [{"id": name, "text": text} for name, text in texts.items()]
    web = {"scores": {"mood": "sentiment.py:mood"}, "where": "mood.label = 'POSITIVE'"}
    recipe = recipe_of(tmp_path, records, web, segment_bytes=1000)
    command = [peer_python("transformers"), "-m", "corpusops", "build", recipe, "--workers", "2"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True, timeout=900)
    assert ids_of(data := corpusops.load(recipe)) == ["good"]
    assert ask(data, "select mood.label from documents where mood.score > 0.9")[1] == ("NEGATIVE",)


@pytest.mark.ci
def test_language_by_fasttext(tmp_path):
    # That environment has only fastText, and a package that holds a copy of the model.
    packages = next(peer_python("fasttext").parents[1].glob("lib/*/site-packages"))
    shutil.copy(next(packages.rglob("lid.176.ftz")), tmp_path)
    shutil.copy(ROOT / "examples/language.py", tmp_path)
    texts = ["The river runs\nunder the old bridge.", "Der Fluss fließt unter der alten Brücke."]
    web = {"scores": {"lang": "language.py:language"}, "where": "lang.score > 0.65"}
    recipe = recipe_of(tmp_path, [{"text": text} for text in texts], web, checks=UNCHECKED)
    done = run_cli("build", recipe, env=os.environ | {"PYTHONPATH": f"{ROOT}:{packages}"})
    assert done.returncode == 0, done.stderr
    found = ask(corpusops.load(recipe), "select lang.code, copies from documents")
    assert found == [("en", 1), ("de", 1)]


def test_the_recipes_of_the_page_on_scores_are_valid(tmp_path):
    whole, *parts = map(yaml.safe_load, doc_code("reference/scores.md", "yaml"))
    for part in [{}, *parts]:
        web = whole["sources"]["web"] | part
        (tmp_path / "r.yaml").write_text(yaml.safe_dump(whole | {"sources": {"web": web}}))
        assert set(load_recipe(tmp_path / "r.yaml").sources["web"].scores) == set(web["scores"])
