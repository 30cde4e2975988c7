"""What the export stage asks of a format. Each is one module."""

from collections.abc import Iterable
from typing import BinaryIO, Protocol

from corpusops.formats.export import ExportPlan, Part
from corpusops.formats.version import Manifest
from corpusops.recipe.model import ExportFormat
from corpusops.stages.export import datatrove, megatron, olmo, parquet
from corpusops.stages.export.rows import ExportRows


class Layout(Protocol):
    """A layout imports pyarrow only to write, so that finding an export complete is quick."""

    @property
    def ENDINGS(self) -> tuple[str, ...]:
        """Those of one part's files."""

    def write(self, rows: ExportRows, parts: Iterable[tuple[Part, list[BinaryIO]]]) -> None:
        """Fill each part's files. They are stored when the next part is asked for."""

    def configuration(self, location: str, plan: ExportPlan, manifest: Manifest) -> list[str]:
        """The lines to paste into the trainer's configuration."""


LAYOUTS: dict[ExportFormat, Layout] = {
    "megatron": megatron,
    "datatrove": datatrove,
    "olmo": olmo,
    "parquet": parquet,
}
