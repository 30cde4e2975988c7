"""The reference to a data file."""

from msgspec import Struct


class File(Struct, frozen=True, gc=False):
    """An immutable file, named by its content. `path` is relative to the output."""

    path: str
    sha256: str
    size: int
