"""Numbers and times that a file can only write as text: in a cell, a folder's name or JSON."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corpusops.tables.types import LONG_INTEGER, TEXT

_INTEGER = r"-?(0|[1-9]\d*)"
"""With a leading zero, as in 007, it is a code and no number."""
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = rf"{_DATE}([T ]\d\d:\d\d(:\d\d(\.\d+)?)?( UTC)?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_NUMBERS = [
    (_INTEGER, pa.int64()),
    (_INTEGER, LONG_INTEGER),
    (rf"({_INTEGER}(\.\d*)?|-?\.\d+)([eE][+-]?\d+)?|(?i:nan|-?inf(inity)?)", pa.float64()),
    ("(?i:true|false)", pa.bool_()),
]
_TIMES = [
    (_DATE, pa.date32()),
    (_TIME, pa.timestamp("us")),
    (f"{_TIME}{_ZONE}?", pa.timestamp("us", "UTC")),
]
OTHER_DATE = r"^\s*(\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d{4}([/.]\d\d?[/.]|-\d-)\d\d?)([T ]|$)"
"""Only its writer knows whether 01/02/2026 is in January, so such a date stays text."""


def written_type(texts: pa.Array, numbers: bool = True) -> pa.DataType:
    """The first type that every one of the texts spells."""
    if not len(values := texts.drop_null()):
        return pa.null()
    for pattern, kind in _NUMBERS * numbers + _TIMES:
        # The first value alone rules most types out.
        parts = values[:1], values
        if all(
            pc.all(pc.match_substring_regex(one, f"^ *({pattern}) *$")).as_py() for one in parts
        ):
            with suppress(pa.ArrowInvalid):
                parsed(values, kind)
                return kind
    return TEXT


def parsed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """A time with no zone is in UTC. Raises ArrowInvalid for a text that is no such value."""
    texts = pc.ascii_trim_whitespace(texts)
    if not types.is_timestamp(kind):
        return texts.cast(kind)
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})\d+| UTC$", r"\1")
    zoned = pc.match_substring_regex(texts, rf":.*{_ZONE}$")
    local = pc.if_else(zoned, None, texts).cast(pa.timestamp("us"))
    universal = pc.if_else(zoned, texts, None).cast(pa.timestamp("us", "UTC"))
    return pc.coalesce(local.cast(kind), universal.cast(kind))
