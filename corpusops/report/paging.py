"""Showing a long list a part at a time, so that a page's size does not grow with the dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class ListPart(Generic[T]):
    """Items [start, stop) of `total`. Parts are numbered from 1 to `last`."""

    rows: Sequence[T]
    number: int
    last: int
    start: int
    stop: int
    total: int


def part_of(items: Sequence[T], number: int, size: int) -> ListPart[T]:
    """A number past either end gives the part at that end, as a list may shrink under a link."""
    last = max(-(-len(items) // size), 1)
    number = min(max(number, 1), last)
    start, stop = (number - 1) * size, min(number * size, len(items))
    return ListPart(items[start:stop], number, last, start, stop, len(items))
