"""From rows to a lazy DataFrame: learning the columns, and holding every partition to them."""

import itertools
import reprlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd

from corpusops.documents.columns import (
    STRING,
    FieldType,
    InputMeta,
    WrongType,
    as_python,
    column_names,
    concatenated,
    declared_types,
    fit,
    inferred_type,
    parse_cells,
)
from corpusops.documents.frames import Backend, lazy_frame, on_backend
from corpusops.documents.naming import filename_column
from corpusops.documents.partitions import ShardPiece
from corpusops.documents.rows import ReadRows, RowBatch, RowBatches, shard_rows
from corpusops.errors import InputError, UsageError, nearest
from corpusops.inputs.readers.json_shard import SURROGATE
from corpusops.recipe.source import Source

SAMPLE_RECORDS = 1000
SAMPLE_BATCHES = 16
"""Bounds the sample's cost where documents are huge or files are tiny."""


@dataclass(frozen=True)
class _FrameSettings:
    read_rows: ReadRows
    columns: dict[str, FieldType]
    filename: str | None
    chosen: bool
    """Whether the user chose the columns, and so meant to leave out any other field."""


def read_frame(
    how: Source | ReadRows,
    partitions: list[list[ShardPiece]],
    backend: Backend,
    add_filename: bool | str,
    columns: Sequence[str] | None,
    input_meta: InputMeta,
) -> dd.DataFrame:
    """Only the first records are read now. A source is read as a build reads it."""
    read_rows = partial(shard_rows, how) if isinstance(how, Source) else how
    filename = filename_column(add_filename)
    names = None if columns is None else column_names(columns)
    declared = declared_types(input_meta)
    if names is not None and set(names) <= {*declared, filename}:
        found = declared
    else:
        found = _first_columns(read_rows, partitions, names) | declared
    if filename:
        found[filename] = FieldType(STRING)
    if names is not None:
        if missing := [name for name in names if name not in found]:
            hint = nearest(str(missing[0]), found)
            raise UsageError(
                f"The first records have no field {missing[0]!r}. {hint} "
                "If it appears later, give its type in `input_meta`."
            )
        found = {name: found[name] for name in [*names, *([filename] if filename else [])]}
    settings = _FrameSettings(read_rows, found, filename, names is not None)
    empty = pd.DataFrame({name: concatenated([], column) for name, column in found.items()})
    return on_backend(lazy_frame(_read_partition, partitions, empty, settings), backend)


def _first_columns(
    read_rows: ReadRows, partitions: list[list[ShardPiece]], names: list[str] | None
) -> dict[str, FieldType]:
    def wanted(name: str) -> bool:
        return names is None or name in names

    def batches() -> RowBatches:
        for piece in itertools.chain.from_iterable(partitions):
            if piece.number == 0:
                yield from read_rows([ShardPiece(piece.shard, peek=True)], wanted)

    sample: dict[str, list[Any]] = defaultdict(list)
    records = filled = 0
    with closing(batches()) as first:
        for rows in first:
            for name in rows.names:
                if SURROGATE.search(name):
                    raise InputError(f"{rows.place(0)}: the field name {name!r} is not Unicode.")
                sample[name] += [rows.values(name)] if wanted(name) else []
            records, filled = records + rows.length, filled + bool(rows.length)
            if records >= SAMPLE_RECORDS or filled >= SAMPLE_BATCHES:
                break
    # With no record at all, a pipeline that names `text` should still run.
    return {name: inferred_type(parts) for name, parts in sample.items()} or {
        "text": FieldType(STRING)
    }


def _read_partition(
    pieces: list[ShardPiece], settings: _FrameSettings, columns: list[str]
) -> pd.DataFrame:
    """Dask passes the `columns` that a query uses, and the others are never converted."""

    def wanted(name: str) -> bool:
        return name in columns or not (settings.chosen or name in settings.columns)

    parts: dict[str, list[pd.Series[Any]]] = {name: [] for name in columns}
    length = 0
    for group in [[piece] for piece in pieces] if settings.filename else [pieces]:
        with closing(settings.read_rows(group, wanted)) as batches:
            for rows in batches:
                _refuse_unknown(rows, settings)
                length += rows.length
                for name, fitted in parts.items():
                    if name == settings.filename:
                        fitted.append(fit([group[0].shard.name] * rows.length, FieldType(STRING)))
                    else:
                        fitted.append(_fit_field(rows, name, settings.columns[name]))
    fields = {name: concatenated(parts[name], settings.columns[name]) for name in columns}
    return pd.DataFrame(fields, pd.RangeIndex(length), copy=False)


def _refuse_unknown(rows: RowBatch, settings: _FrameSettings) -> None:
    if not rows.length:
        return
    if settings.filename in rows.names:
        raise UsageError(
            f"{rows.place(0)}: the data has a field {settings.filename!r} of its own. "
            "Give `add_filename` another column name."
        )
    if not settings.chosen and (late := [n for n in rows.names if n not in settings.columns]):
        raise _late_field(rows, late)


def _late_field(rows: RowBatch, late: list[str]) -> InputError:
    shown = late[:10]
    values = [rows.values(name) for name in shown]
    row = next((at for at, one in enumerate(as_python(values[0])) if one is not None), 0)
    meta = {name: _type_name(one) for name, one in zip(shown, values, strict=True)}
    return InputError(
        f"{rows.place(row)}: the field {late[0]!r} is not in the first records, which set the "
        f"columns. Add it with input_meta={meta!r}, or list the fields to keep in `columns`."
    )


def _type_name(values: Any) -> str:
    dtype = inferred_type([values]).dtype
    return "object" if isinstance(dtype, pd.ArrowDtype) else str(dtype)


def _fit_field(rows: RowBatch, name: str, column: FieldType) -> "pd.Series[Any]":
    if name not in rows.names:
        return fit([None] * rows.length, column)
    try:
        values = rows.values(name)
        return fit(parse_cells(values, column) if rows.cells_are_text else values, column)
    except WrongType as wrong:
        why = "`input_meta` says" if column.declared else "the first records made it"
        raise InputError(
            f"{rows.place(wrong.row)}: the field {name!r} holds {reprlib.repr(wrong.value)}, "
            f"and {why} {column.dtype}. Give a type that holds all its values, as "
            f"input_meta={{{name!r}: 'object'}}, which keeps each as it is."
        ) from None
