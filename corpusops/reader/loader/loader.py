"""`corpusops.Loader`: shuffled batches that resume exactly, on any number of ranks."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from corpusops.errors import UsageError, counted
from corpusops.formats.arrays import Ints
from corpusops.reader.expressions import NoSuchExample, at_least
from corpusops.reader.loader.collation import TrainingBatch, collate
from corpusops.reader.loader.cursor import Cursor, check_cursor, datasets_of, read_cursor
from corpusops.reader.loader.mixture import Data, Mixture
from corpusops.reader.loader.model_arguments import Layout
from corpusops.reader.loader.tracing import Seen, seen_in
from corpusops.reader.loader.trainer import TrainerRows
from corpusops.reader.ranks import OwnRows
from corpusops.spans import spread
from corpusops.storage.concurrency import ahead

T = TypeVar("T")

# Small batches are read several at a time: on a disk to share numpy's set-up, and from a bucket
# to have enough requests in flight.
LOCAL_TOKENS = 2**20
REMOTE_BLOCKS = 64
# On a disk, each further dataset has a set-up of its own, and needs blocks to share it.
MEMBER_BLOCKS = 128
MOST_TOKENS = 2**24
MOST_TRACED = 2**17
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
        self._own = OwnRows(batch_size, rank, world_size)
        self.rows = self._own.rows
        self.batch_size = int(batch_size)
        self.mixture = Mixture(blocks, at_least(0, "seed", seed), bool(shuffle))
        self.step = 0
        """The next step to be yielded."""
        self._epochs = None if epochs is None else at_least(1, "epochs", epochs)
        self._end = _count_samples(self.mixture, self._epochs)
        # The step from which this batch size and end hold, and its first sample.
        self._origin = (0, 0)
        self._exhausted = False

    def __len__(self) -> int:
        if self._epochs is None:
            raise TypeError("A Loader has no length unless it is given `epochs`.")
        return self._steps

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[TrainingBatch]:
        self._own.check_worker(
            "a Loader",
            "Loop over `loader.torch(num_workers=N)`, or give Trainer `loader.trainer_dataset()`.",
        )
        return self.follow(self.batches)

    def torch(self, **options: Any) -> "TorchBatches":
        """The same batches as tensors, through a DataLoader that takes `options`."""
        from corpusops.reader.loader.torch_adapter import through_workers

        return TorchBatches(self, through_workers(self.batches, options))

    def trainer_dataset(self, documents: Layout = "apart") -> TrainerRows:
        """A dataset for transformers' Trainer, whose step N is then this Loader's step N.

        `batch_size` is Trainer's total, over all ranks and accumulation. Trainer's checkpoints
        keep the position, so it does not matter how far this Loader has been read.
        """
        if self._origin != (0, 0):
            raise UsageError(
                f"This Loader's batch size or `epochs` changed at step {self._origin[0]}, which "
                "Trainer cannot follow. Trainer resumes by itself, so give it a new Loader."
            )
        samples = None if self._epochs is None else self._end
        cursor = read_cursor(self.state_dict())
        return TrainerRows(self._read_ahead, samples, cursor, self.mixture, documents)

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

    def trace(self, step: int | range | slice, text: bool = True) -> list[Seen]:
        """The documents that all ranks together get at a step or a range of steps, row by row.

        The first step is 0.
        """
        steps = _steps_in(step)
        if steps[0] < self._origin[0]:
            raise UsageError(
                f"`epochs` or the batch size changed at step {self._origin[0]}. To trace step "
                f"{steps[0]}, use a cursor from before that, with its batch size."
            )
        if steps[-1] >= self._steps:
            raise NoSuchExample(f"There is no step {steps[-1]}: the last is {self._steps - 1:,}.")
        if len(steps) > 1 and len(steps) * self.batch_size > MOST_TRACED:
            raise UsageError(
                f"{len(steps):,} steps of {counted(self.batch_size, 'row')} are more than the "
                f"{MOST_TRACED:,} rows that one trace holds. Trace fewer steps at a time."
            )
        samples = self._samples(steps, range(self.batch_size))
        at = np.flatnonzero(samples < self._end)
        labels = [(steps[one // self.batch_size], one % self.batch_size) for one in at.tolist()]
        return seen_in(self.mixture.members, *self.mixture.samples(samples[at]), labels, text)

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
                self._own.check_consumer()
                self.step += 1
                cursor, self._exhausted = (self.step, self._origin), self.step == self._steps
                yield batch
                # What was read ahead is of no use once someone else has moved the cursor.
                if cursor != (self.step, self._origin):
                    break
        self._exhausted = True

    def batches(self, steps: range) -> Iterator[TrainingBatch]:
        """This rank's batches at any steps. The cursor stays where it is."""
        count = self._batches_at_once(len(self.rows))
        rounds = (steps[at : at + count] for at in range(0, len(steps), count))
        read = ahead(self._read, rounds, threads=4) if self._remote else map(self._read, rounds)
        return itertools.chain.from_iterable(read)

    @property
    def _remote(self) -> bool:
        return any(member.dataset.remote for member in self.mixture.members)

    def _batches_at_once(self, rows: int) -> int:
        size, wanted = self.mixture.block_size, MEMBER_BLOCKS * (len(self.mixture.members) - 1)
        local = max(min(LOCAL_TOKENS // size, 1024), min(wanted, MOST_TOKENS // size))
        return max((REMOTE_BLOCKS if self._remote else local) // rows, 1)

    @property
    def _steps(self) -> int:
        step, sample = self._origin
        return step + max(-((sample - self._end) // self.batch_size), 0)

    def _first_sample(self, step: int) -> int:
        return self._origin[1] + (step - self._origin[0]) * self.batch_size

    def _samples(self, steps: range, rows: range) -> Ints:
        firsts = np.array([self._first_sample(step) for step in steps])
        return spread(firsts + rows.start, np.full(len(steps), len(rows)))

    def _read(self, steps: range) -> Iterator[TrainingBatch]:
        return self._batches_of(self._samples(steps, self.rows).reshape(len(steps), -1))

    def _read_ahead(self, samples: Ints, stride: int) -> Iterator[tuple[Ints, TrainingBatch]]:
        """The batch of these samples, and some that follow it `stride` samples apart."""
        count = self._batches_at_once(len(samples)) if stride > 0 else 1
        coming = samples + stride * np.arange(count)[:, None]
        return zip(coming, self._batches_of(coming), strict=True)

    def _batches_of(self, samples: Ints) -> Iterator[TrainingBatch]:
        """A batch for each row of `samples`. Those past the end are padding."""
        blocks = self.mixture.read(samples[samples < self._end])
        sizes = np.zeros_like(samples)
        sizes[samples < self._end] = blocks.sizes
        return collate(blocks, sizes, self.mixture.block_size, self.mixture.pad)


class TorchBatches:
    """The Loader's cursor counts the batches handed out here, not those that workers have ready."""

    def __init__(self, loader: Loader, batches: Callable[[range], Iterable[Any]]) -> None:
        self._loader, self._batches = loader, batches

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self._loader.follow(self._batches)


def _steps_in(step: int | range | slice) -> range:
    if not isinstance(step, range | slice):
        return range(at_least(0, "step", step), step + 1)
    start, stop = at_least(0, "start", step.start or 0), at_least(0, "stop", step.stop)
    if not (steps := range(start, stop, at_least(1, "step", step.step or 1))):
        raise UsageError(f"There is no step in {start}:{stop}, as a range leaves out its end.")
    return steps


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
