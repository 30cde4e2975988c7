"""The plan stage: freeze the recipe, the tokenizer and the shard list, and deal the work."""

import datetime
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import CorpusOpsError, UsageError, nearest
from corpusops.formats.facts import Signal
from corpusops.formats.publication import recipe_json
from corpusops.formats.work import Live, Plan
from corpusops.inputs.listing.templates import expand
from corpusops.recipe.model import MAX_WORKERS, BlockSettings, Mode, Recipe
from corpusops.recipe.source import Selection
from corpusops.stages.ingest.dealing import deal
from corpusops.stages.plan.planned import Planned
from corpusops.stages.plan.survey import Survey, survey
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.store.building import BuildStore
from corpusops.store.liveness import mark_ended, mark_live
from corpusops.store.names import new_id, now
from corpusops.tokenizer.library import library_version
from corpusops.tokenizer.pinning import pin_tokenizer


class Options(Struct, frozen=True):
    """What one run may choose. None of it can name a path."""

    workers: int = 1
    date: datetime.date | None = None
    redo: bool = False
    select: dict[str, Selection] = {}
    """By source. With `block_size` and `mode`, this makes a trial where it changes the content."""
    block_size: int | None = None
    mode: Mode | None = None
    tokens: int | None = None
    """Another budget for `curate.mix`, which makes a trial too."""
    accept: bool = False
    """Whether to publish a version that fails a check."""


def make_plan(
    recipe: Recipe, options: Options, owner: Live | None = None, login: Login = DEFAULT_LOGIN
) -> Planned:
    """Store a plan. Ingest then runs once for each of `plan.loads`, which may be never.

    `owner` is the one process that will start every stage, if there is one.
    """
    check_workers(options.workers)
    chosen = _overridden(recipe, options)
    store = BuildStore(recipe.output, login, recipe.code)
    look = partial(survey, chosen, options.date, options.redo, store)
    return freeze(store, owner or Live(), chosen, look, options, trial=chosen != recipe)


def check_workers(workers: int) -> None:
    if not 1 <= workers <= MAX_WORKERS:
        raise UsageError(f"Workers must number from 1 to {MAX_WORKERS}, not {workers}.")


def freeze(
    store: BuildStore,
    owner: Live,
    recipe: Recipe,
    look: Callable[[], Survey],
    options: Options,
    trial: bool,
) -> Planned:
    """Store a plan of what `look` finds. It is marked live before it looks at what it may reuse."""
    at = now()
    plan_id = new_id(at)
    try:
        mark_live(store, plan_id, owner)
        found = look()
        # Two sources may name one file with the same settings.
        pending = {one.key: one for one in found.shards if one.segments is None}
        shares = deal(list(pending.values()), options.workers, recipe.segment_bytes)
        plan = Plan(
            id=plan_id,
            planned_at=at,
            recipe_json=recipe_json(recipe),
            tokenizer=found.tokenizer.info,
            tokenizers_version=library_version(),
            date=found.date,
            redo=options.redo,
            trial=trial,
            shards=len(found.shards),
            shards_reused=sum(one.segments is not None for one in found.shards),
            loads=[sum(share.load for share in own) for own in shares],
            workers=options.workers,
            signals=_signals(recipe),
            accept=options.accept,
            passed_over=found.passed_over,
            seen=found.names,
        )
        parts: dict[str, object] = {"plan": plan, "shards": found.shards}
        parts |= {f"ingest-{worker}": own for worker, own in enumerate(shares)}
        planned = Planned(store, plan)
        pin_tokenizer(store, found.tokenizer)
        planned.write(parts)
    except BaseException:
        with suppress(CorpusOpsError):
            mark_ended(store, plan_id)
        raise
    return planned


def _signals(recipe: Recipe) -> dict[str, dict[str, Signal]]:
    if not recipe.curated:
        return {}
    from corpusops.stages.annotate.wanted import record_signals

    return {name: record_signals(recipe, name) for name in recipe.sources}


def _overridden(recipe: Recipe, options: Options) -> Recipe:
    sources = dict(recipe.sources)
    templated = [name for name, source in sources.items() if source.template]
    for name, select in options.select.items():
        if name not in templated:
            raise UsageError(f"No source {name!r} has a template. {nearest(name, templated)}")
        source = sources[name]
        template, layout = source.template or "", source.layout or []
        if expand(template, layout, select) != expand(template, layout, source.select):
            sources[name] = replace(source, select=select)
    if options.block_size is not None and options.block_size < 1:
        raise UsageError(f"A block cannot have {options.block_size} tokens.")
    blocks = BlockSettings(
        options.block_size or recipe.blocks.size, options.mode or recipe.blocks.mode
    )
    curate = recipe.curate
    if options.tokens is not None:
        if not curate.mix:
            raise UsageError("`tokens` is the budget of `curate.mix`, and this recipe has no mix.")
        if options.tokens < 1:
            raise UsageError(f"A mix cannot have {options.tokens} tokens.")
        curate = replace(curate, mix=replace(curate.mix, tokens=options.tokens))
    return replace(recipe, sources=sources, blocks=blocks, curate=curate)
