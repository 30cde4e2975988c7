"""Trying a recipe's rules and code on a sample of the records, before any work."""

import datetime
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusops.errors import CorruptReadError, InputError, RecipeError, nearest
from corpusops.formats import paths
from corpusops.formats.facts import Expression
from corpusops.formats.publication import Shard
from corpusops.formats.work import PlannedShard
from corpusops.inputs.editing import edited
from corpusops.inputs.listing.folders import folder_values
from corpusops.inputs.readers.interface import content_fields
from corpusops.inputs.readers.opening import open_shard
from corpusops.limits import limited
from corpusops.recipe.code import label, load_function, read_code
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source
from corpusops.signals.batches import Records
from corpusops.signals.table import fields_read, prepare
from corpusops.stages.annotate.decontamination.sets import check_sets
from corpusops.stages.annotate.stage import ANSWERS
from corpusops.stages.annotate.wanted import (
    expressions_of,
    grouping_fields,
    kept_fields,
    label_of,
    own_fields,
    record_signals,
    shared_fields,
)
from corpusops.stages.select.exclusion import list_jobs
from corpusops.stages.select.rules import bind
from corpusops.storage.base import Login
from corpusops.store.store import Store
from corpusops.tables.stored import Typing
from corpusops.tables.types import JSON, holds
from corpusops.tokenizer.chat.records import chat_fields

_SHARDS, _BYTES, _STEP_BYTES, _ROW_BYTES, _TRIED = 64, 2**26, 2**16, 2**10, 8
_UNKNOWN = Typing(JSON, frozenset(["a list or an object"]))
"""Stands for a score or an edited text, whose type shows only once it is computed."""


class Sample(NamedTuple):
    types: dict[str, Typing]
    """Of the fields that were asked for."""
    names: list[str]
    """Of all the fields that were seen."""
    whole: bool
    """Whether it took in every record of the source, and there was at least one."""

    def may_have(self, field: str) -> bool:
        return bool(self.types[field].sorts) or not self.whole


def check_rules(
    recipe: Recipe, shards: list[Shard], date: datetime.date | None, login: Login
) -> None:
    """Raise for a mistake that shows before any work. A rare field may not be in the sample."""
    samples = {}
    for name, source in recipe.sources.items():
        expressions = expressions_of(recipe, name)
        parts = [part for one in expressions.values() for part in one.parts.values()]
        fields = [*kept_fields(recipe, name), *(f for one in parts for f in one.fields.values())]
        own = [one for one in shards if one.source == name]
        scored = [
            field for field in fields if source.score_of(field) or (source.edit and field == "text")
        ]
        _refuse_unknown_measures(name, source, scored)
        fields = [field for field in fields if field not in scored]
        samples[name] = found = sample(source, own, fields, login, bool(expressions))
        found.types.update(dict.fromkeys(scored, _UNKNOWN))
        for key, expression in expressions.items():
            _refuse_hidden_fields(label_of(name, key), expression, source, found.names)
            _try_out(name, key, expression, found)
    if absent := absent_field(recipe, lambda source, field: samples[source].may_have(field)):
        field, sources = absent
        raise no_such_field(field, sources, [n for one in sources for n in samples[one].names])
    list_jobs(recipe, login)
    check_sets(recipe, date, login)


def try_code(store: Store, recipe: Recipe, shards: list[PlannedShard], run: bool) -> None:
    """Its files must be there. With `run`, whatever has not worked before is tried."""
    store = replace(store, code=recipe.code)
    stored = store.sizes(paths.JOBS) if recipe.code else {}
    for code in recipe.code:
        read_code(code)
    for name, source in recipe.sources.items():
        own = [one for one in shards if one.shard.source == name]
        new = {label(one.code) for one in source.scores.values() if one.code}
        for one in own:
            new = {k for k in new if ANSWERS.path((k, one.shard.entry.location, 0)) not in stored}
        if run and own and (new or (source.edit and not any(one.segments for one in own))):
            # A model's threads and its GPU would not survive the fork of the workers.
            limited(f"Source {name}'s code", _try, store, recipe, own[0].shard, new, trusted=True)


def _try(store: Store, recipe: Recipe, shard: Shard, new: set[str]) -> None:
    source, signals = recipe.sources[shard.source], record_signals(recipe, shard.source).values()
    opening = partial(open_shard, fields=chat_fields(source), typed=fields_read(signals), peek=True)
    with (
        suppress(InputError, CorruptReadError, StopIteration),
        opening(shard, source, _STEP_BYTES, login=store.login) as reader,
    ):
        parsed, place = reader.texts(next(reader.chunks())), f"{shard.source}/{shard.name}"
        parsed = edited(parsed, source, store.code, lambda line: f"{place}, line {line + 1}")
        kept = np.array([bool(text) or source.chat for text in parsed.texts], np.bool_)
        kept[list(parsed.reasons)] = False
        lines = parsed.lines[kept := kept & (kept.cumsum() <= _TRIED)] + 1
        records = Records(shard, source, parsed, kept, lines, lines, answers=cache(lambda _: {}))
        for name, one in product(new, signals):
            load_function(name, store.code)
            # A score's `where` cannot yet be told of side files or tokens.
            if name in one.settings and not (one.sides or "num_tokens" in one.settings):
                prepare(store, one)(records)


