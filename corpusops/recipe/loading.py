"""Reading a recipe file, with errors that point at the key that is wrong."""

import os
import re
from typing import Any, TypeVar, get_args

import msgspec
import yaml
from msgspec import Struct
from msgspec.structs import fields, replace

from corpusops.errors import RecipeError, UsageError, nearest
from corpusops.recipe.model import (
    Airflow,
    Blocks,
    ExportFormat,
    Mode,
    Recipe,
    Source,
    Tokenizer,
)
from corpusops.storage.locations import is_url, resolve

S = TypeVar("S", bound=Struct)

_SECTIONS: dict[str, type[Struct]] = {"tokenizer": Tokenizer, "blocks": Blocks, "airflow": Airflow}
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def load_recipe(path: str | os.PathLike[str]) -> Recipe:
    """Read and check a recipe. Nothing but the local disk is touched."""
    path = os.path.expanduser(path)
    try:
        with open(path, "rb") as file:
            raw = yaml.load(file, _Loader)
        return _located(_convert(raw, Recipe, ""), os.path.dirname(os.path.abspath(path)))
    except OSError as error:
        raise RecipeError(f"Cannot read the recipe {path}: {error.strerror}.") from error
    except yaml.reader.ReaderError as error:
        raise RecipeError(f"{path} is not UTF-8 text: {error.reason}.") from error
    except yaml.YAMLError as error:
        raise RecipeError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. Indent with spaces, "
            "and put quotes around a value that holds {, *, @ or a colon."
        ) from error
    except (ValueError, RecursionError) as error:
        raise RecipeError(f"{path}: {error}") from error


def make_source(settings: dict[str, Any], base: str = ".") -> Source:
    """A source from what a recipe would hold for it, with paths relative to `base`."""
    try:
        return _located_source(_convert(settings, Source, "source"), base)
    except ValueError as error:
        raise UsageError(str(error)) from error


class _Loader(yaml.SafeLoader):
    """Leaves every scalar but null as text, for the recipe's types to interpret.

    YAML's own guesses would make the source `no` false and the index 010 eight.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _convert(raw: Any, kind: type[S], where: str) -> S:
    """Convert key by key, since msgspec's own errors hide the names of sources."""
    if kind is Tokenizer and isinstance(raw, str):
        raw = {"name": raw}
    known = {field.name: field for field in fields(kind)}
    prefix = f"{where}." if where else ""
    if not isinstance(raw, dict):
        raise ValueError(f"{where or 'a recipe'} must be a mapping with keys from {list(known)}.")
    values = {}
    for key, value in raw.items():
        if key not in known:
            raise ValueError(f"unknown key {prefix}{key}. {nearest(str(key), known)}")
        values[key] = _value(value, known[key].type, f"{prefix}{key}")
    if missing := [prefix + name for name, f in known.items() if f.required and name not in raw]:
        raise ValueError(f"a recipe needs {' and '.join(missing)}.")
    try:
        return kind(**values)
    except ValueError as error:
        raise ValueError(f"{where}: {error}." if where else f"{error}.") from None


def _value(raw: Any, kind: Any, where: str) -> Any:
    if where in _SECTIONS:
        return _convert({} if raw is None else raw, _SECTIONS[where], where)
    if where == "sources" and isinstance(raw, dict) and raw:
        return {str(name): _convert(one, Source, f"sources.{name}") for name, one in raw.items()}
    try:
        return msgspec.convert(_as_typed(raw, where), kind, strict=False)
    except msgspec.ValidationError as error:
        choices = {
            "blocks.mode": get_args(Mode),
            "exports": get_args(ExportFormat),
            "document": ("line", "paragraph", "file"),
            "format": ("json", "text", "parquet"),
        }
        known = choices.get(where) or choices.get(where.rpartition(".")[2])
        reason = str(error).replace("`", "").partition(" - at ")[0].removesuffix(", got str")
        hint = f" {nearest(str(raw), known)}" if known else ""
        raise ValueError(f"{where} cannot be {raw!r:.80}. {reason}.{hint}") from None


def _as_typed(raw: Any, where: str) -> Any:
    """Accept the spellings of YAML's numbers and booleans that JSON lacks."""
    key = where.rpartition(".")[2]
    if key == "keep_empty":
        return _TRUTH.get(str(raw).lower(), raw)
    if key in ("name", "output", "files", "template", "text", "id", "split", "ready", "revision"):
        return raw
    if isinstance(raw, list):
        return [_as_typed(item, where) for item in raw]
    if isinstance(raw, dict) and key == "splits":
        return {name: _as_typed(weight, "") for name, weight in raw.items()}
    if isinstance(raw, str) and re.fullmatch(r"\+?(\d+(_\d+)*\.?\d*|\.\d+)", raw):
        return str(float(raw) if "." in raw else int(raw))
    return raw


def _located(recipe: Recipe, base: str) -> Recipe:
    return replace(
        recipe,
        output=resolve(recipe.output, base),
        sources={name: _located_source(source, base) for name, source in recipe.sources.items()},
        tokenizer=_located_tokenizer(recipe.tokenizer, base),
        exports={kind: resolve(place, base) for kind, place in recipe.exports.items()},
    )


def _located_source(source: Source, base: str) -> Source:
    if source.template:
        return replace(source, template=resolve(source.template, base))
    return replace(source, files=[resolve(pattern, base) for pattern in source.patterns])


def _located_tokenizer(tokenizer: Tokenizer, base: str) -> Tokenizer:
    name, location = tokenizer.name, resolve(tokenizer.name, base)
    on_hub = not is_url(name) and _HUB_NAME.fullmatch(name) and not name.endswith(".json")
    if on_hub and not os.path.exists(location):
        return tokenizer
    return replace(tokenizer, name=location)
