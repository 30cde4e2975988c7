"""Held versions: stored whole, but with no name, since they failed a check."""

import datetime
import re

from corpusops.errors import first_few
from corpusops.formats import paths
from corpusops.formats.publication import Hold
from corpusops.store.store import Store, command

_SHARDS = {"max_shrink": "These shards went or changed", "max_empty": "The empty records are in"}


def holds(store: Store) -> dict[str, Hold]:
    """By version, the most recently held first. A damaged record still holds its version."""

    def read(path: str) -> Hold:
        at = datetime.datetime.fromtimestamp(entries[path].modified, datetime.UTC)
        version = path.removeprefix(f"{paths.HELD}/").removesuffix(".json")
        return store.find_cached(path, Hold) or Hold(version, "", at, None, False, None, [])

    entries = store.entries(paths.HELD)
    found = store.each(read, [path for path in entries if re.search(r"/\w{16}\.json$", path)])
    return {one.version: one for one in sorted(found, key=lambda one: one.held_at, reverse=True)}


def explain(store: Store, hold: Hold) -> str:
    """Which checks failed, and the commands that show or release the version."""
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
