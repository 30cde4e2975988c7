"""The recipe's types, defaults and rules. The descriptions feed the JSON Schema."""

import datetime
import re
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

Mode = Literal["none", "complete", "complete_doc", "eos", "best_fit"]
Document = Literal["line", "paragraph", "file"]
Format = Literal["json", "text", "parquet"]
ExportFormat = Literal["megatron", "datatrove", "olmo", "parquet"]
Selection = list[int | list[int] | None]

MAX_WORKERS = 1024
"""Airflow maps a task over at most this many items."""
MAX_BLOCK_SIZE = 2**31
DATE_FIELD = re.compile(r"\{date(?::([^{}]*))?\}")


class Reading(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How records become documents. Changing any of this tokenizes a source again."""

    text: Annotated[str, Meta(description="The text's field; a.b reaches into a.")] = "text"
    id: Annotated[str | None, Meta(description="The field of a document's own id.")] = "id"
    document: Annotated[Document | None, Meta(description="One document of plain text.")] = None
    keep_empty: Annotated[bool, Meta(description="Keep empty records as documents.")] = False


class Source(Reading, frozen=True):
    """A named group of input files."""

    files: Annotated[str | list[str] | None, Meta(description="Files, folders or globs.")] = None
    template: Annotated[str | None, Meta(description="A path with {0}, {1}... in it.")] = None
    layout: Annotated[list[int] | None, Meta(description="The size of each level.")] = None
    select: Annotated[
        Selection | None, Meta(description="For each level: an index, a list, or null for all.")
    ] = None
    since: Annotated[
        datetime.date | None, Meta(description="Read every day from here to the run's date.")
    ] = None
    skip: Annotated[list[datetime.date], Meta(description="Days to leave out.")] = []
    ready: Annotated[str | None, Meta(description="The file that marks a folder as whole.")] = None
    format: Annotated[Format | None, Meta(description="By default, from each file's name.")] = None
    split: Annotated[str | None, Meta(description="The split of the whole source.")] = None

    def __post_init__(self) -> None:
        if bool(self.files) == bool(self.template):
            raise ValueError("give either `files` or `template`")
        if self.template and self.layout is None:
            raise ValueError("a `template` needs a `layout`: the size of each level, as [16, 256]")
        if self.files and (self.layout is not None or self.select is not None):
            raise ValueError("`layout` and `select` go with `template`, not with `files`")
        if (self.since or self.skip) and not self.dated:
            raise ValueError("`since` and `skip` need {date} in the source's path")
        if (
            self.ready
            and DATE_FIELD.search(self.ready)
            and not all(DATE_FIELD.search(pattern) for pattern in self.patterns)
        ):
            raise ValueError("{date} in `ready` needs {date} in each of the source's paths")
        for path in (*self.patterns, self.ready or ""):
            _check_date_formats(path)
        if odd := [name for name in (self.text, self.id) if re.search(r'["\\\0-\x1f]', name or "")]:
            raise ValueError(f"the field name {odd[0]!r} may hold no quote, backslash or line end")
        if self.keep_empty and not self.split:
            raise ValueError("`keep_empty` needs `split`, as all empty texts hash to one split")
        if self.document and self.format not in (None, "text"):
            raise ValueError(f"`document` is for plain text, and `format` is {self.format}")
        if self.split is not None:
            _check_split_name(self.split)

    @property
    def reading(self) -> Reading:
        return Reading(*(getattr(self, name) for name in Reading.__struct_fields__))

    @property
    def patterns(self) -> list[str]:
        """The template, or each of `files`."""
        patterns = self.template or self.files or []
        return [patterns] if isinstance(patterns, str) else patterns

    @property
    def dated(self) -> bool:
        return any(DATE_FIELD.search(pattern) for pattern in self.patterns)


class Tokenizer(Struct, frozen=True, forbid_unknown_fields=True):
    """A tokenizer and its special tokens. Those left out come from its own files."""

    name: Annotated[str, Meta(description="A Hub name, a tokenizer.json or its folder.")]
    revision: Annotated[str | None, Meta(description="A Hub branch, tag or commit.")] = None
    eos: Annotated[str | None, Meta(description="Ends each document.")] | UnsetType = UNSET
    bos: Annotated[str | None, Meta(description="Starts each document.")] | UnsetType = UNSET
    pad: Annotated[str | None, Meta(description="Fills short blocks in a batch.")] = None


class Blocks(Struct, frozen=True, forbid_unknown_fields=True):
    """How tokens are cut into training examples."""

    size: Annotated[int, Meta(ge=1, le=MAX_BLOCK_SIZE, description="Tokens in a block.")] = 2048
    mode: Annotated[Mode, Meta(description="How blocks treat document boundaries.")] = "none"


class Airflow(Struct, frozen=True, forbid_unknown_fields=True):
    """How the recipe's DAG runs."""

    schedule: Annotated[
        str | list[str] | None, Meta(description="Cron, a preset, or a list of assets.")
    ] = None
    start_date: Annotated[datetime.date | None, Meta(description="The first day.")] = None
    workers: Annotated[int, Meta(ge=1, le=MAX_WORKERS, description="Ingest tasks.")] = 4
    max_workers: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Ingest tasks at once, across all runs. By default, `workers`."),
    ] = None
    retries: Annotated[int, Meta(ge=0, description="Further tries after a curable fault.")] = 5
    retry_delay: Annotated[float, Meta(gt=0, description="Seconds before the first retry.")] = 30
    timeout: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(description="Seconds after which a try is stopped, and retried."),
    ] = None
    pool: Annotated[str | None, Meta(description="The pool of the mapped tasks.")] = None
    gcs_conn_id: Annotated[str | None, Meta(description="The connection for gs://.")] = None


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """One dataset. Once loaded, every path in it is a full location."""

    name: Annotated[str, Meta(description="The dataset's name. Its DAG is corpus_NAME.")]
    output: Annotated[str, Meta(min_length=1, description="A folder or gs:// prefix.")]
    sources: Annotated[dict[str, Source], Meta(min_length=1, description="The input, in order.")]
    tokenizer: Tokenizer
    blocks: Blocks = Blocks()
    splits: Annotated[
        dict[str, Annotated[float, Meta(ge=0, le=1e18)]],
        Meta(description="Weights, for sources with no `split`."),
    ] = field(default_factory=lambda: {"train": 1.0})
    max_rejected: Annotated[
        float, Meta(ge=0, le=1, description="The share of bad records to publish around.")
    ] = 0.0
    segment_bytes: Annotated[
        int, Meta(ge=1, le=2**31, description="Decompressed bytes between checkpoints.")
    ] = 128 * 2**20
    index_documents: Annotated[
        int, Meta(ge=1, description="Documents after which an index shard ends.")
    ] = 2_000_000
    exports: Annotated[dict[ExportFormat, str], Meta(description="Where each format goes.")] = {}
    airflow: Airflow = Airflow()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]{1,200}", self.name):
            raise ValueError(f"name {self.name!r} may hold only letters, digits, dots, _ and -")
        for name in self.splits:
            _check_split_name(name)
        if not any(self.splits.values()):
            raise ValueError("`splits` needs at least one weight above 0")

    @property
    def dated(self) -> bool:
        """Whether the run's date decides what is read."""
        return any(source.dated for source in self.sources.values())


def _check_date_formats(path: str) -> None:
    for found in DATE_FIELD.finditer(path):
        if found[1] and "%" not in found[1]:
            raise ValueError(f"{found[0]} needs a strftime format, such as {{date:%Y-%m-%d}}")
        # Each would be midnight's, and so pass over the rest of the day.
        if clock := re.search(r"%[-_0]?[HIklMSpRTX]", found[1] or ""):
            raise ValueError(
                f"{found[0]} has {clock[0]}, a time of day, and a run reads whole days. "
                "Put * in its place, or %m for the month"
            )


def _check_split_name(name: str) -> None:
    if not re.fullmatch(r"\w{1,64}", name):
        raise ValueError(f"the split name {name!r} may hold only letters, digits and _")
    if name == "all":
        raise ValueError("the split name 'all' is reserved: it means every split")
