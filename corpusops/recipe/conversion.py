"""From what YAML or a caller gives to the recipe's types, with errors in the recipe's words.

YAML's scalars arrive as text, and the type of their key says what they are.
"""

import datetime
import os
import re
import reprlib
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec import inspect as types

from corpusops.errors import nearest
from corpusops.recipe.curate import Checks, Curate, Dedup, Exclude, Mix
from corpusops.recipe.model import EXPORT_FOR, Airflow, BlockSettings, Recipe, Tokenizer
from corpusops.recipe.source import Score, Source

S = TypeVar("S", bound=Struct)

NUMBER = r"[+-]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?"
TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
SHORTHANDS: dict[type, str] = {
    Tokenizer: "name",
    Dedup: "mode",
    Exclude: "files",
    Score: "function",
}
"""The key whose value may stand for the whole mapping."""

_MAIN_KEYS: dict[type, str] = {Source: "files", BlockSettings: "size"}
_NO_LIMIT = 10**18
"""A bound from here on only keeps arithmetic safe, and a message leaves it out."""
_NO_TEXT = re.compile("[\0\ud800-\udfff]")
_OTHER_WORDS = {
    word: key
    for key, words in {
        "where": "filter filters query",
        "columns": "fields keep metadata",
        "text": "text_key text_field text_column json_keys",
        "files": "path paths data_files",
        "dedup": "deduplicate deduplication minhash",
        "repeat": "epochs upsample",
        "mix": "weight weights mixture blend",
        "size": "block_size seq_length seq_len",
    }.items()
    for word in words.split()
}
_HOMES: dict[type[Struct], str] = {
    Source: "under a source",
    Curate: "under `curate`",
    Checks: "under `checks`",
    Recipe: "at the top of the recipe",
    BlockSettings: "under `blocks`",
    Airflow: "under `airflow`",
    Mix: "under `curate.mix`",
}
_PLAIN = {
    types.StrType: "text",
    types.BoolType: "true or false",
    types.DateType: "a date such as 2026-12-01",
    types.NoneType: "null",
}


class _Mismatch(Exception):
    """A value is not of a type. The innermost key makes a message of it."""


def convert(raw: Any, kind: type[S]) -> S:
    """Raises ValueError, with the path of the key that is wrong."""
    converted: S = _keyed(raw, types.type_info(kind), "")
    return converted


def _keyed(raw: Any, kind: types.Type, where: str) -> Any:
    try:
        return _value(raw, kind, where)
    except _Mismatch:
        given = "is empty" if raw is None or raw in ("", {}) else f"is {reprlib.repr(raw)}"
        raise ValueError(
            f"{where or 'the recipe'} {given}, and must be {_wanted(kind)}.{_advice(raw, kind)}"
        ) from None


def _advice(raw: Any, kind: types.Type) -> str:
    """For the usual slips."""
    text = raw if isinstance(raw, str) else ""
    if isinstance(raw, dict) and raw and not any(raw.values()):
        return " Put quotes around a value that starts with {."
    if isinstance(kind, types.Metadata):
        return _advice(raw, kind.type)
    if isinstance(kind, types.StructType) and kind.cls in _MAIN_KEYS and text:
        key = "mode" if kind.cls is BlockSettings and not text.isdigit() else _MAIN_KEYS[kind.cls]
        return f" Write {{{key}: {text}}}."
    if re.fullmatch(r"[\d.,]+ ?([kmgbt]i?b?|%)|\d+(,\d{3})+", text, re.IGNORECASE):
        return " Write a number with no unit and no commas, such as 10, 0.1 or 3e9."
    if isinstance(kind, types.LiteralType) and EXPORT_FOR.get(text) in kind.values:
        return f" For {text}, use {EXPORT_FOR[text]}."
    return ""


