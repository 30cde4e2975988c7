"""A recipe's rules for choosing documents, as a manifest records them."""

from typing import Any

from msgspec.structs import asdict

from corpusops.recipe.code import label
from corpusops.recipe.model import Recipe


def rules_of(recipe: Recipe) -> dict[str, Any]:
    """By dotted name, and with no location: a list or an evaluation set stands as its name."""
    curate = recipe.curate
    rules: dict[str, Any] = {}
    for name, source in recipe.sources.items():
        own = {"columns": ", ".join(sorted(set(source.columns))), "where": source.where}
        rules |= {f"sources.{name}.{key}": value for key, value in own.items() if value}
        for key, score in source.scores.items():
            what = label(score.function or f"side files by {score.by or 'row'}")
            rules[f"sources.{name}.scores.{key}"] = " where ".join(
                filter(None, [what, score.where])
            )
        if source.repeat != 1:
            rules[f"sources.{name}.repeat"] = source.repeat
    if curate.exclusions:
        rules["exclude.by"] = ", ".join(
            one.by + f" in {' and '.join(sorted(one.sources))}" * bool(one.sources)
            for one in curate.exclusions
        )
    if curate.decontaminate:
        rules["decontaminate"] = ", ".join(curate.decontaminate)
    if curate.dedup:
        rules |= {f"dedup.{key}": value for key, value in asdict(curate.dedup).items()}
        if curate.dedup.mode == "exact":
            del rules["dedup.threshold"]
    if curate.earlier:
        rules["held_out"] = curate.earlier[0]
    if curate.stages:
        rules["after"] = ", ".join(curate.stages)
    if mix := curate.mix:
        rules |= {f"mix.shares.{name}": mix.shares[name] for name in sorted(mix.shares)}
        rules |= {"mix.tokens": mix.tokens} if mix.tokens else {}
        rules |= {"mix.by": mix.by} if mix.grouped else {}
        rules |= {"mix.seed": mix.seed} if mix.seed else {}
    return rules
