"""Finding the input of an old version, which may have been moved since."""

import os
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from corpusops.errors import CorpusOpsError, InputError, RecipeError
from corpusops.formats.publication import Shard
from corpusops.housekeeping.history import last_day, moves
from corpusops.inputs.listing.patterns import fixed_folder
from corpusops.inputs.listing.sources import list_shards
from corpusops.recipe.escapes import escape, unescape
from corpusops.recipe.model import Recipe
from corpusops.storage.locations import is_url, storage_for
from corpusops.store.publications import moved_with
from corpusops.store.store import Store
from corpusops.tokenizer.pinning import Resolved
from corpusops.tokenizer.resolving import resolve_encoding


class Places:
    """Finds a version's input: where it was, moved with the output, or by today's recipe."""

    def __init__(self, store: Store, version: str, recorded: Recipe, given: Recipe | None) -> None:
        self._store, self._version, self._recorded, self._given = store, version, recorded, given

    def tokenizer(self) -> Resolved:
        spec = self._recorded.tokenizer
        others = [self._given.tokenizer] if self._given else []
        template = spec.chat_template and self._moved(spec.chat_template)
        for one in [replace(spec, name=self._moved(spec.name), chat_template=template), *others]:
            with suppress(RecipeError):
                return resolve_encoding(self._store, replace(self._recorded, tokenizer=one))
        return resolve_encoding(self._store, self._recorded)

    def recipe(self) -> Recipe:
        """The recorded one, with its lists, evaluation sets and side files where they lie now."""

        def found(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {name: found(one, name) for name, one in value.items()}
            if isinstance(value, list | tuple):
                return [found(one, key) for one in value]
            if key not in ("files", "template") or not isinstance(value, str) or is_url(value):
                return value
            there = os.path.exists(unescape(fixed_folder(value, "*?[{")))
            outputs = escape(self._recorded.output), escape(self._store.root)
            return value if there else moved_with(value, *outputs)

        recipe = msgspec.to_builtins(self._recorded)
        recipe["curate"] = found(recipe["curate"])
        for source in recipe["sources"].values():
            source["scores"] = found(source.get("scores", {}))
        return msgspec.convert(recipe, Recipe)

    def as_it_is_now(self, shard: Shard) -> Shard:
        was = shard.entry
        places = dict.fromkeys([was.location, self._moved(was.location)] if was.location else [])
        found = [one for at in places if (one := storage_for(at, self._store.login).stat(at))]
        if found:
            # A copied project has both. Its own copy serves, unless the other is untouched.
            same = found[0].identity == was.identity
            return replace(shard, entry=found[0] if same else found[-1])
        if listed := self.listed.get((shard.source, shard.name)):
            return listed
        raise InputError(
            f"The repair needs {was.location or f'{shard.source}/{shard.name}'}, which is gone. "
            "Restore it. If it was moved, give `verify --repair` the recipe that reads it now."
        )

    @cached_property
    def listed(self) -> dict[tuple[str, str], Shard]:
        """The shards that the recipe has now for the version's day."""
        recipe, shards = self._given or self._recorded, []
        day = last_day(moves(self._store), self._version)
        for name, source in recipe.sources.items():
            with suppress(CorpusOpsError):
                shards += list_shards(name, source, day, recipe, self._store.login)
        return {(one.source, one.name): one for one in shards}

    def _moved(self, location: str) -> str:
        return moved_with(location, self._recorded.output, self._store.root)
