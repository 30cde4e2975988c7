"""The trigger form: what one run may choose. No field holds a path."""

import datetime
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, get_args

import msgspec
from airflow.sdk import Param
from msgspec import Meta, Struct

from corpusops.errors import UsageError, nearest
from corpusops.recipe.model import MAX_BLOCK_SIZE, MAX_WORKERS, Mode, Recipe, Selection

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


def form_fields(recipe: Recipe, cap: int) -> dict[str, Param]:
    """Defaults are empty: a value copied from a recipe that is then edited would make a trial."""
    workers = f"How many ingest tasks share the work. Empty: {recipe.airflow.workers}. "
    workers += f"At most {cap} run at once."
    date = "The UTC day to build. Empty: the last whole day of the run's interval, or yesterday."
    redo = "Tokenize and index everything again, whatever is stored."
    size = f"Tokens in a block. Empty: {recipe.blocks.size}."
    mode = f"How blocks treat document boundaries. Empty: {recipe.blocks.mode}."
    trial, levels = partial(_field, section=_TRIAL), {"additionalProperties": {"type": "array"}}
    return {
        "workers": _field("Workers", workers, "integer", minimum=1, maximum=MAX_WORKERS),
        "date": _field("Date", date, "string", format="date"),
        "redo": Param(False, redo, title="Redo all work", type="boolean"),
        "select": trial("Cluster selection", _selection_help(recipe), "object", **levels),
        "block_size": trial("Block size", size, "integer", minimum=1, maximum=MAX_BLOCK_SIZE),
        "mode": trial("Block mode", mode, "string", enum=[None, *get_args(Mode)]),
    }


def _field(title: str, help: str, kind: str, **schema: Any) -> Param:
    return Param(None, help, title=title, type=[kind, "null"], **schema)


def _selection_help(recipe: Recipe) -> str:
    layouts = {name: source.layout for name, source in recipe.sources.items() if source.layout}
    if not layouts:
        return "For sources with a template, of which this recipe has none."
    name, layout = next(iter(layouts.items()))
    example = msgspec.json.encode({name: [0, *[None] * (len(layout) - 1)]}).decode()
    sizes = "; ".join(f"{name} has the layout {layout}" for name, layout in layouts.items())
    return f"For each level of a source: an index, a list, or null for all, as {example}. {sizes}."
