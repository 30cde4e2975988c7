"""`corpusops.Loader`: shuffled batches that resume exactly, on any number of ranks."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from corpusops.errors import UsageError
from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import BlockBatch
from corpusops.reader.expressions import NoSuchExample, at_least
from corpusops.reader.loader.cursor import Cursor, check_cursor, datasets_of, read_cursor
from corpusops.reader.loader.mixture import Data, Mixture
from corpusops.reader.loader.tracing import Seen, seen_in
from corpusops.reader.prefetch import ahead
from corpusops.reader.ranks import in_worker, own_rows
from corpusops.reader.spans import edges_of, spread

T = TypeVar("T")
TrainingBatch = dict[str, Ints]

IGNORED = -100
"""The label of padding, which torch's cross_entropy leaves out."""

# Small batches are read several at a time: on a disk to share numpy's set-up, and from a bucket
# to have enough requests in flight.
LOCAL_TOKENS = 2**20
REMOTE_BLOCKS = 64
_LAST_SAMPLE = 2**62


class Loader:
    """Yields this rank's rows of each global batch of `batch_size` blocks, from the cursor on.

    It never ends unless `epochs` is given. Then each block comes that many times, and the last
    batch is filled up with rows of padding, so that all ranks take the same number of steps.
    """

    def __init__(
        self,
        blocks: Data,
        batch_size: int,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        shuffle: bool = True,
        epochs: int | None = None,
    ) -> None:
        self.rows = own_rows(batch_size, rank, world_size)
        self.batch_size = int(batch_size)
        self.mixture = Mixture(blocks, at_least(0, "seed", seed), bool(shuffle))
        self.step = 0
        """The next step to be yielded."""
        self._epochs = None if epochs is None else at_least(1, "epochs", epochs)
        self._end = _count_samples(self.mixture, self._epochs)
        # The step from which this batch size and end hold, and its first sample.
        self._origin = (0, 0)
        self._exhausted = False
        # A worker that makes a Loader of its own, and gives it a rank, has shared the rows out.
        self._ranked_in = None if rank is None else os.getpid()

    def __len__(self) -> int:
        if self._epochs is None:
            raise TypeError("A Loader has no length unless it is given `epochs`.")
        return self._steps

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[TrainingBatch]:
        if in_worker() and self._ranked_in != os.getpid():
            raise UsageError(
                "In a DataLoader's workers, each copy of a Loader would give the same batches, and "
                "its cursor would never move. Loop over `loader.torch(num_workers=N)` instead."
            )
        return self.follow(self.batches)

    def torch(self, **options: Any) -> "TorchBatches":
        """The same batches as tensors, through a DataLoader that takes `options`."""
        from corpusops.reader.loader.torch_adapter import through_workers

        return TorchBatches(self, through_workers(self.batches, options))

    def state_dict(self) -> dict[str, Any]:
        """The cursor, which is the same on every rank. JSON can hold it."""
        mixture = self.mixture
        cursor = Cursor(
            step=self.step,
            sample=self._first_sample(self.step),
            batch_size=self.batch_size,
            since=self._origin[0],
            seed=mixture.seed,
            shuffle=mixture.shuffle,
            epochs=self._epochs,
            datasets=datasets_of(mixture),
        )
        return dict(msgspec.to_builtins(cursor))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a cursor. The ranks, workers, batch size and `epochs` may have changed."""
        cursor = read_cursor(state)
        check_cursor(cursor, self.mixture)
        sample, saved_end = cursor.sample, _count_samples(self.mixture, cursor.epochs)
        # A last batch had padding in place of blocks, which a longer run must not skip.
        if saved_end < self._end:
            sample = min(sample, saved_end)
        unbroken = (cursor.batch_size, cursor.sample) == (self.batch_size, sample)
        since = cursor.since if unbroken else cursor.step
        self._origin = since, sample - (cursor.step - since) * self.batch_size
        self.step, self._exhausted = cursor.step, False

    def trace(self, step: int, text: bool = True) -> list[Seen]:
        """The documents that all ranks together get at a step, row by row. The first step is 0."""
        if at_least(0, "step", step) < self._origin[0]:
            raise UsageError(
                f"`epochs` or the batch size changed at step {self._origin[0]}. To trace step "
                f"{step}, use a cursor from before that, with its batch size."
            )
        if step >= self._steps:
            raise NoSuchExample(f"There is no step {step}: the last is {self._steps - 1:,}.")
        first = self._first_sample(step)
        found = self.mixture.samples(np.arange(first, min(first + self.batch_size, self._end)))
        return seen_in(self.mixture.members, *found, text)

    def epochs_in(self, tokens: float) -> list[float]:
        """How many epochs of each dataset there are in this many tokens, padding included."""
        mixture = self.mixture
        samples = tokens / mixture.block_size / sum(mixture.weights)
        pairs = zip(mixture.members, mixture.weights, strict=True)
        return [samples * weight / len(member) if len(member) else 0.0 for member, weight in pairs]

    def follow(self, batches: Callable[[range], Iterable[T]]) -> Iterator[T]:
        """`batches(steps)` from the cursor on, moving the cursor past each one handed out."""
        if self._exhausted:
            self.step, self._origin, self._exhausted = 0, (0, 0), False
        while self.step < self._steps:
            for batch in batches(range(self.step, self._steps)):
                self.step += 1
                cursor, self._exhausted = (self.step, self._origin), self.step == self._steps
                yield batch
                # What was read ahead is of no use once someone else has moved the cursor.
                if cursor != (self.step, self._origin):
                    break
        self._exhausted = True

    def batches(self, steps: range) -> Iterator[TrainingBatch]:
        """This rank's batches at any steps. The cursor stays where it is."""
        remote = any(member.dataset.remote for member in self.mixture.members)
        blocks = REMOTE_BLOCKS if remote else min(LOCAL_TOKENS // self.mixture.block_size, 1024)
        count = max(blocks // len(self.rows), 1)
        rounds = (steps[at : at + count] for at in range(0, len(steps), count))
        return itertools.chain.from_iterable((ahead if remote else map)(self._read, rounds))

    @property
    def _steps(self) -> int:
        step, sample = self._origin
        return step + max(-((sample - self._end) // self.batch_size), 0)

    def _first_sample(self, step: int) -> int:
        return self._origin[1] + (step - self._origin[0]) * self.batch_size

    def _read(self, steps: range) -> Iterator[TrainingBatch]:
        firsts = np.array([self._first_sample(step) for step in steps])
        samples = np.add.outer(firsts, np.arange(self.rows.start, self.rows.stop)).ravel()
        blocks = self.mixture.read(samples[samples < self._end])
        sizes = np.zeros_like(samples)
        sizes[: len(blocks.sizes)] = blocks.sizes
        return _collate(blocks, sizes.reshape(len(steps), -1), self.mixture)


class TorchBatches:
    """The Loader's cursor counts the batches handed out here, not those that workers have ready."""

    def __init__(self, loader: Loader, batches: Callable[[range], Iterable[Any]]) -> None:
        self._loader, self._batches = loader, batches

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._loader.follow(self._batches)


def _count_samples(mixture: Mixture, epochs: int | None) -> int:
    if epochs is not None:
        if len(mixture.members) > 1:
            raise UsageError(
                "A mixture has no `epochs`, as its datasets end at different times. "
                "Stop after a number of steps, or give each dataset a Loader of its own."
            )
        return epochs * len(mixture.members[0])
    for blocks, weight in zip(mixture.members, mixture.weights, strict=True):
        if weight and not len(blocks):
            raise UsageError(
                f"{blocks.expression} of {blocks.dataset.address} has no blocks to draw from. "
                "`corpusops show` lists its splits."
            )
    return _LAST_SAMPLE


def _collate(blocks: BlockBatch, sizes: Ints, mixture: Mixture) -> Iterator[TrainingBatch]:
    """A batch for each row of `sizes`, made only when it is asked for."""
    assert blocks.lengths is not None
    width, starts = mixture.block_size, edges_of(blocks.lengths)
    edges = edges_of(sizes.sum(axis=1))
    firsts, places = starts.searchsorted(edges), np.arange(width, dtype=np.int32)
    for step, own in enumerate(sizes):
        tokens = blocks.tokens[edges[step] : edges[step + 1]]
        lengths = blocks.lengths[firsts[step] : firsts[step + 1]]
        # Three separate arrays make malloc hand memory back and fault it in again for each batch.
        batch = np.empty((3, len(own), width), np.int64)
        ids, labels, positions = batch
        if len(tokens) == ids.size:
            batch[:2] = tokens.reshape(ids.shape)
            heads = (edges_of(lengths)[:-1] % width).astype(np.int32).repeat(lengths)
            np.subtract(places, heads.reshape(ids.shape), out=positions)
        else:
            filled = places < own[:, None]
            ids[:], labels[:], positions[:] = mixture.pad, IGNORED, 0
            ids[filled] = labels[filled] = tokens
            positions[filled] = spread(np.zeros_like(lengths), lengths)
        yield {"input_ids": ids, "labels": labels, "position_ids": positions}
