"""Trying a request again, and the errors that an HTTP status stands for."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from corpusops.errors import TransientError

T = TypeVar("T")

PATIENCE_SECONDS = 120.0
_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 8.0


def retrying(request: Callable[..., T], *arguments: object) -> T:
    """The result of the first try that raises no TransientError."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    pause = _FIRST_PAUSE
    while True:
        try:
            return request(*arguments)
        except TransientError:
            if time.monotonic() + pause > deadline:
                raise
        # Not the global generator, which a training job may have seeded for its own use.
        time.sleep(pause * random.SystemRandom().uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE)


def is_curable(status: int) -> bool:
    return status in (408, 429, 500, 502, 503, 504)


def unavailable(location: str, verb: str, reason: object) -> TransientError:
    return TransientError(
        f"Cannot {verb} {location} for now: {str(reason).rstrip('.')}. "
        "Finished work is kept for the next run."
    )


def disconnected(location: str, verb: str, error: Exception) -> TransientError:
    """Names only the kind of error, as its text may quote a signed address."""
    return unavailable(location, verb, f"the connection failed ({type(error).__name__})")
