"""What this layer asks of Dask: frames that keep their values, back ends, and results."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from operator import methodcaller
from typing import Any, Literal, get_args

import dask
import dask.dataframe as dd
import pandas as pd
from dask.base import compute
from dask.dataframe.dispatch import make_meta
from dask.dataframe.utils import clear_known_categories
from dask.delayed import delayed

from corpusops.errors import UsageError, nearest

Backend = Literal["pandas", "cudf"]


def _keeping_objects() -> AbstractContextManager[Any]:
    """By default a new Dask DataFrame turns every object, a dict or list too, into its `str`."""
    return dask.config.set({"dataframe.convert-string": False})


def lazy_frame(
    read: Callable[..., pd.DataFrame], partitions: Sequence[Any], empty: pd.DataFrame, shared: Any
) -> dd.DataFrame:
    """The frames `read(partition, shared, columns)`, which have the types of `empty`."""
    meta = clear_known_categories(empty)  # type: ignore[no-untyped-call]
    with _keeping_objects():
        frame: dd.DataFrame = dd.from_map(  # type: ignore[no-untyped-call]
            read, partitions, args=[shared], meta=meta, label="read-documents"
        )
    return frame


def from_frame(data: Any, **options: Any) -> dd.DataFrame:
    with _keeping_objects():
        frame: dd.DataFrame = dd.from_pandas(data, **options)  # type: ignore[no-untyped-call]
    return frame


def flat_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """All of a frame's data as columns with distinct, textual names. A named index is data."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise UsageError(f"Two columns are named {name!r}. Rename or drop one.")
    return frame


def on_backend(frame: dd.DataFrame, backend: Backend) -> dd.DataFrame:
    if backend not in get_args(Backend):
        raise UsageError(f"There is no backend {backend!r}. {nearest(backend, get_args(Backend))}")
    try:
        moved: dd.DataFrame = frame.to_backend(backend)
    except (ValueError, ImportError) as error:
        raise UsageError(
            f"The cudf backend needs an NVIDIA GPU and cuDF ({error}). Run: pip install "
            "dask-cudf-cu12 (or the dask-cudf build for your version of CUDA)"
        ) from error
    return moved


def require_backend(backend: Backend) -> None:
    """Fail now, before the user's code or data meets a library that is not there."""
    on_backend(from_frame(pd.DataFrame({"text": [""]}), npartitions=1), backend)


def computed(frame: dd.DataFrame) -> Any:
    """Each partition counts its rows from 0, and repeated labels would trip `loc` and joins."""
    whole = frame.compute()  # type: ignore[no-untyped-call]
    repeats = whole.index.names == [None] and not whole.index.is_unique
    return whole.reset_index(drop=True) if repeats else whole


def first_rows(frame: dd.DataFrame, count: int) -> Any:
    """Dask's own `head` gives up at the first partition's end, or else reads them all."""
    tops = frame.map_partitions(methodcaller("head", count), meta=make_meta(frame))  # type: ignore[no-untyped-call]
    read = 1
    while len(found := computed(tops.partitions[:read])) < count and read < tops.npartitions:
        read *= 8
    return found.head(count)


def run_all(calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """The result of each (function, *arguments), from the scheduler in use."""
    tasks = [delayed(function)(*arguments) for function, *arguments in calls]
    return list(compute(*tasks))  # type: ignore[no-untyped-call]
