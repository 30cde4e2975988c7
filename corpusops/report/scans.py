"""Looking through a version's documents for a limited time, as a page must end on any corpus."""

import random
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints, document_ids
from corpusops.formats.curation import Amount, Verdicts
from corpusops.formats.version import PlacedSegment
from corpusops.reader.shuffle import draws, key_of
from corpusops.report.corpus import Corpus
from corpusops.spans import portions

QUICK_SECONDS = 0.4
LONG_SECONDS = 10
"""For a person who has asked for more than the quick look found."""
MOST = 200
"""No scan gives more documents."""

_STEP_DOCUMENTS = 2**18
_STEP_SEGMENTS = 128
_SAMPLED_STEPS = 4
"""A sample comes from so many places. Each more would cost every page another file of verdicts."""
_SAMPLED_VALUES = 2**23
"""For each of a scan's first two seconds."""
_SALT = key_of("examples")

Choice = Callable[[Verdicts], NDArray[np.bool_]]


class Scanned(NamedTuple):
    numbers: list[int]
    share: float
    """Of the documents, those that were looked at."""


def examples_of(corpus: Corpus, source: str | None, choice: Choice, seconds: float) -> Scanned:
    """Some of the chosen documents, in an order that is random but always the same."""
    steps = _steps(corpus, source)
    random.Random(0).shuffle(steps)
    scan, numbers, places = _Scan(corpus, steps, seconds), np.empty(0, np.int64), 0
    for step in scan:
        own = corpus.edges[step.start] + np.flatnonzero(choice(corpus.table.verdicts(step)))
        numbers, places = np.append(numbers, own), places + bool(len(own))
        numbers = numbers[draws_of(numbers).argsort()[:MOST]]
        if len(numbers) == MOST and places >= _SAMPLED_STEPS:
            break
    return Scanned(numbers.tolist(), scan.share)


class Sample(NamedTuple):
    numbers: Ints
    reasons: NDArray[np.uint8]
    table: pa.Table
    share: float


