"""A look at a source's first records, so that a wrong setting fails in seconds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from corpusops.errors import CorruptReadError, InputError, RecipeError
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.interface import NO_TEXT, Chunk, ShardReader
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.model import Source
from corpusops.storage.base import DEFAULT_LOGIN, Login

_SHARDS = 8
_RECORDS = 1000
"""How many of a shard's records must be bad, so that a few leading ones condemn no source."""
_STEP_BYTES, _MAX_BYTES = 2**16, 2**24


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
        for reader, chunk in _first_chunks(shard, source, login):
            parsed = reader.texts(chunk)
            if len(parsed.reasons) < len(parsed.texts):
                return
            lacking += sum(reason == NO_TEXT for reason in parsed.reasons.values())
            fields.update(dict.fromkeys(reader.names(chunk)))
    if lacking:
        raise RecipeError(
            f"The first records of source {name} have no field {source.text!r}. They have: "
            f"{', '.join(list(fields)[:50])}. Set `text` to the one that holds the text."
        )


def _first_chunks(
    shard: Shard, source: Source, login: Login
) -> Iterator[tuple[ShardReader, Chunk]]:
    seen = 0
    with (
        suppress(InputError, CorruptReadError),
        open_shard(shard, source, _STEP_BYTES, peek=True, login=login) as reader,
    ):
        for chunk in reader.chunks(_MAX_BYTES):
            yield reader, chunk
            if (seen := seen + (len(chunk.ends) or chunk.lines)) >= _RECORDS:
                return


def _refuse_json_as_text(shard: Shard, source: Source, login: Login) -> None:
    for reader, chunk in _first_chunks(replace(shard, format="json"), source, login):
        parsed = reader.texts(chunk)
        if 2 * len(parsed.reasons) < len(parsed.texts):
            raise RecipeError(
                f"{shard.entry.location} is named as plain text, and holds JSON lines. "
                f"Give source {shard.source} `format: json`, or `format: text` to keep the JSON."
            )
        return
