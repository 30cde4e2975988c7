"""The `corpusops` program: its commands, and how it ends on a user's mistake."""

import gc
import io
import os
import signal
import sys

import click

from corpusops.cli.commands import (
    airflow,
    documents,
    erase,
    export,
    history,
    making,
    show,
    trace,
    upkeep,
)
from corpusops.errors import CorpusOpsError, printable


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # click would exit with 1, as for a mistake.
            sys.exit(128 + signal.SIGINT)


app = _Commands(
    help="Turn raw text shards into token datasets for language models.",
    commands=[
        making.init,
        making.vocab,
        making.plan,
        making.build,
        airflow.airflow,
        export.export,
        show.show,
        show.report,
        trace.trace,
        documents.sql,
        documents.find,
        history.versions,
        history.diff,
        history.tag,
        history.promote,
        history.rename,
        upkeep.verify,
        upkeep.gc,
        erase.erase,
    ],
)
click.version_option(package_name="corpusops", message="%(prog)s %(version)s")(app)


def main() -> None:
    # Nothing here multiplies matrices, and starting a thread for each core takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, so collecting often is waste.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Corpus text may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="corpusops")
    except CorpusOpsError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
    finally:
        # Or Python would search all of numba and pandas for garbage before it ends.
        gc.freeze()
