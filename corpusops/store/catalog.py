"""Finding a version: from a DATASET as users write it to its manifest."""

import datetime
import os
import re
from collections.abc import Iterable

import msgspec

from corpusops.errors import DatasetError, UsageError
from corpusops.formats import paths
from corpusops.formats.curation import CurationFiles
from corpusops.formats.file import File
from corpusops.formats.publication import Pointer
from corpusops.formats.version import (
    FEATURED_FORMAT,
    FEATURES,
    FORMAT,
    Manifest,
    ShardSegments,
    SplitManifest,
    is_manifest_of,
)
from corpusops.recipe.model import Recipe
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.storage.locations import resolve
from corpusops.store.erasures import refuse_if_erased
from corpusops.store.holds import holds
from corpusops.store.names import current, list_versions
from corpusops.store.store import Store, command
from corpusops.store.tags import is_tag, tagged

_DATE = r"\d{4}-\d\d-\d\d"
_VERSION = r"[0-9a-f]{4,16}"


class _Header(msgspec.Struct):
    format: int
    features: list[str] = []


def locate(
    dataset: str | os.PathLike[str], login: Login = DEFAULT_LOGIN
) -> tuple[Store, str | None]:
    """The output that a location or a recipe stands for, and the version after its `@`."""
    store, version, _ = locate_recipe(dataset, login)
    return store, version


def locate_recipe(
    dataset: str | os.PathLike[str], login: Login = DEFAULT_LOGIN
) -> tuple[Store, str | None, Recipe | None]:
    """As `locate`, and the recipe if the DATASET names one."""
    place, version = os.fspath(dataset), None
    match = re.fullmatch(r"(.+)@([^@/]+)", place)
    if match and not os.path.exists(os.path.expanduser(place)):
        place, version = match[1], match[2]
    if place.lower().endswith((".yaml", ".yml")):
        # Imported here, as a training job that opens a location has no use for YAML.
        from corpusops.recipe.loading import load_recipe

        recipe = load_recipe(place)
        return Store(recipe.output, login), version, recipe
    return Store(resolve(place), login), version, None


def version_named(store: Store, name: str | datetime.date | None) -> str:
    """The version that `latest`, a date, a tag, a version or its first few digits stands for."""
    name = "latest" if name is None else str(name)
    if is_name(name):
        if pointer := store.find_cached(paths.pointer(name), Pointer):
            return pointer.version
        if store.stat(paths.pointer(name)) or current(store, name):
            raise lost_name(store, name)
        if name == "latest":
            raise nothing_published(store)
    elif is_tag(name) and (version := tagged(store, name)):
        return version
    elif not re.fullmatch(_VERSION, name):
        raise UsageError(
            f"{name!r} is not a version, a tag of {store.root}, a date such as 2026-12-01, or "
            "'latest'. `corpusops versions` lists them."
        )
    elif len(name) == 16:
        return name
    elif len(matches := [one for one in list_versions(store) if one.startswith(name)]) == 1:
        return matches[0]
    elif matches:
        raise UsageError(f"{name} could be any of {', '.join(matches)}. Give more digits.")
    raise no_version(store, name)


def is_name(text: str) -> bool:
    """Whether it is `latest` or a date, and so may move from one version to another."""
    return text == "latest" or bool(re.fullmatch(_DATE, text) and parse_date(text))


def read_manifest(store: Store, version: str) -> Manifest:
    """Checked against the version's name, which is its digest."""
    if manifest := find_manifest(store, version):
        return manifest
    path = paths.manifest(version)
    if not was_published(store, version):
        raise no_version(store, version)
    problem = "does not match the version's name" if store.stat(path) else "is missing"
    raise DatasetError(
        f"{store.location(path)} {problem}. {command('verify', store, version, '--repair')} "
        "rebuilds it from the sources."
    )


def find_manifest(store: Store, version: str) -> Manifest | None:
    """None for one that is missing or damaged. One that needs a later release is an error."""
    path = paths.manifest(version)
    data = store.read_bytes(path)
    if not data or not is_manifest_of(data, version):
        return None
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


def was_published(store: Store, version: str) -> bool:
    """Whether anything is left of a version, however damaged."""
    return any(
        store.stat(path(version)) for path in (paths.manifest, paths.publication, paths.shards)
    )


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


def data_files(store: Store, manifest: Manifest) -> list[File]:
    """Every data file of a version, once."""
    splits = (read_split(store, manifest, name) for name in manifest.splits)
    return files_of(manifest, read_shards(store, manifest), splits, curation_files(store, manifest))


def curation_files(store: Store, manifest: Manifest) -> list[File]:
    if not (curation := manifest.curation):
        return []
    return store.read(curation.files.path, CurationFiles, curation.files.sha256).files


def files_of(
    manifest: Manifest,
    shards: Iterable[ShardSegments],
    splits: Iterable[SplitManifest],
    curated: Iterable[File] = (),
) -> list[File]:
    files = [*manifest.tokenizer.files, *curated]
    files += [manifest.curation.files] if manifest.curation else []
    files += [file for shard in shards for one in shard.segments for file in one.files]
    return list(dict.fromkeys([*files, *(file for split in splits for file in split.files)]))


def parse_date(value: str | datetime.date) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(value))
    except ValueError:
        raise UsageError(f"{str(value)!r} is not a date. Write it as 2026-12-01.") from None


def nothing_published(store: Store) -> DatasetError:
    if held := list(holds(store)):
        return DatasetError(
            f"Nothing is published at {store.root}: version {held[0]} failed a check, and is held. "
            f"{command('show', store, held[0])} says why."
        )
    return DatasetError(f"Nothing is published at {store.root}. Run `corpusops build` first.")


def lost_name(store: Store, name: str) -> DatasetError:
    place = store.location(paths.pointer(name))
    if current(store, name):
        remedy = f"{command('verify', store, name, '--repair')} restores it"
    else:
        remedy = "Build" + f" with --date {name}" * (name != "latest") + " to write it again"
    return DatasetError(f"{place} is missing or damaged. {remedy}.")


def no_version(store: Store, name: str) -> DatasetError:
    refuse_if_erased(store, name)
    return DatasetError(f"{store.root} has no version {name}. `corpusops versions` lists them.")
