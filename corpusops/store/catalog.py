"""Finding a version: from a DATASET as users write it to its manifest."""

import datetime
import os
import re

import msgspec

from corpusops.errors import DatasetError, UsageError
from corpusops.formats import paths
from corpusops.formats.publication import Pointer
from corpusops.formats.version import (
    FEATURED_FORMAT,
    FEATURES,
    FORMAT,
    Manifest,
    ShardSegments,
    SplitManifest,
)
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.locations import resolve
from corpusops.store.store import Store

_DATE = r"\d{4}-\d\d-\d\d"
_VERSION = r"[0-9a-f]{4,16}"


class _Header(msgspec.Struct):
    format: int
    features: list[str] = []


def locate(
    dataset: str | os.PathLike[str], login: Login = DEFAULT_LOGIN
) -> tuple[Store, str | None]:
    """The output that a location or a recipe stands for, and the version after its `@`."""
    place, version = os.fspath(dataset), None
    match = re.fullmatch(r"(.+)@([^@/]+)", place)
    if match and not os.path.exists(os.path.expanduser(place)):
        place, version = match[1], match[2]
    if place.lower().endswith((".yaml", ".yml")):
        # Imported here, as a training job that opens a location has no use for YAML.
        from corpusops.recipe.loading import load_recipe

        return Store(load_recipe(place).output, login), version
    return Store(resolve(place), login), version


def version_named(store: Store, name: str | datetime.date | None) -> str:
    """The version that `latest`, a date, a version or its first few digits stands for."""
    name = "latest" if name is None else str(name)
    if name == "latest":
        if pointer := store.find(paths.LATEST, Pointer):
            return pointer.version
        raise nothing_published(store)
    if re.fullmatch(_DATE, name):
        if pointer := store.find(paths.date(parse_date(name)), Pointer):
            return pointer.version
    elif not re.fullmatch(_VERSION, name):
        raise UsageError(f"{name!r} is not a version, a date such as 2026-12-01, or 'latest'.")
    elif len(name) == 16:
        return name
    elif len(matches := [one for one in list_versions(store) if one.startswith(name)]) == 1:
        return matches[0]
    elif matches:
        raise UsageError(f"{name} could be any of {', '.join(matches)}. Give more digits.")
    raise _no_version(store, name)


def list_versions(store: Store) -> list[str]:
    """Every whole version, in no useful order. Opening a version never needs this."""
    names = (path.split("/") for path in store.entries(paths.VERSIONS))
    return sorted(parts[1] for parts in names if parts[2:] == ["manifest.json"])


def read_manifest(store: Store, version: str) -> Manifest:
    path = paths.manifest(version)
    data = store.read_bytes(path)
    if data is None:
        raise _no_version(store, version)
    header = store.decode(path, data, _Header)
    if header.format not in (FORMAT, FEATURED_FORMAT):
        raise DatasetError(
            f"{store.location(path)} has format {header.format}, and this corpusops reads up to "
            f"{FEATURED_FORMAT}. Upgrade corpusops."
        )
    if unknown := sorted(set(header.features) - FEATURES):
        raise DatasetError(
            f"{store.location(path)} needs {', '.join(unknown)}, which this corpusops cannot "
            "read. Upgrade corpusops."
        )
    return store.decode(path, data, Manifest)


def open_manifest(
    dataset: str | os.PathLike[str],
    version: str | datetime.date | None = None,
    login: Login = DEFAULT_LOGIN,
) -> tuple[Store, Manifest]:
    """The manifest of a DATASET. Its `@version` holds unless `version` names another."""
    store, named = locate(dataset, login)
    chosen = named if version in (None, "latest") else version
    return store, read_manifest(store, version_named(store, chosen))


def read_shards(store: Store, manifest: Manifest) -> list[ShardSegments]:
    return store.read(paths.shards(manifest.version), list[ShardSegments], manifest.shards_sha256)


def read_split(store: Store, manifest: Manifest, name: str) -> SplitManifest:
    path = paths.split(manifest.version, name)
    return store.read(path, SplitManifest, manifest.splits[name].sha256)


def parse_date(value: str | datetime.date) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(value))
    except ValueError:
        raise UsageError(f"{str(value)!r} is not a date. Write it as 2026-12-01.") from None


def nothing_published(store: Store) -> DatasetError:
    return DatasetError(f"Nothing is published at {store.root}. Run `corpusops build` first.")


def _no_version(store: Store, name: str) -> DatasetError:
    return DatasetError(f"{store.root} has no version {name}. `corpusops versions` lists them.")
