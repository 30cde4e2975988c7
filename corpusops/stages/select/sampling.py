"""Sampling a given number of tokens from each stratum, exactly, with no task holding all of it.

Each copy of a train document has a draw, a salted hash of its text, and the lowest are sampled.
So a larger sample holds all of a smaller one. An index shard stores its draws in one file, with a
table of each stratum's tokens in each bucket of draws. The tables show which bucket holds a
sample's end, and only that bucket is looked into.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import RecipeError
from corpusops.formats.arrays import INT, Ints
from corpusops.formats.curation import Verdicts, in_train
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws, key_of
from corpusops.reader.table.rows import Rows
from corpusops.spans import cells, groups
from corpusops.stages.exchange import receive, send
from corpusops.stages.select.groups import Group
from corpusops.stages.select.rules import Rule
from corpusops.store.store import Store

MAX_STRATA = 10_000
_BUCKET_BITS = 10
_BUCKETS = 2**_BUCKET_BITS
_RUNS = 32
"""A file's partitions hold runs of buckets, so that more strata make no more requests."""
_TABLE, _STRATA, _PARTITIONS = _RUNS, _RUNS + 1, _RUNS + 2
_COPY = np.dtype([("draw", "<u8"), ("tokens", "<u4"), ("stratum", "<i4")])
_CELL = np.dtype([("stratum", "<i4"), ("bucket", "<i4"), ("tokens", INT)])


class Drawn(Struct, frozen=True):
    file: File
    available: dict[str, dict[str, int]]
    """Train tokens by stratum, in the order of the file's numbers, and by source."""


class Quota(NamedTuple):
    rounds: int
    """How many times the whole stratum is taken."""
    bucket: int
    """The copies in earlier buckets are taken once more."""
    sampled: int
    """And so are this many of the index shard's copies in that one."""


