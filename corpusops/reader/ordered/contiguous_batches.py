"""Batches whose rows go on from step to step, for models with memory such as Transformer-XL."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from corpusops.errors import UsageError, counted
from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import Blocks
from corpusops.reader.expressions import Range, at_least, parse
from corpusops.reader.index.tokens import Tokens, join_in_order
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.ordered.boundaries import Marks, rule_named
from corpusops.reader.ranks import OwnRows
from corpusops.reader.shuffle import draws, key_of, shuffled
from corpusops.spans import edges_of, groups, overlaps, stretches
from corpusops.storage.concurrency import ahead

WINDOW_TOKENS = 2**20
"""Steps that follow each other are read together, about this many tokens at a time."""


class OrderedBatch(NamedTuple):
    """Arrays of shape (time, rows)."""

    data: Ints
    """Up to `context_length` earlier tokens, then the step's own."""
    target: Ints
    """The token after each of the step's own."""
    boundaries: Marks | None
    """Over `data`."""


class OrderedBatches:
    """The tokens in document order, cut into `batch_size` equal rows. The remainder is left out."""

    def __init__(
        self,
        data: VersionReader,
        split: str,
        batch_size: int,
        target_length: int,
        context_length: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        boundaries: str | None = None,
        *,
        roll: bool = False,
        shuffle: bool = False,
        seed: int = 0,
        start: int = 0,
    ) -> None:
        if not isinstance(roll, bool) or not isinstance(shuffle, bool):
            raise UsageError("`roll` and `shuffle` are True or False. Their seed is `seed`.")
        if data.masked:
            raise UsageError(
                f"{data.address} has a loss mask, which ordered batches cannot carry. Use a "
                "Loader, or build its chat sources with `loss: all`."
            )
        self._own = OwnRows(batch_size, rank, world_size)
        rows = np.array(self._own.rows)
        self._blocks = blocks = Blocks(data, parse(split, data.lengths))
        self._target = at_least(1, "target_length", target_length)
        self._context = at_least(0, "context_length", context_length)
        self._rule = None if boundaries is None else rule_named(boundaries, data)
        self._starts, stops = np.array([_positions(blocks, one) for one in blocks.ranges]).T
        self._edges = edges_of(stops - self._starts)
        self.row_length = int(self._edges[-1]) // batch_size
        if self.row_length < 2:
            raise UsageError(
                f"{blocks.expression} has {counted(int(self._edges[-1]), 'token')}, and each of "
                f"{counted(batch_size, 'row')} needs 2. Lower `batch_size`."
            )
        self._steps = range(at_least(0, "start", start), self.row_length - 1, self._target)
        self._rows = rows * self.row_length
        key = key_of(data.version, blocks.expression, at_least(0, "seed", seed))
        self._shifts = (draws(key, rows) % np.uint64(self.row_length)).astype(np.int64) * roll
        self._key = key_of(key, "steps") if shuffle else None

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[OrderedBatch]:
        self._own.check_worker(
            "`data.ordered`",
            "Loop over it in the main process, or make it in each worker, with a `rank` and "
            "`world_size` that give each worker rows of its own.",
        )
        remote, windows = self._blocks.dataset.remote, self._windows()
        read = ahead(self._read, windows, threads=4) if remote else map(self._read, windows)
        return itertools.chain.from_iterable(read)

    def _windows(self) -> Iterator[range]:
        steps = self._steps
        if self._key is None:
            count = max(WINDOW_TOKENS // (len(self._rows) * self._target), 1)
            yield from (steps[at : at + count] for at in range(0, len(steps), count))
        else:
            for numbers in stretches(0, len(steps), 1024):
                order = shuffled(self._key, len(steps), numbers).tolist()
                yield from (steps[at : at + 1] for at in order)

    def _read(self, steps: range) -> Iterator[OrderedBatch]:
        low = max(steps[0] - self._context, 0)
        high = min(steps[-1] + self._target + 1, self.row_length)
        tokens, marks = self._window(low, high)

        def batch(step: int) -> OrderedBatch:
            self._own.check_consumer()
            own = step - low
            span = slice(max(own - self._context, 0), min(own + self._target, len(tokens) - 1))
            return OrderedBatch(
                tokens[span].astype(np.int64, order="C"),
                tokens[own + 1 : span.stop + 1].astype(np.int64, order="C"),
                None if marks is None else marks[span].copy(),
            )

        return map(batch, steps)

    def _window(self, low: int, high: int) -> tuple[Tokens, Marks | None]:
        """Times [low, high) of every row. Marks are those of the row as it was before its roll."""
        length, rule = self.row_length, self._rule
        margin = rule.margin if rule else 0
        # A rolled row goes on at its own start, so a window is one stretch of it or two.
        laps = np.arange(3) * length
        row, _, starts, stops = overlaps(laps, self._shifts + low, self._shifts + high)
        wide = np.maximum(starts - margin, 0), np.minimum(stops + margin, length)
        read = self._tokens(self._rows[row] + wide[0], self._rows[row] + wide[1])
        parts = np.split(read, np.cumsum(wide[1] - wide[0])[:-1])
        kept = list(map(slice, starts - wide[0], stops - wide[0]))
        tokens = np.concatenate([part[own] for part, own in zip(parts, kept, strict=True)])
        if rule is None:
            return tokens.reshape(-1, high - low).T, None
        marked = map(rule.mark, parts, wide[0].tolist())
        marks = np.concatenate([part[own] for part, own in zip(marked, kept, strict=True)])
        return tokens.reshape(-1, high - low).T, marks.reshape(-1, high - low).T

    def _tokens(self, starts: Ints, stops: Ints) -> Tokens:
        _, terms, starts, stops = overlaps(self._edges, starts, stops)
        found = []
        for term, at in groups(terms):
            index = self._blocks.dataset.index(self._blocks.ranges[term].split)
            low, high = starts[at] + self._starts[term], stops[at] + self._starts[term]
            found.append((at, index.read(low, high, sweep=True)))
        return join_in_order(found, stops - starts)


def _positions(blocks: Blocks, chosen: Range) -> tuple[int, int]:
    """The stretch of its split that a range of blocks covers."""
    data = blocks.dataset
    index, count = data.index(chosen.split), data.lengths[chosen.split]
    if (chosen.start, chosen.stop) == (0, count):
        return 0, index.num_tokens
    if chosen.start == chosen.stop:
        return 0, 0
    if data.manifest.settings.mode == "best_fit":
        raise UsageError(
            f"{blocks.expression} is no stretch of text, as best_fit packs documents out of "
            "order. Name whole splits, or build with another `blocks.mode`."
        )

    def edge(block: int) -> int:
        # Separators go with the block before them, so that slices tile their split.
        if block in (0, count):
            return index.num_tokens if block else 0
        return int(index.pieces(np.array([block])).start[0])

    return edge(chosen.start), edge(chosen.stop)
