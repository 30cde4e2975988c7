"""Reading a recipe file, with errors that point at the key that is wrong."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml
from msgspec.structs import replace

from corpusops.errors import RecipeError, UsageError
from corpusops.recipe.code import located
from corpusops.recipe.conversion import convert
from corpusops.recipe.curate import Curate
from corpusops.recipe.escapes import escape
from corpusops.recipe.model import Recipe, Tokenizer
from corpusops.recipe.overrides import overridden
from corpusops.recipe.source import DATE_FIELD, Source
from corpusops.storage.locations import is_url, resolve

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def load_recipe(path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read and check a recipe. Nothing but the local disk is touched."""
    path = os.path.expanduser(path)
    try:
        with open(path, "rb") as file:
            raw = overridden(yaml.load(file, _Loader), overrides or {})
        recipe = convert(raw, Recipe)
        if recipe.chat and "mode" not in (raw.get("blocks") or {}):
            recipe = replace(recipe, blocks=replace(recipe.blocks, mode="best_fit"))
        return _located(recipe, os.path.dirname(os.path.abspath(path)))
    except IsADirectoryError as error:
        raise RecipeError(
            f"Cannot read the recipe {path}: it is a folder. Give the recipe's YAML file."
        ) from error
    except OSError as error:
        raise RecipeError(f"Cannot read the recipe {path}: {error.strerror}.") from error
    except yaml.reader.ReaderError as error:
        raise RecipeError(f"{path} is not UTF-8 text: {error.reason}.") from error
    except yaml.YAMLError as error:
        raise RecipeError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. Indent with spaces, "
            "and put quotes around a value that holds {, *, @ or a colon."
        ) from error
    except RecursionError as error:
        raise RecipeError(f"{path} nests more deeply than any recipe does.") from error
    except ValueError as error:
        raise RecipeError(f"{path}{', as overridden' * bool(overrides)}: {error}") from error


def read_setting(setting: str) -> tuple[str, Any]:
    """KEY=VALUE, with a value in YAML."""
    key, equals, text = setting.partition("=")
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        if key and equals:
            return key.strip(), yaml.load(text, _Loader)
    raise UsageError(
        f"--set takes KEY=VALUE with a value in YAML, as curate.mix.tokens=1e9, not {setting!r}. "
        "A value that starts with a quote or holds a colon needs quotes of its own."
    )


def make_source(settings: dict[str, Any], base: str = ".") -> Source:
    """A source from what a recipe would hold for it, with paths relative to `base`."""
    try:
        return _located_source(convert(settings, Source), base)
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
    yaml_constructors = yaml.SafeLoader.yaml_constructors | {
        f"tag:yaml.org,2002:{tag}": yaml.SafeLoader.construct_yaml_str
        for tag in ("bool", "int", "float", "timestamp")
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else []:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(
                    f"line {line} has a key that is no word. Put quotes around {{...}}."
                )
            if key.value in seen:
                raise ValueError(f"line {line} repeats the key {key.value!r}.")
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _located(recipe: Recipe, base: str) -> Recipe:
    output = _destination("output", recipe.output, base)
    return replace(
        recipe,
        output=output,
        sources={name: _with_code(one, base, output) for name, one in recipe.sources.items()},
        tokenizer=_located_tokenizer(recipe.tokenizer, base),
        curate=_located_curate(recipe.curate, base),
        exports={
            kind: _destination(f"exports.{kind}", place, base)
            for kind, place in recipe.exports.items()
        },
    )


def _destination(key: str, place: str, base: str) -> str:
    """Nothing is filled in here, and a folder of that very name is never what was meant."""
    if DATE_FIELD.search(place):
        raise ValueError(f"{key} cannot hold {{date}}: all days share it, each as a version.")
    if re.match(r"(\w+://)?\$\{?[A-Za-z_]", place):
        raise ValueError(f"{key} is {place!r}, and a recipe has no variables. Write the path out.")
    return resolve(place, base)


def _located_source(source: Source, base: str) -> Source:
    base = escape(os.path.abspath(base))
    if source.template:
        return replace(source, template=resolve(source.template, base))
    return replace(source, files=[resolve(pattern, base) for pattern in source.patterns])


def _with_code(source: Source, base: str, output: str) -> Source:
    scores = dict(source.scores)
    for name, one in scores.items():
        if one.code:
            scores[name] = replace(one, function=located(one.code, base, output))
        elif one.files:
            scores[name] = replace(one, files=_located_source(Source(files=one.files), base).files)
    edit = source.edit and located(source.edit, base, output)
    return replace(_located_source(source, base), scores=scores, edit=edit)


def _located_curate(curate: Curate, base: str) -> Curate:
    lists = [
        replace(one, files=_located_source(Source(files=one.files), base).patterns)
        for one in curate.exclusions
    ]
    sets = {name: _located_source(source, base) for name, source in curate.decontaminate.items()}
    return replace(curate, exclude=lists, decontaminate=sets)


def _located_tokenizer(tokenizer: Tokenizer, base: str) -> Tokenizer:
    template = tokenizer.chat_template
    if template and not re.search(r"\{[{%]", template):
        template = _path_or_hub_name(template, base)
    return replace(tokenizer, name=_path_or_hub_name(tokenizer.name, base), chat_template=template)


def _path_or_hub_name(name: str, base: str) -> str:
    location = resolve(name, base)
    is_file = name.endswith((".json", ".jinja"))
    on_hub = not is_url(name) and _HUB_NAME.fullmatch(name) and not is_file
    return name if on_hub and not os.path.exists(location) else location
