"""What a Loader draws from: one or more datasets' blocks, with their weights."""

from collections.abc import Sequence

import numpy as np

from corpusops.errors import UsageError
from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import LOOK_UPS, BlockBatch, Blocks, interleave
from corpusops.reader.dataset import Dataset
from corpusops.reader.expressions import check_weights
from corpusops.reader.index.audit import damaged_index
from corpusops.reader.index.version_reader import VersionReader
from corpusops.reader.shuffle import Shuffles, Turns, key_of
from corpusops.spans import groups, stretches

Data = Blocks | Dataset | Sequence[tuple[Blocks | Dataset, float]]
"""A dataset stands for its split `train`."""


class Mixture:
    """An endless sequence of blocks, decided by the versions, splits, weights and seed alone."""

    def __init__(self, data: Data, seed: int, shuffle: bool) -> None:
        pairs = _pairs(data)
        check_weights([weight for _, weight in pairs])
        self.members = [blocks for blocks, _ in pairs]
        self.weights = [float(weight) for _, weight in pairs]
        self.seed = seed
        self.shuffle = shuffle
        manifest = self.members[0].dataset.manifest
        self.block_size = manifest.settings.block_size
        self.pad = manifest.tokenizer.pad or 0
        keys = [key_of(one.dataset.version, one.expression, seed) for one in self.members]
        lengths = list(map(len, self.members))
        self._lengths, self._shuffles = np.array(lengths), Shuffles(keys, lengths)
        self._turns = Turns(self.weights)
        for blocks in self.members:
            _check_alike(self.members[0].dataset, blocks.dataset)
            _check_sizes(blocks)

    def samples(self, numbers: Ints) -> tuple[Ints, Ints]:
        """For each sample: which member of the mixture it comes from, and its block there."""
        members, turns = self._turns.of(numbers)
        if self.shuffle:
            return members, self._shuffles.of(members, turns)
        return members, turns % self._lengths[members]

    def read(self, numbers: Ints) -> BlockBatch:
        """Some samples' blocks, with their documents' lengths."""
        datasets, blocks = self.samples(numbers)

        def read(group: tuple[int, Ints]) -> tuple[Ints, BlockBatch]:
            member, at = self.members[group[0]], group[1]
            batch = member.read(blocks[at], lengths=True)
            if batch.sizes.max(initial=0) > self.block_size:
                raise damaged_index(member.dataset.store)
            return at, batch

        wanted = groups(datasets) or [(0, blocks)]
        return interleave(self.members[0].dataset.store.each(read, wanted))


def _pairs(data: Data) -> list[tuple[Blocks, float]]:
    pairs = [(data, 1.0)] if isinstance(data, Blocks | Dataset) else data
    if not isinstance(pairs, Sequence) or not pairs or not all(map(_is_pair, pairs)):
        raise UsageError(
            "A Loader takes blocks, such as corpusops.load(...)['train'], or a list of pairs "
            "of blocks and a weight."
        )
    return [(one["train"] if isinstance(one, Dataset) else one, weight) for one, weight in pairs]


def _is_pair(pair: object) -> bool:
    return isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[0], Blocks | Dataset)


def _check_alike(first: VersionReader, other: VersionReader) -> None:
    one, two = first.manifest.tokenizer, other.manifest.tokenizer
    if (one.file, one.bos, one.eos) != (two.file, two.bos, two.eos):
        found = (
            f"{info.name} ({info.file.sha256[:8]}, BOS {info.bos}, EOS {info.eos}) in {where}"
            for info, where in ((one, first.address), (two, other.address))
        )
        raise UsageError(
            f"A mixture needs one tokenizer, and these differ: {' and '.join(found)}. "
            "Build both with the same `tokenizer`."
        )
    sizes = first.manifest.settings.block_size, other.manifest.settings.block_size
    if sizes[0] != sizes[1]:
        raise UsageError(
            f"A mixture needs one block size, and {first.address} has {sizes[0]} while "
            f"{other.address} has {sizes[1]}. Build one with the other's `blocks.size`, which "
            "tokenizes nothing again."
        )


def _check_sizes(blocks: Blocks) -> None:
    manifest = blocks.dataset.manifest
    if not any(manifest.splits[one.split].stats.oversize_blocks for one in blocks.ranges):
        return
    size = manifest.settings.block_size
    for numbers in stretches(0, len(blocks), LOOK_UPS):
        if (sizes := blocks.sizes_of(numbers)).max() > size:
            raise UsageError(
                f"Block {numbers[sizes.argmax()]} of {blocks.expression} in {manifest.name} has "
                f"{sizes.max():,} tokens, and a batch has room for {size:,}: mode "
                f"{manifest.settings.mode} keeps long documents whole. Build with `blocks: "
                "{mode: best_fit}`, which cuts only those, and tokenizes nothing again."
            )
