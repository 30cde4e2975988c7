"""Which delimiter and header a CSV file has: the one reading that gives the recipe's fields."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple

from corpusops.errors import counted
from corpusops.inputs.readers.interface import Damaged, content_fields
from corpusops.recipe.source import Reading

DIALECT_BYTES = 2**20
ASK_HEADER = "If the first row is no header, name its columns in `header`."
_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:sep=([\t -~])\r?\n)?")
"""A byte-order mark, and Excel's line that names the delimiter."""


class Row(NamedTuple):
    delimiter: str
    cells: list[str]
    start: int
    end: int


def header_of(head: bytes, reading: Reading, usual: str) -> Row:
    """It takes no bytes where the recipe gives it. If none fits, the first row is the header."""
    start = next(_START.finditer(head))
    given = reading.delimiter or (start[1] or b"").decode()
    marks = given or dict.fromkeys(usual + ",;\t|")
    tables = [list(islice(_rows(head, start.end(), one, reading), 100)) for one in marks]
    plain = Row(given or usual, list(reading.header), start.end(), start.end())
    if not tables[0]:
        if head[start.end() :].strip() and not reading.header:
            raise Damaged("ends a line with CR alone, or has too long a header", "Use LF or CRLF.")
        return plain
    first, wanted = tables[0][0], content_fields(reading)
    if not reading.header and set(wanted) <= set(first.cells):
        return first
    fits = (_given(rows, plain) if reading.header else _named(rows, wanted) for rows in tables)
    # A single column shows no delimiter.
    found = [one for one in fits if one and (one.cells[1:] or one.delimiter == first.delimiter)]
    if len(found) == 1:
        return found[0]
    if reading.header and not found:
        cells, names = counted(len(first.cells), "cell"), counted(len(plain.cells), "name")
        what = f"has {cells} in its first row, for {names}"
        raise Damaged(what, "Check `header`, `delimiter`, `quotes` and `escape`.")
    if found or (len(first.cells) == 1 and re.search("[,;\t|]", first.cells[0])):
        what = f"has {'several readings' if found else 'no reading'} with a column {wanted[0]!r}"
        ask = f"Check that name, or set `delimiter`. {ASK_HEADER}"
        raise Damaged(f"{what}, and starts {first.cells[0][:200]!r}", ask)
    return first


def folded(*names: str) -> list[str]:
    return [" ".join(name.split()).casefold() for name in names]


def _rows(head: bytes, start: int, delimiter: str, reading: Reading) -> Iterator[Row]:
    """Those that are whole and not blank."""
    file = io.BytesIO(head)
    file.seek(start)
    lines = (line.decode(errors="replace") for line in file)
    quoting: Final = csv.QUOTE_NONE if reading.quotes == "text" else csv.QUOTE_MINIMAL
    escape = (reading.escape or "").strip('"') or None
    with suppress(csv.Error):
        for cells in csv.reader(lines, delimiter=delimiter, quoting=quoting, escapechar=escape):
            if head[start : file.tell()].strip() and file.tell() < DIALECT_BYTES:
                yield Row(delimiter, cells, start, file.tell())
            start = file.tell()


def _given(rows: list[Row], header: Row) -> Row | None:
    """The recipe's header, if half of the rows fit it. The file may have that very header too."""
    if not rows or 2 * sum(len(row.cells) == len(header.cells) for row in rows) < len(rows):
        return None
    own = rows[0] if folded(*rows[0].cells) == folded(*header.cells) else header
    return own._replace(delimiter=rows[0].delimiter, cells=header.cells)


def _named(rows: list[Row], wanted: list[str]) -> Row | None:
    """The first row with the fields' names, unless what lies above it could be data."""
    for at, row in enumerate(rows):
        if set(folded(*wanted)) <= set(folded(*row.cells)):
            wide = any(any(one.cells[1:]) and len(one.cells) >= len(row.cells) for one in rows[:at])
            # In a single column, only an empty line tells several titles from rows.
            joined = len(row.cells) == 1 and at > 1 and rows[at - 1].end == row.start
            if row.cells[-1][:1] == " " and any(c[:2] == ' "' for one in rows for c in one.cells):
                raise Damaged("has a space before a cell's quote", "Save it with no such spaces.")
            return None if wide or joined else row
    return None
