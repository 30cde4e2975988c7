"""`corpusops.stream`: a worker's share of the raw records of a source, with no build."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, SupportsIndex

from msgspec.structs import replace

from corpusops.errors import InputError, UsageError
from corpusops.formats.publication import Shard
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.byte_shard import ByteShard
from corpusops.inputs.readers.formats import named_format
from corpusops.inputs.readers.interface import ADVICE, Record, Rejected
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.stream.shares import MAX_STREAM_WORKERS, FileLocCodec, StreamShare, shares_of
from corpusops.recipe import loading
from corpusops.recipe.source import Document, Format, Selection, Source
from corpusops.storage.locations import storage_for

Decode = Callable[[str], Mapping[str, Any] | str | None]
PathLike = str | os.PathLike[str]

_HEAD_BYTES = 4096


def stream(
    files: PathLike | Sequence[PathLike] | None = None,
    *,
    template: PathLike | None = None,
    layout: Sequence[int] | None = None,
    select: Selection | None = None,
    format: Format | None = None,
    document: Document | None = None,
    delimiter: str | None = None,
    quotes: Literal["parse", "text"] | None = None,
    separator: str | None = None,
    escape: str | None = None,
    header: Sequence[str] = (),
    records: str | None = None,
    encoding: str | None = None,
    decode: Decode | None = None,
    worker: int = 0,
    num_workers: int = 1,
    start: SupportsIndex | None = None,
) -> Iterator[Record]:
    """One worker's records, in order. The workers' shares are disjoint, and hold everything.

    The arguments before `decode` are those of a recipe's source. `decode` takes the place of the
    JSON parser: it gets a line without its end, and returns a mapping, a text, or None to leave
    the line out. Each record has a `file_loc`, and `start=file_loc` goes on after that record. A
    bad record raises InputError.
    """
    worker, num_workers = _integer("worker", worker), _integer("num_workers", num_workers)
    if not 0 <= worker < num_workers <= MAX_STREAM_WORKERS:
        raise UsageError(
            f"There is no worker {worker} of {num_workers}: `worker` counts from 0, and "
            f"`num_workers` runs from 1 to {MAX_STREAM_WORKERS:,}."
        )
    places = {"files": files, "template": template, "layout": layout, "select": select}
    marks = {"delimiter": delimiter, "quotes": quotes, "separator": separator}
    dialect = {"escape": escape, "header": header, "records": records, "encoding": encoding}
    # Through its module: `datasets` fingerprints a generator by following the functions that it
    # names, and never returns from the loader's, which call each other.
    source = loading.make_source(
        dict(format=format, document=document, **places, **marks, **dialect)
    )
    shards = list_shards("stream", source)
    if decode and not (format or delimiter):
        # Read as JSON, a log whose first line starts with `[` would be taken for one array.
        shards = [
            replace(one, format="text") if named_format(one.name) in (None, "csv", "tsv") else one
            for one in shards
        ]
    if decode and any(shard.format not in ("json", "text") for shard in shards):
        raise UsageError(
            "`decode` is for lines, and Parquet, Arrow and CSV have rows. Map over those."
        )
    shares = shares_of(shards, worker, num_workers)
    # Names are relative and times are left out, so that a copy on another machine resumes.
    listing = [(shard.name, shard.format, shard.entry.size) for shard in shards]
    head = _first_bytes(shares[0].shard) if shares else b""
    framing = [delimiter, separator] if delimiter or separator else document or "line"
    later = ["unquoted"] * (quotes == "text") + [one for one in dialect.values() if one]
    codec = FileLocCodec([listing, head, framing, worker, num_workers, *later], len(shares))
    place = None
    if start is not None:
        place = codec.unpack(_integer("start", start))
        if not (shares and place and len(shares[place[0]].owned(place[1], place[1] + 1))):
            raise _wrong_start()

    def resumed(first_share: int, after: int) -> Iterator[Record]:
        for at in range(first_share, len(shares)):
            for number, record in _share_records(source, shares[at], decode, after):
                record["file_loc"] = codec.pack(at, number)
                yield record
            after = -1

    return resumed(*place or (0, -1))


def _share_records(
    source: Source, share: StreamShare, decode: Decode | None, after: int
) -> Iterator[tuple[int, Record]]:
    """The share's records with numbers above `after`, which the shard must have."""
    with open_shard(share.shard, source) as reader:
        parse: Callable[[Any], Record | None] = reader.parse
        if decode and isinstance(reader, ByteShard):
            parse = partial(_decoded, decode, reader)
        first, line = 0, 1
        for chunk in reader.piece(0, 1):
            raw = reader.raw(chunk)
            for number in share.owned(max(first, after + 1), first + len(raw.items)).tolist():
                try:
                    record = parse(raw.items[number - first])
                except Rejected as rejected:
                    raise InputError(
                        f"{share.shard.entry.location}, line {line + raw.lines[number - first]}: "
                        f"{rejected}. A stream leaves nothing out. "
                        + ADVICE.get(str(rejected), "Fix the record.")
                    ) from rejected.__cause__
                if record is not None:
                    yield number, record
            first, line = first + len(raw.items), line + chunk.lines
    if after >= first:
        raise _wrong_start()


def _decoded(decode: Decode, reader: ByteShard, item: bytes) -> Record | None:
    text = reader.text(item)
    try:
        value = decode(text)
    except Exception as error:
        raise Rejected(f"`decode` raised {error!r}") from error
    if isinstance(value, Mapping):
        return dict(value)
    if not isinstance(value, str | None):
        raise Rejected(f"`decode` gave a {type(value).__name__}, not a mapping, a text or None")
    return None if value is None else {"text": value}


def _first_bytes(shard: Shard) -> bytes:
    """A shard's first bytes, which tell apart two corpora with the same names and sizes."""
    with storage_for(shard.entry.location).open(shard.entry) as file:
        return file.read(_HEAD_BYTES)


def _integer(name: str, value: SupportsIndex) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise UsageError(f"`{name}` must be an integer, and is {value!r}.") from None


def _wrong_start() -> UsageError:
    return UsageError(
        "`start` is no file_loc of this stream: it comes from other files, another worker or "
        "another `num_workers`. Resume with those that gave it, or start afresh."
    )
