"""A look at a source's first records, so that a wrong setting fails in seconds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from corpusops.errors import CorruptReadError, InputError, RecipeError
from corpusops.formats.publication import Shard
from corpusops.inputs.byte_shard import ByteShard
from corpusops.inputs.records import NO_TEXT, Rejected, parse_object
from corpusops.inputs.shard import open_shard
from corpusops.recipe.model import Source

_SHARDS = 8
_RECORDS = 20
_BYTES = 2**16


def probe(name: str, source: Source, shards: Sequence[Shard]) -> None:
    """Raise if the first records all lack the text field. Damage is left for ingest to report."""
    fields: dict[str, None] = {}
    lacking = 0
    for shard in shards[:_SHARDS]:
        if lacking >= _RECORDS or (shard.format == "text" and (source.format or source.document)):
            break
        with (
            suppress(InputError, CorruptReadError),
            open_shard(shard, source, _BYTES, peek=True) as reader,
        ):
            chunk: Any = next(reader.chunks(), None)
            if chunk is None:
                continue
            parsed = reader.texts(chunk)
            if isinstance(reader, ByteShard):
                records = list(_objects(reader.raw(chunk).items[:_RECORDS]))
                if shard.format == "text":
                    return _refuse_json_as_text(shard, source, records, len(parsed.texts))
                fields.update((field, None) for record in records for field in _names(record))
            else:
                fields.update((column.path, None) for column in reader.parquet.schema)
            if len(parsed.reasons) < len(parsed.texts):
                return None
            lacking += sum(reason == NO_TEXT for reason in parsed.reasons.values())
    if lacking:
        raise RecipeError(
            f"The first records of source {name} have no field {source.text!r}. They have: "
            f"{', '.join(list(fields)[:50])}. Set `text` to the one that holds the text."
        )
    return None


def _objects(items: Sequence[bytes | memoryview]) -> Iterator[dict[str, Any]]:
    for item in items:
        with suppress(Rejected):
            yield parse_object(item)


def _names(record: dict[str, Any], depth: int = 3) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and value and depth:
            yield from (f"{key}.{inner}" for inner in _names(value, depth - 1))
        else:
            yield key


def _refuse_json_as_text(
    shard: Shard, source: Source, records: list[dict[str, Any]], lines: int
) -> None:
    if 2 * sum(source.text in record for record in records) > min(lines, _RECORDS):
        raise RecipeError(
            f"{shard.entry.location} is named as plain text, and holds JSON lines. "
            f"Give source {shard.source} `format: json`, or `format: text` to keep the JSON."
        )
