"""The replaceable records around versions: where one came from, and the names that point at it."""

import datetime

from msgspec import Struct

from corpusops.recipe.model import Format, Recipe
from corpusops.storage.base import Entry


class Shard(Struct, frozen=True, gc=False):
    """One input file, as it was when its source was listed."""

    source: str
    name: str
    format: Format
    entry: Entry


class Origins(Struct, frozen=True):
    """The input of the last build that gave a version."""

    shards: list[Shard]
    keys: list[str]
    """The key of each shard's checkpoints."""


class Publication(Struct, frozen=True):
    """When and from what a version was built. Its `Origins` lie in a file of their own."""

    published_at: datetime.datetime
    """When the version first appeared."""
    trial: bool
    """Whether only runs that overrode the recipe have given this version."""
    recipe: Recipe
    tokenizers_version: str


class Pointer(Struct, frozen=True):
    """What `latest`, or a date, stands for."""

    version: str
    date: datetime.date | None
    planned_at: datetime.datetime
    moved_by: str
    """The plan that last changed `version`."""
