"""Reading the evaluation sets. Only hashes are stored, in files that no version lists."""

import datetime
import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from corpusops.errors import InputError
from corpusops.formats.arrays import INT, Ints
from corpusops.formats.file import File
from corpusops.formats.publication import Shard
from corpusops.formats.version import digest
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.interface import ADVICE, Texts, content_fields, parse_each, texts_in
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.readers.probe import probe
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Reading
from corpusops.stages.annotate.decontamination.storing import ItemsFiles, store_items
from corpusops.stages.jobs import Jobs
from corpusops.stages.plan.planned import Planned
from corpusops.storage.base import Login
from corpusops.storage.concurrency import ahead
from corpusops.store.store import Store
from corpusops.tokenizer.chat.messages import Message
from corpusops.tokenizer.chat.records import conversation_of

MAX_WORDS = 100_000_000
"""In one set. A machine that scans for it holds about 20 bytes for each."""
_LABELLED = re.compile(r"([A-Za-z]+):\s+(\S.*)", re.DOTALL)


class SetJob(Struct, frozen=True):
    name: str
    shards: list[Shard]
    reading: Reading
    tokenizer: File


class IndexedSet(Struct, frozen=True):
    name: str
    sha256: str
    """Of its items' texts and places."""
    files: list[str]
    arrays: ItemsFiles
    items: int
    unprotected: int


class _Batch(NamedTuple):
    file: int
    texts: list[bytes]
    fields: list[list[str]]
    lines: Ints


SETS = Jobs("sets", 9, SetJob, IndexedSet, lambda one: [part.file for part in one.arrays])


def check_sets(recipe: Recipe, date: datetime.date | None, login: Login) -> None:
    """Fail for a missing file or a wrong field now, and not after ingest."""
    for name, source in recipe.curate.decontaminate.items():
        probe(name, source, list_shards(name, source, date, recipe, login), login)


def set_digests(recipe: Recipe, date: datetime.date | None, login: Login) -> dict[str, str]:
    """What a manifest would have as each set's `sha256`."""
    return {
        name: _digest(shards, _texts(name, shards, source.reading, login))
        for name, source in recipe.curate.decontaminate.items()
        for shards in [list_shards(name, source, date, recipe, login)]
    }


def index_sets(planned: Planned) -> list[IndexedSet]:
    """Each of the recipe's sets. One whose files have not changed is not read.

    A repair's plan may bring its own.
    """
    store, plan = planned
    if not plan.recipe.curate.decontaminate:
        return []
    if brought := planned.find("sets", list[IndexedSet]):
        return brought
    jobs = [
        SetJob(name, shards, source.reading, plan.tokenizer.file)
        for name, source in plan.recipe.curate.decontaminate.items()
        for shards in [list_shards(name, source, plan.date, plan.recipe, store.login)]
    ]
    planned.write({"sets": (sets := SETS.run_here(planned, jobs, _index))})
    return sets


