"""A character-level tokenizer from the characters of a recipe's sources."""

import datetime
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from corpusops.errors import InputError
from corpusops.formats.arrays import Ints
from corpusops.inputs.editing import edited
from corpusops.inputs.listing.days import run_date
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.interface import Texts, content_fields
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.readers.probe import probe
from corpusops.recipe.model import Recipe
from corpusops.storage.locations import storage_for

SPECIALS = ("<unk>", "<pad>", "</s>")
"""Ids 0, 1 and 2. A build knows pad and EOS by these names, so a recipe need not give them."""

Watch = Callable[[int, int], None]

_STEP = 2**18


class VocabResult(Struct, frozen=True):
    location: str
    vocab_size: int
    documents: int
    rejected: int
    characters: dict[str, int]
    """How often each occurs, in the order of their ids."""


def write_vocabulary(
    recipe: Recipe, location: str, date: datetime.date | None, watch: Watch
) -> VocabResult:
    """Store a tokenizer.json. `watch` is told the stored bytes read so far, and their total."""
    counts = np.zeros(sys.maxunicode + 1, np.int64)
    documents = 0
    reasons: Counter[str] = Counter()
    for parsed in _batches(recipe, run_date(recipe, date), watch):
        chats = map(_spoken, zip(*parsed.columns.values(), strict=True))
        texts = list(filter(None, chats if parsed.columns else parsed.texts))
        documents += len(texts)
        reasons.update(parsed.reasons.values())
        _count("".join(texts), counts)
    if not documents:
        why = "".join(f" Rejected as {reason}: {count:,}." for reason, count in reasons.items())
        raise InputError(f"The sources of {recipe.name} hold no text to count.{why}")
    seen = np.flatnonzero(counts)
    ranked = seen[np.argsort(-counts[seen], kind="stable")]
    characters = dict(zip(map(chr, ranked.tolist()), counts[ranked].tolist(), strict=True))
    tokens = [*SPECIALS, *characters]
    storage_for(location).write(location, _tokenizer_json(tokens))
    return VocabResult(location, len(tokens), documents, reasons.total(), characters)


def _batches(recipe: Recipe, date: datetime.date | None, watch: Watch) -> Iterator[Texts]:
    shards = []
    for name, source in recipe.sources.items():
        own = list_shards(name, source, date, recipe)
        probe(name, source, own)
        shards += own
    done, total = 0, sum(shard.entry.size for shard in shards)
    for shard in shards:
        source = recipe.sources[shard.source]
        fields = content_fields(source) if source.chat else []
        place = partial("{}, {} lines into a batch".format, shard.name)
        with open_shard(shard, source, fields=fields) as reader:
            for chunk in reader.chunks():
                yield edited(reader.texts(chunk), source, recipe.code, place)
                watch(done + reader.file.tell(), total)
        done += shard.entry.size


def _spoken(value: object) -> str:
    """Every text in a conversation, at any depth."""
    if isinstance(value, dict | list | tuple):
        return "".join(map(_spoken, value.values() if isinstance(value, dict) else value))
    return value if isinstance(value, str) else ""


def _count(text: str, counts: Ints) -> None:
    for start in range(0, len(text), _STEP):
        found = np.bincount(np.frombuffer(text[start : start + _STEP].encode("utf-32-le"), "<u4"))
        counts[: len(found)] += found


def _tokenizer_json(tokens: list[str]) -> bytes:
    """A BPE with no merges, which gives each character its own id."""
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    content = {
        "version": "1.0",
        "added_tokens": [
            {"id": at, "content": token, **flags, "special": True}
            for at, token in enumerate(SPECIALS)
        ],
        # The ids are the same without it, but a long line would be one word, at 35 bytes a letter.
        "pre_tokenizer": {
            "type": "Split",
            "pattern": {"Regex": r"[\s\S]{1,1000}"},
            "behavior": "Isolated",
            "invert": False,
        },
        "decoder": {"type": "Fuse"},
        "model": {
            "type": "BPE",
            "unk_token": SPECIALS[0],
            "fuse_unk": False,
            "vocab": {token: at for at, token in enumerate(tokens)},
            "merges": [],
        },
    }
    return json.dumps(content, indent=1).encode()
