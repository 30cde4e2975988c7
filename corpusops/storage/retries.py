"""Trying a request again, for as long as is reasonable or as the service asks."""

import logging
import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime as parse_date
from typing import TypeVar

from corpusops.errors import TransientError

T = TypeVar("T")

PATIENCE_SECONDS = 120.0
"""Counted from the first failure, so that a slow request has as many tries as a quick one."""
MOST_WAITING_SECONDS = 960.0
"""How long one request waits in all because a service says so: three of the Hub's windows."""
_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 8.0


class Unavailable(TransientError):
    wait = 0.0
    """The seconds that the service asks to be left alone."""


def retrying(request: Callable[..., T], *arguments: object) -> T:
    """The result of the first try that raises no TransientError."""
    deadline, pause, waited = None, _FIRST_PAUSE, 0.0
    while True:
        try:
            return request(*arguments)
        except TransientError as error:
            wait = error.wait if isinstance(error, Unavailable) else 0.0
            deadline = deadline or time.monotonic() + PATIENCE_SECONDS
            waited += wait
            if time.monotonic() + pause > deadline or waited > MOST_WAITING_SECONDS:
                raise
            if wait > _LONGEST_PAUSE:
                deadline += wait - _LONGEST_PAUSE
                logging.getLogger("corpusops").warning("%s Waiting.", error)
        # Not the global generator, which a training job may have seeded for its own use.
        time.sleep(wait + pause * random.SystemRandom().uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_PAUSE)


def is_curable(status: int) -> bool:
    """520 to 524 are Cloudflare's, for a server behind it that does not answer."""
    return status in (408, 429, 500, 502, 503, 504) or 520 <= status <= 524


def unavailable(
    location: str, verb: str, reason: str, headers: Mapping[str, str] = {}
) -> Unavailable:
    """`headers` are those of the refusal, by their names in lower case."""
    wait = _asked_wait(headers)
    asked = f" It asks for a wait of {wait:,.0f} s." if wait else ""
    error = Unavailable(
        f"Cannot {verb} {location} for now: {reason}.{asked} "
        "Finished work is kept for the next run."
    )
    error.wait = wait
    return error


def disconnected(location: str, verb: str, error: Exception) -> Unavailable:
    """Names only the kind of error, as its text may quote a signed address."""
    return unavailable(location, verb, f"the connection failed ({type(error).__name__})")


def _asked_wait(headers: Mapping[str, str]) -> float:
    """By Retry-After, in seconds or as a date, and by each quota of RateLimit that is used up."""
    waits = [0.0]
    for quota in headers.get("ratelimit", "").split(","):
        numbers = dict(re.findall(r";\s*([rt])\s*=\s*(\d+)", quota))
        if numbers.get("r") == "0" and "t" in numbers:
            # The Hub rounds down to whole seconds.
            waits.append(float(numbers["t"]) + 1)
    after = headers.get("retry-after", "").strip()
    with suppress(ValueError):
        seconds = after.isdecimal()
        waits.append(float(after) if seconds else parse_date(after).timestamp() - time.time())
    return max(waits)
