"""The names, `latest` and the dates: what they point at, and the record of their moves.

A pointer is replaced by one conditional write, and then copied to `moves/`. If a crash comes
between the two, the next writer makes the copy. So a pointer that is lost can be had again.
"""

import datetime
import os
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from corpusops.formats import paths
from corpusops.formats.publication import Pointer, Publication
from corpusops.store.holds import holds
from corpusops.store.store import Store

_LONG_AGO = datetime.datetime.min.replace(tzinfo=datetime.UTC)


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.UTC)


def new_id(at: datetime.datetime) -> str:
    """For a plan, or for a command that moves a name."""
    return f"{at:%Y%m%dT%H%M%S}-{os.urandom(4).hex()}"


def list_versions(store: Store) -> list[str]:
    """Every version that has a manifest, in no useful order. Opening one never needs this."""
    names = (path.split("/") for path in store.entries(paths.VERSIONS))
    return sorted(parts[1] for parts in names if parts[2:] == ["manifest.json"])


def list_dates(store: Store) -> list[str]:
    """Every date that has or once had a version, in order."""
    pointers, moves = store.each(store.entries, [paths.DATES, paths.MOVES])
    return sorted({name for name in map(paths.name_of, pointers | moves) if name} - {"latest"})


def current(store: Store, name: str) -> Pointer | None:
    """What a name stands for, even if its pointer is missing or damaged."""
    return store.find_cached(paths.pointer(name), Pointer) or _recovered(store, name)


def dated(store: Store) -> dict[str, Pointer]:
    """What each date stands for, in order of date."""
    days = list_dates(store)
    pointers = store.each(lambda day: current(store, day), days)
    return {day: pointer for day, pointer in zip(days, pointers, strict=True) if pointer}


def lost_names(store: Store) -> list[str]:
    """Those whose pointer is damaged, or is missing although a move of it is on record."""

    def is_lost(name: str) -> bool:
        if (stored := store.read_bytes(paths.pointer(name))) is None:
            return _on_record(store, name) is not None
        return store.decode_cached(stored, Pointer) is None

    names = ["latest", *list_dates(store)]
    return [name for name, lost in zip(names, store.each(is_lost, names), strict=True) if lost]


def update_name(
    store: Store, name: str, change: Callable[[Pointer | None], Pointer | None]
) -> Pointer | None:
    """Replace a pointer by `change(it)`, unless that is None, and return what it then is.

    A new `moved_by` or `cause` makes a move, which is numbered, timed and recorded here. A lost
    pointer is restored. `change` may be called several times.
    """
    after: Pointer | None = None
    found: Pointer | None = None

    def apply(stored: bytes | None) -> bytes | None:
        nonlocal after, found
        found = store.decode_cached(stored, Pointer)
        before = found or _recovered(store, name)
        after = change(before) or before
        if after and _mover(after) != _mover(before):
            if found:
                record(store, name, found)
            last = before or _last_move(store, name)
            previous = before.version if before and before.version != after.version else None
            number = last.number + 1 if last else 1
            after = replace(after, number=number, moved_at=now(), previous=previous)
        return None if after == found else msgspec.json.encode(after)

    store.update(paths.pointer(name), apply)
    if after and not _is_copy(found, after):
        store.write(paths.move(name, after.number), after)
    return after


def record(store: Store, name: str, pointer: Pointer) -> None:
    """Make sure that a pointer's last move is on record."""
    path = paths.move(name, pointer.number)
    if not _is_copy(store.find_cached(path, Pointer), pointer):
        store.write(path, pointer)


def _is_copy(kept: Pointer | None, pointer: Pointer) -> bool:
    """A run that only gives the same version again calls for no new copy."""
    return bool(kept and replace(kept, date=pointer.date, planned_at=pointer.planned_at) == pointer)


def record_dropped(store: Store, day: str, pointer: Pointer) -> None:
    at = now()
    dropped = Pointer(
        "", pointer.date, at, new_id(at), "gc", pointer.number + 1, at, pointer.version
    )
    record(store, day, pointer)
    record(store, day, dropped)


def _mover(pointer: Pointer | None) -> tuple[str, str] | None:
    return (pointer.moved_by, pointer.cause) if pointer else None


def _last_move(store: Store, name: str) -> Pointer | None:
    newest_first = sorted(filter(paths.name_of, store.entries(paths.moves(name))), reverse=True)
    return next(filter(None, (store.find_cached(path, Pointer) for path in newest_first)), None)


def _on_record(store: Store, name: str) -> Pointer | None:
    last = _last_move(store, name)
    if last and name != "latest":
        # A date goes with its version, even if gc died before it could record that.
        return last if last.version and store.stat(paths.manifest(last.version)) else None
    return last


def _recovered(store: Store, name: str) -> Pointer | None:
    if name != "latest":
        return _on_record(store, name)
    if not (last := _last_move(store, name)):
        return _inferred_latest(store)
    # Later days may have given the same version, which is no move.
    days = [one.date for one in dated(store).values() if one.version == last.version and one.date]
    return replace(last, date=max([last.date, *days])) if last.date else last


def _inferred_latest(store: Store) -> Pointer | None:
    """For an output with no record of moves: the greatest date, or else the newest version."""
    if not (versions := list_versions(store)):
        return None
    found = store.each(lambda v: store.find_cached(paths.publication(v), Publication), versions)
    held, days = holds(store, superseded=True), list(dated(store).values())
    orders = {
        version: one.order if one else (0, _LONG_AGO)
        for version, one in zip(versions, found, strict=True)
        if version not in held and not (one and one.trial)
    }
    if not orders:
        return None
    newest = max(orders, key=orders.__getitem__)
    is_dated = any(day.version == newest for day in days)
    pointer = days[-1] if is_dated else Pointer(newest, None, _LONG_AGO, "")
    return replace(pointer, cause="repair", number=orders[newest][0], moved_at=now(), previous=None)
