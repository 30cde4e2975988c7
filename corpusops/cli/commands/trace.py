"""`corpusops trace`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corpusops.cli.options import Json
from corpusops.cli.output import print_json, say
from corpusops.errors import UsageError

if TYPE_CHECKING:
    from corpusops.reader.loader.loader import Loader
    from corpusops.reader.loader.tracing import Seen


def trace(
    dataset: Annotated[
        str | None,
        typer.Argument(
            metavar="DATASET",
            help="An output location or a recipe, with an optional @version or @date.",
        ),
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="A split or expression. Default: train.")
    ] = None,
    block: Annotated[int | None, typer.Option(help="A block's number, from 0.")] = None,
    step: Annotated[int | None, typer.Option(min=0, help="A Loader's step, from 0.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Its global batch size.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Its seed. Default: 0.")] = None,
    cursor: Annotated[
        Path | None,
        typer.Option(help="Its state_dict() as JSON, which names the data, seed and batch size."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the documents of a block, or of a training step, with their place and text."""
    import numpy as np

    from corpusops.reader.dataset import load
    from corpusops.reader.loader.loader import Loader
    from corpusops.reader.loader.tracing import seen_in

    if block is not None and dataset and (step, batch_size, seed, cursor) == (None,) * 4:
        seen = seen_in([load(dataset)[split or "train"]], np.array([0]), np.array([block]))
    elif step is not None and dataset and batch_size and (block, cursor) == (None, None):
        seen = Loader(load(dataset)[split or "train"], batch_size, seed or 0, 0, 1).trace(step)
    elif step is not None and cursor and (block, split, batch_size, seed) == (None,) * 4:
        seen = _loader_at(cursor, dataset).trace(step)
    else:
        raise UsageError(
            "Say what to trace in one of these ways:\n"
            "  corpusops trace DATASET [--split S] --block N\n"
            "  corpusops trace DATASET [--split S] --step N --batch-size B [--seed K]\n"
            "  corpusops trace [DATASET] --cursor FILE --step N"
        )
    if as_json:
        print_json(seen)
    else:
        _print(seen, rows=step is not None)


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


def _print(seen: "list[Seen]", rows: bool) -> None:
    for one in seen:
        if one.start == 0:
            say(f"{f'Row {one.row}: block' if rows else 'Block'} {one.block} of {one.dataset}\n")
        name = "" if one.id is None else f", id {one.id}"
        place = f"{one.source}/{one.shard}, line {one.line}, offset {one.offset}{name}"
        count = one.stop - one.start
        share = f"{count:,} of its {one.num_tokens:,} tokens"
        say(f"[{one.start}:{one.stop}] {place} ({share})".replace("\n", "\\n"))
        # Each line of the text is set in, so that none can pass for one of ours.
        say("".join(f"  | {line}\n" for line in (one.text or "").split("\n")))
