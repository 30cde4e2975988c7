"""The page of a dataset's history: its size across versions, and what one of them changed."""

from typing import NamedTuple

from corpusops.housekeeping.comparison import diff
from corpusops.housekeeping.history import VersionInfo, versions
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.store.catalog import nothing_published, read_manifest
from corpusops.store.store import Store

ROWS = 15
BARS = 400
"""More would be thinner than a pixel or two."""


class Step(NamedTuple):
    info: VersionInfo
    before: VersionInfo | None
    """The last one published before it that is no trial."""


def history_page(store: Store, version: str | None = None, page: int | None = None) -> str:
    """With the changes that `version` made, or else the newest one."""
    steps = _steps(versions(store))
    if not steps:
        raise nothing_published(store)
    at = next((at for at, step in enumerate(steps) if step.info.version == version), 0)
    chosen, changes = steps[at], None
    if chosen.before:
        pair = chosen.before, chosen.info
        changes = diff(*((store, read_manifest(store, one.version)) for one in pair))
    first = max(min(at - BARS // 2, len(steps) - BARS), 0)
    return render(
        "history.html",
        chosen=chosen,
        changes=changes,
        charted=[step.info for step in reversed(steps[first : first + BARS])],
        part=part_of(steps, page or at // ROWS + 1, ROWS),
    )


def _steps(newest_first: list[VersionInfo]) -> list[Step]:
    steps, before = [], None
    for info in reversed(newest_first):
        steps.append(Step(info, before))
        before = before if info.trial else info
    return steps[::-1]
