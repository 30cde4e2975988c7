"""A look at a source's first records, so that a wrong setting fails in seconds."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

from corpusops.errors import CorruptReadError, InputError, RecipeError
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.byte_shard import ByteShard
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.readers.records import NO_TEXT, Rejected, Texts, parse_object, raw_records
from corpusops.recipe.model import Source
from corpusops.storage.base import DEFAULT_LOGIN, Login

_SHARDS = 8
_RECORDS = 1000
"""How many of a shard's records must be bad, so that a few leading ones condemn no source."""
_SHOWN = 20
_STEP_BYTES, _MAX_BYTES = 2**16, 2**24
_DAMAGE = (InputError, CorruptReadError)


def probe(name: str, source: Source, shards: Sequence[Shard], login: Login = DEFAULT_LOGIN) -> None:
    """Raise if no first record of shards from all over the source has the text field.

    One good record ends the search. Damage is left for ingest to report.
    """
    if shards and shards[0].format == "text":
        if not (source.format or source.document):
            _refuse_json_as_text(shards[0], source, login)
        return
    fields: dict[str, None] = {}
    lacking = 0
    for shard in shards[:: -(-len(shards) // _SHARDS) or 1]:
        with closing(_first_records(shard, source, login)) as batches:
            for parsed, names in batches:
                if len(parsed.reasons) < len(parsed.texts):
                    return
                lacking += sum(reason == NO_TEXT for reason in parsed.reasons.values())
                fields.update(dict.fromkeys(names))
    if lacking:
        raise RecipeError(
            f"The first records of source {name} have no field {source.text!r}. They have: "
            f"{', '.join(list(fields)[:50])}. Set `text` to the one that holds the text."
        )


def _first_records(
    shard: Shard, source: Source, login: Login
) -> Generator[tuple[Texts, Iterator[str]], None, None]:
    """Batches of records, each with the names of the fields in its first few."""
    seen = 0
    reader: Any
    with (
        suppress(*_DAMAGE),
        open_shard(shard, source, _STEP_BYTES, peek=True, login=login) as reader,
    ):
        is_bytes = isinstance(reader, ByteShard)
        for chunk in reader.first_chunks(_MAX_BYTES) if is_bytes else reader.chunks():
            parsed = reader.texts(chunk)
            if is_bytes:
                records = _objects(reader.raw(chunk).items[:_SHOWN])
                yield parsed, (field for record in records for field in _names(record))
            else:
                yield parsed, (column.path for column in reader.parquet.schema)
            if (seen := seen + len(parsed.texts)) >= _RECORDS:
                return


def _objects(items: Sequence[bytes]) -> Iterator[dict[str, Any]]:
    for item in items:
        with suppress(Rejected):
            yield parse_object(item)


def _names(record: dict[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and value and depth:
            yield from (f"{key}.{inner}" for inner in _names(value, depth - 1))
        else:
            yield key


def _refuse_json_as_text(shard: Shard, source: Source, login: Login) -> None:
    lines: list[bytes] = []
    with (
        suppress(*_DAMAGE),
        open_shard(shard, source, _STEP_BYTES, peek=True, login=login) as reader,
    ):
        if isinstance(reader, ByteShard) and (chunk := next(reader.first_chunks(_MAX_BYTES), None)):
            lines = list(raw_records(chunk, "line").items[:_SHOWN])
    if 2 * sum(source.text in _names(record) for record in _objects(lines)) > len(lines):
        raise RecipeError(
            f"{shard.entry.location} is named as plain text, and holds JSON lines. "
            f"Give source {shard.source} `format: json`, or `format: text` to keep the JSON."
        )
