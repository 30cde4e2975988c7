"""Python that a recipe names, as `file.py:name`.

Loading a recipe's file makes that /full/path.py:name@digest. What is stored only says which code
is wanted, by its `label`. The path always comes from a recipe file that this process has loaded.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from corpusops.errors import RecipeError, TransientError, counted

CODE = r"(?!\w+://)(.+\.py):(\w+)(@[0-9a-f]{32})?"
label = os.path.basename
Place = Callable[[int], str]


def located(name: str, base: str, output: str) -> str:
    """A missing file gets no digest, and is no error until it is needed."""
    file, _, function = name.rpartition(":")
    path = Path(os.path.normpath(os.path.join(base, file)))
    stored = path.is_relative_to(output) and not Path(base).is_relative_to(output)
    if stored or not path.is_relative_to(base):
        raise ValueError(f"{file} must lie in or below the recipe's folder, and not in `output`.")
    with suppress(OSError):
        function += "" if "@" in function else _digest(path.read_bytes())
    return f"{path}:{function}"


def read_code(name: str) -> bytes:
    """Of a located name. Runs nothing."""
    with suppress(OSError):
        if name.endswith(_digest(content := Path(name.rpartition(":")[0]).read_bytes())):
            return content
    raise RecipeError(f"The file of {name} is missing or unreadable, or has another digest.")


def load_function(wanted: str, trusted: Iterable[str]) -> Callable[[list[str]], Any]:
    """The one with the label `wanted`, from among the `trusted` names of a loaded recipe."""
    if not (name := next((one for one in trusted if label(one) == wanted), None)):
        raise RecipeError(
            f"This needs {wanted}, and code is loaded only from beside a recipe's file. Give the "
            "recipe, with that file as it was. To take up a change to it, start a new build."
        )
    path, _, function = name.removesuffix(name[name.rindex("@") :]).rpartition(":")
    try:
        return getattr(_module(path, read_code(name)), function)  # type: ignore[no-any-return]
    except (RecipeError, TransientError):
        raise
    except (Exception, SystemExit) as error:
        raise RecipeError(f"{path}:{function} cannot be loaded: {error!r}") from error


@cache
def _module(path: str, content: bytes) -> ModuleType:
    """Once in a process, and from the very bytes that had the digest."""
    module = ModuleType(f"corpusops_recipe_{len(sys.modules)}")
    module.__file__, sys.modules[module.__name__] = path, module
    exec(compile(content, path, "exec"), vars(module))
    return module


def call(
    name: str, function: Callable[..., Any], texts: list[str], convert: Any, place: Place
) -> list[Any]:
    """A value for each text, passed through `convert`. Halves are tried to find a text at fault."""
    try:
        given = function(texts[:])
        # A table would give its columns.
        is_table = isinstance(given, Mapping) or hasattr(given, "columns")
        if is_table or isinstance(given, str | set) or not isinstance(given, Iterable):
            raise TypeError(f"it returns a {type(given).__name__}, and must return a list")
        if len(values := list(given)) != len(texts):
            returned, given = counted(len(values), "value"), counted(len(texts), "text")
            raise ValueError(f"it returns {returned} for {given}")
        return list(convert(values))
    except TransientError:
        raise
    except (Exception, SystemExit) as error:
        if half := len(texts) // 2:
            call(name, function, texts[:half], convert, place)
            call(name, function, texts[half:], convert, lambda at: place(half + at))
        what = f"{'the batch from ' * bool(half)}{place(0)}: {type(error).__name__}: {error}"
        raise RecipeError(f"{name.partition('@')[0]} fails on {what}") from error


def _digest(content: bytes) -> str:
    return f"@{sha256(content).hexdigest()[:32]}"
