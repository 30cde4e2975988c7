"""Numbers and times as a page writes them."""

import datetime
from collections.abc import Callable, Sequence

from corpusops.errors import counted


def whole(number: int) -> str:
    return f"{number:,}"


def signed(number: int) -> str:
    return f"{number:+,}".replace("-", "−") if number else "0"


def short(number: float) -> str:
    return whole(round(number)) if number < 10_000 else _scaled(number, ("", "K", "M", "B", "T"))


def size(number: float) -> str:
    return _scaled(number, (" B", " kB", " MB", " GB", " TB", " PB"))


def percent(part: float, of: float = 1) -> str:
    """Only nothing is 0%, and only everything is 100%."""
    share = part / of if of else 0
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 0), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def moment(time: datetime.datetime) -> str:
    return f"{time.astimezone(datetime.UTC):%Y-%m-%d %H:%M} UTC"


def apart(pair: Sequence[object]) -> list[str]:
    """Values before and after, with as many digits as it takes to tell them apart."""
    for digits in range(4, 18):
        texts = [_value(one, digits) for one in pair]
        rounded = (
            type(one) is float and text.isdigit() and one % 1
            for one, text in zip(pair, texts, strict=True)
        )
        if len(set(texts)) == len(texts) and not any(rounded):
            break
    return texts


def spelled(value: object) -> str:
    """A column's value. One of 32 bits has no more digits than it was stored with."""
    # Not at the top, as the command line must set numpy's threads before it is loaded.
    import numpy as np

    if type(value) is float and abs(value) < 1e6 and float(np.float32(value)) == value:
        return str(np.float32(value))
    return "null" if value is None else str(value)


def _value(value: object, digits: int) -> str:
    if type(value) is float:
        return f"{value:.{digits}g}"
    return "–" if value is None else whole(value) if type(value) is int else str(value)


def _scaled(number: float, units: Sequence[str]) -> str:
    """To three digits."""
    power, number = 0, float(f"{number:.3g}")
    while number >= 1000 and power < len(units) - 1:
        number, power = number / 1000, power + 1
    return f"{number:g}{units[power]}"


_ALL = whole, counted, signed, short, size, percent, duration, moment, apart, spelled
FILTERS: dict[str, Callable[..., object]] = {one.__name__: one for one in _ALL}
