"""The plan stage: freeze the recipe, the tokenizer and the shard list, and deal the work."""

import datetime
import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from corpusops.errors import CorpusOpsError, UsageError, nearest
from corpusops.formats.facts import Signal
from corpusops.formats.publication import WithRecipe, recipe_json
from corpusops.formats.work import Live, Plan
from corpusops.inputs.listing.days import run_date
from corpusops.recipe.model import MAX_WORKERS, BlockSettings, Mode, Recipe
from corpusops.recipe.source import Selection, Weights
from corpusops.stages.ingest.dealing import deal
from corpusops.stages.plan.planned import Planned
from corpusops.stages.plan.survey import Survey, survey
from corpusops.stages.plan.trials import check_trial, holding_out, needs_held_out
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.store.building import BuildStore
from corpusops.store.liveness import mark_ended, mark_live
from corpusops.store.names import current, new_id, now
from corpusops.store.store import Store
from corpusops.store.tags import check_tag
from corpusops.tokenizer.library import library_version
from corpusops.tokenizer.pinning import pin_tokenizer


class Options(Struct, frozen=True):
    """What one run may choose."""

    workers: int = 1
    date: datetime.date | None = None
    redo: bool = False
    select: dict[str, Selection] = {}
    """By source. Like the next four, it makes a trial, even if it equals the recipe's."""
    block_size: int | None = None
    mode: Mode | None = None
    tokens: int | None = None
    shares: Weights | None = None
    overrides: dict[str, Any] = {}
    tried: Recipe | None = None
    """The recipe's file, loaded with `overrides`. A run's conf can set neither."""
    trial: bool = False
    """Whether it moves no name even if it overrides nothing."""
    tag: str | None = None
    accept: bool = False
    """Whether to publish a version that fails a check."""


def make_plan(
    recipe: Recipe, options: Options, owner: Live | None = None, login: Login = DEFAULT_LOGIN
) -> Planned:
    """Store a plan. Ingest then runs once for each of `plan.loads`, which may be never.

    `owner` is the one process that will start every stage, if there is one.
    """
    check_workers(options.workers)
    if options.tag is not None:
        check_tag(options.tag)
    store = BuildStore(recipe.output, login, (options.tried or recipe).code)
    chosen, overrides = _trial_of(store, recipe, options)
    look = partial(survey, chosen, options.date, options.redo, store)
    return freeze(store, owner or Live(), recipe, look, options, overrides)


def check_workers(workers: int) -> None:
    if not 1 <= workers <= MAX_WORKERS:
        raise UsageError(f"Workers must number from 1 to {MAX_WORKERS}, not {workers}.")


def freeze(
    store: BuildStore,
    owner: Live,
    recipe: Recipe,
    look: Callable[[], Survey],
    options: Options,
    overrides: dict[str, str] | None = None,
) -> Planned:
    """Store a plan of what `look` finds. It is marked live before it looks at what it may reuse."""
    at = now()
    plan_id = new_id(at)
    try:
        mark_live(store, plan_id, owner)
        found, written = look(), recipe
        recipe = found.recipe or recipe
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
            trial=options.trial or bool(overrides),
            shards=len(found.shards),
            shards_reused=sum(one.segments is not None for one in found.shards),
            loads=[sum(share.load for share in own) for own in shares],
            workers=options.workers,
            signals=_signals(recipe),
            accept=options.accept,
            passed_over=found.passed_over,
            seen=found.names,
            overrides=overrides or {},
            written=None if written == recipe else WithRecipe(recipe_json(written)),
            tag=options.tag,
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


def _trial_of(store: Store, recipe: Recipe, options: Options) -> tuple[Recipe, dict[str, str]]:
    """The recipe that a run builds, and what it overrode."""
    overrides = {f"sources.{name}.select": one for name, one in options.select.items()}
    fields = {
        "blocks.size": options.block_size,
        "blocks.mode": options.mode,
        "curate.mix.tokens": options.tokens,
        "curate.mix.shares": options.shares,
    }
    filled = {key: value for key, value in fields.items() if value is not None}
    if not (given := overrides | filled | options.overrides):
        return recipe, {}
    try:
        tried = _with_fields(options.tried or recipe, options)
    except ValueError as error:
        raise UsageError(f"The trial is wrong: {error}.") from None
    check_trial(recipe, tried, given)
    name = str(run_date(recipe, options.date)) if recipe.dated else "latest"
    if needs_held_out(recipe, tried, given) and (published := current(store, name)):
        tried = holding_out(tried, published.version)
    return tried, {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in given.items()
    }


def _with_fields(recipe: Recipe, options: Options) -> Recipe:
    sources = dict(recipe.sources)
    templated = [name for name, source in sources.items() if source.template]
    for name, select in options.select.items():
        if name not in templated:
            raise UsageError(f"No source {name!r} has a template. {nearest(name, templated)}")
        sources[name] = replace(sources[name], select=select)
    blocks = BlockSettings(
        options.block_size or recipe.blocks.size, options.mode or recipe.blocks.mode
    )
    curate = recipe.curate
    if options.tokens or options.shares:
        if not (mix := curate.mix):
            raise UsageError("`tokens` and `shares` are a mix's, and this recipe has no mix.")
        mix = replace(mix, tokens=options.tokens or mix.tokens, shares=options.shares or mix.shares)
        curate = replace(curate, mix=mix)
    return replace(recipe, sources=sources, blocks=blocks, curate=curate)
