"""What the export stage asks of a format. Each is one module."""

from collections.abc import Iterable, Set
from typing import BinaryIO, Protocol

from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.reader.dataset import Dataset
from corpusops.recipe.model import ExportFormat
from corpusops.stages.export import datatrove, jsonl, megatron, olmo, parquet
from corpusops.stages.export.rows import ExportRows
from corpusops.store.store import Store


class Layout(Protocol):
    @property
    def ENDINGS(self) -> tuple[str, ...]:
        """Those of one part's files."""

    @property
    def MASK_ENDINGS(self) -> tuple[str, ...] | None:
        """Those that a loss mask adds. None where the format cannot hold one."""

    @property
    def LAYOUT(self) -> int:
        """Raised when the same request would give other parts, which then get another folder."""

    def describe(self, store: Store, plan: ExportPlan, data: Dataset, stored: Set[str]) -> None:
        """Write the files beside the parts, where `stored` lacks them or they are out of date."""

    def write(self, rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
        """Fill each part's files. They are stored when the next part is asked for."""

    def configuration(self, location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
        """The lines to paste into the trainer's configuration."""


LAYOUTS: dict[ExportFormat, Layout] = {
    "megatron": megatron,
    "datatrove": datatrove,
    "olmo": olmo,
    "parquet": parquet,
    "jsonl": jsonl,
}
