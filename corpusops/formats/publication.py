"""The replaceable records around versions: where one came from, and the names that point at it."""

import datetime
from collections.abc import Iterable
from functools import cached_property

import msgspec
from msgspec import Struct, field

from corpusops.errors import DatasetError, counted
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Format
from corpusops.storage.base import Entry

LOST_RECIPE = msgspec.Raw(b"null")
"""What a repair records where it can find no recipe that fits the version."""


class Shard(Struct, frozen=True, gc=False, omit_defaults=True):
    """One input file, as it was when its source was listed."""

    source: str
    name: str
    format: Format
    entry: Entry
    day: datetime.date | None = None
    """The day that a dated source found it under."""
    undivided: bool = False
    """Whether a Parquet row group stays in one segment however large, as in the first release."""
    by_text: bool = False
    """Whether a conversation's split goes by its whole text, as in the second release."""


class Origins(Struct, frozen=True, omit_defaults=True):
    """The input of the last build that gave a version."""

    shards: list[Shard]
    keys: list[str]
    """The key of each shard's checkpoints."""
    jobs: list[str] = []
    """The paths of the cached jobs' results that it used."""


class WithRecipe(Struct, frozen=True, dict=True):
    """A record keeps its recipe as opaque JSON, so it opens whatever keys recipes have by then."""

    recipe_json: msgspec.Raw = field(name="recipe")

    @cached_property
    def recipe(self) -> Recipe:
        if self.recipe_json == LOST_RECIPE:
            raise DatasetError("The record of this version's recipe was lost.")
        try:
            return msgspec.json.decode(self.recipe_json, type=Recipe)
        except ValueError as error:
            raise DatasetError(
                f"This corpusops cannot follow the stored recipe: {error}. Upgrade corpusops."
            ) from error


def recipe_json(recipe: Recipe) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(recipe))


class Publication(WithRecipe, frozen=True, omit_defaults=True):
    """When and from what a version was built. Its `Origins` lie in a file of their own."""

    published_at: datetime.datetime
    """When the version first appeared."""
    trial: bool
    """Whether only runs that overrode the recipe have given this version."""
    tokenizers_version: str
    turn: int = 0
    """The number that the next move of `latest` had then. No wrong clock can upset this."""
    leaks: dict[str, int] = field(default_factory=dict)
    """For each split that a source fixes, how many train documents have one of its texts."""
    overrides: dict[str, str] = field(default_factory=dict)
    """What a trial set, by dotted key. The values are YAML."""
    written: WithRecipe | None = None
    """The recipe as its file had it, where a trial, `held_out` or `after` made another of it."""
    date: datetime.date | None = None
    """The day that a trial of a dated recipe read. Any other version's is in its moves or hold."""

    @property
    def order(self) -> tuple[int, datetime.datetime]:
        return self.turn, self.published_at


def leak_warnings(leaks: dict[str, int]) -> list[str]:
    return [
        f"Train has {counted(count, 'document')} whose text is also in {split}. "
        "`curate: {dedup: exact}` in the recipe drops them from train."
        for split, count in leaks.items()
    ]


class Pointer(Struct, frozen=True, omit_defaults=True):
    """What a name, `latest` or a date, stands for. A copy is kept as the record of each move."""

    version: str
    """Empty in the record of a date that `gc` dropped."""
    date: datetime.date | None
    planned_at: datetime.datetime
    """Of the last run that gave the version, or the time of its promotion."""
    moved_by: str
    """The id of the plan or command that made the last move."""
    cause: str = "build"
    """Or `accept`, `promote`, `rollback`, `repair` or `gc`."""
    number: int = 0
    """Counts up with each move of this name."""
    moved_at: datetime.datetime | None = None
    previous: str | None = None
    accepted: list[str] = []
    """The failed checks that the last move passed over."""
    dataset: str | None = None
    """The name of the recipe that this output belongs to."""
    refused: list[str] = []
    """The versions that were rolled back from. Only `promote` points a name at them again."""
    promoted: list[str] = []
    """The versions promoted since a build last moved this name, which runs are to export."""

    @property
    def by_hand(self) -> bool:
        return self.cause in ("promote", "rollback")


class Tag(Struct, frozen=True):
    version: str


def refused(pointers: Iterable[Pointer | None]) -> set[str]:
    """The versions that any of these names was rolled back from."""
    return {version for pointer in pointers if pointer for version in pointer.refused}


class Failure(Struct, frozen=True):
    """One check that one source failed."""

    check: str
    """Its key under the recipe's `checks`."""
    source: str
    found: float
    limit: float
    sentence: str
    """What is wrong, with the figures that were compared."""
    shards: list[str] = []
    """For `max_shrink`, those that went or changed. For `max_empty`, those that are too empty."""


class Hold(Struct, frozen=True):
    """Why a version that is stored whole has no name."""

    version: str
    plan: str
    held_at: datetime.datetime
    date: datetime.date | None
    dated: bool
    """Whether the date decided what was read."""
    latest: str | None
    """The version that stayed `latest`."""
    failures: list[Failure]
    planned_at: datetime.datetime | None = None
    superseded_by: str | None = None
    """The version that a later run published in its place, which ended the hold."""

    @property
    def name(self) -> str:
        """The name that it waits for."""
        return str(self.date) if self.dated else "latest"
