"""Running a source's SQL on a batch of its documents."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.curation import ColumnType, Verdicts
from corpusops.reader.table.arrays import integers
from corpusops.reader.table.rows import Rows


def evaluate(
    key: Literal["where", "repeat"],
    text: str,
    rows: Rows,
    types: dict[str, ColumnType],
    verdicts: Verdicts,
    chosen: NDArray[np.bool_],
) -> NDArray[np.float64]:
    """A value for each chosen document. The others are not looked at, and so cannot fail it."""
    from corpusops.stages.select.expressions import expression

    sql, places = expression(rows.source, key, text), np.flatnonzero(chosen)
    columns = {
        name: integers(verdicts[name]) if name == "duplicates" else rows.built_in(name)
        for name in ("num_tokens", *sql.built_in)
    }
    columns |= {field: rows.field(field, types[field]) for field in sql.fields}
    if len(places) < len(rows):
        columns = {name: column.take(integers(places)) for name, column in columns.items()}
    return sql.evaluate(columns, lambda row: rows.place(places[row]))
