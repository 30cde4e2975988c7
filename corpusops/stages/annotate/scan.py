"""The scan stage: one pass over a segment's tokens gives its signatures and its evaluation leaks.

Each of these is a job of its own, so a new set signs nothing, and scans for that set alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import accumulate, groupby, islice
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import DatasetError
from corpusops.formats.arrays import document_rows, token_dtype
from corpusops.formats.file import File
from corpusops.formats.version import PlacedSegment, Segment, placed
from corpusops.formats.work import Account
from corpusops.stages.annotate.decontamination.detector import Detector
from corpusops.stages.annotate.decontamination.leaks import LEAK, Leaks
from corpusops.stages.annotate.decontamination.loops import STEM_WORDS
from corpusops.stages.annotate.decontamination.sets import SETS, index_sets
from corpusops.stages.annotate.decontamination.storing import ItemsFiles, load_items
from corpusops.stages.dedup.signatures import sign
from corpusops.stages.jobs import Jobs
from corpusops.stages.pipeline import Report
from corpusops.stages.plan.planned import Planned
from corpusops.store.store import Store
from corpusops.words.stored import lexicon_of, token_batches


class ScanJob(Struct, frozen=True, gc=False):
    documents: File
    count: int
    tokens: File | None
    dtype: str
    tokenizer: File
    wanted: Literal["exact", "near"] | ItemsFiles
    """The mode of dedup to sign for, or the index of the evaluation set to look for."""


class ScanResult(Struct, frozen=True, gc=False):
    file: File | None


SCANS = Jobs("scan", 2, ScanJob, ScanResult, lambda one: [one.file] if one.file else [])


def deal(planned: Planned) -> int:
    plan = planned.plan
    dedup, tokenizer = plan.recipe.curate.dedup, plan.tokenizer
    wanted = [*([dedup.mode] if dedup else []), *(one.index for one in index_sets(planned))]
    dtype = token_dtype(tokenizer).str
    jobs = (
        ScanJob(one.documents, one.counts.documents, one.tokens, dtype, tokenizer.file, what)
        for one in _segments(planned)
        if one.documents
        for what in wanted
    )
    return SCANS.deal(planned, jobs, _segment_of)


def scan(planned: Planned, worker: int, report: Report) -> None:
    store = planned.store
    detector = cache(lambda index: Detector(load_items(store, index)))
    pending = SCANS.pending(store, SCANS.dealt_to(planned, worker), planned.plan.redo)
    for _, bundle in groupby(pending, _segment_of):
        jobs = list(bundle)
        finders = [None if isinstance(one.wanted, str) else detector(one.wanted) for one in jobs]
        for job, file in zip(jobs, _scan(store, jobs, finders), strict=True):
            SCANS.keep(store, job, ScanResult(file))
        report(None)


def signatures_of(planned: Planned) -> Iterator[File | None]:
    """For each segment of the plan. One with no documents has none."""
    return (files[0] if files else None for files in _results(planned))


def leaks_of(planned: Planned, groups: Sequence[Sequence[PlacedSegment]]) -> list[list[Leaks]]:
    """For each group of the plan's segments."""
    sets, results = SETS.results(planned), _results(planned)
    first_files = list(accumulate((len(one.files) for one in sets), initial=0))

    def of_group(segments: Sequence[PlacedSegment]) -> Iterator[Leaks]:
        row = 0
        for place in segments:
            for at, file in enumerate(next(results)[-len(sets) :]):
                if file:
                    yield Leaks(sets[at].name, first_files[at], row, file)
            row += place.segment.counts.documents

    return [list(of_group(segments)) for segments in groups]


def _results(planned: Planned) -> Iterator[list[File | None]]:
    """Each segment's signatures, where there is dedup, and then its leaks of each set."""
    curate, files = planned.plan.recipe.curate, (one.file for one in SCANS.results(planned))
    wanted = bool(curate.dedup) + len(curate.decontaminate)
    return (list(islice(files, wanted if one.documents else 0)) for one in _segments(planned))


def _segments(planned: Planned) -> Iterator[Segment]:
    return (one.segment for one in placed(planned.read("account", Account).shards))


def _segment_of(job: ScanJob) -> object:
    return job.documents, job.tokens


def _scan(
    store: Store, jobs: Sequence[ScanJob], detectors: Sequence[Detector | None]
) -> list[File | None]:
    first = jobs[0]
    rows = document_rows(store.load(first.documents), first.count)
    worded = any(job.wanted != "exact" for job in jobs)
    lexicon = lexicon_of(store, first.tokenizer) if worded else None
    with ExitStack() as stack:
        drafts = {}
        for batch in token_batches(store, first.tokens, first.dtype, rows["num_tokens"]):
            try:
                words = lexicon.words(batch.tokens, batch.edges) if lexicon else None
            except DatasetError as error:
                # An id beyond the vocabulary shows damage before the file's digest can.
                assert first.tokens
                raise store.damage(first.tokens) from error
            stems = words.grams(STEM_WORDS) if words and any(detectors) else None
            for at, (job, detector) in enumerate(zip(jobs, detectors, strict=True)):
                if detector and words and stems is not None:
                    made = _leaks(detector, detector.find(words, stems), batch.first)
                else:
                    own = rows[batch.first : batch.first + len(batch.edges) - 1]
                    made = sign(own, batch, words if job.wanted == "near" else None)
                if len(made):
                    if at not in drafts:
                        drafts[at] = stack.enter_context(
                            store.draft("matches" if detector else "signatures")
                        )
                    drafts[at].write(made.view(np.uint8))
        return [drafts[at].commit() if at in drafts else None for at in range(len(jobs))]


def _leaks(detector: Detector, found: NDArray[np.int64], first: int) -> NDArray[np.void]:
    documents, items = found[np.lexsort(found.T[::-1])].T
    leaks = np.empty(len(found), LEAK)
    leaks["row"], leaks["item"] = documents + first, items
    for name in ("copies", "file", "line"):
        leaks[name] = detector.rows[name][items]
    return leaks
