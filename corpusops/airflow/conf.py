"""What one run may choose, read from its conf. No field holds a path."""

import datetime
import json
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct

from corpusops.airflow.buttons import OVERRIDE
from corpusops.errors import UsageError, nearest
from corpusops.recipe.conversion import convert
from corpusops.recipe.model import MAX_BLOCK_SIZE, MAX_WORKERS, Mode, Recipe
from corpusops.recipe.source import Selection, Weights

_NOTE_LENGTH = 1000
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
_EXAMPLE = "JSON like the field's example"
FIELDS = {
    "workers": ("Workers", f"a whole number from 1 to {MAX_WORKERS:,}"),
    "date": ("Date", "a day such as 2026-12-01"),
    "redo": ("Redo all work", "true or false"),
    "accept": ("Accept failed checks", "true or false"),
    "tag": ("Tag", "text"),
    "select": ("Cluster selection", f"{_EXAMPLE}, with an index, a list or null for each level"),
    "block_size": ("Block size", f"a whole number from 1 to {MAX_BLOCK_SIZE:,}, such as 4096"),
    "mode": ("Block mode", f"one of {', '.join(get_args(Mode))}"),
    "tokens": ("Token budget", "a whole number above 0, such as 3e9"),
    "shares": ("Shares of the mix", f"{_EXAMPLE}, with a number of 0 or more for each name"),
}
"""Each key's title in the form, and what it takes."""


class Conf(Struct, frozen=True):
    """A field left empty stands for the recipe's own setting."""

    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] | None = None
    date: datetime.date | None = None
    redo: bool = False
    accept: bool = False
    select: Annotated[dict[str, Selection], Meta(min_length=1)] | None = None
    block_size: Annotated[int, Meta(ge=1, le=MAX_BLOCK_SIZE)] | None = None
    mode: Mode | None = None
    tokens: Annotated[int, Meta(ge=1, le=2**62)] | None = None
    shares: Annotated[Weights, Meta(min_length=1)] | None = None
    tag: str | None = None


def read_conf(conf: Mapping[str, Any] | None, backfill: bool = False) -> Conf:
    conf = conf or {}
    known = Conf.__struct_fields__
    for key in conf:
        if key not in known:
            raise UsageError(f"The run's conf has an unknown key {key!r}. {nearest(key, known)}")
    again = (
        f'Start the backfill again with "Missing and Errored Runs" and "{OVERRIDE}".'
        if backfill
        else "Trigger a new run."
    )
    typed = {}
    for key, value in conf.items():
        try:
            typed[key] = _typed(key, value)
            convert({key: typed[key]}, Conf)
        except (ValueError, RecursionError):
            title, wanted = FIELDS[key]
            given = reprlib.repr(value)
            raise UsageError(f"{title} is {given}, and must be {wanted}. {again}") from None
    chosen = convert(typed, Conf)
    if backfill and chosen.date:
        raise UsageError(
            f"Date is {chosen.date}, so every run of this backfill would build that one day. "
            f"Leave Date empty. {again}"
        )
    return chosen


def _typed(key: str, value: Any) -> Any:
    """What a field's text stands for. Through the API, a value may have its type already."""
    if not isinstance(value, str):
        return value
    if not (text := value.strip()):
        return None
    if key in ("select", "shares"):
        return json.loads(text)
    return text.replace(",", "") if _THOUSANDS.fullmatch(text) else text


def trial_changes(recipe: Recipe, tried: Recipe) -> list[str]:
    """What a trial does differently from its recipe, in words."""

    def settings(one: Recipe) -> dict[str, str]:
        selections = {
            f"Cluster selection of {name}": msgspec.json.encode(source.select).decode()
            for name, source in one.sources.items()
            if source.select
        }
        mix = one.curate.mix
        shares = ", ".join(f"{k} {v:g}" for k, v in mix.shares.items()) if mix else ""
        return selections | {
            "Block size": f"{one.blocks.size:,}",
            "Block mode": one.blocks.mode,
            "Token budget": f"{mix.tokens:,}" if mix and mix.tokens else "none",
            "The mix": shares,
        }

    usual = settings(recipe)
    return [
        f"{name} is {value}, and the recipe has {usual.get(name, 'every shard')}."
        for name, value in settings(tried).items()
        if value != usual.get(name)
    ] or ["Its fields are as in the recipe."]


def run_note(day: datetime.date | None, changes: list[str]) -> str:
    """What a run builds, within the length that Airflow takes for a note."""
    what = " as ".join([str(day)] * bool(day) + ["a trial"] * bool(changes))
    note = " ".join([f"Builds {what}.", *changes])
    return note if len(note) <= _NOTE_LENGTH else f"{note[: _NOTE_LENGTH - 4]} ..."
