"""numba's `@njit(cache=True)`, applied at a loop's first call, so that other work imports no numba.

numba compiles a loop again when its own file changes, and notices no other change. So the functions
and constants that a loop uses must stand in that file. Loops run without the GIL.

A signed index costs a check for negatives, so the innermost loops run over slices.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib.util import find_spec
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from corpusops.errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")


def compiled(loop: Callable[P, R]) -> Callable[P, R]:
    @wraps(loop)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        result: R = _jitted(loop)(*arguments, **keywords)
        return result

    return call


def require_compiler() -> None:
    if not find_spec("numba"):
        raise UsageError(
            "`dedup`, `decontaminate` and `find` need the curate extra. "
            "Run: pip install 'duckdb>=2' numba"
        )


@cache
def _jitted(loop: FunctionType) -> Any:
    require_compiler()
    from numba import njit
    from numba.extending import register_jitable

    for callee in map(loop.__globals__.get, loop.__code__.co_names):
        if isinstance(callee, FunctionType):
            register_jitable(callee)
    # For a user with no home, numba would load machine code from under the working folder.
    if os.path.isabs(os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~"))):
        # It refuses to cache where neither the package's folder nor the user's can be written.
        with suppress(RuntimeError):
            return njit(cache=True, nogil=True)(loop)
    return njit(nogil=True)(loop)
