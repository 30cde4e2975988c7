"""What one run may choose, read from its conf. No field holds a path."""

import datetime
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from corpusops.airflow.buttons import OVERRIDE
from corpusops.errors import UsageError, nearest
from corpusops.recipe.conversion import convert
from corpusops.recipe.model import MAX_BLOCK_SIZE, MAX_WORKERS, Mode, Recipe
from corpusops.recipe.source import Selection, Weights

NOTE_START = "Builds "
_NOTE_LENGTH = 1000
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
_MAPPINGS = {"select": '{"web": [0, null]}', "shares": '{"web": 70, "code": 30}'}


class Conf(Struct, frozen=True):
    """A field left empty stands for the recipe's own setting."""

    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS)] | None = None
    date: datetime.date | None = None
    redo: bool = False
    accept: bool = False
    select: dict[str, Selection] | None = None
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
    try:
        chosen = convert({key: _typed(key, value) for key, value in conf.items()}, Conf)
    except ValueError as error:
        raise UsageError(f"The run's conf is wrong: {error} {again}") from None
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
    if key not in _MAPPINGS:
        return text.replace(",", "") if _THOUSANDS.fullmatch(text) else text
    try:
        mapping = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        mapping = None
    if not mapping or not isinstance(mapping, dict):
        raise ValueError(f"{key} is {text!r}, and must be JSON such as {_MAPPINGS[key]}.")
    return mapping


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
    note = " ".join([f"{NOTE_START}{what}.", *changes])
    return note if len(note) <= _NOTE_LENGTH else f"{note[: _NOTE_LENGTH - 4]} ..."