def absent_field(
    recipe: Recipe, may_have: Callable[[str, str], bool]
) -> tuple[str, list[str]] | None:
    """A field that has no value where it needs one, and the sources that lack it."""
    needs = [(field, [name]) for name in recipe.sources for field in own_fields(recipe, name)]
    for fields_of in (grouping_fields, shared_fields):
        by = {name: fields_of(recipe, name) for name in recipe.sources}
        for field in sorted(set().union(*by.values())):
            needs.append((field, [name for name in by if field in by[name]]))
    for field, sources in needs:
        if not any(may_have(name, field) for name in sources):
            return field, sources
    return None


def no_such_field(field: str, sources: list[str], names: list[str]) -> RecipeError:
    others = [name for name in dict.fromkeys(names) if name != field]
    guess = nearest(field, others, 0.75)
    if not guess.startswith("Did"):
        guess = "If you meant a piece of text in SQL, put it in 'single' quotes."
    return RecipeError(
        f"No record of source {' or '.join(sources)} has a value for the field {field!r}. "
        f"They have: {', '.join(others[:50]) or 'no fields'}. {guess}"
    )


def sample(
    source: Source, shards: Sequence[Shard], fields: list[str], login: Login, named: bool = False
) -> Sample:
    """First records from all over a source, until every field has had a value.

    With `named`, at least until it has seen what fields the records have.
    """
    found = dict.fromkeys(fields, Typing())
    names: dict[str, None] = {}
    chosen = shards[:: -(-len(shards) // _SHARDS) or 1]
    finished = records = 0

    def is_enough() -> bool:
        return all(one.sorts for one in found.values()) and (records > 0 or not named)

    for shard in chosen:
        if is_enough():
            break
        budget = _BYTES // len(chosen)
        # Damage is left for ingest to report.
        with (
            suppress(InputError, CorruptReadError),
            open_shard(shard, source, _STEP_BYTES, typed=fields, peek=True, login=login) as reader,
        ):
            for chunk in reader.chunks():
                parsed = reader.texts(chunk)
                good = ~np.isin(np.arange(len(parsed.offsets)), list(parsed.reasons))
                batch = Records(shard, source, parsed, good, parsed.lines[good], parsed.lines[good])
                for field in found:
                    found[field] += Typing.of(batch.column(field, field in content_fields(source)))
                records += int(good.sum())
                names |= dict.fromkeys(reader.names(chunk) if shard.format != "text" else ())
                names |= dict.fromkeys(folder_values(shard.entry.location))
                budget -= len(chunk.data) or chunk.lines * _ROW_BYTES
                if is_enough() or budget < 0:
                    break
            else:
                finished += 1
    return Sample(found, list(names), finished == len(shards) and records > 0)


def _refuse_unknown_measures(name: str, source: Source, fields: list[str]) -> None:
    for field in fields:
        key = source.score_of(field)
        if key and not (source.scores[key].code or source.scores[key].files):
            from corpusops.signals.heuristics.rules import COLUMNS

            if field != key and field not in (known := [f"{key}.{one}" for one in COLUMNS]):
                raise no_such_field(field, [name], known)


def _refuse_hidden_fields(
    label: str, expression: Expression, source: Source, names: list[str]
) -> None:
    for name in names:
        if name.lower() in expression.unqualified and not name == source.id == "id":
            raise RecipeError(
                f"{label} names {name.lower()}, and the records have a field {name} of their own. "
                f"Write record.{name} for theirs, or documents.{name.lower()} for the one that "
                "corpusops gives each document."
            )


def _try_out(source: str, key: str, expression: Expression, found: Sample) -> None:
    """On no rows, which shows a wrong function or type."""
    from corpusops.tables.evaluating import fitting_types

    def columns_of(one: Expression) -> dict[str, Typing] | None:
        """None where the rest of the source may yet show another type."""
        own = {name: found.types[field] for name, field in one.fields.items()}
        plain = all(one.sorts and not pa.types.is_nested(one.type) for one in own.values())
        sure = found.whole and not any(holds(one.type, pa.null()) for one in own.values())
        return own if (plain or sure) and JSON not in [one.type for one in own.values()] else None

    if (columns := columns_of(expression)) is None:
        return
    for name, part in expression.parts.items():
        if (inputs := columns_of(part)) is None:
            return
        columns[name] = Typing(fitting_types(part, label_of(source, key), inputs)[1])
    bind(source, key, expression, columns)
