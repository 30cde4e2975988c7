"""Running an expression on columns, and saying why where it cannot be run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import combinations

import pyarrow as pa
import pyarrow.compute as pc

from corpusops.errors import RecipeError
from corpusops.formats.facts import Expression
from corpusops.tables import sandbox
from corpusops.tables.sandbox import TABLE
from corpusops.tables.stored import Typing
from corpusops.tables.types import LONG_INTEGER, TEXT, sort_of
from corpusops.tables.written import OTHER_DATE

Types = dict[str, pa.DataType]

BUILT_IN: Types = {"num_tokens": pa.int64(), "id": TEXT, "shard": TEXT, "duplicates": pa.int64()}
BUILT_IN["source"] = TEXT
AS_WRITTEN = " as written"
"""Ends the name of a column that is to be text, whatever its batch's values spell."""


def result_type(sql: str, label: str, types: Types) -> pa.DataType:
    """From running it on no rows. Raises SqlError for a wrong function or type."""
    table = pa.schema(BUILT_IN | types).empty_table()
    # WHERE refuses aggregates, and all else that gives other than one value a row.
    query = f"select {sql} from {_typed(table)} where ({sql}) is null"
    return sandbox.evaluate(query, table, label).schema.types[0]


def fitting_types(
    expression: Expression, label: str, columns: Mapping[str, Typing]
) -> tuple[Types, pa.DataType]:
    """The types to give the columns, and the result's.

    A column that was written as text, and spells numbers or times, is text again where only that
    makes sense of the expression, as in `zip like '9%'`.
    """
    types = {name: one.type for name, one in columns.items()}
    types |= dict.fromkeys(expression.percentiles, pa.float64())
    try:
        return types, result_type(expression.sql, label, types)
    except sandbox.SqlError as error:
        reason = sandbox.reason_of(error).rstrip(".")
    spelled = [name for name, one in columns.items() if one.is_written and one.type != TEXT]
    for names in [*combinations(spelled, 1), *combinations(spelled, 2)]:
        with suppress(sandbox.SqlError):
            other = types | dict.fromkeys(names, TEXT)
            return other, result_type(expression.sql, label, other)
    named = {name: (BUILT_IN | types)[name] for name in [*expression.fields, *expression.built_in]}
    sentences = [f"{label} cannot be evaluated: {reason}."]
    if named:
        sentences.append(f"Here {', '.join(f'{n} is {sort_of(t)}' for n, t in named.items())}.")
    if text := next((name for name in expression.ordered if named.get(name) == TEXT), None):
        sentences.append(f"To read text as a number, write {text}::double.")
    raise RecipeError(" ".join(sentences))


def evaluate(
    expression: Expression, label: str, columns: Mapping[str, pa.Array], place: Callable[[int], str]
) -> pa.Array:
    """A value for each row. `place` names a row that it fails on."""
    table = pa.table(dict(columns))
    _refuse_dates_as_text(expression, label, table, place)

    def run(rows: pa.Table) -> pa.Table:
        return sandbox.evaluate(f"select {expression.sql} from {_typed(rows)}", rows, label)

    try:
        return run(table).column(0).combine_chunks()
    except sandbox.SqlError as error:
        reason = sandbox.reason_of(error)
    low, high = 0, len(table)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            run(table[low:middle])
            low = middle
        except sandbox.SqlError as error:
            high, reason = middle, sandbox.reason_of(error)
    raise RecipeError(f"{label} fails on {place(low)}: {reason}")


def _typed(table: pa.Table) -> str:
    """Arrow has no integers beyond 64 bits, so those travel as decimals."""
    casts = [
        f'"{one.name}"::hugeint as "{one.name}"' for one in table.schema if one.type == LONG_INTEGER
    ]
    return f"(select * replace ({', '.join(casts)}) from {TABLE})" if casts else TABLE


def _refuse_dates_as_text(
    expression: Expression, label: str, table: pa.Table, place: Callable[[int], str]
) -> None:
    for name in set(expression.ordered) & set(expression.fields):
        if table[name].type == TEXT:
            dates = pc.match_substring_regex(table[name], OTHER_DATE)
            if pc.all(dates).as_py():
                row = pc.index(dates, True).as_py()
                raise RecipeError(
                    f"{label} compares {name}, which is the text {table[name][row].as_py()!r} in "
                    f"{place(row)}. To compare dates, say how they are written, as in "
                    f"strptime({name}, '%d/%m/%Y'). To compare text, write {name}::varchar."
                )
