"""The percentile stage: a histogram of each group, and from their sum each document's percentile.

Populations are hashed into partitions, which are added up and looked into one at a time. So no task
holds the corpus, even where each document is a population of its own.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import Ints
from corpusops.formats.curation import Verdicts, in_train
from corpusops.formats.file import File
from corpusops.reader.shuffle import key_of
from corpusops.spans import groups
from corpusops.stages.exchange import receive, send
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.groups import Group
from corpusops.stages.select.histograms import (
    POINT,
    Points,
    points_of,
    populations_of,
    shares_below,
    thinned,
)
from corpusops.stages.select.kept import Kept, kept_groups, rules_by_source
from corpusops.stages.select.rules import Rule
from corpusops.store.store import Store

_PARTITIONS = 32
Arguments = dict[str, dict[str, list[Rule]]]
"""Of each percentile, by source and by the name of its column."""


class HistogramJob(Struct, frozen=True):
    kept: Kept
    arguments: Arguments


HISTOGRAM = Jobs("histogram", 1, HistogramJob, File, lambda file: [file])
SUM = Jobs("histogram-sum", 1, list[File], dict[int, File], dict.values)
"""From the histogram of each group, that of all, by partition."""


def deal(planned: Planned) -> int:
    rules = rules_by_source(planned, "repeat")
    arguments = {name: rule.percentiles for name, rule in rules.items() if rule.percentiles}
    read = {name: [x for own in one.values() for x in own] for name, one in arguments.items()}
    jobs = (
        HistogramJob(kept, own)
        for kept in kept_groups(planned, read)
        if (own := {name: arguments[name] for name in kept.group.sources if name in arguments})
    )
    return HISTOGRAM.deal(planned, jobs)


def measure(planned: Planned, worker: int, report: Report) -> None:
    HISTOGRAM.work(planned, worker, report, _histogram)


def summed_histograms(planned: Planned) -> dict[int, File]:
    return SUM.run_here(planned, [HISTOGRAM.results(planned)], _sum)[0]


def percentiles_of(
    store: Store, group: Group, arguments: Arguments, verdicts: Verdicts, summed: dict[int, File]
) -> dict[str, NDArray[np.float64]]:
    """Each column, with a value for each of the verdicts. NaN stands for null."""
    columns = {}
    for name, places, points in _points(store, group, arguments, verdicts):
        columns[name] = np.full(len(verdicts), np.nan)
        for partition, own in _partitioned(points):
            histogram = np.frombuffer(store.load(summed[partition]), POINT)
            columns[name][places[own]] = shares_below(histogram, points[own])
    return columns


def _histogram(store: Store, job: HistogramJob) -> File:
    _, verdicts, _ = job.kept.load(store)
    frames = (
        (partition, thinned(points[own]).tobytes())
        for _, _, points in _points(store, job.kept.group, job.arguments, verdicts)
        for partition, own in _partitioned(points)
    )
    return send(store, frames, _PARTITIONS)


def _sum(store: Store, files: list[File]) -> dict[int, File]:
    return {
        partition: store.put("keys", thinned(np.frombuffer(data, POINT)).tobytes())
        for partition in range(_PARTITIONS)
        if (data := b"".join(receive(store, files, _PARTITIONS, partition)))
    }


def _partitioned(points: Points) -> list[tuple[int, Ints]]:
    return groups((populations_of(points) % _PARTITIONS).astype(np.int64))


def _points(
    store: Store, group: Group, arguments: Arguments, verdicts: Verdicts
) -> Iterator[tuple[str, Ints, Points]]:
    """For each percentile, the train documents that have a value: their places and their points."""
    found: dict[str, list[tuple[Ints, Points]]] = defaultdict(list)
    for rows, documents in group.batches(store):
        own = verdicts[documents]
        chosen = in_train(own)
        for name, (measured, *within) in arguments.get(rows.source, {}).items():
            values, salt = measured.values(rows, own, chosen), key_of(rows.source, name)
            populations = np.full(len(values), salt, np.uint64)
            if within:
                names = within[0].names(rows, own, chosen).dictionary_encode()
                hashes = [
                    xxh3_64_intdigest(one.encode(), salt) for one in names.dictionary.tolist()
                ]
                populations = np.array([*hashes, salt], np.uint64)[names.indices.fill_null(-1)]
            valid = np.asarray(values.is_valid())
            places = np.flatnonzero(chosen)[valid]
            if len(places):
                tokens = rows.index["num_tokens"][places]
                points = points_of(populations[valid], values.drop_null(), tokens)
                found[name].append((places + documents.start, points))
    for name in list(found):
        places, points = map(np.concatenate, zip(*found.pop(name), strict=True))
        yield name, places, points
