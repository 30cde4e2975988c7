"""Every failure that corpusops expects. A message names the cause and what to do about it."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class CorpusOpsError(Exception):
    """The root of all our errors. Trying again does not cure one, unless it is transient."""


class UsageError(CorpusOpsError, ValueError):
    """An argument that cannot be honoured."""


class RecipeError(CorpusOpsError):
    """A recipe, or the tokenizer it names, is wrong."""


class InputError(CorpusOpsError):
    """The input cannot make a dataset: missing, damaged, changed or mostly rejected shards."""


class DatasetError(CorpusOpsError):
    """Something that corpusops stored is missing or damaged."""


class HeldError(CorpusOpsError):
    """A version failed a check. It is stored whole, and no name points at it."""

    def __init__(self, message: str, version: str = "") -> None:
        super().__init__(message)
        self.version = version


class StorageError(CorpusOpsError):
    """The storage refused a request, and will refuse it again."""


class TransientError(CorpusOpsError):
    """A later try may succeed: a full disk, an outage, a day whose files have not arrived."""


class CorruptReadError(TransientError):
    """Bytes were damaged on their way here, while the stored object is whole."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def nearest(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the known word nearest to a wrong one, or else all of them."""
    if not (known := list(known)):
        return "There is none to choose from."
    close = get_close_matches(word.lower(), known, n=1, cutoff=likeness)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def first_few(items: Sequence[str], limit: int = 10) -> str:
    """Indented lines for a message, with a count of those left out."""
    more = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
    # A line end in a file's name must not start a line that looks like ours.
    return "".join("\n  " + item.replace("\n", "\n    ") for item in [*items[:limit], *more])


def merge_messages(messages: Iterable[str]) -> str:
    """One message from those of several workers, with each distinct line once."""
    return "\n".join(dict.fromkeys(line for text in messages for line in text.split("\n")))


def printable(text: str) -> str:
    """`text` with everything that a terminal would obey spelled out, but newlines and tabs."""
    controls = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], text)
