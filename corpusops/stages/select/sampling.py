"""Sampling a given number of tokens from each stratum, exactly, with no task holding all of it.

Each copy of a train document has a draw, a salted hash of its text, and the lowest are sampled.
So a larger sample holds all of a smaller one. An index shard stores its draws in one file, with a
table of each stratum's tokens in each bucket of draws. The tables show which bucket holds a
sample's end, and only that bucket is looked into.
"""

from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import RecipeError
from corpusops.formats.arrays import INT, Ints
from corpusops.formats.curation import Verdicts, in_train
from corpusops.formats.file import File
from corpusops.reader.shuffle import draws, key_of
from corpusops.spans import cells, groups
from corpusops.stages.exchange import Inbox, send
from corpusops.stages.select.groups import Group
from corpusops.stages.select.rules import Rule
from corpusops.store.store import Store

MAX_STRATA = 10_000
_BUCKET_BITS = 10
_BUCKETS = 2**_BUCKET_BITS
_RUNS = 32
"""A file's partitions hold runs of buckets, so that more strata make no more requests.
The table is one more partition."""
_COPY = np.dtype([("draw", "<u8"), ("tokens", "<u4"), ("stratum", "<i4"), ("document", "<u4")])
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
    salt, batches = key_of("mix", seed) if seed else key_of("mix"), [np.empty(0, _COPY)]
    numbers: dict[str, int] = {}
    available: dict[str, Counter[str]] = defaultdict(Counter)
    for rows, documents in group.batches(store):
        own = verdicts[documents]
        counts, rule = own["copies"][chosen := in_train(own)].astype(np.int64), by.get(rows.source)
        names = rule.names(rows, own, chosen) if rule else pa.repeat(rows.source, len(counts))
        names = names.fill_null("").dictionary_encode()
        at, turn = cells(np.zeros_like(counts), counts)
        row, codes = np.flatnonzero(chosen)[at], np.asarray(names.indices)[at]
        batches.append(copies := np.empty(len(row), _COPY))
        copies["draw"] = draws(salt, rows.index["hash"][row] + turn.astype(np.uint64))
        copies["tokens"], copies["document"] = rows.index["num_tokens"][row], row + documents.start
        tokens = dict(
            zip(names.dictionary.tolist(), np.bincount(codes, copies["tokens"]), strict=True)
        )
        copies["stratum"] = np.take([numbers.setdefault(k, len(numbers)) for k in tokens], codes)
        check_strata(len(numbers))
        for name, amount in tokens.items():
            available[name][rows.source] += int(amount)
    copies = np.concatenate(batches)
    # Equal texts have equal draws, and those stay in the order of the documents.
    buckets = _buckets(copies := copies[copies["draw"].argsort(kind="stable")])
    sums = np.bincount(copies["stratum"] * _BUCKETS + buckets, copies["tokens"])
    table = np.empty(len(filled := np.flatnonzero(sums)), _CELL)
    (table["stratum"], table["bucket"]), table["tokens"] = divmod(filled, _BUCKETS), sums[filled]
    runs = np.split(copies, buckets.searchsorted(np.arange(0, _BUCKETS, _BUCKETS // _RUNS)[1:]))
    file = send(store, enumerate(one.tobytes() for one in [*runs, table]), _RUNS + 1)
    return Drawn(file, {name: dict(own) for name, own in available.items()})


def check_strata(count: int) -> None:
    if count > MAX_STRATA:
        raise RecipeError(
            f"The mix has over {MAX_STRATA:,} groups, which is its limit. Join some in "
            "curate.mix.by, as in `case when site in ('a', 'b') then site else 'other' end`."
        )


def quotas_of(
    store: Store, drawn: list[Drawn], wanted: dict[str, int]
) -> tuple[list[list[Quota]], Ints]:
    """For each stratum of each file, and the tokens made: `wanted`, to half a document."""
    places = {name: at for at, name in enumerate(wanted)}
    numbers = [np.array([places[name] for name in one.available], np.int64) for one in drawn]
    below = np.zeros((len(wanted), _BUCKETS + 1), np.int64)
    tables = Inbox(store, [one.file for one in drawn], _RUNS + 1).frames(_RUNS)
    for own, data in zip(numbers, tables, strict=True):
        table = np.frombuffer(data, _CELL)
        below[own[table["stratum"]], table["bucket"] + 1] += table["tokens"]
    below.cumsum(axis=1, out=below)
    rounds, rest = np.divmod(list(wanted.values()), np.maximum(below[:, -1], 1))
    ends = (below < rest[:, None]).sum(axis=1) - 1
    made = rounds * below[:, -1] + below[np.arange(len(ends)), ends.clip(0)]
    runs = np.unique(ends[ends >= 0] * _RUNS // _BUCKETS).tolist()

    def at_ends(at: int) -> NDArray[np.void]:
        found = [np.empty(0, _COPY)]
        for copies in (_run(store, drawn[at].file, run) for run in runs):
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
        made[stratum] += lengths[taken].sum()
        sampled.update({(at, stratum): len(one) for at, one in groups(owners[order[taken]])})
    return [
        [
            Quota(int(rounds[stratum]), int(ends[stratum]), sampled[at, stratum])
            for stratum in own.tolist()
        ]
        for at, own in enumerate(numbers)
    ], made


def apply_quotas(store: Store, file: File, quotas: list[Quota], verdicts: Verdicts) -> None:
    """Give each train document its copies in the mix."""
    rounds, ends, sampled = np.array(quotas, np.int64).reshape(-1, 3).T
    verdicts["copies"][~verdicts["held_out"]] = 0
    for copies in store.each(partial(_run, store, file), range(_RUNS)):
        beyond = _buckets(copies) - ends[copies["stratum"]]
        times, last = rounds[copies["stratum"]] + (beyond < 0), np.flatnonzero(beyond == 0)
        for stratum, own in groups(copies["stratum"][last]):
            times[last[own[: sampled[stratum]]]] += 1
        np.add.at(verdicts["copies"], copies["document"], times.astype(np.uint32))


def _run(store: Store, file: File, run: int) -> NDArray[np.void]:
    return np.frombuffer(b"".join(Inbox(store, [file], _RUNS + 1).frames(run)), _COPY)


def _buckets(copies: NDArray[np.void]) -> Ints:
    return np.asarray(copies["draw"] >> np.uint64(64 - _BUCKET_BITS), np.int64)
