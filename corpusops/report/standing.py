"""Where a version stands: whether it is the latest, an older one, a trial or held."""

from typing import NamedTuple

from corpusops.formats import paths
from corpusops.formats.publication import Hold, Pointer, Publication
from corpusops.formats.version import Manifest
from corpusops.store.holds import holds
from corpusops.store.names import current
from corpusops.store.store import Store


class Standing(NamedTuple):
    store: Store
    state: str
    """`latest`, `held`, `superseded`, `trial`, `rolled back` or `older`."""
    publication: Publication | None
    latest: Pointer | None
    hold: Hold | None


def standing_of(store: Store, manifest: Manifest) -> Standing:
    version = manifest.version
    latest = current(store, "latest")
    publication = store.find_cached(paths.publication(version), Publication)
    if latest and latest.version == version:
        return Standing(store, "latest", publication, latest, None)
    if store.stat(paths.hold(version)) and (hold := holds(store, superseded=True).get(version)):
        if hold.superseded_by:
            return Standing(store, "superseded", publication, latest, None)
        return Standing(store, "held", publication, latest, hold)
    if publication and publication.trial:
        return Standing(store, "trial", publication, latest, None)
    state = "rolled back" if latest and version in latest.refused else "older"
    return Standing(store, state, publication, latest, None)
