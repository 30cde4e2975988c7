"""A Loader's batches as tensors, from DataLoader workers. Nothing else here imports torch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch import Generator
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from corpusops.errors import UsageError

Batches = Callable[[range], Iterable[Any]]

_DECIDED = ("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last", "in_order")


def through_workers(batches: Batches, options: dict[str, Any]) -> Batches:
    """The same batches out of a DataLoader that takes `options`."""
    if taken := [name for name in _DECIDED if name in options]:
        raise UsageError(f"Leave out `{taken[0]}`: the Loader decides batches and their order.")
    # Or starting the workers would draw from torch's own generator, once more on a resume.
    options = {"generator": Generator(), **options}
    return lambda steps: DataLoader(_Steps(batches, steps), batch_size=None, **options)


class _Steps(IterableDataset[Any]):
    """Workers take turns, in the order in which a DataLoader asks them."""

    def __init__(self, batches: Batches, steps: range) -> None:
        self._batches, self._steps = batches, steps

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        steps = self._steps[worker.id :: worker.num_workers] if worker else self._steps
        return iter(self._batches(steps))
