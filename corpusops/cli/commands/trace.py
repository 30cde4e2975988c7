"""`corpusops trace`."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from corpusops.cli.options import DATASET_HELP, FROM_0, FROM_1, json_result
from corpusops.cli.output import one_line, say
from corpusops.errors import UsageError, counted

if TYPE_CHECKING:
    from corpusops.reader.loader.loader import Loader
    from corpusops.reader.loader.tracing import Seen


@click.command()
@click.argument("dataset", required=False, help=DATASET_HELP)
@click.option("--split", metavar="NAME", help="A split or expression. Default: train.")
@click.option("--block", type=int, metavar="N", help="A block's number, from 0.")
@click.option(
    "--step", metavar="N[:M]", help="A Loader's step, from 0, or the steps from N up to M."
)
@click.option("--batch-size", type=FROM_1, metavar="N", help="Its global batch size.")
@click.option("--seed", type=FROM_0, metavar="N", help="Its seed. Default: 0.")
@click.option(
    "--cursor",
    type=Path,
    metavar="FILE",
    help="Its state_dict() as JSON, which names the data, seed and batch size.",
)
@json_result
def trace(
    dataset: str | None,
    split: str | None,
    block: int | None,
    step: str | None,
    batch_size: int | None,
    seed: int | None,
    cursor: Path | None,
) -> object:
    """List the documents of a block, or of training steps, with their place and text."""
    import numpy as np

    from corpusops.reader.dataset import load
    from corpusops.reader.loader.loader import Loader
    from corpusops.reader.loader.tracing import seen_in

    if block is not None and dataset and (step, batch_size, seed, cursor) == (None,) * 4:
        seen = seen_in(
            [load(dataset)[split or "train"]], np.array([0]), np.array([block]), [(None, 0)]
        )
    elif step is not None and dataset and batch_size and (block, cursor) == (None, None):
        seen = Loader(load(dataset)[split or "train"], batch_size, seed or 0, 0, 1).trace(
            _steps(step)
        )
    elif step is not None and cursor and (block, split, batch_size, seed) == (None,) * 4:
        seen = _loader_at(cursor, dataset).trace(_steps(step))
    else:
        raise UsageError(
            "Say what to trace in one of these ways:\n"
            "  corpusops trace DATASET [--split S] --block N\n"
            "  corpusops trace DATASET [--split S] --step N[:M] --batch-size B [--seed K]\n"
            "  corpusops trace [DATASET] --cursor FILE --step N[:M]"
        )
    _print(seen, steps=":" in (step or ""))
    return seen


def _steps(text: str) -> int | slice:
    if not (match := re.fullmatch(r"(\d{1,40})(?::(\d{1,40}))?", text)):
        raise UsageError(
            f"--step takes a step such as 1200 or a range such as 1200:1210, not {text!r}."
        )
    return slice(int(match[1]), int(match[2])) if match[2] else int(match[1])


def _loader_at(path: Path, moved: str | None) -> "Loader":
    """The Loader that saved a cursor. `moved` is where its dataset lies now."""
    from corpusops.reader.dataset import load
    from corpusops.reader.loader.cursor import read_cursor
    from corpusops.reader.loader.loader import Loader

    try:
        state = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(
            f"Cannot read {path} as a cursor: {error}. Save one with "
            "json.dump(loader.state_dict(), file)."
        ) from None
    cursor = read_cursor(state)
    if moved and len(cursor.datasets) > 1:
        raise UsageError(f"{path} is a mixture's, and names its datasets. Leave out DATASET.")
    parts = [
        (load(moved or one.location, one.version)[one.split], one.weight) for one in cursor.datasets
    ]
    loader = Loader(
        parts, cursor.batch_size, cursor.seed, 0, 1, shuffle=cursor.shuffle, epochs=cursor.epochs
    )
    loader.load_state_dict(state)
    return loader


def _print(seen: "list[Seen]", steps: bool) -> None:
    for one in seen:
        if one.start == 0:
            row = f"Step {one.step}, row {one.row}" if steps else f"Row {one.row}"
            title = "Block" if one.step is None else f"{row}: block"
            say(f"{title} {one.block} of {one.dataset}\n")
        name = "" if one.id is None else f", id {one.id}"
        origin = f"{one.source}/{one.shard}, line {one.line}, offset {one.offset}{name}"
        share = f"{one.stop - one.start:,} of its {counted(one.num_tokens, 'token')}"
        texts = [("|", one.text)]
        if one.passages is not None:
            learnt = sum(some.stop - some.start for some in one.passages if some.loss)
            share += f"; {learnt:,} carry loss, marked +"
            texts = [("+" if some.loss else "|", some.text) for some in one.passages]
        say(one_line(f"[{one.start}:{one.stop}] {origin} ({share})"))
        counts = {"copies": one.copies} if one.copies > 1 else {}
        counts |= {"duplicates": one.duplicates} if one.duplicates else {}
        for column, value in (counts | one.columns).items():
            if value is not None:
                say(one_line(f"  {column}: {value}"))
        # Each line of the text is set in, so that none can pass for one of ours.
        lines = ((mark, line) for mark, text in texts for line in (text or "").split("\n"))
        say("".join(f"  {mark} {line}\n" for mark, line in lines))
