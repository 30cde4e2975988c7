"""Reading a CSV or TSV shard: a header, then a record a row. Every cell is text.

Rows are found and judged here, so that each has its line and offset and a bad one costs no other.
Arrow then parses the good ones.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from corpusops.formats.arrays import Ints
from corpusops.inputs.readers.byte_shard import CR_ALONE, ByteShard, is_utf8
from corpusops.inputs.readers.formats import named_format
from corpusops.inputs.readers.framing import ASK_QUOTES, BOM, Framing, line_ends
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
from corpusops.inputs.readers.quoting import places_of, quoting_of

BAD_QUOTE = "a row with text after a closing quote"
BAD_CR = "a row with a CR outside quotes"
WRONG_CELLS = "a row with more or fewer cells than the header"
HEADER_AGAIN = "a second header"

_DELIMITERS = {b",": "commas", b";": "semicolons", b"\t": "tabs", b"|": "bars"}


class CsvShard(ByteShard):
    _header = b""
    _header_end = 0
    schema = pa.schema([])

    def _framing(self) -> Framing:
        tabs = "tsv" in (self._shard.format, named_format(self._shard.entry.location))
        self._mark = (self._reading.delimiter or ("\t" if tabs else ",")).encode()
        self._quoted = self._reading.quotes != "text"
        return "csv" if self._quoted else "unquoted_csv"

    def chunks(self, budget: float = np.inf) -> Iterator[Chunk]:
        for chunk in super().chunks(budget):
            if not self._header:
                self._find_header(chunk)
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
        places, table, reasons = self.rows(chunk, self._needed)
        # Under a header that lacks the text, that is what is wrong with every row.
        known = set(content_fields(self._reading)) <= set(self.schema.names)
        return self._texts_of(places, partial(_values, table), reasons if known else {})

    def names(self, chunk: Chunk) -> list[str]:
        return list(self.schema.names)

    def rows(
        self, chunk: Chunk, fields: tuple[str, ...] | None = None
    ) -> tuple[Raw, pa.Table, dict[int, str]]:
        """The records' places, a row for each, and why those that are all null were rejected."""
        data, stops = chunk.data, chunk.ends
        starts = np.append(0, stops[:-1])
        cells, faults = self._judged(chunk)
        kept = starts + chunk.offset >= self._header_end
        if self._mark == b"\t" and not self._reading.quotes:
            self._check_quoted(chunk, starts, faults)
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
        edges = np.append(0, stops)[np.flatnonzero(np.diff(good, prepend=False, append=False))]
        runs = [memoryview(data)[start:stop] for start, stop in edges.reshape(-1, 2)]
        table = self._parsed(runs, self.schema.names, fields)
        if len(table) != np.count_nonzero(good):
            raise Damaged(f"has rows after byte {chunk.offset:,} that cannot be told apart")
        if faults:
            table = table.take(pa.array(np.cumsum(good[kept]) - 1, mask=~good[kept]))
        numbers = np.cumsum(kept) - 1
        reasons = {int(numbers[at]): faults[at] for at in sorted(faults) if kept[at]}
        lines = np.searchsorted(line_ends(data), starts[kept], "right")
        return Raw((), starts[kept] + chunk.offset, lines), table, reasons

    def _check_quoted(self, chunk: Chunk, starts: Ints, faults: dict[int, str]) -> None:
        """TSV is often written with no quoting. Read as quoted, its rows would run together."""
        data = chunk.data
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
                f"has a row at byte {chunk.offset + starts[min(doubtful)]:,} whose quotes do not "
                "seem to enclose one cell",
                f"{ASK_QUOTES} If they are quoted as in CSV, set `quotes: parse`.",
            )

    def _judged(self, chunk: Chunk) -> tuple[Ints, dict[int, str]]:
        """How many cells each row has, and what Arrow would misread in it."""
        data, stops = chunk.data, chunk.ends
        first = len(BOM) * (not chunk.offset and data[:3] == BOM)
        quoting = quoting_of(data if self._quoted else b"", self._mark, first)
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

    def _parsed(
        self, runs: list[Any], names: list[str], fields: tuple[str, ...] | None
    ) -> pa.Table:
        # A header of our own keeps Arrow from taking a BOM off the first cell, and from refusing
        # a chunk with no rows. Its names are not ASCII, so that none holds the delimiter.
        keys = [chr(0x10000 + at) for at in range(len(names) or 1)]
        chosen = [fields is None or name in fields for name in names]
        data = b"".join([self._mark.join(map(str.encode, keys)), b"\n", *runs])
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=self._mark.decode(),
                quote_char=self._quoted and '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.large_string()),
                include_columns=list(compress(keys, chosen)) or keys[:1],
            ),
        )
        return table.rename_columns(list(compress(names, chosen)) or [""])

    def _find_header(self, chunk: Chunk) -> None:
        cells, faults = self._judged(chunk)
        for at, (start, stop) in enumerate(zip([0, *chunk.ends], chunk.ends, strict=False)):
            header = chunk.data[start:stop].removeprefix(BOM).rstrip(b"\r\n")
            if not header.strip():
                continue
            if faults.get(at) == BAD_CR:
                raise Damaged(CR_ALONE)
            if header.startswith(b"sep=") and len(header) == 5:
                raise Damaged("starts with Excel's sep= line", "Delete it, and set `delimiter`.")
            if cells[at] == 1 and header.decode(errors="replace") not in self._needed[:1]:
                self._check_delimiter(header)
            if at in faults:
                raise Damaged(f"has a header that is {faults[at]}")
            row = self._parsed([header], [""] * cells[at], None)
            names = [cell[0].as_py() or f"Unnamed: {n}" for n, cell in enumerate(row.columns)]
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise Damaged(f"has two columns named {twice[0]!r}")
            self._header, self._header_end = header, chunk.offset + stop
            self.schema = pa.schema([(name, pa.large_string()) for name in names])
            return

    def _check_delimiter(self, header: bytes) -> None:
        other = max(sorted(set(_DELIMITERS) - {self._mark}), key=header.count)
        if other in header:
            spelled = other.decode().replace("\t", "\\t")
            raise Damaged(
                f"has {_DELIMITERS[other]} in its header, and no {self._mark.decode()!r}",
                f'If they divide its cells, set `delimiter: "{spelled}"`.',
            )


def _values(table: pa.Table, field: str, default: Any) -> list[Any]:
    """CSV has no null, so an empty cell stands for one."""
    if field not in table.column_names:
        return [default] * len(table)
    values: list[Any] = table[field].to_pylist()
    return values if default is MISSING else [value or None for value in values]
