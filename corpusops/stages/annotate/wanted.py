"""Which signals a recipe needs, and the names that their columns go by."""

from corpusops.errors import RecipeError
from corpusops.formats.facts import Expression, Signal
from corpusops.formats.splits import TRAIN
from corpusops.inputs.readers.interface import content_fields
from corpusops.recipe.code import label
from corpusops.recipe.curate import EARLIER
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source, check_field_name
from corpusops.signals.table import fields_read, signal_of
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
    written: dict[str, object] = {f"scores.{k}.where": v.where for k, v in source.scores.items()}
    written |= {"where": source.where, "repeat": source.repeat}
    if mix and mix.grouped and recipe.weights_of(source).get(TRAIN) and not name.endswith(EARLIER):
        written["by"] = mix.by
    if not (written := {key: sql for key, sql in written.items() if sql and isinstance(sql, str)}):
        return {}
    from corpusops.tables.expressions import parse

    texts = tuple(field for field in _texts(source) if field not in source.columns)
    return {
        key: parse(label_of(name, key), key.split(".")[-1], sql, texts, bool(source.messages))
        for key, sql in written.items()
    }


def _texts(source: Source) -> list[str]:
    """The fields that documents are made from. An edited text is also `text`."""
    return list(dict.fromkeys([*content_fields(source), *["text"] * bool(source.edit)]))


def own_fields(recipe: Recipe, name: str) -> list[str]:
    """Those that the source lists or that its SQL names, which some record must have."""
    source, found = recipe.sources[name], expressions_of(recipe, name).items()
    named = [field for key, one in found if key != "by" for field in one.fields.values()]
    return [*(field for field in source.columns if not field == source.id == "id"), *named]


def grouping_fields(recipe: Recipe, name: str) -> list[str]:
    """Those that the mix's `by` names in a source, which some source must have."""
    by = expressions_of(recipe, name).get("by")
    return list(by.fields.values()) if by else []


def excluding_fields(recipe: Recipe, name: str) -> list[str]:
    lists = (one for one in recipe.curate.exclusions if one.covers(name))
    return [one.by for one in lists if one.by not in ("id", "shard")]


def shared_fields(recipe: Recipe, name: str) -> list[str]:
    """Those that `curate` names in a source, which some source must have."""
    scope = not name.endswith(EARLIER) and recipe.curate.dedup and recipe.curate.dedup.column
    return excluding_fields(recipe, name) + ([scope] if scope else [])


def kept_fields(recipe: Recipe, name: str) -> list[str]:
    """A source's, in an order that ignores the recipe's own."""
    return sorted(
        {*own_fields(recipe, name), *grouping_fields(recipe, name), *shared_fields(recipe, name)}
    )


def record_signals(recipe: Recipe, name: str) -> dict[str, Signal]:
    """Those of one source that need its records."""
    source = recipe.sources[name]
    texts = _texts(source)
    signals = {
        field_name(field): signal_of("field", (field, field in texts), [field])
        for field in kept_fields(recipe, name)
        if not source.score_of(field)
    }
    for key in source.scores:
        signals[field_name(key)] = _score_signal(name, source, key, signals)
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


def _score_signal(name: str, source: Source, key: str, earlier: dict[str, Signal]) -> Signal:
    score, side = source.scores[key], f"{name}.{key}"
    if score.files:
        fields = {score.by or "id"} - {"id"}
        return signal_of("side" if score.by else "rows", (side, score.by), fields, [side])
    if not score.code:
        from corpusops.signals.heuristics.rules import VERSION

        return signal_of("heuristics", VERSION)
    if not score.where:
        return signal_of("function", (label(score.code), None, {}))
    from corpusops.tables.expressions import parse

    where = parse(own := f"sources.{name}.scores.{key}.where", "where", score.where, (), False)
    scores = sorted(set(filter(None, map(source.score_of, where.fields.values()))))
    if "shard" in where.built_in or not all(field_name(one) in earlier for one in scores):
        raise RecipeError(f"{own} may name only fields, id, num_tokens and the scores before it.")
    named = {one: earlier[field_name(one)] for one in scores}
    fields = {one for one in where.fields.values() if not source.score_of(one)}
    settings = label(score.code), signal_of("expression", (where, _texts(source))), named
    sides = [side for one in named.values() for side in one.sides]
    return signal_of("function", settings, sorted({*fields, *fields_read(named.values())}), sides)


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
