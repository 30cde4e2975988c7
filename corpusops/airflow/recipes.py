"""Which recipe stands behind each DAG. Uses a few local files, and does not import Airflow."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import msgspec

from corpusops.errors import CorpusOpsError, RecipeError, first_few
from corpusops.recipe.loading import load_recipe
from corpusops.recipe.model import Recipe
from corpusops.storage.local import LocalStorage

TAG = "corpusops"
BROKEN_TAG = "broken recipe"
WORKERS_VARIABLE = "CORPUSOPS_RUN_WORKERS"
"""Set by `corpusops airflow run --workers`, to lift the cap on ingest tasks that far."""
LINKS = "linked-recipes"
"""A folder in Airflow's home. Each file in it holds the path of a recipe that lies elsewhere."""

_LAST_GOOD = "corpusops-last-good"
"""A folder in Airflow's home, with each DAG's recipe as it was when it last had no error."""
_NAME_LINE = re.compile(rb"""^(?:\xef\xbb\xbf)?name:[ \t]*["']?([^\s"'#]+)""", re.MULTILINE)


class Found(NamedTuple):
    """A DAG's recipe, or else what is wrong with it."""

    path: Path
    recipe: Recipe | None
    problem: str | None = None


class Place(msgspec.Struct, frozen=True):
    """What the tab needs of a recipe. The DAG carries it, for when the file cannot be read."""

    output: str
    gcs_conn_id: str | None
    dated: bool


def place_of(recipe: Recipe) -> Place:
    return Place(recipe.output, recipe.airflow.gcs_conn_id, recipe.dated)


def dag_id_of(name: str) -> str:
    """A dataset's DAG, and also its asset."""
    # Airflow refuses two dots in a row.
    return "corpus_" + re.sub(r"[^\w.-]|\.(?=\.)", "_", name)[:200]


def find_recipes(dags_folder: str | os.PathLike[str]) -> dict[str, Found]:
    """By DAG: the recipes in `dags_folder`/recipes, and those linked from Airflow's home."""
    return _linked() | own_recipes(dags_folder)


def own_recipes(dags_folder: str | os.PathLike[str]) -> dict[str, Found]:
    claims: dict[str, list[Found]] = defaultdict(list)
    for path in sorted(Path(dags_folder, "recipes").glob("[!.]*")):
        if path.suffix.lower() in (".yaml", ".yml"):
            dag_id, found = _read(path)
            claims[dag_id].append(found)
    return {dag_id: _sole(dag_id, rivals) for dag_id, rivals in claims.items()}


def keep_as_good(dag_id: str, recipe: Recipe) -> None:
    """So that a typo that is saved later takes no task, and no limit, from a live run."""
    if last_good(dag_id) != recipe:
        with suppress(CorpusOpsError):
            LocalStorage().write(str(_good_file(dag_id)), msgspec.json.encode(recipe))


def last_good(dag_id: str) -> Recipe | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_good_file(dag_id).read_bytes(), type=Recipe)
    return None


def _good_file(dag_id: str) -> Path:
    home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser().absolute()
    return home / _LAST_GOOD / dag_id


def seems_scheduled(path: Path) -> bool:
    """Whether a recipe that cannot be loaded has the key `schedule`, even a misspelled one."""
    with suppress(OSError):
        text = re.sub(r"#.*", "", path.read_text("utf-8", "replace"))
        return bool(get_close_matches("schedule", re.findall(r"\b\w{6,10}\b", text), cutoff=0.8))
    return False


def no_pool(pool: str) -> str:
    return (
        f"Airflow has no pool named {pool}, so the tasks in it cannot start. "
        "Correct airflow.pool in the recipe, or add the pool under Admin, Pools."
    )


def _linked() -> dict[str, Found]:
    home = os.environ.get("AIRFLOW_HOME")
    links = sorted(Path(home, LINKS).glob("corpus_*")) if home else []
    paths = {link.name: Path(os.fsdecode(link.read_bytes())) for link in links}
    read = {link: _read(path) for link, path in paths.items() if path.is_file()}
    # A link lapses once its recipe is renamed.
    return {link: one for link, (dag_id, one) in read.items() if dag_id == link or one.problem}


def _read(path: Path) -> tuple[str, Found]:
    try:
        recipe = load_recipe(path)
    except RecipeError as error:
        return dag_id_of(_likely_name(path)), Found(path, None, str(error))
    return dag_id_of(recipe.name), Found(path, recipe)


def _likely_name(path: Path) -> str:
    """A broken recipe keeps its DAG if it can, so that its history and its live runs stay."""
    with suppress(OSError):
        if match := _NAME_LINE.search(path.read_bytes()):
            return match[1].decode(errors="replace")
    return path.stem


def _sole(dag_id: str, rivals: list[Found]) -> Found:
    if len(rivals) == 1:
        return rivals[0]
    files = first_few([str(one.path) for one in rivals])
    problem = f"These recipes all make the DAG {dag_id}. Give each its own name:{files}"
    return Found(rivals[0].path, None, problem)
