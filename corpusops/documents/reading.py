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
    Column,
    InputMeta,
    Misfit,
    as_python,
    column_names,
    declared_columns,
    fit,
    inferred_column,
    joined,
    spelled_as,
)
from corpusops.documents.frames import Backend, lazy_frame, on_backend
from corpusops.documents.naming import filename_column
from corpusops.documents.partitions import Piece
from corpusops.documents.scanning import Rows, Scan, Scanned, scan_shards
from corpusops.errors import InputError, UsageError, nearest
from corpusops.inputs.readers.json_shard import SURROGATE
from corpusops.recipe.source import Source

SAMPLE_RECORDS = 1000
SAMPLE_BATCHES = 16
"""Bounds the sample's cost where documents are huge or files are tiny."""


@dataclass(frozen=True)
class _Reading:
    scan: Scan
    columns: dict[str, Column]
    filename: str | None
    chosen: bool
    """Whether the user chose the columns, and so meant to leave out any other field."""


def read_frame(
    how: Source | Scan,
    partitions: list[list[Piece]],
    backend: Backend,
    add_filename: bool | str,
    columns: Sequence[str] | None,
    input_meta: InputMeta,
) -> dd.DataFrame:
    """Only the first records are read now. A source is read as a build reads it."""
    scan = partial(scan_shards, how) if isinstance(how, Source) else how
    filename = filename_column(add_filename)
    names = None if columns is None else column_names(columns)
    declared = declared_columns(input_meta)
    if names is not None and set(names) <= {*declared, filename}:
        found = declared
    else:
        found = _first_columns(scan, partitions, names) | declared
    if filename:
        found[filename] = Column(STRING)
    if names is not None:
        if missing := [name for name in names if name not in found]:
            hint = nearest(str(missing[0]), found)
            raise UsageError(
                f"The first records have no field {missing[0]!r}. {hint} "
                "If it appears later, give its type in `input_meta`."
            )
        found = {name: found[name] for name in [*names, *([filename] if filename else [])]}
    reading = _Reading(scan, found, filename, names is not None)
    empty = pd.DataFrame({name: joined([], column) for name, column in found.items()})
    return on_backend(lazy_frame(_read_partition, partitions, empty, reading), backend)


def _first_columns(
    scan: Scan, partitions: list[list[Piece]], names: list[str] | None
) -> dict[str, Column]:
    def wanted(name: str) -> bool:
        return names is None or name in names

    def scanned() -> Scanned:
        for piece in itertools.chain.from_iterable(partitions):
            if piece.number == 0:
                yield from scan([Piece(piece.shard, peek=True)], wanted)

    sample: dict[str, list[Any]] = defaultdict(list)
    records = filled = 0
    with closing(scanned()) as first:
        for rows in first:
            for name in rows.names:
                if SURROGATE.search(name):
                    raise InputError(f"{rows.place(0)}: the field name {name!r} is not Unicode.")
                sample[name] += [rows.values(name)] if wanted(name) else []
            records, filled = records + rows.length, filled + bool(rows.length)
            if records >= SAMPLE_RECORDS or filled >= SAMPLE_BATCHES:
                break
    # With no record at all, a pipeline that names `text` should still run.
    return {name: inferred_column(parts) for name, parts in sample.items()} or {
        "text": Column(STRING)
    }


def _read_partition(pieces: list[Piece], reading: _Reading, columns: list[str]) -> pd.DataFrame:
    """Dask passes the `columns` that a query uses, and the others are never converted."""

    def wanted(name: str) -> bool:
        return name in columns or not (reading.chosen or name in reading.columns)

    parts: dict[str, list[pd.Series[Any]]] = {name: [] for name in columns}
    length = 0
    for group in [[piece] for piece in pieces] if reading.filename else [pieces]:
        with closing(reading.scan(group, wanted)) as scanned:
            for rows in scanned:
                _refuse_unknown(rows, reading)
                length += rows.length
                for name, fitted in parts.items():
                    if name == reading.filename:
                        fitted.append(fit([group[0].shard.name] * rows.length, Column(STRING)))
                    else:
                        fitted.append(_fit_field(rows, name, reading.columns[name]))
    fields = {name: joined(parts[name], reading.columns[name]) for name in columns}
    return pd.DataFrame(fields, pd.RangeIndex(length), copy=False)


def _refuse_unknown(rows: Rows, reading: _Reading) -> None:
    if not rows.length:
        return
    if reading.filename in rows.names:
        raise UsageError(
            f"{rows.place(0)}: the data has a field {reading.filename!r} of its own. "
            "Give `add_filename` another column name."
        )
    if not reading.chosen and (late := [n for n in rows.names if n not in reading.columns]):
        raise _late_field(rows, late)


def _late_field(rows: Rows, late: list[str]) -> InputError:
    shown = late[:10]
    values = [rows.values(name) for name in shown]
    row = next((at for at, one in enumerate(as_python(values[0])) if one is not None), 0)
    meta = {name: _type_name(one) for name, one in zip(shown, values, strict=True)}
    return InputError(
        f"{rows.place(row)}: the field {late[0]!r} is not in the first records, which set the "
        f"columns. Add it with input_meta={meta!r}, or list the fields to keep in `columns`."
    )


def _type_name(values: Any) -> str:
    dtype = inferred_column([values]).dtype
    return "object" if isinstance(dtype, pd.ArrowDtype) else str(dtype)


def _fit_field(rows: Rows, name: str, column: Column) -> "pd.Series[Any]":
    if name not in rows.names:
        return fit([None] * rows.length, column)
    try:
        values = rows.values(name)
        return fit(spelled_as(values, column) if rows.spelled else values, column)
    except Misfit as misfit:
        why = "`input_meta` says" if column.declared else "the first records made it"
        raise InputError(
            f"{rows.place(misfit.row)}: the field {name!r} holds {reprlib.repr(misfit.value)}, "
            f"and {why} {column.dtype}. Give a type that holds all its values, as "
            f"input_meta={{{name!r}: 'object'}}, which keeps each as it is."
        ) from None
