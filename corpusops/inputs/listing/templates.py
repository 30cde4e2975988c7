"""Cluster templates: a path with a number for each level of a layout."""

import itertools
import math
import re
from collections.abc import Sequence

from corpusops.errors import RecipeError, counted
from corpusops.recipe.escapes import unescape
from corpusops.recipe.source import Selection

MAX_SHARDS = 2_000_000
PLACEHOLDER = re.compile(r"\{([0-9]{0,9})(?::([^{}]*))?\}")
_WIDTH = re.compile(r"(0>)?0?[0-9]{0,2}[dxXob]?")


def expand(template: str, layout: Sequence[int], select: Selection | None) -> list[str]:
    """The selected paths in cluster order: the last level changes fastest."""
    form = _format_string(template, len(layout))
    levels = _levels(layout, select)
    if math.prod(map(len, levels)) > MAX_SHARDS:
        raise RecipeError(
            f"The layout {list(layout)} makes more shards than the {MAX_SHARDS:,} that a "
            "template may have. Check `layout`, or narrow it with `select`."
        )
    found = [form.format(*indices) for indices in itertools.product(*levels)]
    if len(set(found)) < len(found):
        raise RecipeError(f"The template {template} gives two shards one path. Pad its numbers.")
    return found


def _format_string(template: str, depth: int) -> str:
    """Number the placeholders, and protect any other brace in the path."""
    pieces = PLACEHOLDER.split(template)
    texts = [unescape(text).replace("{", "{{").replace("}", "}}") for text in pieces[::3]]
    levels = [int(digits) if digits else place for place, digits in enumerate(pieces[1::3])]
    if extra := sorted(set(levels) - set(range(depth))):
        raise RecipeError(
            f"The template {template} uses level {extra[0]}, but `layout` has "
            f"{counted(depth, 'level')}, counted from 0."
        )
    if unused := sorted(set(range(depth)) - set(levels)):
        raise RecipeError(
            f"The template {template} has no {{{unused[0]}}} for level {unused[0]} of `layout`."
        )
    if wrong := [spec for spec in pieces[2::3] if not _WIDTH.fullmatch(spec or "")]:
        raise RecipeError(
            f"The template {template} has {wrong[0]!r} where a width goes. Write it as {{0:03}}."
        )
    fields = [f"{{{level}:{spec or ''}}}" for level, spec in zip(levels, pieces[2::3], strict=True)]
    return "".join(text + field for text, field in zip(texts, [*fields, ""], strict=True))


def _levels(layout: Sequence[int], select: Selection | None) -> list[Sequence[int]]:
    if select == []:
        raise RecipeError(
            "`select` is an empty list. Give an index, a list or null for each level, as "
            "[0, null], or leave `select` out to read every shard."
        )
    select = select or []
    if len(select) > len(layout):
        raise RecipeError(f"`select` has a level {len(layout)}, and `layout` does not.")
    levels: list[Sequence[int]] = []
    for level, size in enumerate(layout):
        if not 1 <= size < 2**63:
            raise RecipeError(f"Level {level} of `layout` cannot have {size} entries.")
        chosen = select[level] if level < len(select) else None
        if chosen is None:
            levels.append(range(size))
            continue
        indices = sorted({chosen} if isinstance(chosen, int) else set(chosen))
        if not indices or indices[0] < 0 or indices[-1] >= size:
            raise RecipeError(
                f"`select` has {chosen} at level {level}, whose indices run from 0 to {size - 1}."
            )
        levels.append(indices)
    return levels
