"""The replaceable records around versions: where one came from, and the names that point at it."""

import datetime
from functools import cached_property

import msgspec
from msgspec import Struct, field

from corpusops.errors import DatasetError
from corpusops.recipe.model import Format, Recipe
from corpusops.storage.base import Entry


class Shard(Struct, frozen=True, gc=False, omit_defaults=True):
    """One input file, as it was when its source was listed."""

    source: str
    name: str
    format: Format
    entry: Entry
    day: datetime.date | None = None
    """The day that a dated source found it under."""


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
        try:
            return msgspec.json.decode(self.recipe_json, type=Recipe)
        except ValueError as error:
            raise DatasetError(
                f"This corpusops cannot follow the stored recipe: {error}. Upgrade corpusops."
            ) from error


def recipe_json(recipe: Recipe) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(recipe))


class Publication(WithRecipe, frozen=True):
    """When and from what a version was built. Its `Origins` lie in a file of their own."""

    published_at: datetime.datetime
    """When the version first appeared."""
    trial: bool
    """Whether only runs that overrode the recipe have given this version."""
    tokenizers_version: str


class Pointer(Struct, frozen=True):
    """What `latest`, or a date, stands for."""

    version: str
    date: datetime.date | None
    planned_at: datetime.datetime
    moved_by: str
    """The plan that last changed `version`."""
