"""Changing names by hand: releasing a held version, rolling back, and renaming a dataset."""

import datetime

from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import DatasetError, UsageError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Hold, Pointer, Publication
from corpusops.housekeeping.history import last_day, moves
from corpusops.recipe.model import DATASET_NAME
from corpusops.store.catalog import data_files, nothing_published, read_manifest
from corpusops.store.holds import holds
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


def promote(store: Store, version: str) -> Promotion:
    """Point `latest` and the version's date at it.

    A held day that is earlier than the day of `latest` gets only its date, as it would have if it
    had passed. Promoting it once more rolls `latest` back to it.
    """
    at = now()
    mover = new_id(at)
    read_manifest(store, version)
    with changing(store, mover):
        _require_whole(store, version)
        hold, latest = holds(store).get(version), current(store, "latest")
        date = hold.date if hold else last_day(moves(store), version)
        backfill = bool(hold and hold.dated and date and latest and date < (latest.date or date))
        accepted = [failure.sentence for failure in hold.failures] if hold else []

        def pointed(before: Pointer | None, name: str) -> Pointer | None:
            if before is None:
                return Pointer(version, date, at, mover, "promote", accepted=accepted)
            refused = [one for one in before.refused if one != version]
            if before.version == version or (backfill and name == "latest"):
                return replace(before, refused=refused)
            back = _is_rollback(store, version, date, hold, before)
            return replace(
                before,
                version=version,
                date=date or before.date,
                planned_at=at,
                moved_by=mover,
                cause="rollback" if back else "promote",
                accepted=accepted,
                refused=refused + [before.version] * back,
            )

        def owing(before: Pointer | None) -> Pointer | None:
            after = pointed(before, "latest")
            if after and (after.moved_by == mover or backfill):
                return replace(after, promoted=list(dict.fromkeys([*after.promoted, version])))
            return after

        names = {}
        if date:
            names[str(date)] = update_name(store, str(date), lambda one: pointed(one, str(date)))
        names["latest"] = latest = update_name(store, "latest", owing)
        store.delete(paths.hold(version))
    assert latest
    moved = [name for name, one in names.items() if one and one.moved_by == mover]
    left = latest.previous if "latest" in moved and latest.cause == "rollback" else None
    return Promotion(version, date, moved, latest.version, left, accepted)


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


def _is_rollback(
    store: Store, version: str, date: datetime.date | None, hold: Hold | None, before: Pointer
) -> bool:
    """Whether a version is older than the one that a name points at."""
    if hold and (hold.dated or hold.latest == before.version):
        return False
    if date and before.date and date != before.date:
        return date < before.date
    ours, theirs = (
        store.find_cached(paths.publication(one), Publication) for one in (version, before.version)
    )
    return version not in before.refused and not (ours and theirs and ours.order > theirs.order)
