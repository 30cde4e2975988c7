"""All that ingest is told besides the shard, and the checkpoints' key that follows from it."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from corpusops.formats.publication import Shard
from corpusops.formats.version import TokenizerInfo, digest
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Reading

SEGMENT_FORMAT = 1
"""Raised when ingest writes other bytes for the same input, which tokenizes everything again."""
CHAT_FORMAT = 3
"""The same for conversations alone."""

FIRST_SETTINGS = ("text", "id", "document", "keep_empty")
"""The settings that keys and manifests always spell out. Later ones stand there only when set."""
_NO_EFFECT = ("name", "revision", "vocab_size", "dtype", "pad")
"""A tokenizer's labels, what follows from its file, and a token that no segment holds."""


class Ingestion(Struct, frozen=True, omit_defaults=True):
    """It is hashed whole, so a field added here or to `Reading` cannot reuse stale tokens."""

    library: str
    """The version of tokenizers."""
    tokenizer: TokenizerInfo
    segment_bytes: int
    reading: Reading

    def keys(self, shards: list[Shard]) -> list[str]:
        """For each shard, a digest of all that decides its segments."""
        own = self._digest()

        def key(one: Shard) -> str:
            chat = [CHAT_FORMAT] if self.by_prompt(one) else []
            return digest([own, one.format, one.entry.location, one.entry.identity, *chat])[:32]

        return list(map(key, shards))

    def by_prompt(self, shard: Shard) -> bool:
        return self.reading.chat and not shard.by_text

    def _digest(self) -> str:
        rest = msgspec.to_builtins(self)
        tokenizer = {k: value for k, value in rest.pop("tokenizer").items() if k not in _NO_EFFECT}
        ids = tokenizer.pop("file")["sha256"], tokenizer.pop("bos"), tokenizer.pop("eos")
        head = [[SEGMENT_FORMAT, rest.pop("library"), *ids], rest.pop("segment_bytes")]
        head += [getattr(self.reading, name) for name in FIRST_SETTINGS]
        # Whatever else there is follows only where it is set, which keeps the older keys.
        rest |= {"reading": later_settings(self.reading), "tokenizer": tokenizer}
        later = {name: value for name, value in rest.items() if value != {}}
        return digest([*head, later] if later else head)


def ingestion_of(recipe: Recipe, source: str, tokenizer: TokenizerInfo, library: str) -> Ingestion:
    reading = recipe.sources[source].reading
    # A template puts in its own special tokens, and plain text has no use for a template.
    unused = ("bos", "eos") if reading.chat else ("chat_template",)
    own = replace(tokenizer, **dict.fromkeys(unused))
    return Ingestion(library, own, recipe.segment_bytes, reading)


def later_settings(reading: Reading) -> dict[str, Any]:
    """Those that differ from their defaults. msgspec would keep a default that is spelled out."""
    defaults = asdict(Reading())
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(reading).items()
        if name not in FIRST_SETTINGS and value != defaults[name]
    }
