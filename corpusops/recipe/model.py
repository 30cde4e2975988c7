"""The recipe's types, defaults and rules. The descriptions feed the JSON Schema."""

import datetime
import re
from fractions import Fraction
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from corpusops.errors import nearest
from corpusops.recipe.code import label
from corpusops.recipe.curate import Checks, Curate
from corpusops.recipe.source import Source, Weights, check_splits

Mode = Literal["none", "complete", "complete_doc", "eos", "best_fit"]
ExportFormat = Literal["megatron", "datatrove", "olmo", "parquet", "jsonl"]
EXPORT_FOR = {"nanotron": "datatrove"} | dict.fromkeys(("hf", "huggingface", "datasets"), "parquet")
"""The format that each of some other tools reads."""

MAX_WORKERS = 1024
"""Airflow maps a task over at most this many items."""
MAX_BLOCK_SIZE = 2**31
DATASET_NAME = re.compile(r"[\w.-]{1,200}")
_NO_TRAIN = "gives nothing to train. Only the split that is named `train` is repeated or mixed"


class Tokenizer(Struct, frozen=True, forbid_unknown_fields=True):
    """A tokenizer and its special tokens. Those left out come from its own files."""

    name: Annotated[str, Meta(description="A Hub name, a tokenizer.json or its folder.")]
    revision: Annotated[str | None, Meta(description="A Hub branch, tag or commit.")] = None
    eos: Annotated[str | None, Meta(description="Ends each document.")] | UnsetType = UNSET
    bos: Annotated[str | None, Meta(description="Starts each document.")] | UnsetType = UNSET
    pad: Annotated[str | None, Meta(description="Fills short blocks in a batch.")] = None
    chat_template: (
        Annotated[
            str, Meta(description="A template, its file or a Hub name, for the tokenizer's own.")
        ]
        | UnsetType
    ) = UNSET


class BlockSettings(Struct, frozen=True, forbid_unknown_fields=True):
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
    score_queue: Annotated[str | None, Meta(description="The queue of `scores` functions.")] = None
    gcs_conn_id: Annotated[str | None, Meta(description="The connection for gs://.")] = None


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """One dataset. Once loaded, every path in it is a full location."""

    name: Annotated[str, Meta(description="The dataset's name. Its DAG is corpus_NAME.")]
    output: Annotated[str, Meta(min_length=1, description="A folder, gs:// or s3:// prefix.")]
    sources: Annotated[dict[str, Source], Meta(min_length=1, description="The input, in order.")]
    tokenizer: Tokenizer
    blocks: BlockSettings = BlockSettings()
    splits: Annotated[
        Weights, Meta(description="Weights, for sources with no `split` or `splits`.")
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
    curate: Curate = field(default_factory=Curate)
    checks: Checks = Checks()

    def __post_init__(self) -> None:
        if not DATASET_NAME.fullmatch(self.name):
            raise ValueError(f"name {self.name!r} may hold only letters, digits, dots, _ and -")
        check_splits(self.splits)
        if len(own := {one for one in self.code if "@" in one}) > len(set(map(label, own))):
            raise ValueError("two files of code have the same name and content. Rename one")
        for name, one in self.sources.items():
            if one.repeat != 1 and not self.weights_of(one).get("train"):
                raise ValueError(f"sources.{name} has `repeat` and {_NO_TRAIN}")
        for name in (name for one in self.curate.exclusions for name in one.sources):
            if name not in self.sources:
                guess = nearest(name, self.sources).removesuffix(".")
                raise ValueError(
                    f"curate.exclude.sources has {name!r}, which is no source. {guess}"
                )
        mix = self.curate.mix
        trains = any(self.weights_of(one).get("train") for one in self.sources.values())
        if mix and mix.grouped and not trains:
            raise ValueError(f"curate.mix has `by`, and each source {_NO_TRAIN}")
        for name, share in mix.shares.items() if mix and not mix.grouped else ():
            if not (source := self.sources.get(name)):
                raise ValueError(
                    f"curate.mix.shares has {name!r}, which is no source. For other groups, set "
                    "`by`, and for the records' own field `by: record.source`. "
                    + nearest(name, self.sources).removesuffix(".")
                )
            if share and not self.weights_of(source).get("train"):
                raise ValueError(f"curate.mix.shares has {name}, which {_NO_TRAIN}")

    def weights_of(self, source: Source) -> Weights:
        return {source.split: 1.0} if source.split else source.splits or self.splits

    @property
    def chat(self) -> bool:
        return any(source.chat for source in self.sources.values())

    @property
    def functions(self) -> list[str]:
        """Those of its own that give scores."""
        return [it.code for one in self.sources.values() for it in one.scores.values() if it.code]

    @property
    def code(self) -> tuple[str, ...]:
        return (*self.functions, *(one.edit for one in self.sources.values() if one.edit))

    @property
    def has_rules(self) -> bool:
        """A chat's rule may be that it is too long."""
        own = any(source.curated for source in self.sources.values())
        return own or self.curate != Curate() or (self.chat and self.blocks.mode == "best_fit")

    @property
    def compares(self) -> bool:
        """Whether it has dedup, or else sources that could put one text in train and hold it out.

        Under one share for train a text's hash puts it on one side.
        """
        shares = set()
        for source in self.sources.values():
            own = {name: Fraction(str(weight)) for name, weight in self.weights_of(source).items()}
            shares.add(own.get("train", 0) / sum(own.values()))
        hashed = not all(source.split for source in self.sources.values())
        return bool(self.curate.dedup) or (hashed and len(shares) > 1)

    @property
    def curated(self) -> bool:
        """Whether its documents get verdicts."""
        return self.has_rules or self.compares

    @property
    def dated(self) -> bool:
        """Whether the run's date decides what is read."""
        return any(source.dated for source in self.sources.values())
