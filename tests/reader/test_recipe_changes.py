"""`load` of a recipe that was edited after its build."""

import shutil

import pytest

import corpusops
from tests.helpers import edit_recipe
from tests.reader.corpora import build

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def recipe(tmp_path):
    build(tmp_path / "project", ["one", "two"], splits={"train": 9, "test": 1})
    return tmp_path / "project/recipe.yaml"


@pytest.mark.parametrize(
    "edit",
    [
        {"blocks": {"size": 9}},
        {"splits": {"test": 1, "train": 9}},
        {"sources": {"web": {"files": "other/in"}}},
    ],
)
def test_it_warns_until_the_next_build(recipe, edit):
    shutil.copytree(recipe.parent / "in", recipe.parent / "other/in")
    edit_recipe(recipe, **edit)
    for name in (recipe, f"{recipe}@latest"):
        with pytest.warns(UserWarning, match=f"has changed .* in `{next(iter(edit))}`") as caught:
            corpusops.load(name)
        assert caught[0].filename == __file__
    corpusops.load(recipe.parent / "out")
    corpusops.build(recipe, workers=1)
    corpusops.load(recipe)


def test_settings_that_change_no_data_and_a_lost_record_are_no_change(recipe):
    edit_recipe(recipe, airflow={"workers": 9}, max_rejected=0.5, exports={"olmo": "olmo"})
    corpusops.load(recipe)
    shutil.rmtree(recipe.parent / "out/publications")
    corpusops.load(recipe)


def test_a_moved_project_has_changed_only_once_it_is_edited(recipe, tmp_path):
    moved = recipe.parent.rename(tmp_path / "moved") / recipe.name
    corpusops.load(moved)
    with pytest.warns(UserWarning, match="`sources`"):
        corpusops.load(edit_recipe(moved, sources={"web": {"files": "more"}}))
