"""A Loader's batches as tensors, from DataLoader workers. Nothing else here imports torch."""

from collections.abc import Iterator
from typing import Any

from torch import Generator, Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from corpusops.errors import UsageError
from corpusops.reader.loader.loader import Batch, Loader

_DECIDED = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last", "in_order")


class TorchBatches:
    """The Loader's cursor counts the batches handed out here, not those that workers have ready."""

    def __init__(self, loader: Loader, options: dict[str, Any]) -> None:
        if taken := [name for name in _DECIDED if name in options]:
            raise UsageError(f"Leave out `{taken[0]}`: the Loader decides batches and their order.")
        self._loader = loader
        # Or starting the workers would draw from torch's own generator, once more on a resume.
        self._options = {"generator": Generator(), **options}

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        return self._loader.follow(
            lambda steps: DataLoader(_Steps(self._loader, steps), batch_size=None, **self._options)
        )


class _Steps(IterableDataset[Batch]):
    """Workers take turns, in the order in which a DataLoader asks them."""

    def __init__(self, loader: Loader, steps: range) -> None:
        self._loader = loader
        self._steps = steps

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        steps = self._steps[worker.id :: worker.num_workers] if worker else self._steps
        return self._loader.batches(steps)
