"""The one table of signals. Their functions are named, so that only those in use are imported."""

from collections.abc import Callable, Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from corpusops.formats.facts import Signal
from corpusops.formats.paths import DataKind
from corpusops.store.store import Store

if TYPE_CHECKING:
    from corpusops.tables.arrays import Column


class Kind(NamedTuple):
    version: int
    """Raised when the same signal would give other values."""
    needs: Literal["records", "tokens"]
    """Ingest makes what needs the records while it passes. `annotate` makes what is missing."""
    files: DataKind
    prepare: str
    """Takes the store and the settings as JSON, and returns a function from a batch to a Column.

    A batch is a `Records` or a `StoredTokens`.
    """
    score: bool = False
    """Whether it is a score, which is given the text and may be a group of columns."""
    passing: bool = True
    """Whether ingest can make it, if it needs the records."""


KINDS = {
    "field": Kind(1, "records", "columns", "signals.field:prepare"),
    "expression": Kind(3, "records", "columns", "signals.expression:prepare"),
    "heuristics": Kind(1, "records", "columns", "signals.quality:prepare", score=True),
    "side": Kind(1, "records", "columns", "signals.sides:prepare", score=True),
    "rows": Kind(1, "records", "columns", "signals.sides:prepare", score=True, passing=False),
    "function": Kind(1, "records", "columns", "signals.function:prepare", True, passing=False),
    "signature": Kind(5, "tokens", "signatures", "stages.dedup.signatures:prepare"),
    "leaks": Kind(4, "tokens", "matches", "stages.annotate.decontamination.leaks:prepare"),
}


def signal_of(
    kind: str, settings: object, fields: Iterable[str] = (), sides: Iterable[str] = ()
) -> Signal:
    encoded = msgspec.json.encode(settings).decode()
    return Signal(kind, KINDS[kind].version, encoded, (*fields,), (*sides,))


def prepare(store: Store, signal: Signal) -> "Callable[[Any], Column]":
    function = resolve_name(f"corpusops.{KINDS[signal.kind].prepare}")
    return function(store, signal.settings)  # type: ignore[no-any-return]


def needs_records(signal: Signal) -> bool:
    return KINDS[signal.kind].needs == "records"


def fields_read(signals: Iterable[Signal]) -> list[str]:
    return list(dict.fromkeys(field for signal in signals for field in signal.fields))
