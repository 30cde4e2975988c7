"""A Loader's saved position, and the check that it is used on the data that it was saved on."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from corpusops.errors import UsageError, first_few
from corpusops.reader.loader.mixture import Mixture

Count = Annotated[int, Meta(ge=0, le=2**62)]


class CursorDataset(Struct, frozen=True):
    location: str
    """Only for messages and for `corpusops trace`: a copy elsewhere resumes just as well."""
    version: str
    split: str
    weight: float


class Cursor(Struct, frozen=True):
    step: Count
    sample: Count
    """How many rows all ranks together have been given, a last batch's padding included."""
    batch_size: Annotated[int, Meta(ge=1)]
    since: Count
    """The step from which each one has taken `batch_size` samples."""
    seed: int
    shuffle: bool
    epochs: int | None
    """A job may resume with more."""
    datasets: Annotated[list[CursorDataset], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if not 0 <= (self.step - self.since) * self.batch_size <= self.sample:
            raise ValueError("its `step` and `sample` disagree")


def datasets_of(mixture: Mixture) -> list[CursorDataset]:
    return [
        CursorDataset(one.dataset.store.root, one.dataset.version, one.expression, weight)
        for one, weight in zip(mixture.members, mixture.weights, strict=True)
    ]


def read_cursor(state: Mapping[str, Any]) -> Cursor:
    try:
        return msgspec.convert(state, Cursor)
    except msgspec.ValidationError as error:
        raise UsageError(f"This is not what a Loader's state_dict() returns: {error}.") from None


def check_cursor(cursor: Cursor, mixture: Mixture) -> None:
    """Refuse a cursor whose samples are not this mixture's."""
    saved, own = _describe(cursor.datasets), _describe(datasets_of(mixture))
    if saved != own:
        lines = [
            f"corpusops.load({one.location!r}, version={one.version!r})[{one.split!r}]"
            + f"  # weight {one.weight!r}" * (len(cursor.datasets) > 1)
            for one in cursor.datasets
        ]
        raise UsageError(
            f"The cursor was saved on {saved}, and this Loader reads {own}. "
            f"To resume, open:{first_few(lines, len(lines))}"
        )
    if (cursor.seed, cursor.shuffle) != (mixture.seed, mixture.shuffle):
        raise UsageError(
            f"The cursor was saved in another order than seed={mixture.seed}, "
            f"shuffle={mixture.shuffle} gives. To resume, make the Loader with "
            f"seed={cursor.seed}, shuffle={cursor.shuffle}."
        )


def _describe(datasets: list[CursorDataset]) -> str:
    return " with ".join(
        f"{one.split} of version {one.version}" + f" (weight {one.weight!r})" * (len(datasets) > 1)
        for one in datasets
    )
