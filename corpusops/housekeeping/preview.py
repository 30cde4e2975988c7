"""What a build would do, worked out with no write."""

import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from corpusops.formats.publication import Origins
from corpusops.formats.version import Manifest, ShardSegments, digest, total
from corpusops.housekeeping.comparison import Change, changes, settings
from corpusops.recipe.model import Recipe
from corpusops.stages.block.splitting import settings_of
from corpusops.stages.plan.survey import Survey, survey
from corpusops.stages.publish.manifests import describe_sources
from corpusops.stages.select.forecast import missing_columns, planned_rules
from corpusops.stages.select.mix import budget
from corpusops.store.catalog import read_manifest
from corpusops.store.changes import ShardChanges, contents, read_contents, shard_changes
from corpusops.store.store import Store

Outcome = Literal["unchanged", "reindex", "tokenize", "stop"]


class Preview(Struct, frozen=True):
    """Shards are named source/shard. `new` and `changed` are those that will be tokenized."""

    date: datetime.date | None
    compared_with: str | None
    """The date's version if it has one, and otherwise `latest`."""
    new: list[str]
    changed: list[str]
    reused: list[str]
    gone: list[str]
    bytes_to_read: int
    settings: dict[str, Change]
    outcome: Outcome
    """`stop` is for finished shards that `max_rejected`, or a lack of documents, holds back."""
    columns: list[str] = []
    """The fields that finished shards will be read again for."""
    bytes_to_read_again: int = 0


def preview(recipe: Recipe, date: datetime.date | None = None) -> Preview:
    store = Store(recipe.output)
    found = survey(recipe, date, here=True)
    recipe = found.recipe or recipe
    pointer = found.names.get(str(found.date)) or found.names.get("latest")
    shards = [
        ShardSegments(one.shard.source, one.shard.name, one.segments or []) for one in found.shards
    ]
    matched: ShardChanges | None = None
    altered: dict[str, Change] = {}
    same = False
    if pointer:
        manifest = read_manifest(store, pointer.version)
        future = _as_planned(store, manifest, recipe, found, shards)
        origins = Origins([one.shard for one in found.shards], [])
        matched = shard_changes(read_contents(store, manifest), contents(future, shards, origins))
        altered = changes(settings(manifest), settings(future))
        same = future.shards_sha256 == manifest.shards_sha256 and not _has_json_columns(manifest)
        if same and all(name.startswith("mix.") and name != "mix.by" for name in altered):
            _check_budget(recipe, manifest)
    listed = {f"{one.shard.source}/{one.shard.name}": one for one in found.shards}
    pending = [name for name, one in listed.items() if one.segments is None]
    new = {one.label for one in matched.new} if matched else set(listed)
    columns, again = missing_columns(store, recipe, found.shards) if recipe.curated else ([], [])
    # A side file may have changed.
    same &= not any(name in one.scores for one in recipe.sources.values() for name in columns)
    return Preview(
        date=found.date,
        compared_with=pointer.version if pointer else None,
        new=[name for name in pending if name in new],
        changed=[name for name in pending if name not in new],
        reused=[name for name, one in listed.items() if one.segments is not None],
        gone=[one.label for one in matched.gone] if matched else [],
        bytes_to_read=sum(listed[name].shard.entry.size for name in pending),
        settings=altered,
        outcome="tokenize" if pending else _outcome(recipe, found, same and not altered),
        columns=columns,
        bytes_to_read_again=sum(one.shard.entry.size for one in again),
    )


def _has_json_columns(manifest: Manifest) -> bool:
    """A build makes these again with their types, and the rules may then keep other rows."""
    kept = manifest.curation.columns.values() if manifest.curation else ()
    return any(kept) and "typed_columns" not in manifest.features


def _check_budget(recipe: Recipe, before: Manifest) -> None:
    """Where only the mix changes, what each source has to give is known."""
    mix, known = recipe.curate.mix, before.curation.mix if before.curation else {}
    if mix and mix.shares.keys() <= known.keys():
        budget(mix, {name: one.available for name, one in known.items()})


def _outcome(recipe: Recipe, found: Survey, same: bool) -> Outcome:
    counts = total(segment.counts for one in found.shards for segment in one.segments or [])
    if counts.exceeds(recipe.max_rejected) or not counts.documents:
        return "stop"
    return "unchanged" if same else "reindex"


def _as_planned(
    store: Store, manifest: Manifest, recipe: Recipe, found: Survey, shards: list[ShardSegments]
) -> Manifest:
    return replace(
        manifest,
        tokenizer=found.tokenizer.info,
        settings=settings_of(recipe),
        sources=describe_sources(recipe, shards),
        shards_sha256=digest(shards),
        curation=planned_rules(store, recipe, found.date) if recipe.curated else None,
    )