def _value(raw: Any, kind: types.Type, where: str) -> Any:
    match kind:
        case types.Metadata():
            return _value(raw, kind.type, where)
        case types.UnionType():
            for option in kind.types:
                try:
                    return _value(raw, option, where)
                except _Mismatch:
                    continue
        case types.StructType():
            return _struct(raw, kind, where)
        case types.DictType() if isinstance(raw, dict) and len(raw) >= (kind.min_length or 0):
            return {
                _keyed(_as_key(key), kind.key_type, f"a key of {where}"): _keyed(
                    value, kind.value_type, f"{where}.{key}"
                )
                for key, value in raw.items()
            }
        case types.ListType() if isinstance(raw, list | tuple | range):
            return [_value(item, kind.item_type, where) for item in raw]
        case types.VarTupleType() if isinstance(raw, list | tuple):
            return tuple(_value(item, kind.item_type, where) for item in raw)
        case types.StrType() if isinstance(raw, str | os.PathLike):
            text = os.fspath(raw)
            if text and not _NO_TEXT.search(text):
                return text
        case types.LiteralType() if isinstance(raw, str) and raw in kind.values:
            return raw
        case types.IntType() | types.FloatType():
            return _number(raw, kind)
        case types.BoolType() if isinstance(raw, str | bool) and str(raw).lower() in TRUTH:
            return TRUTH[str(raw).lower()]
        case types.DateType():
            try:
                return msgspec.convert(raw, datetime.date)
            except msgspec.ValidationError:
                pass
        case types.NoneType() if raw is None:
            return None
    raise _Mismatch


def _as_key(key: Any) -> Any:
    """A caller's number or boolean, as YAML would have written it."""
    return str(key).lower() if isinstance(key, int | float) else key


def _struct(raw: Any, kind: types.StructType, where: str) -> Struct:
    if kind.cls in SHORTHANDS and isinstance(raw, str):
        raw = {SHORTHANDS[kind.cls]: raw}
    known = {field.name: field for field in kind.fields}
    if raw is None and not any(field.required for field in kind.fields):
        raw = {}
    if not isinstance(raw, dict):
        raise _Mismatch
    prefix = f"{where}." if where else ""
    values = {}
    for key, value in raw.items():
        if key not in known:
            raise ValueError(f"unknown key {prefix}{key}. {_hint(str(key), kind.cls)}")
        values[key] = _keyed(value, known[key].type, prefix + key)
    if missing := [prefix + key for key, one in known.items() if one.required and key not in raw]:
        raise ValueError(f"a recipe needs {' and '.join(missing)}.")
    try:
        return kind.cls(**values)
    except ValueError as error:
        sentence = str(error) + "." * (not str(error).endswith("?"))
        raise ValueError(f"{where}: {sentence}" if where else sentence) from None


def _hint(key: str, owner: type) -> str:
    """A key that belongs elsewhere, or is another tool's word, is not taken for a typo."""
    meant = _OTHER_WORDS.get(key.lower(), key)
    known = list(getattr(owner, "__struct_fields__", ()))
    if meant in known:
        return f"Did you mean {meant!r}?"
    for home, place in _HOMES.items():
        if meant in home.__struct_fields__:
            if meant == key:
                return f"`{key}` goes {place}."
            return f"Did you mean {meant!r}, which goes {place}?"
    close = get_close_matches(key.lower(), known, 3, 0)
    if len(known) <= 10 or get_close_matches(key.lower(), close, 1, 0.75):
        return nearest(key, known, 0.75)
    return f"The nearest keys are {', '.join(close)}. docs/reference/recipe.md lists them all."


def _number(raw: Any, kind: types.IntType | types.FloatType) -> float:
    if isinstance(raw, list | dict) or not re.fullmatch(NUMBER, str(raw)):
        raise _Mismatch
    exact = Decimal(str(raw))
    number = int(exact) if isinstance(kind, types.IntType) else float(exact)
    if (
        (isinstance(number, int) and number != exact)
        or (kind.gt is not None and number <= kind.gt)
        or (kind.ge is not None and number < kind.ge)
        or (kind.le is not None and number > kind.le)
    ):
        raise _Mismatch
    return number


def _wanted(kind: types.Type) -> str:
    match kind:
        case types.Metadata():
            return _wanted(kind.type)
        case types.UnionType():
            return ", or ".join(map(_wanted, kind.types))
        case types.StructType():
            name = f"its {SHORTHANDS[kind.cls]}, or " if kind.cls in SHORTHANDS else ""
            return f"{name}a mapping with keys from: {', '.join(one.name for one in kind.fields)}"
        case types.DictType():
            return f"a mapping from names to values, each {_wanted(kind.value_type)}"
        case types.ListType() | types.VarTupleType():
            return f"a list (each item {_wanted(kind.item_type)})"
        case types.LiteralType():
            return f"one of {', '.join(map(str, kind.values))}"
        case types.IntType() | types.FloatType():
            limits = {"above": kind.gt, "from": kind.ge, "up to": kind.le}
            bounds = [
                f"{word} {one:,}"
                for word, one in limits.items()
                if one is not None and one < _NO_LIMIT
            ]
            whole = isinstance(kind, types.IntType)
            return " ".join(["a whole number" if whole else "a number", *bounds])
    return _PLAIN[type(kind)]
