"""The `corpusops` program: its commands, and how it ends on a user's mistake."""

import atexit
import gc
import io
import os
import pkgutil
import signal
import sys

import typer

from corpusops.cli import commands
from corpusops.errors import CorpusOpsError, printable


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="Turn raw text shards into token datasets for language models.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        command = pkgutil.resolve_name(f"{commands.__name__}.{name}:{name}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)
    return app


def main() -> None:
    # Nothing here multiplies matrices, and starting a thread for each core takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, so collecting often, or at the exit, is waste.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Corpus text may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        make_app()(prog_name="corpusops")
    except CorpusOpsError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
