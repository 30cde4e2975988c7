"""The publish stage: write a version, check it, and then move the names that point at it."""

from collections.abc import Mapping

import msgspec

from corpusops.errors import DatasetError, HeldError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Failure, Hold, Pointer, Publication, refused
from corpusops.formats.version import Manifest, ShardSegments, SplitManifest, is_manifest_of
from corpusops.formats.work import Stopped
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish.assembly import assemble
from corpusops.stages.publish.naming import bar_if_remade, own_name, point, read_names, wins
from corpusops.stages.publish.result import BuildResult, result_of
from corpusops.stages.publish.review import Review, review
from corpusops.store.catalog import files_of
from corpusops.store.changes import contents
from corpusops.store.holds import explain, supersede
from corpusops.store.liveness import mark_ended
from corpusops.store.names import now, record
from corpusops.store.store import Store
from corpusops.store.tags import refuse_move, set_tag, tagged


def publish(planned: Planned) -> BuildResult:
    """Safe to repeat, and to run beside another build of the same output.

    A version that fails a check is stored all the same, and HeldError is raised.
    """
    store, plan = planned
    assembled, names = assemble(planned), read_names(store, plan.recipe, plan.date)
    account, manifest, splits, origins, leaks = assembled
    version, latest = manifest.version, names.get("latest")
    if plan.tag:
        refuse_move(store, plan.tag, tagged(store, plan.tag), version)
    if not plan.trial:
        bar_if_remade(store, manifest, names)
    found = review(planned, contents(manifest, account.shards, origins), names)
    new = store.stat(paths.manifest(version)) is None
    # The plan has looked for the files of the shards that it reused.
    if new or plan.shards_reused < plan.shards or store.known_damaged:
        _check_files(store, manifest, account.shards, splits)
        store.settle_data()
    # First, so that a held version never passes for one that lost its name.
    hold = None if _accepts(planned, version) else _hold(planned, version, found.failures, names)
    publication = _publication(planned, version, latest, leaks)
    records = {paths.origins(version): origins, paths.publication(version): publication}
    write_version(store, manifest, account.shards, splits, records)
    if not plan.trial:
        _tidy(planned, names)
    if hold:
        mark_ended(store, plan.id)
        raise HeldError(explain(store, hold), version)
    if plan.tag:
        set_tag(store, plan.tag, version)
    if not plan.trial and version not in refused(names.values()):
        names |= _release(planned, version, found)
    result = result_of(planned, assembled, found, names, new)
    if plan.recipe.exports:
        planned.write({"result": result})
    else:
        mark_ended(store, plan.id)
    return result


def write_version(
    store: Store,
    manifest: Manifest,
    shards: list[ShardSegments],
    splits: list[SplitManifest],
    records: Mapping[str, object],
) -> None:
    """Write what is missing or damaged. The manifest goes last, as it makes the version exist.

    The data files must have been settled. `records` are others to store before it, by path.
    """
    version = manifest.version
    parts: dict[str, object] = {paths.split(version, split.name): split for split in splits}
    parts |= {paths.shards(version): shards, **records}
    store.each(lambda path: _store_if_changed(store, path, parts[path]), parts)

    def unless_there(stored: bytes | None) -> bytes | None:
        # One that differs only in its labels is this same version, and stays.
        return None if stored and is_manifest_of(stored, version) else msgspec.json.encode(manifest)

    if unless_there(store.read_bytes(paths.manifest(version))):
        store.update(paths.manifest(version), unless_there)


def _store_if_changed(store: Store, path: str, content: object) -> None:
    if (data := msgspec.json.encode(content)) != store.read_bytes(path):
        store.write_bytes(path, data)


def _check_files(
    store: Store, manifest: Manifest, shards: list[ShardSegments], splits: list[SplitManifest]
) -> None:
    sizes = store.sizes(paths.DATA)
    files = files_of(manifest, shards, splits)
    if lost := [one.path for one in files if not store.has(one, sizes)]:
        raise DatasetError(
            f"Files of this build are gone from {store.root}, or damaged:{first_few(lost)}\n"
            "A new run makes them again."
        )
    store.remember(damaged=[], whole=(one.path for one in files))


def _release(planned: Planned, version: str, found: Review) -> dict[str, Pointer]:
    """Move the date, and then `latest`. Returns what they are afterwards."""
    store, plan = planned
    if found.was_held:
        store.delete(paths.hold(version))
    accepted = [failure.sentence for failure in found.failures]
    names = [*([str(plan.date)] if plan.date else []), "latest"]
    after = {name: one for name in names if (one := point(planned, name, version, accepted))}
    supersede(store, own_name(plan), version, plan.planned_at)
    return after


def _accepts(planned: Planned, version: str) -> bool:
    """Only the first version of a plan, whose cleared tasks may read another list."""
    if planned.plan.accept and not planned.find("accepted", str):
        planned.write({"accepted": version})
    return planned.plan.accept and planned.read("accepted", str) == version


def _hold(
    planned: Planned, version: str, failures: list[Failure], names: dict[str, Pointer]
) -> Hold | None:
    if not failures:
        return None
    store, plan = planned
    stays, name = names["latest"].version if "latest" in names else None, own_name(plan)
    later = None if wins(plan, name, names.get(name)) else names[name].version
    dated, planned_at = plan.recipe.dated, plan.planned_at
    hold = Hold(version, plan.id, now(), plan.date, dated, stays, failures, planned_at, later)
    store.write(paths.hold(version), hold)
    return hold


def _publication(
    planned: Planned, version: str, latest: Pointer | None, leaks: dict[str, int]
) -> Publication:
    store, plan = planned
    before = store.find_cached(paths.publication(version), Publication)
    turn, published_at = before.order if before else (latest.number + 1 if latest else 0, now())
    if plan.trial and before and not before.trial:
        return before
    facts = published_at, plan.trial, plan.tokenizers_version, turn, leaks
    date = plan.date if plan.trial and plan.recipe.dated else None
    return Publication(plan.recipe_json, *facts, plan.overrides, plan.written, date)


def _tidy(planned: Planned, names: dict[str, Pointer]) -> None:
    """Record moves whose writer died first, and forget an earlier build that rejects stopped."""
    store, plan = planned
    for name, pointer in names.items():
        if pointer.cause != "repair":
            record(store, name, pointer)
    stopped = store.find_cached(paths.STOPPED, Stopped)
    # A time that has not come yet is from a wrong clock.
    if stopped and not plan.planned_at <= stopped.planned_at <= now():
        store.delete(paths.STOPPED)