def sample_of(corpus: Corpus, source: str | None, names: list[str], seconds: float) -> Sample:
    """Some columns of as many documents as time and memory allow, from all over the corpus."""
    steps = _steps(corpus, source, _STEP_DOCUMENTS // len(names))
    steps = [one for one in steps if corpus.edges[one.stop] > corpus.edges[one.start]]
    random.Random(0).shuffle(steps)
    scan, room = _Scan(corpus, steps, seconds), _SAMPLED_VALUES * min(seconds, 2)
    numbers, reasons, batches = [np.empty(0, np.int64)], [np.empty(0, np.uint8)], []
    for step in scan:
        numbers.append(np.arange(corpus.edges[step.start], corpus.edges[step.stop]))
        batches.append(corpus.table.batch(step, names))
        reasons.append(corpus.table.verdicts(step, counted=False)["reason"].copy())
        if (room := room - len(numbers[-1]) * (len(names) + 2)) <= 0:
            break
    table = pa.Table.from_batches(batches, corpus.table.schema(names))
    return Sample(np.concatenate(numbers), np.concatenate(reasons), table, scan.share)


class Differing(NamedTuple):
    pairs: list[list[int]]
    """Some documents' numbers in the old version and in the new."""
    amounts: list[Amount]
    """Of those that only the old one keeps, only the new one, and both but differently."""
    shared: int
    """The documents of the segments that both have. No others are compared."""
    share: float


def differing(old: Corpus, new: Corpus, seconds: float) -> Differing:
    known = {_identity(one): at for at, one in enumerate(old.data.segments)}
    shifts = {
        at: known[key] - at
        for at, one in enumerate(new.data.segments)
        if (key := _identity(one)) in known and one.segment.documents
    }
    steps = [
        slice(own[0], own[-1] + 1)
        for step in _steps(new)
        for shift, run in groupby(range(step.start, step.stop), shifts.get)
        if shift is not None and (own := list(run))
    ]
    random.Random(0).shuffle(steps)
    scan, pairs, amounts = _Scan(new, steps, seconds), np.empty((0, 2), np.int64), [Amount()] * 3
    for step in scan:
        before = slice(step.start + shifts[step.start], step.stop + shifts[step.start])
        was = old.table.batch(before, ["copies", "split"])
        now = new.table.batch(step, ["copies", "split", "num_tokens"])
        a, b, tokens = map(np.asarray, (was["copies"], now["copies"], now["num_tokens"]))
        differs = (a != b) | (a > 0) & np.asarray(pc.not_equal(was["split"], now["split"]))
        for at, own in enumerate((differs & (b == 0), differs & (a == 0), differs & (a * b > 0))):
            amounts[at] += Amount(int(own.sum()), int(tokens[own].sum()))
        own = np.flatnonzero(differs)[:, None] + [old.edges[before.start], new.edges[step.start]]
        pairs = np.concatenate([pairs, own])
        pairs = pairs[draws_of(pairs[:, 1]).argsort()[:MOST]]
    shared = int(np.diff(new.edges)[list(shifts)].sum())
    return Differing(pairs.tolist(), amounts, shared, scan.share)


def _identity(place: PlacedSegment) -> object:
    return place.source, place.shard, place.segment.start, place.segment.documents


def draws_of(numbers: Ints) -> NDArray[np.uint64]:
    return draws(_SALT, numbers)


def most_duplicated(corpus: Corpus, seconds: float) -> Scanned:
    """The documents that the most others were dropped in favour of."""
    scan = _Scan(corpus, _steps(corpus), seconds)
    numbers = counts = np.empty(0, np.int64)
    for step in scan:
        duplicates = corpus.table.verdicts(step)["duplicates"]
        own = np.flatnonzero(duplicates)
        numbers = np.append(numbers, corpus.edges[step.start] + own)
        counts = np.append(counts, duplicates[own])
        top = (-counts).argsort(kind="stable")[:MOST]
        numbers, counts = numbers[top], counts[top]
    return Scanned(numbers.tolist(), scan.share)


def with_id(corpus: Corpus, name: str, seconds: float) -> Scanned:
    store, segments = corpus.data.store, corpus.data.segments

    def look(at: int) -> Ints:
        if not (file := segments[at].segment.documents):
            return np.empty(0, np.int64)
        ids = document_ids(store.load(file), segments[at].segment.counts.documents)
        return np.flatnonzero(np.array(ids, object) == name) + int(corpus.edges[at])

    scan, numbers = _Scan(corpus, _steps(corpus), seconds), np.empty(0, np.int64)
    for step in scan:
        numbers = np.concatenate([numbers, *store.each(look, range(step.start, step.stop))])
        if len(numbers) >= MOST:
            break
    return Scanned(numbers[:MOST].tolist(), scan.share)


def _steps(corpus: Corpus, source: str | None = None, size: int = _STEP_DOCUMENTS) -> list[slice]:
    """Runs of one source's segments, each of which is quick to look through."""
    # A segment costs a request, however few documents it has.
    costs = np.maximum(np.diff(corpus.edges), _STEP_DOCUMENTS // _STEP_SEGMENTS)
    steps, stop = [], 0
    for name, own in groupby(place.source for place in corpus.data.segments):
        start, stop = stop, stop + len(list(own))
        if source in (None, name):
            parts = portions(costs[start:stop], size)
            steps += [slice(start + part.start, start + part.stop) for part in parts]
    return steps


class _Scan:
    """Gives steps until the time is up, and at least one."""

    def __init__(self, corpus: Corpus, steps: list[slice], seconds: float) -> None:
        self._steps, self._seconds, self._done = steps, seconds, 0
        self._sizes = [int(corpus.edges[one.stop] - corpus.edges[one.start]) for one in steps]

    def __iter__(self) -> Iterator[slice]:
        deadline = time.monotonic() + self._seconds
        for step, size in zip(self._steps, self._sizes, strict=True):
            self._done += size
            yield step
            if time.monotonic() >= deadline:
                return

    @property
    def share(self) -> float:
        return self._done / total if (total := sum(self._sizes)) else 1.0
