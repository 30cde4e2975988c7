"""What a service said when it refused a request, in words that are safe to show."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from corpusops.errors import CorpusOpsError, StorageError, printable
from corpusops.storage.retries import is_curable, unavailable

BODY_BYTES = 2**14
"""How much of a refusal is worth reading."""


class Refused(Exception):
    """An HTTP status, with the service's own code and message."""

    def __init__(self, status: int, headers: Mapping[str, str], said: str, code: str = "") -> None:
        self.status, self.code = status, code
        self.headers = {name.lower(): value for name, value in headers.items()}
        # On one line, and without the queries of addresses, which may be signatures.
        words = re.sub(r"\?\S+", "", said[:BODY_BYTES]).split()
        self.said = printable(" ".join(words)[:400]).rstrip(".")

    def error(self, location: str, verb: str, remedy: str = "") -> CorpusOpsError:
        """Our error for a request that was refused."""
        reason = f"the server answered {self.status}" + (f" ({self.said})" if self.said else "")
        if is_curable(self.status):
            return unavailable(location, verb, reason, self.headers)
        return StorageError(f"Cannot {verb} {location}: {reason}. {remedy}".rstrip())


def said_in(body: bytes) -> str:
    """Of a JSON error, an XML error as buckets give them, a page's title, or plain text."""
    text = body[:BODY_BYTES].decode(errors="replace").strip()
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        error = json.loads(text)["error"]
        return str(error if isinstance(error, str) else error["message"])
    if text.startswith("<"):
        # A bucket's other fields repeat the request's signature.
        return ": ".join(re.findall(r"<(?:Code|Message|title)>([^<]*)", text))
    return text
