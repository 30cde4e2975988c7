"""Reading a CSV or TSV shard: a header, then a record a row. Every cell is text.

Rows are found and judged here, so that each has its line and offset and a bad one costs no other.
Arrow then parses the good ones.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from corpusops.formats.arrays import Ints
from corpusops.inputs.readers.byte_shard import ByteShard, is_utf8
from corpusops.inputs.readers.dialect import ASK_HEADER, DIALECT_BYTES, folded, header_of
from corpusops.inputs.readers.formats import named_format
from corpusops.inputs.readers.framing import ASK_ESCAPE, ASK_QUOTES, BOM, Framing, line_ends
from corpusops.inputs.readers.interface import (
    MISSING,
    NOT_UTF8,
    Chunk,
    Damaged,
    Raw,
    Record,
    Rejected,
    Texts,
    content_fields,
)
from corpusops.inputs.readers.quoting import places_of, quoting_of, without_escapes

BAD_QUOTE = "a row with text after a closing quote"
BAD_CR = "a row with a CR outside quotes"
WRONG_CELLS = "a row with more or fewer cells than the header"
HEADER_AGAIN = "a second header"


class CsvShard(ByteShard):
    def _framing(self) -> Framing:
        tabs = "tsv" in (self._shard.format, named_format(self._shard.entry.location))
        self._ahead = head = self._read(DIALECT_BYTES)
        header = header_of(head, self._reading, "\t" if tabs else ",")
        names = [cell or f"Unnamed: {at}" for at, cell in enumerate(header.cells)]
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise Damaged(f"has two columns named {twice[0]!r}", ASK_HEADER)
        self.schema = pa.schema([(name, pa.large_string()) for name in names])
        self._columns = self._matched(names)
        self._header = head[header.start : header.end].rstrip(b"\r\n")
        # A byte-order mark is the start of the row that follows it.
        end = header.end * (head[: header.end] != BOM)
        self._header_end = self._own_places(head, np.array([end]))[0]
        self._mark = header.delimiter.encode()
        self._escape = (self._reading.escape or "").strip('"').encode()
        self._quoted = self._reading.quotes != "text"
        return "csv" if self._quoted else "unquoted_csv"

    def _matched(self, names: list[str]) -> dict[str, str]:
        """A field's column has its name, or else is the only one that differs in case or spaces."""
        # Stored segments stand on these, so a header that fits as it is gives them as it is.
        exact = set(content_fields(self._reading)) <= set(names)
        columns = {name: name for name in self._needed if name in names}
        for field in {*self._needed} - {*columns, *(self._reading.id, *self._fields) * exact}:
            if len(alike := [name for name in names if folded(name) == folded(field)]) == 1:
                columns[field] = alike[0]
        return columns

    def chunks(self, budget: float = np.inf) -> Iterator[Chunk]:
        escaped = False
        for chunk in super().chunks(budget):
            # Spark's \" would end a cell early, and leave a later quote out of place.
            if self._quoted and not self._reading.escape and (escaped or b'\\"' in chunk.data):
                quoting = quoting_of(chunk.data, self._mark, _first(chunk))
                since = np.logical_or.accumulate(np.append(escaped, quoting.escaped))
                if (escaped := since[-1]) and quoting.misplaced[since[1:]].any():
                    ask = f"{ASK_ESCAPE} If they are doubled, set `escape: '\"'`. {ASK_QUOTES}"
                    raise Damaged('has \\" in a cell, and a quote out of place after it', ask)
            yield chunk

    def raw(self, chunk: Chunk, keep_blank: bool = False) -> Raw:
        places, table, reasons = self.rows(chunk)
        items = [reasons.get(at, row) for at, row in enumerate(table.to_pylist())]
        return places._replace(items=items)

    def parse(self, item: Record | str) -> Record:
        if isinstance(item, str):
            raise Rejected(item)
        return item

    def texts(self, chunk: Chunk) -> Texts:
        places, table, reasons = self.rows(chunk, tuple(self._columns.values()))
        # Under a header that lacks the text, that is what is wrong with every row.
        known = set(content_fields(self._reading)) <= set(self._columns)
        values = partial(_values, table, self._columns)
        return self._texts_of(places, values, reasons if known else {})

    def names(self, chunk: Chunk) -> list[str]:
        return list(self.schema.names)

    def rows(
        self, chunk: Chunk, fields: tuple[str, ...] | None = None
    ) -> tuple[Raw, pa.Table, dict[int, str]]:
        """The records' places, a row for each, and why those that are all null were rejected."""
        data, stops = chunk.data, chunk.ends
        starts = np.append(0, stops[:-1])
        cells, faults = self._judged(chunk)
        offsets = self._own_places(data, starts) + chunk.offset
        kept = offsets >= self._header_end
        if self._mark == b"\t" and not self._reading.quotes:
            self._check_quoted(chunk, offsets, faults)
        # Only rows that are short, or have the wrong cells, need a closer look.
        odd = (cells != len(self.schema)) | (stops - starts <= len(self._header) + len(BOM) + 3)
        for at in np.flatnonzero(odd & kept).tolist():
            row, fits = data[starts[at] : stops[at]], cells[at] == len(self.schema)
            if not row.strip(b"\r\n" if fits else None):
                kept[at] = False
            elif cells[at] > 1 and row.removeprefix(BOM).rstrip(b"\r\n") == self._header:
                faults[at] = HEADER_AGAIN
            elif not fits:
                faults.setdefault(at, WRONG_CELLS)
        good = kept.copy()
        good[list(faults)] = False
        starts[0] = _first(chunk)
        edges = np.append(starts, stops[-1])[np.diff(good, prepend=False, append=False)]
        runs = [memoryview(data)[start:stop] for start, stop in edges.reshape(-1, 2)]
        table = self._parsed(runs, fields)
        if len(table) != np.count_nonzero(good):
            raise Damaged(f"has rows after byte {chunk.offset:,} that cannot be told apart")
        if faults:
            table = table.take(pa.array(np.cumsum(good[kept]) - 1, mask=~good[kept]))
        numbers = np.cumsum(kept) - 1
        reasons = {int(numbers[at]): faults[at] for at in sorted(faults) if kept[at]}
        lines = np.searchsorted(line_ends(data), starts[kept], "right")
        return Raw((), offsets[kept], lines), table, reasons

    def _check_quoted(self, chunk: Chunk, offsets: Ints, faults: dict[int, str]) -> None:
        """TSV is often written with no quoting. Read as quoted, its rows would run together."""
        data = without_escapes(chunk.data, self._escape)
        doubtful = [at for at, reason in faults.items() if reason == BAD_QUOTE]
        if len(self.schema) > 1 and b'"' in data:
            ends = np.union1d(line_ends(data), [len(data)])
            tabs = np.diff(np.searchsorted(places_of(data, b"\t"), ends), prepend=0)
            # An indented line of a quoted cell starts with its tab.
            indented = np.frombuffer(data, np.uint8)[np.append(0, ends[:-1])] == ord("\t")
            unlike_rows = (tabs != len(self.schema) - 1) | indented
            rows = np.searchsorted(chunk.ends, ends)
            joined = (np.bincount(rows) > 1) & (np.bincount(rows, unlike_rows) == 0)
            doubtful += np.flatnonzero(joined).tolist()
        if doubtful:
            raise Damaged(
                f"has a row at byte {offsets[min(doubtful)]:,} whose quotes do not "
                "seem to enclose one cell",
                f"{ASK_QUOTES} If they are quoted as in CSV, set `quotes: parse`.",
            )

    def _judged(self, chunk: Chunk) -> tuple[Ints, dict[int, str]]:
        """How many cells each row has, and what Arrow would misread in it."""
        data, stops = without_escapes(chunk.data, self._escape), chunk.ends
        quoting = quoting_of(data if self._quoted else b"", self._mark, _first(chunk))
        delimiters = quoting.outside(places_of(data, self._mark))
        cells = np.diff(np.searchsorted(delimiters, stops), prepend=0) + 1
        returns = quoting.outside(places_of(data, b"\r"))
        following = np.frombuffer(data, np.uint8).take(returns + 1, mode="clip")
        lone = returns[~np.isin(following, list(b"\r\n"))]
        faults: dict[int, str] = {}
        for reason, places in (BAD_CR, lone), (BAD_QUOTE, quoting.stray):
            faults |= dict.fromkeys(np.searchsorted(stops, places, "right").tolist(), reason)
        if not is_utf8(data):
            rows = map(data.__getitem__, map(slice, np.append(0, stops[:-1]), stops))
            faults |= {at: NOT_UTF8 for at, row in enumerate(rows) if not is_utf8(row)}
        return cells, faults

    def _parsed(self, runs: list[Any], fields: tuple[str, ...] | None) -> pa.Table:
        names = self.schema.names
        # A header of our own keeps Arrow from taking a BOM off the first cell, and from refusing
        # a chunk with no rows. Its names are not ASCII, so that none holds the delimiter.
        keys = [chr(0x10000 + at) for at in range(len(names) or 1)]
        chosen = [fields is None or name in fields for name in names]
        data = b"".join([self._mark.join(map(str.encode, keys)), b"\n", *runs])
        if escape := re.escape(self._escape):
            # Arrow would also drop the backslash of C:\new, which escapes nothing.
            pair = rb'%b[%b%b"\r\n]' % (escape, escape, re.escape(self._mark))
            data = re.sub(b"(%b)|(%b)" % (pair, escape), rb"\1\2\2", data)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=self._mark.decode(),
                quote_char=self._quoted and '"',
                escape_char=self._escape.decode() or False,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.large_string()),
                include_columns=list(compress(keys, chosen)) or keys[:1],
            ),
        )
        return table.rename_columns(list(compress(names, chosen)) or [""])


def _first(chunk: Chunk) -> int:
    return len(BOM) * (not chunk.offset and chunk.data.startswith(BOM))


def _values(table: pa.Table, columns: dict[str, str], field: str, default: Any) -> list[Any]:
    """CSV has no null, so an empty cell stands for one."""
    if field not in columns:
        return [default] * len(table)
    values: list[Any] = table[columns[field]].to_pylist()
    return values if default is MISSING else [value or None for value in values]
