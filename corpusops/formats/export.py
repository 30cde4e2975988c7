"""The records in an export's folder. They hold no location, so the folder may be moved."""

from msgspec import Struct

from corpusops.formats.version import digest
from corpusops.recipe.model import ExportFormat

PLAN = "plan.json"
"""Written first: how the splits are cut into parts."""
CHECKED = "checked.json"
"""There until the export is complete: the state of the dataset's files when they were checked."""
COMPLETE = "complete.json"
"""Written last: every file of the export, with its size."""

FILE_BYTES = 2**30


class ExportRequest(Struct, frozen=True, omit_defaults=True):
    """Everything that decides an export's content."""

    version: str
    format: ExportFormat
    splits: list[str]
    file_bytes: int
    shuffle: int | None
    layout: int
    mask: bool = False
    """Whether it says which tokens carry loss."""

    @property
    def folder(self) -> str:
        """Trainers cache by path, and datasets by the folder's own name, so it covers them all."""
        return f"{self.version}-{self.format}-{digest(self)[:8]}"


class Part(Struct, frozen=True, gc=False):
    """Rows [start, stop) of a split in the export's order: blocks for Parquet, else documents."""

    split: str
    number: int
    start: int
    stop: int
    tokens: int

    @property
    def stem(self) -> str:
        """Its files' path without their endings."""
        return f"{self.split}/part-{self.number:05}"


class ExportPlan(Struct, frozen=True):
    request: ExportRequest
    parts: list[Part]
    """Every part holds a token, so a split with none has no part."""

    @property
    def splits(self) -> dict[str, list[Part]]:
        """The parts of each split that has any."""
        found: dict[str, list[Part]] = {}
        for part in self.parts:
            found.setdefault(part.split, []).append(part)
        return found


class Complete(Struct, frozen=True):
    request: ExportRequest
    files: dict[str, int]
