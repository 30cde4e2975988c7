"""The trigger form: what one run may choose. No field holds a path."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, get_args

import msgspec
from airflow.sdk import Param
from msgspec import Meta, Struct

from corpusops.errors import UsageError, nearest
from corpusops.recipe.model import (
    MAX_BLOCK_SIZE,
    MAX_WORKERS,
    Airflow,
    Blocks,
    Mode,
    Recipe,
    Selection,
)

_TRIAL = "Trial: publishes its own version, and moves neither latest nor a date"


class Form(Struct, frozen=True):
    """A run's conf. A field left empty stands for the recipe's own setting."""

    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] | None = None
    date: datetime.date | None = None
    redo: bool = False
    select: dict[str, Selection] | None = None
    block_size: Annotated[int, Meta(ge=1, le=MAX_BLOCK_SIZE)] | None = None
    mode: Mode | None = None


def read_form(conf: Mapping[str, Any] | None) -> Form:
    conf = conf or {}
    known = Form.__struct_fields__
    for key in conf:
        if key not in known:
            raise UsageError(f"The run's conf has an unknown key {key!r}. {nearest(key, known)}")
    try:
        return msgspec.convert(conf, Form)
    except msgspec.ValidationError as error:
        raise UsageError(f"The run's conf is wrong: {error}. Trigger a new run.") from None


def form_fields(recipe: Recipe | None, cap: int) -> dict[str, Param]:
    """Defaults are empty: a value copied from a recipe that is then edited would make a trial."""
    settings, blocks = (recipe.airflow, recipe.blocks) if recipe else (Airflow(), Blocks())
    return {
        "workers": Param(
            None,
            f"How many ingest tasks share the work. Empty: {settings.workers}. "
            f"At most {cap} run at once.",
            title="Workers",
            type=["integer", "null"],
            minimum=1,
            maximum=MAX_WORKERS,
        ),
        "date": Param(
            None,
            "The UTC day to build. Empty: the last whole day of the run's interval, or yesterday.",
            title="Date",
            type=["string", "null"],
            format="date",
        ),
        "redo": Param(
            False,
            "Tokenize and index everything again, whatever is stored.",
            title="Redo all work",
            type="boolean",
        ),
        "select": Param(
            None,
            _selection_help(recipe),
            title="Cluster selection",
            type=["object", "null"],
            additionalProperties={"type": "array"},
            section=_TRIAL,
        ),
        "block_size": Param(
            None,
            f"Tokens in a block. Empty: {blocks.size}.",
            title="Block size",
            type=["integer", "null"],
            minimum=1,
            maximum=MAX_BLOCK_SIZE,
            section=_TRIAL,
        ),
        "mode": Param(
            None,
            f"How blocks treat document boundaries. Empty: {blocks.mode}.",
            title="Block mode",
            type=["string", "null"],
            enum=[None, *get_args(Mode)],
            section=_TRIAL,
        ),
    }


def _selection_help(recipe: Recipe | None) -> str:
    sources = recipe.sources if recipe else {}
    layouts = {name: source.layout for name, source in sources.items() if source.layout}
    if not layouts:
        return "For sources with a template, of which this recipe has none."
    name, layout = next(iter(layouts.items()))
    example = msgspec.json.encode({name: [0, *[None] * (len(layout) - 1)]}).decode()
    sizes = "; ".join(f"{name} has the layout {layout}" for name, layout in layouts.items())
    return f"For each level of a source: an index, a list, or null for all, as {example}. {sizes}."
