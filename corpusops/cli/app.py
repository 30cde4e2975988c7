"""The `corpusops` program: its commands, and how it ends on a user's mistake."""

import atexit
import gc
import io
import os
import pkgutil
import signal
import sys

import click

from corpusops.cli import commands
from corpusops.errors import CorpusOpsError, printable


class _Commands(click.Group):
    """Each module of `commands` holds the command of its name. Only one that is used is loaded."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        # Loading all of them lets click suggest one for a misspelt name.
        for name in [cmd_name] if cmd_name in names else names:
            self.add_command(pkgutil.resolve_name(f"{commands.__name__}.{name}:{name}"))
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # click would exit with 1, as for a mistake.
            sys.exit(128 + signal.SIGINT)


app = _Commands(help="Turn raw text shards into token datasets for language models.")


def _free_nothing() -> None:
    """The system frees a process's memory at once, where Python takes long over a tokenizer."""
    kept = gc.get_objects()
    kept.append(kept)
    gc.freeze()


def main() -> None:
    # Nothing here multiplies matrices, and starting a thread for each core takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, so collecting often is waste.
    gc.set_threshold(100_000)
    atexit.register(_free_nothing)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Corpus text may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="corpusops")
    except CorpusOpsError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
