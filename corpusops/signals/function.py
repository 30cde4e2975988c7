"""The signal `function`: a recipe's own Python, on the texts that it has not answered yet."""

import json
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from corpusops.errors import RecipeError
from corpusops.formats.facts import Signal
from corpusops.recipe.code import Place, call, load_function
from corpusops.signals import table
from corpusops.signals.batches import Records
from corpusops.store.store import Store
from corpusops.tables.arrays import Column, from_values
from corpusops.tables.members import members
from corpusops.tables.types import JSON, MAX_KEYS, common_type

BATCH_TEXTS = 256
_Settings = tuple[str, Signal | None, dict[str, Signal]]


def prepare(store: Store, settings: str) -> Callable[[Records], Column]:
    """The scores that its `where` names are made again here, a function's from its answers."""
    name, test, named = msgspec.json.decode(settings, type=_Settings)
    where = test and table.prepare(store, test)
    earlier = {key: table.prepare(store, one) for key, one in named.items()}
    kind = pa.null()

    def ask(texts: list[str], place: Place) -> list[Any]:
        nonlocal kind
        values = call(name, load_function(name, store.code), texts, _as_json, place)

        def misfits(last: int) -> bool:
            both = common_type([kind, from_values(values[: last + 1]).type])
            return JSON in members("", both).values()

        if misfits(len(values)):
            at = bisect_left(range(len(values)), True, key=misfits)
            raise RecipeError(
                f"{name.partition('@')[0]} changes its type on {place(at)}, to {values[at]!r:.99}. "
                f"A score has one type, or None for no value, and a mapping up to {MAX_KEYS} keys."
            )
        kind = common_type([kind, from_values(values).type])
        return values

    def scored(records: Records) -> Column:
        texts, known = records.texts(), records.answers(name)
        keys = [xxh3_64_hexdigest(text.encode()) for text in texts]
        if where:
            scores = {key: made(records) for key, made in earlier.items()}
            passed = where(replace(records, scores=scores)).values.to_pylist()
            if not set(map(type, passed)) <= {bool, type(None)}:
                raise RecipeError(f"The `where` of {name} must give true or false.")
            keys = [key if one else "" for key, one in zip(keys, passed, strict=True)]
        unseen = [row for row in compress(range(len(keys)), keys) if keys[row] not in known]
        while rows := unseen[:BATCH_TEXTS]:
            values = ask([texts[row] for row in rows], lambda at: records.place(rows[at]))
            known.update(zip((keys[row] for row in rows), values, strict=True))
            del unseen[:BATCH_TEXTS]
        return from_values(list(map(known.get, keys)))

    return scored


def _as_json(values: list[Any]) -> Any:
    return json.loads(json.dumps(values, default=_plain, ensure_ascii=False).encode())


def _plain(array: Any) -> Any:
    """numpy's and torch's numbers as Python's. A float32 of 0.7 stays 0.7, and not 0.69999999."""
    if str(array.dtype).endswith("float32"):
        return np.array(array.tolist(), np.float32).astype(str).astype(float).tolist()
    return array.tolist()
