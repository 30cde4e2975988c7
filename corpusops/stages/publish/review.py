"""Comparing a plan's version with those that the names point at, before any name moves."""

from typing import NamedTuple

from corpusops.formats import paths
from corpusops.formats.publication import Failure, Origins, Pointer, refused
from corpusops.formats.version import ShardSegments
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish import checks
from corpusops.stages.publish.checks import Version
from corpusops.stages.publish.naming import own_name, wins
from corpusops.store.catalog import find_manifest
from corpusops.store.changes import Contents, ShardChanges, contents, shard_changes
from corpusops.store.holds import holds
from corpusops.store.names import current, list_dates
from corpusops.store.publications import recipe_of
from corpusops.store.store import Store


class Review(NamedTuple):
    compared_with: str | None
    changes: ShardChanges
    failures: list[Failure]
    was_held: bool = False
    warnings: tuple[str, ...] = ()


def review(planned: Planned, new: Contents, names: dict[str, Pointer]) -> Review:
    """`names` are `latest` and the plan's date, where they point at anything."""
    store, plan = planned
    recipe, version = plan.recipe, new.manifest.version
    name = own_name(plan)
    # A run that a later one has overtaken is not at fault for being smaller than that one.
    own = names.get(name) if wins(plan, name, names.get(name)) else plan.seen.get(name)
    if any(one and one.version == version for one in (own, names.get(name))):
        return Review(version, ShardChanges([], [], []), [])
    barred = refused(names.values())
    earlier = _earlier_day(store, name, barred) if recipe.dated else None
    held = holds(store, superseded=True)
    pointers = [one for one in (own, earlier) if one and one.version not in barred]
    found = store.each(lambda pointer: _read(store, pointer), pointers)
    baselines = [one for one in found if one]
    warnings = tuple(
        f"Version {pointer.version} cannot be read, so this one was not checked against it."
        for pointer, one in zip(pointers, found, strict=True)
        if not one
    )
    before = baselines[0].contents if baselines else None
    changes, failures = shard_changes(before, new), list[Failure]()
    if not plan.trial and version not in barred:
        failures += checks.shrunk(recipe, Version(new, plan.date, recipe), baselines)
        failures += checks.emptied(recipe, changes, held.values())
        if new.manifest.curation:
            # It loads Arrow, which a plain build does without.
            from corpusops.stages.publish import rule_checks

            failures += rule_checks.overdropped(planned, new, changes)
            # A list has no date, so a backfill must also keep what it has gained since.
            latest = plan.seen.get("latest")
            listed = (
                before and before.manifest,
                find_manifest(store, latest.version) if latest else None,
            )
            failures += rule_checks.unlisted(planned, new.manifest, list(filter(None, listed)))
        failures += checks.lost_to_rarer(recipe, new.manifest)
    compared_with = before.manifest.version if before else None
    return Review(compared_with, changes, failures, version in held, warnings)


def _earlier_day(store: Store, day: str, barred: set[str]) -> Pointer | None:
    pointers = (current(store, one) for one in reversed(list_dates(store)) if one < day)
    return next((one for one in pointers if one and one.version not in barred), None)


def _read(store: Store, pointer: Pointer) -> Version | None:
    version = pointer.version
    if not (manifest := find_manifest(store, version)):
        return None
    # Without its shards, the manifest still has the sizes.
    shards = store.find_cached(paths.shards(version), list[ShardSegments]) or []
    origins = store.find_cached(paths.origins(version), Origins)
    return Version(contents(manifest, shards, origins), pointer.date, recipe_of(store, version))
