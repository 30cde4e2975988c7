"""When a build may point `latest` or its date at its version."""

import datetime

from msgspec.structs import replace

from corpusops.errors import RecipeError
from corpusops.formats.curation import CurationFiles
from corpusops.formats.publication import Pointer, refused
from corpusops.formats.version import Manifest
from corpusops.formats.work import Plan
from corpusops.recipe.model import Recipe
from corpusops.stages.plan.planned import Planned
from corpusops.store.catalog import find_manifest
from corpusops.store.erasures import read_ledger
from corpusops.store.names import current, update_name
from corpusops.store.publications import owner_of
from corpusops.store.store import Store, command


def read_names(store: Store, recipe: Recipe, date: datetime.date | None) -> dict[str, Pointer]:
    """`latest` and the date, where they point at anything. Refuses another dataset's output."""
    names = ["latest", *([str(date)] if date else [])]
    found = zip(names, store.each(lambda name: current(store, name), names), strict=True)
    pointers = {name: pointer for name, pointer in found if pointer}
    if "latest" in pointers:
        _refuse_takeover(store, recipe, owner_of(store, pointers["latest"]))
    return pointers


def own_name(plan: Plan) -> str:
    """The name whose version a plan makes anew."""
    return str(plan.date) if plan.recipe.dated else "latest"


def wins(plan: Plan, name: str, before: Pointer | None) -> bool:
    """Whether a plan comes after the run that last set a name: by date, then by planning.

    A plan that saw a pointer was made after it, whatever the two clocks said.
    """
    if before is None or (before.cause == "repair" and before.moved_by == plan.id):
        return True
    if plan.recipe.dated and before.date != plan.date:
        return (before.date or datetime.date.min) < (plan.date or datetime.date.min)
    seen = plan.seen.get(name)
    return before.planned_at <= plan.planned_at or bool(
        seen and seen.planned_at == before.planned_at
    )


def point(planned: Planned, name: str, version: str, accepted: list[str]) -> Pointer | None:
    """Point a name at `version`, unless a later run or a rollback stands against that."""
    store, plan = planned

    def change(before: Pointer | None) -> Pointer | None:
        _refuse_takeover(
            store, plan.recipe, before.dataset if before and name == "latest" else None
        )
        if not wins(plan, name, before) or (before and version in before.refused):
            return None
        if before and before.version == version and before.cause != "repair":
            # No move. It still notes the later plan, or a slow earlier run could undo it.
            after = replace(before, date=plan.date, planned_at=plan.planned_at)
        else:
            cause, barred = "accept" if accepted else "build", before.refused if before else []
            after = Pointer(
                version,
                plan.date,
                plan.planned_at,
                plan.id,
                cause,
                accepted=accepted,
                refused=barred,
            )
        return replace(after, dataset=plan.recipe.name) if name == "latest" else after

    return update_name(store, name, change)


def bar_if_remade(store: Store, new: Manifest, names: dict[str, Pointer]) -> None:
    """A build decides anew what an erase's successor only kept. A rollback stands against both."""
    successors = {*read_ledger(store).successors.values()} if refused(names.values()) else set()

    def is_remade(version: str) -> bool:
        old = find_manifest(store, version) if version in successors else None
        return bool(old and _made_from(store, old) == _made_from(store, new))

    def change(before: Pointer | None) -> Pointer | None:
        if before and new.version not in before.refused and any(map(is_remade, before.refused)):
            return replace(before, refused=[*before.refused, new.version])
        return None

    for name in names if successors else ():
        names[name] = update_name(store, name, change) or names[name]


def _made_from(store: Store, manifest: Manifest) -> object:
    """All that its verdicts follow from."""
    if not (curation := manifest.curation):
        return manifest.version
    files = store.read(curation.files.path, CurationFiles, curation.files.sha256)
    scores = [
        own.get(name) for own in files.columns for one in files.scores.values() for name in one
    ]
    return manifest.shards_sha256, manifest.sources, manifest.settings, curation.rules, scores


def _refuse_takeover(store: Store, recipe: Recipe, owner: str | None) -> None:
    if owner and owner != recipe.name:
        raise RecipeError(
            f"{store.root} holds the dataset {owner}, and this recipe is named {recipe.name}. "
            "For a new dataset, give the recipe an `output` of its own. To rename this one, run "
            f"{command('rename', store, options=recipe.name)} first."
        )