def store_draws(
    store: Store, group: Group, verdicts: Verdicts, by: dict[str, Rule], seed: int
) -> Drawn:
    """A source that has no rule in `by` is a stratum by itself."""
    numbers: dict[str, int] = {}
    available: dict[str, Counter[str]] = {}
    strata, batches = np.zeros(len(verdicts), "<i4"), [np.empty(0, _COPY)]
    for rows, documents in group.batches(store):
        own, names, codes = verdicts[documents], [rows.source], np.zeros(1, np.int64)
        if not (chosen := in_train(own)).any():
            continue
        if rows.source in by:
            found = by[rows.source].names(rows, own, chosen).fill_null("").dictionary_encode()
            names, codes = found.dictionary.tolist(), np.asarray(found.indices)
        known = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        check_strata(len(numbers))
        strata[documents][chosen] = known[codes]
        batches.append(copies := _copies(rows, own, strata[documents], seed)[1])
        tokens = np.bincount(copies["stratum"], copies["tokens"])[known].tolist()
        for name, amount in zip(names, tokens, strict=True):
            available.setdefault(name, Counter())[rows.source] += int(amount)
    copies = np.concatenate(batches)
    buckets = _buckets(copies)
    sums = np.bincount(copies["stratum"] * _BUCKETS + buckets, copies["tokens"])
    table = np.empty(len(filled := np.flatnonzero(sums)), _CELL)
    (table["stratum"], table["bucket"]), table["tokens"] = divmod(filled, _BUCKETS), sums[filled]
    frames = [(run, copies[own]) for run, own in groups(buckets * _RUNS // _BUCKETS)]
    frames += [(_TABLE, table), (_STRATA, strata)]
    file = send(store, ((at, one.tobytes()) for at, one in frames), _PARTITIONS)
    return Drawn(file, {name: dict(own) for name, own in available.items()})


def check_strata(count: int) -> None:
    if count > MAX_STRATA:
        raise RecipeError(
            f"The mix has over {MAX_STRATA:,} groups, which is its limit. Join some in "
            "curate.mix.by, as in `case when site in ('a', 'b') then site else 'other' end`."
        )


def quotas_of(store: Store, drawn: list[Drawn], wanted: dict[str, int]) -> list[list[Quota]]:
    """For each stratum of each file. They make up `wanted`, to within half a document."""
    places = {name: at for at, name in enumerate(wanted)}
    numbers = [np.array([places[name] for name in one.available], np.int64) for one in drawn]
    below = np.zeros((len(wanted), _BUCKETS + 1), np.int64)
    tables = receive(store, [one.file for one in drawn], _PARTITIONS, _TABLE)
    for own, data in zip(numbers, tables, strict=True):
        table = np.frombuffer(data, _CELL)
        below[own[table["stratum"]], table["bucket"] + 1] += table["tokens"]
    below.cumsum(axis=1, out=below)
    rounds, rest = np.divmod(list(wanted.values()), np.maximum(below[:, -1], 1))
    ends = (below < rest[:, None]).sum(axis=1) - 1
    runs = np.unique(ends[ends >= 0] * _RUNS // _BUCKETS).tolist()

    def at_ends(at: int) -> NDArray[np.void]:
        found = [np.empty(0, _COPY)]
        for run in runs:
            copies = np.frombuffer(
                b"".join(receive(store, [drawn[at].file], _PARTITIONS, run)), _COPY
            )
            found.append(copies[_buckets(copies) == ends[numbers[at]][copies["stratum"]]])
        return np.concatenate(found)

    last = store.each(at_ends, range(len(drawn)))
    owners = np.arange(len(drawn)).repeat(list(map(len, last)))
    strata = np.concatenate([own[one["stratum"]] for own, one in zip(numbers, last, strict=True)])
    copies, sampled = np.concatenate(last), Counter[tuple[int, int]]()
    for stratum, own in groups(strata):
        order = own[copies["draw"][own].argsort(kind="stable")]
        lengths = copies["tokens"][order].astype(np.int64)
        taken = 2 * lengths.cumsum() - lengths < 2 * (rest[stratum] - below[stratum, ends[stratum]])
        sampled.update({(at, stratum): len(one) for at, one in groups(owners[order[taken]])})
    return [
        [
            Quota(int(rounds[stratum]), int(ends[stratum]), sampled[at, stratum])
            for stratum in own.tolist()
        ]
        for at, own in enumerate(numbers)
    ]


def apply_quotas(
    store: Store, group: Group, verdicts: Verdicts, file: File, quotas: list[Quota], seed: int
) -> Ints:
    """Give each train document its copies in the mix. Returns each document's stratum."""
    strata = np.frombuffer(b"".join(receive(store, [file], _PARTITIONS, _STRATA)), "<i4")
    rounds, ends, sampled = np.array(quotas, np.int64).reshape(-1, 3).T
    places, last = [np.empty(0, np.int64)], [np.empty(0, _COPY)]
    for rows, documents in group.batches(store):
        own = verdicts[documents]
        row, copies = _copies(rows, own, strata[documents], seed)
        beyond, chosen = _buckets(copies) - ends[copies["stratum"]], in_train(own)
        times = rounds[copies["stratum"]] + (beyond < 0)
        own["copies"][chosen] = np.bincount(row, times, len(own))[chosen]
        places.append(row[beyond == 0] + documents.start)
        last.append(copies[beyond == 0])
    row, copies = np.concatenate(places), np.concatenate(last)
    for stratum, some in groups(copies["stratum"]):
        # Equal texts have equal draws, and those stay in the order of the documents.
        order = some[copies["draw"][some].argsort(kind="stable")]
        np.add.at(verdicts["copies"], row[order[: sampled[stratum]]], 1)
    return strata


def _copies(
    rows: Rows, verdicts: Verdicts, strata: Ints, seed: int
) -> tuple[Ints, NDArray[np.void]]:
    """Each copy in train, and its row."""
    counts = verdicts["copies"].astype(np.int64) * ~verdicts["held_out"]
    row, turn = cells(np.zeros_like(counts), counts)
    salt, copies = key_of("mix", seed) if seed else key_of("mix"), np.empty(len(row), _COPY)
    copies["draw"] = draws(salt, rows.index["hash"][row] + turn.astype(np.uint64))
    copies["tokens"], copies["stratum"] = rows.index["num_tokens"][row], strata[row]
    return row, copies


def _buckets(copies: NDArray[np.void]) -> Ints:
    return np.asarray(copies["draw"] >> np.uint64(64 - _BUCKET_BITS), np.int64)
