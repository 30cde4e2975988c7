"""Split expressions such as `train[:10%]+validation`, and dividing what they select."""

import itertools
import math
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corpusops.errors import UsageError, nearest
from corpusops.formats.arrays import Ints

_BOUND = r"\s*(-?\d(?:_?\d){0,29}%?)?\s*"
_TERM = re.compile(rf"\s*(\w+)(?:\[{_BOUND}:{_BOUND}\])?(?:\((\w*)\))?\s*")
_ROUNDINGS = ("closest", "pct1_dropremainder")


class Range(NamedTuple):
    """Examples [start, stop) of a split."""

    split: str
    start: int
    stop: int


def parse(expression: str, lengths: Mapping[str, int]) -> list[Range]:
    """One range for each term, given each split's number of examples."""
    if not isinstance(expression, str):
        raise UsageError(f"Expected a split such as 'train' or 'train[:10%]', not {expression!r}.")
    ranges = [one for term in expression.split("+") for one in _term(term, lengths)]
    filled = sorted(one for one in ranges if one.stop > one.start)
    for one, other in itertools.pairwise(filled):
        if one.split == other.split and other.start < one.stop:
            raise UsageError(
                f"{expression!r} takes examples {other.start} to {min(one.stop, other.stop)} of "
                f"{one.split} twice. Add only slices that do not overlap; to repeat data, give "
                "it a weight in a Loader."
            )
    return ranges


def spell(ranges: Sequence[Range], lengths: Mapping[str, int]) -> str:
    """An expression for these examples, which is the same however they were selected."""
    merged: list[Range] = []
    for one in (one for one in ranges if one.stop > one.start):
        if merged and (merged[-1].split, merged[-1].stop) == (one.split, one.start):
            one = one._replace(start=merged.pop().start)
        merged.append(one)
    return "+".join(
        split if (start, stop) == (0, lengths[split]) else f"{split}[{start}:{stop}]"
        for split, start, stop in merged or ranges[:1]
    )


def narrow(ranges: Sequence[Range], start: int, stop: int) -> list[Range]:
    """Examples [start, stop) of the ranges laid end to end."""
    found, passed = [], 0
    for split, first, last in ranges:
        low, high = max(start - passed, 0), min(stop - passed, last - first)
        if high > low:
            found.append(Range(split, first + low, first + high))
        passed += last - first
    return found or [ranges[0]._replace(stop=ranges[0].start)]


def shares(total: int, weights: Sequence[float]) -> list[tuple[int, int]]:
    """[0, total) in consecutive parts, each less than one example from its exact share."""
    check_weights(weights)
    sums = [Fraction(0), *itertools.accumulate(Fraction(str(one)) for one in weights)]
    half = Fraction(1, 2)
    return list(itertools.pairwise(math.floor(total * one / sums[-1] + half) for one in sums))


def check_split(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise UsageError(f"There is no split {name!r}. {nearest(str(name), known)}")


def check_weights(weights: Sequence[object]) -> None:
    numbers = all(isinstance(one, Real) and 0 <= float(one) < math.inf for one in weights)
    if not numbers or not any(weights):
        raise UsageError(f"Weights are numbers, 0 or more and not all 0. Got {list(weights)}.")


def percent_range(total: int, percent: slice) -> tuple[int, int]:
    """What `[a%:b%]` selects of `total` examples."""
    if not isinstance(percent, slice) or percent.step is not None:
        raise UsageError(f"`percent` is a slice such as slice(10, 20), not {percent!r}.")
    start, stop = (
        None if one is None else _percent(one, total) for one in (percent.start, percent.stop)
    )
    return _clip(start, stop, total)


def at_least(least: int, name: str, value: int) -> int:
    """An argument that has to be a whole number."""
    if not hasattr(value, "__index__") or value < least:
        raise UsageError(f"`{name}` must be a whole number, {least} or more. Got {value!r}.")
    return operator.index(value)


class NoSuchExample(UsageError, IndexError):
    """A block or document number past the end."""


def checked(numbers: ArrayLike, length: int, what: str, where: str) -> Ints:
    """Numbers below `length` as an array. Negative ones count from the end."""
    array = np.asarray(numbers)
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iuO"):
        raise UsageError(f"A {what} is named by a whole number, and several by a list of them.")
    if len(wrong := array[(array < -length) | (array >= length)]):
        raise NoSuchExample(
            f"There is no {what} {wrong[0]}: {where} has {length:,}, numbered from 0."
        )
    return array.astype(np.int64) % max(length, 1)


def _term(term: str, lengths: Mapping[str, int]) -> list[Range]:
    if not (match := _TERM.fullmatch(term)):
        raise UsageError(
            f"{term.strip()!r} is not a split or a slice of one. Write train, train[100:200], "
            "train[:10%] with a whole percent, or a sum such as train[-500:]+validation."
        )
    name, *bounds, rounding = match.groups()
    if name != "all":
        check_split(name, lengths)
    if rounding not in (None, *_ROUNDINGS):
        raise UsageError(f"There is no rounding {rounding!r}. {nearest(rounding, _ROUNDINGS)}")
    if len({bound.endswith("%") for bound in bounds if bound}) > 1:
        raise UsageError(f"{term.strip()!r} mixes a count and a percent. Use one at both ends.")
    if rounding and not any(bound and bound.endswith("%") for bound in bounds):
        raise UsageError(f"{term.strip()!r} has a rounding, which only a slice by percent takes.")
    whole = [Range(one, 0, length) for one, length in lengths.items() if name in (one, "all")]
    if not any(bounds):
        return whole
    total = sum(one.stop for one in whole)
    if rounding == "pct1_dropremainder" and total < 100:
        raise UsageError(f"pct1_dropremainder needs 100 examples, and {name} has {total}.")
    start, stop = (_bound(bound, total, rounding) for bound in bounds)
    start, stop = _clip(start, stop, total)
    return narrow(whole, start, stop) if name == "all" else [Range(name, start, stop)]


def _bound(text: str | None, total: int, rounding: str | None) -> int | None:
    if text is None:
        return None
    if text.endswith("%"):
        return _percent(int(text[:-1]), total, rounding)
    return int(text) if int(text) >= 0 else total + int(text)


def _percent(percent: float, total: int, rounding: str | None = None) -> int:
    if not -100 <= percent <= 100:
        raise UsageError(f"A percent lies between -100 and 100. Got {percent}.")
    if rounding == "pct1_dropremainder":
        count = int(percent) * (total // 100)
    else:
        count = round(Fraction(str(percent)) * total / 100)
    return count if percent >= 0 else total + count


def _clip(start: int | None, stop: int | None, total: int) -> tuple[int, int]:
    start = min(max(start or 0, 0), total)
    return start, total if stop is None else min(max(stop, start), total)