def _index(store: Store, job: SetJob) -> IndexedSet:
    # These load numba, which a recipe with no evaluation set does not need.
    from corpusops.stages.annotate.decontamination import items as indexing
    from corpusops.words.texts import TextReader

    reader = TextReader(store, job.tokenizer)

    def hashed(batch: _Batch) -> tuple[_Batch, tuple[Any, indexing.Hashed]]:
        return batch, indexing.hash_items(reader, batch.texts, batch.fields)

    # Only the part that gets filled takes memory.
    stems, count, parts = np.empty(MAX_WORDS, np.uint64), 0, []
    read, firsts, batches = [], [], _texts(job.name, job.shards, job.reading, store.login)
    for batch, (own, arrays) in ahead(hashed, batches, threads=2):
        if (count := count + len(own)) > MAX_WORDS:
            raise InputError(
                f"The evaluation set {job.name} has over {MAX_WORDS:,} words. Check that its "
                "`files` name only evaluation items, or divide it into several sets."
            )
        stems[count - len(own) : count] = own
        parts.append((*arrays, np.full(len(batch.lines), batch.file), batch.lines))
        read.append(batch._replace(fields=[]))
        firsts += [one[0] if one else "" for one in batch.fields]
    if not parts:
        raise InputError(f"The evaluation set {job.name} has no text. Check `files` and `text`.")
    *joined, files, lines = map(np.concatenate, zip(*parts, strict=True))
    items, fields = indexing.index_items(stems[:count], indexing.Hashed._make(joined), files, lines)
    texts = [text for batch in read for text in batch.texts]
    puzzles, puzzle_sieve = indexing.index_puzzles(reader, items.rows, texts, firsts)
    protected = items.rows["telling"] > 0
    protected[puzzles.rows["item"]] = True
    return IndexedSet(
        job.name,
        _digest(job.shards, read),
        [one.name for one in job.shards],
        store_items(store, (*items, *fields, *puzzles, puzzle_sieve)),
        len(lines),
        int(items.rows["copies"][~protected].sum()),
    )


def _digest(shards: list[Shard], batches: Iterable[_Batch]) -> str:
    """The same however the items are divided into batches."""
    texts, places = hashlib.sha256(), hashlib.sha256()
    for batch in batches:
        texts.update(b"\0".join([*batch.texts, b""]))
        places.update((batch.lines + (batch.file << 40)).astype(INT).data)
    return digest([[one.name for one in shards], texts.digest(), places.digest()])


def _texts(name: str, shards: list[Shard], reading: Reading, login: Login) -> Iterator[_Batch]:
    is_one_field = not reading.chat and reading.text_fields == [reading.text]
    names = [] if is_one_field else content_fields(reading)
    for number, shard in enumerate(shards):
        first = 1
        with open_shard(shard, reading, fields=names, login=login) as reader:
            for chunk in reader.chunks():
                parsed = reader.texts(chunk)
                records = zip(*(parsed.columns[one] for one in names), strict=True)
                if reading.chat:
                    parsed, fields = _spoken(parsed, records, reading)
                else:
                    fields, _ = parse_each(texts_in, map(list, records), [])
                lines, first = parsed.lines + first, first + chunk.lines
                for place, reason in parsed.reasons.items():
                    raise InputError(
                        f"{shard.entry.location}, line {lines[place]}: {reason}. The evaluation "
                        f"set {name} must be whole, or an item could leak. "
                        + ADVICE.get(reason, "Fix that line.")
                    )
                if texts := list(map(str.encode, filter(None, parsed.texts))):
                    kept = list(map(bool, parsed.texts))
                    fields = list(map(_label_apart, compress(fields, kept)))
                    yield _Batch(number, texts, fields, lines[kept])


def _label_apart(fields: list[str]) -> list[str]:
    """Harnesses put "Question:" before each question, and the pages that leak it seldom do."""
    if fields and (labelled := _LABELLED.match(fields[0])):
        return [labelled[2], *fields[1:], labelled[1]]
    return fields


def _spoken(
    parsed: Texts, records: Iterator[tuple[Any, ...]], reading: Reading
) -> tuple[Texts, list[list[str]]]:
    """A conversation's item is what its turns say. Each turn but the system's is a field."""
    named = (dict(zip(content_fields(reading), one, strict=True)) for one in records)
    chats, reasons = parse_each(lambda one: conversation_of(reading, one)[0], named, [])

    def said(turn: Message) -> str:
        # Turns that were stored as JSON text may still hold a lone surrogate.
        return str(turn.get("content", "")).encode(errors="replace").decode()

    texts: list[str | None] = ["\n".join(map(said, turns)) for turns in chats]
    fields = [[said(one) for one in turns if one["role"] != "system"] for turns in chats]
    return parsed._replace(texts=texts, reasons=reasons | parsed.reasons), fields
