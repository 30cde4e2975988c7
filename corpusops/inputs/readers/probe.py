"""A look at a source's first records, so that a wrong setting fails in seconds."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from corpusops.errors import CorruptReadError, InputError, RecipeError
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.dialect import ASK_HEADER
from corpusops.inputs.readers.interface import NO_TEXT, Chunk, Damaged, ShardReader, content_fields
from corpusops.inputs.readers.opening import open_shard
from corpusops.recipe.source import Source, fields_in
from corpusops.storage.base import DEFAULT_LOGIN, Login

_SHARDS = 8
_RECORDS = 1000
"""How many of a shard's records must be bad, so that a few leading ones condemn no source."""
_STEP_BYTES, _MAX_BYTES = 2**16, 2**24
_TEXTS, _TEXT_SIZE = 100, 2**18
_END_OF_TEXT = re.compile(
    r"<\|(endoftext|end_of_text|eot|eos)\|>|<\uff5cend\u2581of\u2581sentence\uff5c>"
    # These also occur in markup, so they count only at the end of a line.
    r"|(</s>|<eos>|<EOS>|<eod>|<EOD>)(?=\r?$)",
    re.MULTILINE,
)


def probe(
    name: str, source: Source, shards: Sequence[Shard], login: Login = DEFAULT_LOGIN
) -> list[str]:
    """The source's first texts. Raises if the first records of its shards do not fit its settings.

    Shards from all over the source are tried, and one good record ends the search. Damage is left
    for ingest to report.
    """
    if shards and shards[0].format == "text":
        _check_plain_text(shards[0], source, login)
    wanted = content_fields(source)
    names: dict[str, None] = {}
    lacking = False
    for shard in shards[:: -(-len(shards) // _SHARDS) or 1]:
        texts: list[str] = []
        fits = False
        for reader, chunk in _first_chunks(shard, source, login, wanted if source.chat else ()):
            try:
                parsed = reader.texts(chunk)
            except Damaged:
                break
            good = set(range(len(parsed.texts))) - set(parsed.reasons)
            lacking |= NO_TEXT in parsed.reasons.values() or bool(source.chat and good)
            columns = parsed.columns.values()
            fits |= any(all(column[at] is not None for column in columns) for at in good)
            texts += filter(None, parsed.texts)
            if fits and (source.chat or len(texts) >= _TEXTS or sum(map(len, texts)) > _TEXT_SIZE):
                break
            names |= {} if fits else dict.fromkeys(reader.names(chunk))
        if fits:
            return texts[:_TEXTS]
    if lacking:
        raise _no_field(name, source, list(names), shards[0])
    return []


def _no_field(name: str, source: Source, names: list[str], shard: Shard) -> RecipeError:
    wanted = content_fields(source)
    missing = next((field for field in wanted if field not in names), wanted[0])
    keys = ("messages", "prompt", "response")
    key = next((key for key in keys if missing in fields_in(getattr(source, key) or "")), "text")
    advice = f"Set `{key}` to the one that holds the {'turns' if source.messages else 'text'}."
    if not source.chat and (turns := {"messages", "conversations"} & set(names)):
        advice += f" For chat data, set `messages: {max(turns)}`."
    if shard.format in ("csv", "tsv"):
        advice += f" {ASK_HEADER}"
    if shard.format == "json" and not source.chat:
        advice += " If one holds the list of records, name it in `records`."
    shown = [name if name == name.strip() else repr(name) for name in names[:50]]
    return RecipeError(
        f"The first records of source {name} have no {'value in' if missing in names else 'field'} "
        f"{missing!r}. They have: {', '.join(shown)}. {advice}"
    )


def _first_chunks(
    shard: Shard, source: Source, login: Login, fields: Sequence[str] = ()
) -> Iterator[tuple[ShardReader, Chunk]]:
    seen = 0
    with (
        suppress(InputError, CorruptReadError),
        open_shard(shard, source, _STEP_BYTES, fields=fields, peek=True, login=login) as reader,
    ):
        for chunk in reader.chunks(_MAX_BYTES):
            yield reader, chunk
            if (seen := seen + (len(chunk.ends) or chunk.lines)) >= _RECORDS:
                return


def _check_plain_text(shard: Shard, source: Source, login: Login) -> None:
    if source.separator:
        return
    if not (source.format or source.document):
        for reader, chunk in _first_chunks(replace(shard, format="json"), source, login):
            parsed = reader.texts(chunk)
            if 2 * len(parsed.reasons) < len(parsed.texts):
                raise RecipeError(
                    f"{shard.entry.location} is named as plain text, and holds JSON lines. "
                    f"Give source {shard.source} `format: json`, or `format: text` to keep it so."
                )
            break
    if source.special_tokens:
        return
    chunks = islice(_first_chunks(shard, replace(source, document=None), login), 4)
    start = b"".join(chunk.data[:_TEXT_SIZE] for _, chunk in chunks).decode(errors="replace")
    for mark, count in Counter(found[0] for found in _END_OF_TEXT.finditer(start)).most_common(1):
        is_markup = mark == "</s>" and "<s>" in start
        if not is_markup and (count > 1 or mark in start.splitlines()):
            raise RecipeError(
                f"{shard.entry.location} seems to divide its documents with {mark}, which would be "
                f'tokenized as ordinary text. Give source {shard.source} `separator: "{mark}"`, '
                "or `special_tokens: text` if it is ordinary text."
            )
