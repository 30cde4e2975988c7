"""What a build tells of itself: on the command line, in Python and in XCom."""

import datetime

import msgspec
from msgspec import Struct

from corpusops.formats import paths
from corpusops.formats.publication import Pointer, leak_warnings, refused
from corpusops.formats.version import Manifest
from corpusops.recipe.model import Recipe
from corpusops.stages.annotate.wanted import excluding_fields
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish.assembly import Assembled
from corpusops.stages.publish.review import Review
from corpusops.store.store import command


class SplitCounts(Struct, frozen=True):
    num_examples: int
    num_documents: int
    num_tokens: int
    num_bytes: int


class BuildResult(Struct, frozen=True, kw_only=True):
    name: str
    location: str
    version: str
    date: datetime.date | None
    published: bool
    """Whether the version is new, or was held until now."""
    latest_moved: bool
    """Whether this run's plan is what made `latest` point at the version."""
    trial: bool
    tag: str | None = None
    shards: int
    documents: int
    empty: int
    rejected: int
    repaired: int
    tokens: int
    segments_built: int
    segments_reused: int
    splits: dict[str, SplitCounts]
    warnings: list[str]
    dropped: dict[str, int] = {}
    """The documents that the recipe's rules dropped, by reason."""
    leaks: dict[str, int] = {}
    """For each split that a source fixes, how many train documents have one of its texts."""
    compared_with: str | None = None
    """`latest` as it was. For a dated recipe, its date's version or else the day before's."""
    shards_new: list[str] = []
    shards_changed: list[str] = []
    shards_gone: list[str] = []
    passed_over: int = 0
    """Files among the shards that were not taken for data."""
    accepted: list[str] = []
    """The checks that failed, and that the run was told to accept."""
    rolled_back: bool = False
    """Whether the version was once rolled back from, so that the run moved no name."""
    to_export: list[str] = []
    """The versions that were promoted since the last build, and then this one if it stands."""


def result_of(
    planned: Planned,
    assembled: Assembled,
    found: Review,
    names: dict[str, Pointer],
    new: bool,
) -> BuildResult:
    """`names` are `latest` and the plan's date, as the run left them."""
    store, plan = planned
    account, manifest, leaks = assembled.account, assembled.manifest, assembled.leaks
    version, counts, latest = manifest.version, manifest.counts, names.get("latest")
    barred = refused(names.values())
    promoted = [v for one in (plan.seen.get("latest"), latest) if one for v in one.promoted]
    due = [] if plan.trial else [one for one in [*promoted, version] if one not in barred]
    accepted = [text for one in names.values() if one.moved_by == plan.id for text in one.accepted]
    warnings = [
        *found.warnings,
        *_warnings(manifest),
        *_unlistable(plan.recipe, manifest),
        *leak_warnings(leaks),
    ]
    if rolled_back := version in barred and not plan.trial:
        warnings.append(
            f"Version {version} was rolled back from, so this run left `latest` alone. "
            f"To go back to it, run {command('promote', store, version)}."
        )
    return BuildResult(
        name=plan.recipe.name,
        location=store.root,
        version=version,
        date=plan.date,
        published=new or (found.was_held and not plan.trial and not rolled_back),
        latest_moved=bool(latest and latest.moved_by == plan.id),
        trial=plan.trial,
        tag=plan.tag,
        shards=len(account.shards),
        documents=counts.documents,
        empty=counts.empty,
        rejected=counts.rejected,
        repaired=counts.repaired,
        tokens=counts.tokens,
        segments_built=account.segments_built,
        segments_reused=sum(len(one.segments) for one in account.shards) - account.segments_built,
        splits=split_counts(manifest),
        warnings=warnings,
        dropped=dropped_documents(manifest),
        leaks=leaks,
        compared_with=found.compared_with,
        shards_new=[one.label for one in found.changes.new],
        shards_changed=[one.label for one in found.changes.changed],
        shards_gone=[one.label for one in found.changes.gone],
        passed_over=plan.passed_over,
        accepted=list(dict.fromkeys(accepted)),
        rolled_back=rolled_back,
        # A promoted version may have been collected since.
        to_export=[v for v in dict.fromkeys(due) if v == version or store.stat(paths.manifest(v))],
    )


def split_counts(manifest: Manifest) -> dict[str, SplitCounts]:
    return msgspec.convert(manifest.splits, dict[str, SplitCounts], from_attributes=True)


def dropped_documents(manifest: Manifest) -> dict[str, int]:
    """By reason."""
    dropped = manifest.curation.total.dropped if manifest.curation else {}
    return {reason: amount.documents for reason, amount in dropped.items()}


def _unlistable(recipe: Recipe, manifest: Manifest) -> list[str]:
    return [
        f"The source {name} has no field {field}, so the exclusion list names none of its "
        "documents. If that is right, give the list the `sources` that it is for."
        for name, types in (manifest.curation.columns.items() if manifest.curation else ())
        for field in excluding_fields(recipe, name)
        if types[field] == "null"
    ]


def _warnings(manifest: Manifest) -> list[str]:
    return [
        f"The split {name} has no documents, and is published empty."
        for name, split in manifest.splits.items()
        if not split.num_documents
    ] + [
        f"The source {source.name} gave no documents."
        for source in manifest.sources
        if not source.counts.documents
    ]
