"""Keeping to one state of a place that has revisions, for as long as a plan takes to make."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from corpusops.storage.process import PerProcess

T = TypeVar("T")

_current: ContextVar[Callable[..., Any] | None] = ContextVar("snapshot", default=None)


@contextmanager
def one_snapshot() -> Iterator[None]:
    """Inside it, each revision is looked up once. An inner one changes nothing."""
    token = _current.set(_current.get() or PerProcess(lambda make, *key: make(*key)))
    try:
        yield
    finally:
        _current.reset(token)


def in_snapshot(make: Callable[..., T], *key: Hashable) -> T:
    """`make(*key)`, or what that gave earlier in the same snapshot."""
    remember = _current.get()
    return cast(T, remember(make, *key)) if remember else make(*key)
