"""Whether a recipe still describes the version that was opened through it."""

import os
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.publication import Publication
from corpusops.recipe.loading import load_recipe
from corpusops.store.store import Store

_NO_EFFECT = {"name", "output", "airflow", "exports", "max_rejected", "checks"}
"""Keys that change no token and no block."""


def changed_keys(path: str, store: Store, version: str) -> list[str]:
    """The top-level keys that differ from the version's. None do if its record is lost."""
    recipe, built = load_recipe(path), None
    with suppress(DatasetError):
        publication = store.read(paths.publication(version), Publication)
        built = (publication.written or publication).recipe
    if built is None:
        return []
    # Recipes are stored with full paths, which differ in a copy of the project elsewhere.
    elsewhere = store.remote or built.output != recipe.output
    folder = os.path.dirname(os.path.abspath(os.path.expanduser(path))) if elsewhere else None
    before, now = asdict(built), asdict(recipe)
    return [
        key for key in now if key not in _NO_EFFECT and not _same(before[key], now[key], folder)
    ]


def _same(built: Any, now: Any, folder: str | None) -> bool:
    """Order counts, as that of sources does."""
    if isinstance(built, Struct) and isinstance(now, Struct):
        built, now = asdict(built), asdict(now)
    if isinstance(built, dict) and isinstance(now, dict):
        built, now = list(built.items()), list(now.items())
    if isinstance(built, list | tuple) and isinstance(now, list | tuple):
        pairs = zip(built, now, strict=False)
        return len(built) == len(now) and all(_same(*pair, folder) for pair in pairs)
    if folder and isinstance(built, str) and isinstance(now, str) and os.path.isabs(now):
        return built.endswith(now.removeprefix(os.path.commonpath([folder, now])))
    return bool(built == now)
