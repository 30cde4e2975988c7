"""A version's recipe as YAML that builds it again, wherever its project is put."""

import os
from typing import Any

import msgspec
import yaml
from msgspec import Struct
from msgspec.structs import asdict, replace

from corpusops.formats import paths
from corpusops.formats.publication import Origins, Publication
from corpusops.formats.version import Manifest
from corpusops.recipe.curate import EARLIER
from corpusops.recipe.escapes import escape, unescape
from corpusops.recipe.model import Airflow
from corpusops.store.catalog import read_shards
from corpusops.store.publications import moved_with
from corpusops.store.store import Store

_PATTERNS = ("files", "template")
_PLACES = (*_PATTERNS, "output", "name", "chat_template", "edit", "function")
"""The keys whose values may be locations."""


def portable_recipe(store: Store, manifest: Manifest, folder: str | None = None) -> str:
    """Paths start from `folder`. By default it is the nearest that holds the project."""
    recipe = store.read(paths.publication(manifest.version), Publication).recipe
    tokenizer = replace(recipe.tokenizer, revision=manifest.tokenizer.revision)
    # A plan adds these by itself, for the versions that `held_out` and `after` name.
    sources = {name: one for name, one in recipe.sources.items() if not name.endswith(EARLIER)}
    recipe = replace(recipe, tokenizer=tokenizer, sources=sources, exports={}, airflow=Airflow())
    inputs = [unescape(pattern) for one in sources.values() for pattern in one.patterns]
    local = [*map(os.path.dirname, filter(os.path.isabs, [recipe.output, *inputs, *recipe.code]))]
    if folder:
        folder = moved_with(f"{folder}/.", store.root, recipe.output).removesuffix("/.")
    folder = folder or os.path.commonpath(local or ["/"])
    # The recipe's folder, and those above it that are still within the project.
    folders, project = [folder], os.path.commonpath([*local, os.path.abspath(folder)])
    while project != "/" and folders[-1].startswith(f"{project}/"):
        folders.append(os.path.dirname(folders[-1]))
    # A chat's default mode is another.
    written = _written(recipe, folders) | {"blocks": asdict(recipe.blocks)}
    origins = store.find_cached(paths.origins(manifest.version), Origins)
    days = [one.day for one in origins.shards if one.day] if origins else []
    notes = [f"From the same input, this builds version {manifest.version}."]
    notes += [f"Build it with --date {max(days)}."] if days else []
    if any(one.erased for shard in read_shards(store, manifest) for one in shard.segments):
        notes += [
            "But documents were erased from it, so the rules may now decide otherwise.",
            f"A new output gets them back, unless it starts with this one's {paths.LEDGER}.",
        ]
    text = yaml.safe_dump(written, sort_keys=False, width=2**20)
    return "".join(f"# {note}\n" for note in notes) + text


def _written(value: Any, folders: list[str], key: str = "") -> Any:
    """What is at its default is left out."""
    if isinstance(value, Struct):
        defaults = {
            one.name: one.default_factory() if callable(one.default_factory) else one.default
            for one in msgspec.structs.fields(value)
        }
        own = {name: one for name, one in asdict(value).items() if one != defaults[name]}
        return {name: _written(one, folders, name) for name, one in own.items()}
    if isinstance(value, dict):
        return {name: _written(one, folders) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_written(one, folders, key) for one in value]
    if not (isinstance(value, str) and key in _PLACES):
        return value
    for steps, folder in enumerate(folders):
        if value.startswith(start := f"{escape(folder) if key in _PATTERNS else folder}/"):
            return ("../" * steps or "./") + value.removeprefix(start)
    return value
