"""The page of one version, and its report. The statistics are those of the manifest."""

import datetime
from collections.abc import Sequence
from itertools import zip_longest
from math import inf
from typing import Any, NamedTuple
from urllib.parse import quote

from corpusops.formats import paths
from corpusops.formats.publication import leak_warnings
from corpusops.formats.version import Manifest
from corpusops.formats.work import Stopped
from corpusops.housekeeping.history import last_day, moves
from corpusops.report.curation import curation_parts
from corpusops.report.rendering import render
from corpusops.report.standing import Standing, standing_of
from corpusops.store.catalog import read_shards
from corpusops.store.holds import holds
from corpusops.store.rejects import first_rejects
from corpusops.store.store import Store

REJECTS_LISTED = 5
"""For each reason."""


class Bin(NamedTuple):
    """The documents that have from `least` to `most` tokens."""

    least: int
    most: int
    by_split: Sequence[int]

    @property
    def documents(self) -> int:
        return sum(self.by_split)

    @property
    def label(self) -> str:
        """`least`, with K for 1,024 as block sizes are spoken of."""
        power = max(self.least.bit_length() - 1, 0) // 10
        return f"{self.least >> 10 * power}{('', 'K', 'M', 'G')[power]}"


def version_page(store: Store, manifest: Manifest) -> str:
    values = _values(store, manifest)
    if values["standing"].state == "latest":
        values["stopped"] = store.find_cached(paths.STOPPED, Stopped)
        values["waiting"] = [one for one in holds(store).values() if one.latest == manifest.version]
    return render("version.html", **values)


def report_page(store: Store, manifest: Manifest, seconds: float = inf) -> str:
    """The Version and Curation pages as one that stands alone, with no text of the corpus."""
    curated = curation_parts(store, manifest, seconds, texts=False)
    return render("version.html", tab=False, **_values(store, manifest), **curated)


def report_name(manifest: Manifest) -> str:
    """Safe as a file's name and in a header, whatever name a stored manifest has."""
    return f"{quote(manifest.name, safe='')}-{manifest.version}.html"


def _values(store: Store, manifest: Manifest) -> dict[str, Any]:
    standing = standing_of(store, manifest)
    shards = read_shards(store, manifest) if manifest.counts.rejected else []
    return {
        "manifest": manifest,
        "standing": standing,
        "day": _day(store, manifest, standing),
        "leaks": leak_warnings(standing.publication.leaks if standing.publication else {}),
        "stopped": None,
        "waiting": [],
        "rejects": first_rejects(store, shards, REJECTS_LISTED),
        "bins": length_bins(manifest),
        "code": loading_code(store, manifest),
    }


def _day(store: Store, manifest: Manifest, standing: Standing) -> datetime.date | None:
    if named := standing.hold or (standing.latest if standing.state == "latest" else None):
        return named.date
    tried = standing.publication.date if standing.publication else None
    return tried or last_day(moves(store), manifest.version)


def length_bins(manifest: Manifest) -> list[Bin]:
    """From the shortest document's to the longest one's."""
    histograms = (split.length_histogram for split in manifest.splits.values())
    bins = [
        Bin(2**digits // 2, 2**digits - 1, counts)
        for digits, counts in enumerate(zip_longest(*histograms, fillvalue=0))
    ]
    used = [at for at, one in enumerate(bins) if one.documents]
    return bins[used[0] : used[-1] + 1]


def largest_split(manifest: Manifest) -> str:
    return max(manifest.splits, key=lambda name: manifest.splits[name].num_examples)


def loading_code(store: Store, manifest: Manifest) -> str:
    return (
        "import corpusops\n\n"
        f"data = corpusops.load({store.root!r}, version={manifest.version!r})\n"
        f"blocks = data[{largest_split(manifest)!r}]\n"
        "loader = corpusops.Loader(blocks, batch_size=8, seed=0)"
    )
