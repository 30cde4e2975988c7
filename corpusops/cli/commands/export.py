"""`corpusops export`."""

import re
from fractions import Fraction

import click

from corpusops.cli.options import DATASET, FROM_1, json_result
from corpusops.errors import UsageError


@click.command()
@DATASET
@click.option(
    "--format", required=True, metavar="NAME", help="megatron, datatrove, olmo, parquet or jsonl."
)
@click.option(
    "--to",
    required=True,
    metavar="PLACE",
    help="A folder, gs:// or s3:// prefix. Each export gets a folder in it.",
)
@click.option(
    "--split",
    multiple=True,
    metavar="NAME",
    help="A split to export; may be repeated. Default: all.",
)
@click.option(
    "--file-size",
    metavar="SIZE",
    help="Bytes of ids in a file, as 500MB. Default: 1GiB, and 64MiB for jsonl.",
)
@click.option(
    "--shuffle",
    type=int,
    metavar="SEED",
    help="Shuffle each split's documents; for parquet, blocks.",
)
@click.option("--workers", type=FROM_1, metavar="N", help="How many write at once.")
@json_result
def export(
    dataset: str,
    format: str,
    to: str,
    split: tuple[str, ...],
    file_size: str | None,
    shuffle: int | None,
    workers: int | None,
) -> object:
    """Write a version in the files that a trainer reads, or as text. Run it again to resume."""
    from corpusops.cli.exporting import print_export, run_exports
    from corpusops.stages.export.stage import Exports
    from corpusops.stages.export.steps import plan_export
    from corpusops.storage.cores import available_cores

    size = None if file_size is None else parse_size(file_size)
    planned = plan_export(dataset, format, to, splits=split, file_bytes=size, shuffle=shuffle)
    (result,) = run_exports(Exports([planned], workers or available_cores()))
    print_export(result)
    return result


def parse_size(text: str) -> int:
    """Bytes. kB to TB are powers of 1000, and KiB to TiB of 1024."""
    match = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?) ?(?:([kmgt])(i?))?b?", text.lower())
    if not match:
        raise UsageError(f"{text!r} is not a size. Write it as 500MB, 2GiB or a number of bytes.")
    number, prefix, binary = match.groups()
    return int(Fraction(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
