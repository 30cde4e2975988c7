"""The layout of the binary data files. All are raw little-endian arrays with no header."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from corpusops.formats.version import TokenizerInfo

Array = NDArray[Any]
Ints = NDArray[np.int64]

INT = np.dtype("<i8")

DOCUMENT = np.dtype([("offset", "<i8"), ("hash", "<u8"), ("line", "<u4"), ("num_tokens", "<u4")])
"""A row of a segment's document index. `line` counts from 0 at the segment's start."""

RUN = np.dtype([(name, INT) for name in ("position", "document", "segment", "start", "row")])
"""Consecutive documents of one split in one segment.

`position` and `document` are its first token and document among the split's in the index shard.
`segment` counts from the index shard's first; `start` and `row` are its first token and document
there. A run ends where the next begins.
"""

PIECE = np.dtype([("start", INT), ("stop", INT)])
"""Positions [start, stop) of a split in an index shard. A block is one or more pieces."""

RejectRow = tuple[int, int, str]
"""The line from 0 at the segment's start, the offset and the reason."""


def token_dtype(tokenizer: TokenizerInfo) -> np.dtype[np.unsignedinteger]:
    return np.dtype(tokenizer.dtype).newbyteorder("<")


def bytes_as_text(value: bytes) -> str:
    """For an id. Printable ASCII stays as it is, and anything else is given in hexadecimal."""
    return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()


def document_rows(data: bytes, count: int) -> NDArray[np.void]:
    return np.frombuffer(data, DOCUMENT, count)


def document_ids(data: bytes, count: int) -> list[str | None]:
    tail = memoryview(data)[count * DOCUMENT.itemsize :]
    return msgspec.json.decode(tail, type=list[str | None])
