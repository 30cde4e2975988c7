"""The arguments and options that several commands share."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial, wraps

import click

from corpusops.cli.output import print_json

FROM_0, FROM_1 = click.IntRange(min=0), click.IntRange(min=1)

flag = partial(click.option, is_flag=True)

DATASET_HELP = "An output location or a recipe, with an optional @version, @tag or @date."
DATASET = click.argument("dataset", help=DATASET_HELP)
RECIPE = click.argument("recipe", help="The recipe's YAML file.")
JSON = flag("--json", "as_json", help="Print JSON alone on standard output.")
WORKERS = click.option("--workers", type=FROM_1, metavar="N", help="How many tokenize at once.")
DATE = click.option("--date", metavar="YYYY-MM-DD", help="The day to build. Default: yesterday.")
ACCEPT = flag("--accept", help="Publish even if a check fails.")
REDO = flag("--redo", help="Do all work again, whatever is stored.")


def json_result(command: Callable[..., object]) -> Callable[..., None]:
    """Adds --json, which prints what the command returns in place of what it says."""

    @JSON
    @wraps(command)
    def run(as_json: bool, **arguments: object) -> None:
        with redirect_stdout(io.StringIO() if as_json else sys.stdout):
            result = command(**arguments)
        if as_json:
            print_json(result)

    return run


def building(command: Callable[..., object]) -> Callable[..., None]:
    """What `build` and `airflow run` both take."""
    return RECIPE(WORKERS(DATE(REDO(ACCEPT(json_result(command))))))
