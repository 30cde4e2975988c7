"""What an output records of the recipes that built it, also after a project has been moved."""

import datetime
import os
from contextlib import suppress

import msgspec

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.publication import Pointer, Publication
from corpusops.recipe.model import Recipe
from corpusops.store.names import now
from corpusops.store.store import Store


class _Named(msgspec.Struct):
    name: str


def recipe_of(store: Store, version: str) -> Recipe | None:
    """The recipe that last gave a version. None if it is lost, or needs a later release."""
    with suppress(DatasetError):
        return store.read(paths.publication(version), Publication).recipe
    return None


def owner_of(store: Store, latest: Pointer) -> str | None:
    """The name of the dataset that an output belongs to."""
    if latest.dataset:
        return latest.dataset
    # Pointers of format 1 did not say.
    publication = store.find_cached(paths.publication(latest.version), Publication)
    named = publication and store.decode_cached(bytes(publication.recipe_json), _Named)
    return named.name if named else None


def moved_with(location: str, old_output: str, new_output: str) -> str:
    """Where a file lies now, if it was moved together with the output."""
    parts, old, new = (one.split("/") for one in (location, old_output, new_output))
    shared = len(os.path.commonprefix([parts, old]))  # noqa: RUF071
    kept = len(new) - (len(old) - shared)
    return "/".join(new[:kept] + parts[shared:]) if shared and kept > 0 else location


def order_from(store: Store, version: str) -> tuple[int, datetime.datetime]:
    """The place in history of a version whose publication is lost: from its files and moves."""
    entry = store.stat(paths.manifest(version))
    at = datetime.datetime.fromtimestamp(entry.modified, datetime.UTC) if entry else now()
    found = store.each(
        lambda path: store.find_cached(path, Pointer), store.entries(paths.moves("latest"))
    )
    earlier = [one for one in found if one and one.moved_at and one.moved_at < at]
    return max((one.number + 1 for one in earlier), default=0), at
