"""Which rows of a global batch this process takes."""

import os
import sys
from traceback import walk_stack

from corpusops.errors import UsageError
from corpusops.reader.expressions import at_least

MAX_ROWS = 2**24

_DIVIDERS = ("DataLoaderDispatcher.", "IterableDatasetShard.")


class OwnRows:
    """This process's rows, and the guard against their being doubled or divided once more."""

    def __init__(self, batch_size: int, rank: int | None, world_size: int | None) -> None:
        self.rows = _rows(batch_size, rank, world_size)
        self._divided = len(self.rows) < batch_size
        # A worker that makes a reader of its own, and gives it a rank, has shared the rows out.
        self._ranked_in = None if rank is None else os.getpid()

    def check_worker(self, what: str, advice: str) -> None:
        data = sys.modules.get("torch.utils.data")
        if data and data.get_worker_info() and self._ranked_in != os.getpid():
            raise UsageError(
                f"In a DataLoader's workers, each copy of {what} would give the same batches. "
                + advice
            )

    def check_consumer(self) -> None:
        """Accelerate takes any IterableDataset for the rows of all ranks. Only the stack tells."""
        if not self._divided or "accelerate" not in sys.modules:
            return
        for frame, _ in walk_stack(None):
            if frame.f_code.co_qualname.startswith(_DIVIDERS) and _job()[1] > 1:
                raise UsageError(
                    "These batches hold only this rank's rows, and accelerate is dividing them "
                    "among the ranks again, which would lose rows. Give Trainer "
                    "`loader.trainer_dataset()`. In a loop of your own, read the batches directly, "
                    "with no `accelerator.prepare`."
                )


def _rows(batch_size: int, rank: int | None, world_size: int | None) -> range:
    """What is left out comes from torch.distributed, or else from RANK and WORLD_SIZE."""
    if rank is None or world_size is None:
        job_rank, job_size = _job()
        if rank is None and world_size not in (None, job_size):
            raise UsageError(
                f"world_size is {world_size} and this job's own is {job_size}, so which "
                "rows are this one's is unclear. Pass `rank` as well."
            )
        rank = job_rank if rank is None else rank
        world_size = job_size
    batch_size = at_least(1, "batch_size", batch_size)
    rank, world_size = at_least(0, "rank", rank), at_least(1, "world_size", world_size)
    if batch_size > MAX_ROWS:
        raise UsageError(f"batch_size counts rows, not tokens, and is at most {MAX_ROWS:,}.")
    if rank >= world_size:
        raise UsageError(f"There is no rank {rank} where world_size is {world_size}. Pass both.")
    rows, left = divmod(batch_size, world_size)
    if left:
        raise UsageError(
            f"batch_size {batch_size} is for all ranks together, and {world_size} ranks cannot "
            f"share it evenly. Use a multiple of {world_size}."
        )
    return range(rank * rows, (rank + 1) * rows)


def _job() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if rank is None and size in (None, "1"):
        return 0, 1
    if not (rank and size and rank.isdecimal() and size.isdecimal()):
        raise UsageError(
            f"The environment has RANK={rank} and WORLD_SIZE={size}, which do not say which "
            "process this is. Pass `rank` and `world_size`."
        )
    return int(rank), int(size)
