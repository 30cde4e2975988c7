"""The arguments that several commands share."""

from typing import Annotated

import typer

RecipePath = Annotated[str, typer.Argument(metavar="RECIPE", help="The recipe's YAML file.")]
DATASET = typer.Argument(
    metavar="DATASET", help="An output location or a recipe, with an optional @version or @date."
)
DatasetName = Annotated[str, DATASET]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Workers = Annotated[int | None, typer.Option(min=1, help="How many workers tokenize at once.")]
Date = Annotated[
    str | None, typer.Option(metavar="YYYY-MM-DD", help="The day to build. Default: yesterday.")
]
Accept = Annotated[bool, typer.Option("--accept", help="Publish even if a check fails.")]
Redo = Annotated[bool, typer.Option("--redo", help="Do all work again, whatever is stored.")]
