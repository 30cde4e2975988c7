"""The page that lists the records rejected for one reason."""

from corpusops.formats import paths
from corpusops.formats.version import Manifest
from corpusops.formats.work import Stopped
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.store.catalog import read_shards
from corpusops.store.rejects import first_rejects
from corpusops.store.store import Store

ROWS = 50
MOST = 2000
"""Each may lie in a file of its own, and all before a page's are read."""


def rejects_page(store: Store, manifest: Manifest | None, reason: str, page: int = 1) -> str:
    """Of a version, or without one of the last build that rejects kept from publishing."""
    stopped = None if manifest else store.find_cached(paths.STOPPED, Stopped)
    shards = read_shards(store, manifest) if manifest else stopped.shards if stopped else []
    count = whole.counts.reasons.get(reason, 0) if (whole := manifest or stopped) else 0
    part = part_of(range(min(count, MOST)), page, ROWS)
    own = [one for one in first_rejects(store, shards, part.stop) if one.reason == reason]
    return render(
        "rejects.html",
        store=store,
        shown=manifest and manifest.version,
        reason=reason,
        count=count,
        part=part,
        listed=own[part.start :],
    )
