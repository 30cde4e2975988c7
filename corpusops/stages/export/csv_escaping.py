"""CSV a column at a time, in which a corpus's ids and names stay text and stay on their line."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_CODES = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {one: ascii(one)[1:-1] for one in ["\\", *map(chr, _CODES)]}
"""What ends a line for some reader, or what a terminal obeys. The backslash must come first."""
_ANY_ESCAPED = "[" + "".join(f"\\x{{{ord(one):x}}}" for one in _ESCAPES) + "]"


def text_cells(column: Any) -> pa.Array:
    """Quoted cells, with an apostrophe before what a spreadsheet would take for a formula."""
    texts = _texts(column)
    odd = texts.filter(pc.match_substring_regex(texts, _ANY_ESCAPED))
    for character, escape in _ESCAPES.items():
        if pc.any(pc.match_substring(odd, character)).as_py():
            texts = pc.replace_substring(texts, character, escape)
    texts = pc.replace_substring_regex(texts, r"^( *[-=+@'])", r"'\1")
    return joined('"', pc.replace_substring(texts, '"', '""'), between="", end='"')


def joined(*columns: Any, between: str = ",", end: str = "") -> pa.Array:
    """One text for each row. A column holds numbers or texts, or is one text for all rows."""
    rows = pc.binary_join_element_wise(*map(_texts, (*columns, between)))
    return pc.binary_join_element_wise(rows, _texts(end), _texts("")) if end else rows


def content(texts: pa.Array) -> pa.Buffer:
    """The texts back to back. They may not be a slice of another array."""
    _, edges, data = texts.buffers()
    return data[: np.frombuffer(edges, np.int64)[len(texts)]]


def _texts(column: Any) -> Any:
    if isinstance(column, str):
        return pa.scalar(column, pa.large_string())
    if isinstance(column, np.ndarray):
        column = pa.array(column, pa.large_string() if column.dtype == object else None)
    return column.cast(pa.large_string()).fill_null("")
