"""Held versions: stored whole, but with no name, since they failed a check."""

import datetime
import re

from msgspec.structs import replace

from corpusops.errors import first_few
from corpusops.formats import paths
from corpusops.formats.publication import Hold
from corpusops.store.store import Store, command

_SHARDS = {"max_shrink": "These shards went or changed", "max_empty": "The empty records are in"}


def holds(store: Store, superseded: bool = False) -> dict[str, Hold]:
    """By version, the most recently held first. A damaged record still holds its version."""

    def read(path: str) -> Hold:
        at = datetime.datetime.fromtimestamp(entries[path].modified, datetime.UTC)
        version = path.removeprefix(f"{paths.HELD}/").removesuffix(".json")
        return store.find_cached(path, Hold) or Hold(version, "", at, None, False, None, [])

    entries = store.entries(paths.HELD)
    found = store.each(read, [path for path in entries if re.search(r"/\w{16}\.json$", path)])
    found.sort(key=lambda one: one.held_at, reverse=True)
    return {one.version: one for one in found if superseded or not one.superseded_by}


def supersede(store: Store, name: str, version: str, planned_at: datetime.datetime) -> None:
    """End the holds of earlier runs that wait for a name, now that `version` has it."""
    for one in holds(store).values():
        if one.name == name and (one.planned_at or one.held_at) < planned_at:
            store.write(paths.hold(one.version), replace(one, superseded_by=version))


def explain(store: Store, hold: Hold) -> str:
    """Which checks failed, and the commands that show or release the version."""
    if hold.superseded_by:
        return (
            f"Version {hold.version} failed a check, and a later run has since given `{hold.name}` "
            f"the version {hold.superseded_by}. To publish it all the same, build it with --accept."
        )
    day = f" for {hold.date}" if hold.date else ""
    lines = [f"Version {hold.version}{day} is held: it is stored, but was not published."]
    for failure in hold.failures:
        lines.append(failure.sentence)
        if failure.shards:
            lines.append(f"{_SHARDS[failure.check]}:{first_few(failure.shards)}")
    lines += [
        f"To look at it, run {command('show', store, hold.version)}.",
        f"If it is right, run {command('promote', store, hold.version)}, or build with --accept.",
        "If it is wrong, fix the input and build again. The limits are the recipe's `checks`.",
    ]
    return "\n".join(lines)
