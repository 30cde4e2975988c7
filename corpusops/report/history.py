"""The page of a dataset's history: its versions, the moves of its names, and one change."""

import datetime
from dataclasses import asdict, dataclass

from corpusops.housekeeping.comparison import diff
from corpusops.housekeeping.history import VersionInfo, last_day, moves, versions
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.store.catalog import nothing_published, read_manifest
from corpusops.store.holds import holds
from corpusops.store.publications import recipe_of
from corpusops.store.store import Store

ROWS = 15
NAMES = 10
BARS = 400
"""More would be thinner than a pixel or two."""


@dataclass(frozen=True)
class Pages:
    """Which part of each list to show."""

    page: int | None = None
    """Of the versions. By default the one that holds the chosen version."""
    moves: int = 1
    added: int = 1
    changed: int = 1
    removed: int = 1


def history_page(
    store: Store, version: str | None = None, before: str | None = None, pages: Pages | None = None
) -> str:
    """With the changes that `version` made, or else the newest one.

    It is compared with `before`, or else with the version that it followed.
    """
    pages = pages or Pages()
    all_moves = moves(store)
    if not (infos := versions(store, all_moves)):
        raise nothing_published(store)
    at = next((at for at, info in enumerate(infos) if info.version == version), 0)
    readable = {info.version: info for info in infos if not info.damaged}
    chosen, changes, shards = infos[at], None, {}
    pair = before or chosen.before or "", chosen.version
    if all(one in readable for one in pair):
        old, new = (read_manifest(store, one) for one in pair)
        changes = diff((store, old), (store, new), all_moves)
        lists = {"added": changes.added, "changed": changes.changed, "removed": changes.removed}
        shards = {
            verb: part_of(names, getattr(pages, verb), NAMES)
            for verb, names in lists.items()
            if names
        }
    days, charted = days_of(store, infos), infos[::-1]
    recipe = recipe_of(store, chosen.version)
    if by_day := bool(recipe and recipe.dated):
        # A trial with no day on record stands beside the version that it followed.
        charted.sort(
            key=lambda one: days.get(one.version) or days.get(one.before or "") or datetime.date.min
        )
    first = max(min(charted.index(chosen) - BARS // 2, len(infos) - BARS), 0)
    return render(
        "history.html",
        store=store,
        chosen=chosen,
        changes=changes,
        shards=shards,
        readable=readable,
        stored={info.version for info in infos},
        charted=charted[first : first + BARS],
        days=days,
        by_day=by_day,
        part=part_of(infos, pages.page or at // ROWS + 1, ROWS),
        moves=part_of(all_moves, pages.moves, ROWS),
        here={"version": chosen.version, "before": before}
        | {name: page for name, page in asdict(pages).items() if page != 1 or name == "page"},
    )


def days_of(store: Store, infos: list[VersionInfo]) -> dict[str, datetime.date]:
    """The day that each version was built for, even if it was held or has been replaced."""
    held = {version: hold.date for version, hold in holds(store, superseded=True).items()}
    days = {
        one.version: max(one.dates, default=None)
        or last_day(one.moves, one.version)
        or held.get(one.version)
        or one.trial_date
        for one in infos
    }
    return {version: day for version, day in days.items() if day}
