"""The page of one version. Its statistics are the manifest's, so no index or token is read."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from corpusops.formats import paths
from corpusops.formats.publication import Pointer, Publication
from corpusops.formats.version import Manifest
from corpusops.formats.work import Stopped
from corpusops.report.rendering import render
from corpusops.store.catalog import read_shards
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


def version_page(store: Store, manifest: Manifest, tab: bool = True) -> str:
    latest = store.find_cached(paths.LATEST, Pointer)
    is_latest = bool(latest and latest.version == manifest.version)
    shards = read_shards(store, manifest) if manifest.counts.rejected else []
    return render(
        "version.html",
        tab=tab,
        manifest=manifest,
        publication=store.find_cached(paths.publication(manifest.version), Publication),
        latest=latest if is_latest else None,
        stopped=store.find_cached(paths.STOPPED, Stopped) if tab and is_latest else None,
        rejects=first_rejects(store, shards, REJECTS_LISTED),
        bins=length_bins(manifest),
        code=loading_code(store, manifest),
    )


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
