"""numba's `@njit(cache=True)`, with no cache where none can be kept. Loops run without the GIL.

numba compiles a loop again when its own file changes, and notices no other change. So the functions
and constants that a loop uses must stand in that file.

A signed index costs a check for negatives, so the innermost loops run over slices.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

from numba import njit

P = ParamSpec("P")
R = TypeVar("R")


def compiled(loop: Callable[P, R]) -> Callable[P, R]:
    # For a user with no home, numba would load machine code from under the working folder.
    if os.path.isabs(os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~"))):
        # It refuses to cache where neither the package's folder nor the user's can be written.
        with suppress(RuntimeError):
            return cast(Callable[P, R], njit(cache=True, nogil=True)(loop))
    return cast(Callable[P, R], njit(nogil=True)(loop))
