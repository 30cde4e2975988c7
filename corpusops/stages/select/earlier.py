"""What earlier versions held out and trained on, for the filter stage. No token is read."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from corpusops.errors import DatasetError, InputError
from corpusops.formats.arrays import document_rows
from corpusops.formats.curation import VERDICT, CurationFiles
from corpusops.formats.file import File
from corpusops.formats.splits import TRAIN, assign
from corpusops.formats.version import Manifest, PlacedSegment, placed
from corpusops.stages.jobs import Jobs
from corpusops.stages.plan.earlier import is_needed, segment_key
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.groups import Group
from corpusops.store.catalog import read_manifest, read_shards
from corpusops.store.store import Store, command

Flags = NDArray[np.bool_]
_HASH = np.dtype("<u8")


class Stretch(Struct, frozen=True):
    """One segment of an earlier version."""

    documents: File
    count: int
    empty: int
    """The number of tokens in an empty document, which is a separator and no text."""
    weights: dict[str, float]
    verdicts: File | None
    first: int
    """The place of its first document in `verdicts`, or else in the version."""


class Earlier(Struct, frozen=True):
    """For one group."""

    stretches: list[Stretch | None]
    """What each segment was in the version whose held-out splits are taken."""
    trained: list[File]
    """The sorted hashes of the texts that `after` leaves out."""


TRAINED = Jobs("trained", 1, list[Stretch], File, lambda file: [file])


def earlier_of(planned: Planned, groups: list[Group]) -> list[Earlier]:
    store, recipe = planned.store, planned.plan.recipe
    segments = [one for group in groups for one in group.segments]
    matches, jobs = [], []
    for version in recipe.curate.earlier:
        manifest = read_manifest(store, version)
        stretches = list(_stretches(store, manifest))
        unmatched: dict[object, deque[tuple[PlacedSegment, Stretch]]] = defaultdict(deque)
        for place, stretch in stretches:
            unmatched[segment_key(place.source, place.segment)].append((place, stretch))
        queues = (unmatched[segment_key(one.source, one.segment)] for one in segments)
        matches.append([queue.popleft()[1] if queue else None for queue in queues])
        for place, _ in (queue[0] for queue in unmatched.values() if queue):
            if is_needed(recipe, manifest, place.source):
                raise InputError(
                    f"{place.source}/{place.shard} is not what version {version} read. Build "
                    "again without --redo, which takes that version's stored tokens as well."
                )
        if version in recipe.curate.stages:
            own = (stretch for _, stretch in stretches if TRAIN in stretch.weights)
            runs = groupby(own, lambda one: (one.verdicts, one.first // recipe.index_documents))
            jobs += [list(run) for _, run in runs]
    trained, first = TRAINED.run_here(planned, jobs, _trained), iter(matches[0])
    return [Earlier([next(first) for _ in group.segments], trained) for group in groups]


def held_and_seen(store: Store, group: Group, earlier: Earlier) -> tuple[Flags, Flags]:
    """For each document, whether it is held out as before, and else whether it was trained on."""
    load, held, hashes = lru_cache(1)(store.load), [np.empty(0, np.bool_)], [np.empty(0, _HASH)]
    for place, stretch in zip(group.segments, earlier.stretches, strict=True):
        if file := place.segment.documents:
            own = document_rows(store.load(file), place.segment.counts.documents)["hash"]
            hashes.append(own.copy())
            held.append(_used(load, stretch, own, False) if stretch else np.zeros(len(own), bool))
    is_held = np.concatenate(held)
    if not earlier.trained:
        return is_held, np.zeros_like(is_held)
    texts, places = np.unique(np.concatenate(hashes), return_inverse=True)
    seen = np.zeros(len(texts), np.bool_)
    for file in earlier.trained:
        if len(trained := np.frombuffer(store.load(file), _HASH)):
            seen |= trained.take(trained.searchsorted(texts), mode="clip") == texts
    return is_held, seen[places] & ~is_held


def _stretches(store: Store, manifest: Manifest) -> Iterator[tuple[PlacedSegment, Stretch]]:
    weights = {one.name: manifest.weights_of(one) for one in manifest.sources}
    files, first = deque(_verdicts(store, manifest)), 0
    for place in placed(read_shards(store, manifest)):
        if documents := place.segment.documents:
            while files and first * VERDICT.itemsize == files[0].size:
                files.popleft()
                first = 0
            count, empty = place.segment.counts.documents, manifest.tokenizer.special_tokens
            verdicts = files[0] if files else None
            yield place, Stretch(documents, count, empty, weights[place.source], verdicts, first)
            first += count


def _verdicts(store: Store, manifest: Manifest) -> list[File]:
    if not manifest.curation:
        return []
    if store.has(listing := manifest.curation.files):
        files = store.read(listing.path, CurationFiles, listing.sha256).verdicts
        if all(store.each(store.has, files)):
            return files
    raise DatasetError(
        f"Version {manifest.version}, which `held_out` or `after` names, is damaged. "
        f"Run {command('verify', store, manifest.version, '--repair')} first."
    )


def _used(
    load: Callable[[File], bytes], stretch: Stretch, hashes: NDArray[np.uint64], in_train: bool
) -> Flags:
    """Which of its documents stood in train, or else in a held-out split."""
    sides = np.array([(name == TRAIN) == in_train for name in stretch.weights])
    used: Flags = sides[assign(hashes, stretch.weights)]
    if stretch.verdicts:
        verdicts = np.frombuffer(load(stretch.verdicts), VERDICT)
        used &= verdicts["copies"][stretch.first :][: stretch.count] > 0
    return used


def _trained(store: Store, stretches: list[Stretch]) -> File:
    load, found = lru_cache(1)(store.load), []
    for one in stretches:
        rows = document_rows(store.load(one.documents), one.count)
        used = _used(load, one, rows["hash"], True) & (rows["num_tokens"] > one.empty)
        found.append(rows["hash"][used])
    return store.put("lists", np.unique(np.concatenate(found)).astype(_HASH).tobytes())
