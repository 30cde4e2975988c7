"""Which signals a recipe needs, and the names that their columns go by."""

from corpusops.errors import RecipeError
from corpusops.formats.facts import Expression, Signal
from corpusops.formats.splits import TRAIN
from corpusops.inputs.readers.interface import content_fields
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import check_field_name
from corpusops.signals.table import signal_of
from corpusops.stages.plan.planned import Planned

SIGNATURE = "signature"


def field_name(field: str) -> str:
    return f"field:{field}"


def part_name(part: Expression) -> str:
    return f"expression:{part.sql}"


def leaks_name(evaluation: str) -> str:
    return f"leaks:{evaluation}"


def label_of(source: str, key: str) -> str:
    return "curate.mix.by" if key == "by" else f"sources.{source}.{key}"


def expressions_of(recipe: Recipe, name: str) -> dict[str, Expression]:
    """A source's `where` and `repeat`, and the mix's `by`. DuckDB is imported only for SQL."""
    source, mix = recipe.sources[name], recipe.curate.mix
    written = {"where": source.where, "repeat": source.repeat}
    if mix and mix.grouped and recipe.weights_of(source).get(TRAIN):
        written["by"] = mix.by
    if not (written := {key: sql for key, sql in written.items() if sql and isinstance(sql, str)}):
        return {}
    from corpusops.tables.expressions import parse

    texts = tuple(field for field in content_fields(source) if field not in source.columns)
    return {
        key: parse(label_of(name, key), key, sql, texts, bool(source.messages))
        for key, sql in written.items()
    }


def own_fields(recipe: Recipe, name: str) -> list[str]:
    """Those that the source lists or that its SQL names, which some record must have."""
    source, found = recipe.sources[name], expressions_of(recipe, name).items()
    named = [field for key, one in found if key != "by" for field in one.fields.values()]
    return [*(field for field in source.columns if not field == source.id == "id"), *named]


def grouping_fields(recipe: Recipe, name: str) -> list[str]:
    """Those that the mix's `by` names in a source, which some source must have."""
    by = expressions_of(recipe, name).get("by")
    return list(by.fields.values()) if by else []


def excluding_fields(recipe: Recipe) -> list[str]:
    return [one.by for one in recipe.curate.exclusions if one.by not in ("id", "shard")]


def shared_fields(recipe: Recipe) -> list[str]:
    """Those that `curate` names, which some source must have."""
    scope = recipe.curate.dedup and recipe.curate.dedup.column
    return excluding_fields(recipe) + ([scope] if scope else [])


def kept_fields(recipe: Recipe, name: str) -> list[str]:
    """A source's, in an order that ignores the recipe's own."""
    return sorted(
        {*own_fields(recipe, name), *grouping_fields(recipe, name), *shared_fields(recipe)}
    )


def record_signals(recipe: Recipe, name: str) -> dict[str, Signal]:
    """Those of one source that need its records."""
    source = recipe.sources[name]
    texts = content_fields(source)
    signals = {
        field_name(field): signal_of("field", (field, field in texts), [field])
        for field in kept_fields(recipe, name)
        if not source.score_of(field)
    }
    for key in source.scores:
        from corpusops.signals.heuristics.rules import VERSION

        signals[field_name(key)] = signal_of("heuristics", VERSION)
    for expression in expressions_of(recipe, name).values():
        for part in expression.parts.values():
            signals[part_name(part)] = signal_of("expression", (part, texts), part.fields.values())
    try:
        for signal in signals.values():
            for field in signal.fields:
                check_field_name(field)
    except ValueError as error:
        raise RecipeError(f"In the SQL of source {name}, {error}.") from None
    return signals


def token_signals(planned: Planned) -> dict[str, dict[str, Signal]]:
    """By source. The evaluation sets are indexed for them."""
    recipe, tokenizer = planned.plan.recipe, planned.plan.tokenizer.file
    signals: dict[str, dict[str, Signal]] = {name: {} for name in recipe.sources}
    if recipe.compares:
        bands = recipe.curate.dedup.bands if recipe.curate.dedup else 0
        for name, source in recipe.sources.items():
            signals[name][SIGNATURE] = signal_of("signature", (bands, source.chat, tokenizer))
    if recipe.curate.decontaminate:
        from corpusops.stages.annotate.decontamination.sets import index_sets

        for one in index_sets(planned):
            leaks = signal_of("leaks", (one.arrays, tokenizer))
            for name, source in recipe.sources.items():
                # A split that comes from the hash may be trained on, whatever its name.
                if source.split in (None, TRAIN):
                    signals[name][leaks_name(one.name)] = leaks
    return signals
