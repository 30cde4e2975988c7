"""What the manifests say of each split, and the same in the forms of Hugging Face datasets."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from corpusops.errors import UsageError
from corpusops.formats.file import File
from corpusops.formats.version import IndexShard, SplitManifest
from corpusops.reader.expressions import Range, parse
from corpusops.spans import edges_of, overlaps


class FileInstruction(Struct, frozen=True):
    """Of the blocks that start in one index shard, leave out `skip` and read the next `take`."""

    file: str
    """The array that locates those blocks, relative to the output."""
    skip: int
    take: int
    split: str
    index_shard: int


class SplitInfo(Struct, frozen=True):
    """A split, or what an expression selects. A count that no manifest holds is None."""

    name: str
    num_examples: int
    num_bytes: int | None = None
    shard_lengths: list[int] | None = None
    num_documents: int | None = None
    num_tokens: int | None = None
    file_instructions: list[FileInstruction] = []
    files: list[File] = []
    index_shards: list[IndexShard] = []

    def __repr__(self) -> str:
        counts = ("name", "num_examples", "num_documents", "num_tokens", "num_bytes")
        return f"SplitInfo({', '.join(f'{one}={getattr(self, one)!r}' for one in counts)})"


class _Metadata(Struct):
    """What datasets keeps of a split. Its cards may give bytes as a fraction."""

    name: str
    num_examples: int
    num_bytes: float = 0
    shard_lengths: list[int] | None = None


class Splits(Mapping[str, SplitInfo]):
    """Its keys are the splits' names, and it looks up any expression."""

    def __init__(self, splits: Iterable[SplitInfo]) -> None:
        self._splits = {split.name: split for split in splits}

    def __getitem__(self, expression: str) -> SplitInfo:
        if expression in self._splits:
            return self._splits[expression]
        ranges = parse(expression, {name: one.num_examples for name, one in self.items()})
        splits = [self._splits[one.split] for one in ranges]
        lengths = [one.stop - one.start for one in ranges]
        instructions = [
            instruction
            for one, split in zip(ranges, splits, strict=True)
            for instruction in _instructions(one, split.shard_lengths or [], split.index_shards)
        ]
        whole = lengths == [split.num_examples for split in splits]

        def total(field: str) -> int | None:
            counts = [getattr(split, field) for split in splits]
            return sum(counts) if whole and None not in counts else None

        return SplitInfo(
            name=expression,
            num_examples=sum(lengths),
            num_bytes=total("num_bytes"),
            shard_lengths=[one.take for one in instructions],
            num_documents=total("num_documents"),
            num_tokens=total("num_tokens"),
            file_instructions=instructions,
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __contains__(self, name: object) -> bool:
        return name in self._splits

    def get(self, name: str, default: Any = None) -> Any:
        return self._splits.get(name, default)

    def __repr__(self) -> str:
        return f"Splits({list(self.values())})"

    @property
    def total_num_examples(self) -> int:
        return sum(split.num_examples for split in self.values())

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """The `splits` of a dataset_info.json, as `datasets.SplitDict.from_split_dict` takes."""
        fields = _Metadata.__struct_fields__
        return {name: {one: getattr(self[name], one) for one in fields} for name in self}

    def to_yaml(self) -> str:
        """The `dataset_info` of a dataset card's header."""
        import yaml

        fields = ("name", "num_bytes", "num_examples")
        splits = [{one: getattr(split, one) for one in fields} for split in self.values()]
        return yaml.safe_dump({"dataset_info": {"splits": splits}}, sort_keys=False)

    @classmethod
    def from_dict(cls, splits: Mapping[str, Any] | Iterable[Any]) -> "Splits":
        """From `to_dict`'s form, a list of its values, or a `datasets.SplitDict`."""
        listed = list(splits.values() if isinstance(splits, Mapping) else splits)
        try:
            found = msgspec.convert(listed, list[_Metadata], from_attributes=True)
        except msgspec.ValidationError as error:
            raise UsageError(f"Each split needs a name and num_examples: {error}.") from None
        return cls(
            SplitInfo(one.name, one.num_examples, round(one.num_bytes), one.shard_lengths)
            for one in found
        )

    @classmethod
    def from_yaml(cls, text: str, config: str | None = None) -> "Splits":
        """From a dataset card or its header. `config` chooses among several `config_name`s."""
        import yaml

        try:
            info = next(yaml.safe_load_all(text))["dataset_info"]
            configs = {
                one.get("config_name", "default"): list(one["splits"])
                for one in (info if isinstance(info, list) else [info])
            }
        except (yaml.YAMLError, StopIteration, LookupError, TypeError, AttributeError):
            raise UsageError("Expected YAML that has `splits` under `dataset_info`.") from None
        if config is None and len(configs) == 1:
            (config,) = configs
        if config not in configs:
            raise UsageError(f"Pass one of these as `config`: {', '.join(map(str, configs))}.")
        return cls.from_dict(configs[config])


def describe(split: SplitManifest) -> SplitInfo:
    whole = Range(split.name, 0, split.num_examples)
    instructions = _instructions(whole, split.shard_lengths, split.index_shards)
    return SplitInfo(**msgspec.structs.asdict(split), file_instructions=instructions)


def _instructions(
    chosen: Range, lengths: list[int], shards: list[IndexShard]
) -> list[FileInstruction]:
    if not shards:
        return []
    _, *found = overlaps(edges_of(lengths), np.array([chosen.start]), np.array([chosen.stop]))
    files = [shard.blocks or shard.pieces or shard.runs for shard in shards]
    return [
        FileInstruction(files[number].path, start, stop - start, chosen.split, number)
        for number, start, stop in np.transpose(found).tolist()
    ]
