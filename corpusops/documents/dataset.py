"""`corpusops.DocumentDataset`: a lazy collection of documents over a Dask DataFrame."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Self

import pandas as pd

from corpusops.errors import UsageError

try:
    import dask.dataframe as dd
except ImportError as error:
    raise UsageError("DocumentDataset needs Dask. Run: pip install 'dask[dataframe]'") from error

from corpusops.documents.built import split_frame
from corpusops.documents.columns import InputMeta
from corpusops.documents.custom import custom_rows, pickle_rows, with_ending, with_options
from corpusops.documents.encoding import JsonEncoder, ParquetEncoder
from corpusops.documents.frames import (
    Backend,
    computed,
    first_rows,
    from_frame,
    on_backend,
    require_backend,
)
from corpusops.documents.partitions import Files, PathLike, find_shards, make_partitions
from corpusops.documents.reading import read_frame
from corpusops.documents.writing import write_frame
from corpusops.reader.dataset import Dataset, load
from corpusops.recipe.source import Document, Selection


class DocumentDataset:
    """Documents as the rows of `df`. Nothing is read in full until a result is asked for.

    The `read_` constructors share these arguments:

    - `input_files`: a file, folder or glob, or a list of them, local or remote. With `layout`,
      and perhaps `select`, it is a cluster template. Files are in the order that a build has.
    - `files_per_partition`, or `blocksize` in stored bytes (32 MiB unless given).
    - `columns`: the fields to keep.
    - `add_filename`: adds each document's file, as `file_name` or as the column named.
    - `input_meta`: pandas types by field, beside or in place of those of the first records.
    - `backend`: "pandas" or "cudf".
    """

    def __init__(self, dataset_df: dd.DataFrame) -> None:
        if not isinstance(dataset_df, dd.DataFrame):
            raise UsageError(
                f"DocumentDataset takes a Dask DataFrame, not a {type(dataset_df).__name__}. "
                "For a pandas one, use DocumentDataset.from_pandas."
            )
        self.df = dataset_df
        # With the frame that has it, as `df` may be replaced.
        self._known_length: tuple[dd.DataFrame, int] | None = None

    def __repr__(self) -> str:
        return f"DocumentDataset(columns={list(self.df.columns)}, partitions={self.df.npartitions})"

    def __len__(self) -> int:
        known = self._known_length
        return known[1] if known and known[0] is self.df else len(self.df)

    def head(self, n: int = 5) -> Any:
        """The first `n` documents, from as many partitions as that takes."""
        if n < 0:
            raise UsageError(f"head takes a count of 0 or more, not {n}.")
        return first_rows(self.df, n)

    def persist(self) -> Self:
        """The same documents, computed once and kept in the workers' memory."""
        return type(self)(self.df.persist())  # type: ignore[no-untyped-call]

    def repartition(self, *args: Any, **kwargs: Any) -> Self:
        """Takes what Dask's `repartition` takes, as `npartitions` or `partition_size`."""
        return type(self)(self.df.repartition(*args, **kwargs))

    @classmethod
    def read_json(
        cls,
        input_files: Files,
        backend: Backend = "pandas",
        files_per_partition: int | None = None,
        blocksize: int | str | None = None,
        add_filename: bool | str = False,
        input_meta: InputMeta = None,
        columns: Sequence[str] | None = None,
        *,
        layout: Sequence[int] | None = None,
        select: Selection | None = None,
    ) -> Self:
        """JSON lines or arrays, compressed or not. A bad record is an error."""
        source, shards = find_shards(input_files, format="json", layout=layout, select=select)
        partitions = make_partitions(shards, files_per_partition, blocksize, source)
        return cls(read_frame(source, partitions, backend, add_filename, columns, input_meta))

    @classmethod
    def read_parquet(
        cls,
        input_files: Files,
        backend: Backend = "pandas",
        files_per_partition: int | None = None,
        blocksize: int | str | None = None,
        add_filename: bool | str = False,
        columns: Sequence[str] | None = None,
        input_meta: InputMeta = None,
        *,
        layout: Sequence[int] | None = None,
        select: Selection | None = None,
    ) -> Self:
        """Parquet files. Folders named `name=value` give a column."""
        source, shards = find_shards(input_files, format="parquet", layout=layout, select=select)
        partitions = make_partitions(shards, files_per_partition, blocksize, source)
        return cls(read_frame(source, partitions, backend, add_filename, columns, input_meta))

    @classmethod
    def read_arrow(
        cls,
        input_files: Files,
        *,
        backend: Backend = "pandas",
        files_per_partition: int | None = None,
        blocksize: int | str | None = None,
        add_filename: bool | str = False,
        columns: Sequence[str] | None = None,
        input_meta: InputMeta = None,
        layout: Sequence[int] | None = None,
        select: Selection | None = None,
    ) -> Self:
        """Arrow and Feather files, and the folders that `save_to_disk` writes."""
        source, shards = find_shards(input_files, format="arrow", layout=layout, select=select)
        partitions = make_partitions(shards, files_per_partition, blocksize)
        return cls(read_frame(source, partitions, backend, add_filename, columns, input_meta))

    @classmethod
    def read_csv(
        cls,
        input_files: Files,
        delimiter: str | None = None,
        *,
        quotes: Literal["parse", "text"] | None = None,
        escape: str | None = None,
        header: Sequence[str] = (),
        encoding: str | None = None,
        backend: Backend = "pandas",
        files_per_partition: int | None = None,
        blocksize: int | str | None = None,
        add_filename: bool | str = False,
        columns: Sequence[str] | None = None,
        input_meta: InputMeta = None,
        layout: Sequence[int] | None = None,
        select: Selection | None = None,
    ) -> Self:
        """CSV and TSV files. Every column is text, unless `input_meta` gives it a type."""
        cells = {"delimiter": delimiter, "quotes": quotes, "escape": escape, "header": header}
        source, shards = find_shards(
            input_files, format="csv", encoding=encoding, layout=layout, select=select, **cells
        )
        partitions = make_partitions(shards, files_per_partition, blocksize)
        return cls(read_frame(source, partitions, backend, add_filename, columns, input_meta))

    @classmethod
    def read_text(
        cls,
        input_files: Files,
        document: Document = "line",
        *,
        separator: str | None = None,
        backend: Backend = "pandas",
        files_per_partition: int | None = None,
        blocksize: int | str | None = None,
        add_filename: bool | str = False,
        layout: Sequence[int] | None = None,
        select: Selection | None = None,
    ) -> Self:
        """Plain text as the column `text`. `document` or `separator` says what a row is."""
        cut = {"separator": separator, "document": None if document == "line" else document}
        source, shards = find_shards(
            input_files, format="text", layout=layout, select=select, **cut
        )
        partitions = make_partitions(shards, files_per_partition, blocksize, source)
        return cls(read_frame(source, partitions, backend, add_filename, ["text"], {"text": "str"}))

    @classmethod
    def read_pickle(
        cls,
        input_files: Files,
        backend: Backend = "pandas",
        columns: Sequence[str] | None = None,
        *,
        files_per_partition: int | None = None,
        blocksize: int | str | None = None,
        add_filename: bool | str = False,
        input_meta: InputMeta = None,
        layout: Sequence[int] | None = None,
        select: Selection | None = None,
    ) -> Self:
        """Pickled DataFrames. A pickle can run any code as it loads: read only those you trust."""
        _, shards = find_shards(input_files, format="json", layout=layout, select=select)
        partitions = make_partitions(shards, files_per_partition, blocksize)
        return cls(read_frame(pickle_rows, partitions, backend, add_filename, columns, input_meta))

    @classmethod
    def read_custom(
        cls,
        input_files: Files,
        file_type: str,
        read_func_single_partition: Callable[..., Any],
        files_per_partition: int | None = None,
        backend: Backend | None = None,
        add_filename: bool | str = False,
        columns: Sequence[str] | None = None,
        input_meta: InputMeta = None,
        *,
        blocksize: int | str | None = None,
        layout: Sequence[int] | None = None,
        select: Selection | None = None,
        **kwargs: Any,
    ) -> Self:
        """The files that end in `file_type`, through a function from local paths to a DataFrame.

        The function is also given `kwargs`, and whichever it takes of `file_type`, `backend`,
        `columns`, `input_meta` and `add_filename`. The last is False: file names are added here.
        """
        backend = backend or "pandas"
        require_backend(backend)
        # As text, since beside records a build passes over .html, .md and the like.
        source, shards = find_shards(input_files, format="text", layout=layout, select=select)
        shards = with_ending(source, shards, file_type)
        offered = {
            "file_type": file_type,
            "backend": backend,
            "add_filename": False,
            "columns": columns,
            "input_meta": input_meta,
        }
        read = with_options(read_func_single_partition, offered, kwargs)
        read_rows = partial(custom_rows, read)
        partitions = make_partitions(shards, files_per_partition, blocksize)
        return cls(read_frame(read_rows, partitions, backend, add_filename, columns, input_meta))

    @classmethod
    def read_split(
        cls,
        dataset: PathLike | Dataset,
        split: str = "train",
        *,
        columns: Sequence[str] | None = None,
        blocksize: int | str | None = None,
        backend: Backend = "pandas",
    ) -> Self:
        """A built split's documents: their decoded text, and where each came from.

        `dataset` is what `corpusops.load` takes, or what it returns.
        """
        data = dataset if isinstance(dataset, Dataset) else load(dataset)
        documents = cls(on_backend(split_frame(data, split, columns, blocksize), backend))
        documents._known_length = documents.df, data.manifest.splits[split].num_documents
        return documents

    @classmethod
    def from_pandas(
        cls,
        data: pd.DataFrame,
        npartitions: int | None = None,
        chunksize: int | None = None,
        sort: bool = False,
    ) -> Self:
        """The rows of `data`, in one partition unless told. `sort` orders them by their index."""
        npartitions = 1 if npartitions is None and chunksize is None else npartitions
        return cls(from_frame(data, npartitions=npartitions, chunksize=chunksize, sort=sort))

    @classmethod
    def from_cudf(
        cls,
        data: Any,
        npartitions: int | None = None,
        chunksize: int | None = None,
        sort: bool = False,
    ) -> Self:
        """As `from_pandas`, for a cuDF DataFrame."""
        require_backend("cudf")
        return cls(on_backend(cls.from_pandas(data, npartitions, chunksize, sort).df, "cudf"))

    def to_pandas(self) -> pd.DataFrame:
        """Every document, in this process's memory."""
        frame: pd.DataFrame = computed(on_backend(self.df, "pandas"))
        return frame

    def to_cudf(self) -> Any:
        """Every document, in one GPU's memory."""
        return computed(on_backend(self.df, "cudf"))

    def to_json(
        self,
        output_path: PathLike,
        write_to_filename: bool | str = False,
        keep_filename_column: bool = False,
        partition_on: str | None = None,
        compression: str | None = "zstd",
    ) -> None:
        """Write JSON lines to a folder, in place of what an earlier write left there.

        Each partition makes a file, or with `write_to_filename` each value of `file_name` or of
        the column named. That column is left out unless `keep_filename_column`. `partition_on`
        makes a folder `name=value` for each value of a column. `compression` is "zstd", "gzip"
        or None.
        """
        frame, encoder = on_backend(self.df, "pandas"), JsonEncoder(compression)
        write_frame(
            frame, output_path, encoder, write_to_filename, keep_filename_column, partition_on
        )

    def to_parquet(
        self,
        output_path: PathLike,
        write_to_filename: bool | str = False,
        keep_filename_column: bool = False,
        partition_on: str | None = None,
    ) -> None:
        """As `to_json`, in Parquet files that all have one schema."""
        frame, encoder = on_backend(self.df, "pandas"), ParquetEncoder()
        write_frame(
            frame, output_path, encoder, write_to_filename, keep_filename_column, partition_on
        )
