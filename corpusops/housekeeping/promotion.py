"""Changing names by hand: releasing a held version, rolling back, and renaming a dataset."""

import datetime

from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import DatasetError, UsageError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Pointer, Publication
from corpusops.housekeeping.history import Move, last_day, moves
from corpusops.recipe.model import DATASET_NAME
from corpusops.store.catalog import data_files, nothing_published, read_manifest
from corpusops.store.holds import explain, holds, supersede
from corpusops.store.liveness import changing
from corpusops.store.names import current, new_id, now, update_name
from corpusops.store.publications import owner_of
from corpusops.store.store import Store, command


class Promotion(Struct, frozen=True):
    version: str
    date: datetime.date | None
    moved: list[str]
    """The names that point at the version now, and did not before."""
    latest: str
    rolled_back_from: str | None
    accepted: list[str]
    """The checks that had held the version."""
    replaced: dict[str, str]
    """What each of the moved names pointed at before, if anything."""


def promote(store: Store, version: str, date_only: bool = False) -> Promotion:
    """Point `latest` and the version's date at it.

    A held day that is earlier than the day of `latest` gets only its date, as it would have if it
    had passed. Promoting it once more rolls `latest` back to it.
    """
    at = now()
    mover = new_id(at)
    read_manifest(store, version)
    with changing(store, mover):
        _require_whole(store, version)
        latest, past = current(store, "latest"), moves(store)
        hold = holds(store, superseded=True).get(version)
        if hold and hold.superseded_by:
            if not any(one.version == version for one in past):
                raise UsageError(explain(store, hold))
            hold = None
        date = hold.date if hold else last_day(past, version)
        if date_only and not (date and latest):
            lacking = "Nothing is `latest` yet" if date else f"Version {version} has no date"
            raise UsageError(f"{lacking}. Leave out --date-only.")
        date_only |= bool(hold and hold.dated and date and latest and date < (latest.date or date))
        accepted = [failure.sentence for failure in hold.failures] if hold else []

        def pointed(before: Pointer | None, name: str) -> Pointer:
            if before is None:
                return Pointer(version, date, at, mover, "promote", accepted=accepted)
            newer = [] if hold else _newer(past, name, version)
            back, cleared = before.version in newer, set[str | None]([version])
            if version in before.refused and before.date and date:
                # Undoing a rollback also undoes it for the days between.
                cleared |= {one.version for one in past if before.date < (one.date or date) < date}
            refused = [one for one in before.refused if one not in cleared]
            if before.version == version:
                return replace(before, refused=refused)
            return replace(
                before,
                version=version,
                date=date or before.date,
                planned_at=at,
                moved_by=mover,
                cause="rollback" if back else "promote",
                accepted=accepted,
                refused=list(dict.fromkeys(refused + newer * back)),
            )

        def owing(before: Pointer | None) -> Pointer:
            after = before if before and date_only else pointed(before, "latest")
            if after.moved_by == mover or date_only:
                return replace(after, promoted=list(dict.fromkeys([*after.promoted, version])))
            return after

        names = {}
        if date:
            names[str(date)] = update_name(store, str(date), lambda one: pointed(one, str(date)))
        names["latest"] = latest = update_name(store, "latest", owing)
        if hold and not (date_only and hold.name == "latest"):
            supersede(store, hold.name, version, hold.planned_at or hold.held_at)
        store.delete(paths.hold(version))
    assert latest
    moved = {name: one for name, one in names.items() if one and one.moved_by == mover}
    left = latest.previous if "latest" in moved and latest.cause == "rollback" else None
    replaced = {name: one.previous for name, one in moved.items() if one.previous}
    return Promotion(version, date, list(moved), latest.version, left, accepted, replaced)


def rename(store: Store, name: str) -> str | None:
    """Give an output to the recipe of another name. Returns the name that it had."""
    if not DATASET_NAME.fullmatch(name):
        raise UsageError(f"The name {name!r} may hold only letters, digits, dots, _ and -.")
    if not (latest := current(store, "latest")):
        raise nothing_published(store)
    update_name(store, "latest", lambda before: before and replace(before, dataset=name))
    return owner_of(store, latest)


def _require_whole(store: Store, version: str) -> None:
    publication = store.find_cached(paths.publication(version), Publication)
    if publication and publication.trial:
        raise UsageError(
            f"Version {version} is a trial, which the next run would undo. Put its settings in "
            "the recipe and build, which tokenizes nothing again."
        )
    sizes, files = store.sizes(paths.DATA), data_files(store, read_manifest(store, version))
    if lost := [file.path for file in files if not store.has(file, sizes)]:
        raise DatasetError(
            f"Version {version} has files that are missing or damaged:{first_few(lost)}\n"
            f"Run {command('verify', store, version, '--repair')} first."
        )


def _newer(past: list[Move], name: str, version: str) -> list[str]:
    """All that a name passes over when it is rolled back to a version.

    Versions go by their day, and then by when a run last published them.
    """
    own = [one for one in reversed(past) if name in ("latest", one.name)]
    turns: dict[str, int] = {}
    for turn, one in enumerate(own):
        first = one.cause != "rollback" and one.version not in turns
        if one.version and (first or one.cause in ("build", "accept")):
            turns[one.version] = turn

    day = last_day(own, version)

    def is_newer(other: str) -> bool:
        if day and (theirs := last_day(own, other)) and theirs != day:
            return theirs > day
        return turns.get(other, -1) > turns.get(version, -2)

    named = dict.fromkeys(one.version for one in own)
    return [one for one in named if one and one != version and is_newer(one)]
