"""Which fields a recipe keeps, and the check of its rules against a sample of the records."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from corpusops.errors import CorruptReadError, InputError, RecipeError, nearest
from corpusops.formats.columns import common_type, encode_values
from corpusops.formats.curation import ColumnType
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source, check_field_name
from corpusops.stages.annotate.columns import folder_values, with_folder
from corpusops.storage.base import Login
from corpusops.words.compiling import require_compiler

if TYPE_CHECKING:
    from corpusops.stages.select.expressions import Expression

_SHARDS, _BYTES, _STEP_BYTES, _ROW_BYTES = 64, 2**26, 2**16, 2**10


class Sample(NamedTuple):
    types: dict[str, ColumnType]
    """Of the fields that were asked for. `null` for one that had no value."""
    names: list[str]
    """Of all the fields that were seen."""
    whole: bool
    """Whether it took in every record of the source, and there was at least one."""


def expressions_of(name: str, source: Source) -> Iterator["Expression"]:
    """DuckDB is imported only for a source that has SQL."""
    if source.where or isinstance(source.repeat, str):
        from corpusops.stages.select.expressions import expression

        if source.where:
            yield expression(name, "where", source.where)
        if isinstance(source.repeat, str):
            yield expression(name, "repeat", source.repeat)


def fields_of(name: str, source: Source, key: str) -> list[str]:
    """Those that a source's `where` or its `repeat` names."""
    return [field for one in expressions_of(name, source) if one.key == key for field in one.fields]


def own_fields(name: str, source: Source) -> list[str]:
    """Those that the source lists or that its SQL names, which some record must have."""
    named = [field for one in expressions_of(name, source) for field in one.fields]
    for field in named:
        try:
            check_field_name(field)
        except ValueError as error:
            raise RecipeError(f"In the SQL of source {name}, {error}.") from None
    return [field for field in [*source.columns, *named] if not field == source.id == "id"]


def excluding_fields(recipe: Recipe) -> list[str]:
    return [one.by for one in recipe.curate.exclusions if one.by not in ("id", "shard")]


def kept_fields(recipe: Recipe) -> dict[str, list[str]]:
    """By source, in an order that ignores the recipe's own."""
    return {
        name: sorted({*own_fields(name, source), *excluding_fields(recipe)})
        for name, source in recipe.sources.items()
    }


def check_rules(
    recipe: Recipe, shards: list[Shard], date: datetime.date | None, login: Login
) -> None:
    """Raise for a mistake that shows before any work. A rare field may not be in the sample."""
    from corpusops.stages.annotate.decontamination.sets import check_sets
    from corpusops.stages.select.exclusion import list_jobs

    samples = {
        name: sample(source, [one for one in shards if one.source == name], fields, login)
        for (name, source), fields in zip(
            recipe.sources.items(), kept_fields(recipe).values(), strict=True
        )
    }
    for name, source in recipe.sources.items():
        for one in expressions_of(name, source):
            _try_out(one, samples[name].types)
    unsure = {name for name, one in samples.items() if not one.whole}
    if absent := absent_field(recipe, {name: one.types for name, one in samples.items()}, unsure):
        field, sources = absent
        raise no_such_field(field, sources, [n for one in sources for n in samples[one].names])
    list_jobs(recipe, login)
    check_sets(recipe, date, login)
    if recipe.curate.dedup or recipe.curate.decontaminate:
        require_compiler()


def absent_field(
    recipe: Recipe, types: dict[str, dict[str, ColumnType]], unsure: set[str]
) -> tuple[str, list[str]] | None:
    """A field that has no value where it needs one, and the sources that lack it."""
    needs = [
        (field, [name]) for name, one in recipe.sources.items() for field in own_fields(name, one)
    ]
    needs += [(field, list(recipe.sources)) for field in excluding_fields(recipe)]
    for field, sources in needs:
        if all(name not in unsure and types[name][field] == "null" for name in sources):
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


def sample(source: Source, shards: Sequence[Shard], fields: list[str], login: Login) -> Sample:
    """First records from all over a source, until every field has had a value."""
    found: dict[str, set[ColumnType]] = {field: set() for field in fields}
    names: dict[str, None] = {}
    chosen = shards[:: -(-len(shards) // _SHARDS) or 1]
    finished = records = 0
    for shard in chosen:
        if all(found.values()):
            break
        budget, folders = _BYTES // len(chosen), folder_values(shard.entry.location)
        # Damage is left for ingest to report.
        with (
            suppress(InputError, CorruptReadError),
            open_shard(shard, source, _STEP_BYTES, fields=fields, peek=True, login=login) as reader,
        ):
            for chunk in reader.chunks():
                parsed = reader.texts(chunk)
                for field, values in parsed.columns.items():
                    good = [one for at, one in enumerate(values) if at not in parsed.reasons]
                    found[field] |= set(encode_values(with_folder(good, folders.get(field)))[1])
                    found[field].discard("null")
                records += len(parsed.offsets) - len(parsed.reasons)
                names |= dict.fromkeys(reader.names(chunk) if shard.format != "text" else ())
                names |= dict.fromkeys(folders)
                budget -= len(chunk.data) or chunk.lines * _ROW_BYTES
                if all(found.values()) or budget < 0:
                    break
            else:
                finished += 1
    types = {field: common_type(own) or "json" for field, own in found.items()}
    return Sample(types, list(names), finished == len(shards) and records > 0)


def _try_out(expression: "Expression", types: dict[str, ColumnType]) -> None:
    """On no rows, which shows a wrong function or type."""
    from corpusops.reader.table.arrays import from_json
    from corpusops.reader.table.documents import BUILT_IN

    known = {name: BUILT_IN[name] for name in ("num_tokens", *expression.built_in)}
    known |= {field: types[field] for field in expression.fields}
    # The whole source may yet show another type for these.
    if not {"null", "json", "empty_lists"} & set(known.values()):
        expression.evaluate({name: from_json(b"[]", kind) for name, kind in known.items()})
