"""What was published, and what happened to `latest` and to each date."""

import datetime
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.publication import Pointer, Publication, refused
from corpusops.formats.splits import TRAIN
from corpusops.store.catalog import read_manifest
from corpusops.store.holds import holds
from corpusops.store.names import current, dated, list_versions, now
from corpusops.store.publications import order_from
from corpusops.store.store import Store
from corpusops.store.tags import list_tags


class Move(Struct, frozen=True):
    """One move of a name. Its record outlasts the versions that it speaks of."""

    name: str
    """`latest`, or a date."""
    at: datetime.datetime
    cause: str
    """`build`, `accept`, `promote`, `rollback`, `repair` or `gc`."""
    version: str | None
    """None where `gc` dropped the date."""
    previous: str | None
    date: datetime.date | None
    accepted: list[str]
    """The failed checks that it passed over."""


class VersionInfo(Struct, frozen=True):
    version: str
    published_at: datetime.datetime
    latest: bool
    dates: list[datetime.date]
    trial: bool
    shards: int
    documents: int
    tokens: int
    split_tokens: int
    """What its splits hold: the kept documents, with their copies."""
    held: bool
    superseded: bool
    """Whether it was held, and never had a name, and a later run has taken its place."""
    rolled_back: bool
    damaged: bool
    """Whether its manifest cannot be read. Its counts are then 0."""
    before: str | None
    """The version that it followed, which `gc` may have deleted since."""
    first: bool
    """Whether it is on record as the first `latest`."""
    moves: list[Move]
    """Those that led to it or dropped its date, newest first."""
    tags: list[str]
    train_tokens: int
    overrides: dict[str, str]
    """What a trial set, by dotted key."""
    trial_date: datetime.date | None
    """The day that a trial of a dated recipe read."""

    @property
    def states(self) -> list[str]:
        """The flags that are set, in words."""
        flags = ("latest", "trial", "held", "superseded", "rolled_back", "damaged")
        return [flag.replace("_", " ") for flag in flags if getattr(self, flag)]


def moves(store: Store) -> list[Move]:
    """Every move of every name, newest first."""
    days, records = store.each(store.entries, [paths.DATES, paths.MOVES])
    # A pointer of format 1 has no record, and neither has one whose writer died at once.
    named = {path: paths.name_of(path) for path in records | days} | {paths.LATEST: "latest"}
    listed = [(path, name) for path, name in named.items() if name]
    found = store.each(lambda one: store.find_cached(one[0], Pointer), listed)
    by_name: dict[str, dict[int, Pointer]] = defaultdict(dict)
    for (_, name), pointer in zip(listed, found, strict=True):
        if pointer:
            by_name[name].setdefault(pointer.number, pointer)
    ranked = []
    for name, own in by_name.items():
        # A move is no later than the one after it, whatever its clock said.
        rank = now()
        for _, one in sorted(own.items(), reverse=True):
            at = one.moved_at or one.planned_at
            rank = min(rank, at)
            move = Move(
                name, at, one.cause, one.version or None, one.previous, one.date, one.accepted
            )
            ranked.append((rank, move))
    return [move for _, move in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def last_day(all_moves: list[Move], version: str) -> datetime.date | None:
    """The last day that gave a version, even if that date has moved on since."""
    return max((one.date for one in all_moves if one.version == version and one.date), default=None)


def versions(store: Store, all_moves: list[Move] | None = None) -> list[VersionInfo]:
    """Every version, the most recently published first. Damage to one hides no other.

    `all_moves` saves reading them again, which takes a request for each.
    """
    all_moves = all_moves or moves(store)
    latest, days, held = current(store, "latest"), dated(store), holds(store, superseded=True)
    barred, tags = refused([latest, *days.values()]), list_tags(store)
    dates, own_moves = defaultdict(list), defaultdict(list)
    for day, pointer in days.items():
        dates[pointer.version].append(datetime.date.fromisoformat(day))
    for move in all_moves:
        own_moves[move.version or move.previous].append(move)
    of_latest = [move for move in all_moves if move.name == "latest"]
    # Moves from before the record began are unknown.
    first = of_latest[-1].version if of_latest and store.stat(paths.move("latest", 1)) else None
    first = None if store.stat(paths.move("latest", 0)) else first

    def of_day(day: datetime.date | None, at: datetime.datetime) -> str | None:
        own = (one.version for one in all_moves if one.name == str(day) and one.at <= at)
        return next(own, None) or _day_before(days, day)

    def describe(version: str) -> tuple[tuple[int, datetime.datetime], VersionInfo]:
        publication = store.find_cached(paths.publication(version), Publication)
        order = publication.order if publication else order_from(store, version)
        try:
            manifest = read_manifest(store, version)
        except DatasetError:
            manifest = None
        is_latest = bool(latest and latest.version == version)
        hold = None if is_latest else held.get(version)
        if hold:
            before = of_day(hold.date, hold.held_at) if hold.dated else hold.latest
        elif publication and publication.date:
            before = of_day(publication.date, publication.published_at)
        else:
            before = _followed(own_moves[version], days)
        train = manifest.splits.get(TRAIN) if manifest else None
        return order, VersionInfo(
            version=version,
            published_at=order[1],
            latest=is_latest,
            dates=dates[version],
            trial=bool(publication and publication.trial),
            shards=sum(source.shards for source in manifest.sources) if manifest else 0,
            documents=manifest.counts.documents if manifest else 0,
            tokens=manifest.counts.tokens if manifest else 0,
            split_tokens=sum(one.num_tokens for one in manifest.splits.values()) if manifest else 0,
            held=bool(hold and not hold.superseded_by),
            superseded=bool(hold and hold.superseded_by and not own_moves[version]),
            rolled_back=version in barred,
            damaged=not manifest,
            before=None if before == version else before,
            first=version == first,
            moves=own_moves[version],
            tags=[name for name, named in tags.items() if named == version],
            train_tokens=train.num_tokens if train else 0,
            overrides=publication.overrides if publication else {},
            trial_date=publication.date if publication else None,
        )

    found = store.each(describe, list_versions(store))
    oldest_first = [info for _, info in sorted(found, key=lambda pair: pair[0])]
    return list(_with_predecessors(oldest_first, of_latest))[::-1]


def _with_predecessors(infos: list[VersionInfo], of_latest: list[Move]) -> Iterator[VersionInfo]:
    """A version with no move on record, such as a trial, follows what was `latest` at its time."""
    last = None
    for info in infos:
        if not (info.before or info.first or info.held or info.dates):
            then = next((one.version for one in of_latest if one.at < info.published_at), last)
            info = replace(info, before=None if then == info.version else then)
        last = last if info.trial or info.held or info.superseded else info.version
        yield info


def _day_before(days: dict[str, Pointer], date: datetime.date | None) -> str | None:
    """The version of the nearest earlier day."""
    limit = date.isoformat() if date else ""
    return next((days[day].version for day in reversed(days) if day < limit), None)


def _followed(own: list[Move], days: dict[str, Pointer]) -> str | None:
    """What a version replaced when it first got a name. For a backfill, the day before it."""
    if not (named := [move for move in reversed(own) if move.version]):
        return None
    # A build moves its date, and then `latest`.
    first = named[0]
    together = [first, *(m for m in named[1:2] if m.date == first.date and m.name != first.name)]
    replaced = next((move.previous for move in together if move.previous), None)
    return replaced or _day_before(days, first.date)
