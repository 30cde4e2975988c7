"""`blocks[i]` on a local disk.

This is the index's look-up again, for one block, in plain integers: on arrays of one item, numpy
takes some thirty times as long as the read itself.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from corpusops.formats.arrays import INT, PIECE, RUN, Ints
from corpusops.reader.index.audit import damaged_index
from corpusops.reader.index.local_files import MappedFiles
from corpusops.reader.index.split_index import SplitIndexReader
from corpusops.reader.index.tokens import Tokens
from corpusops.store.store import Store

_INT64 = np.dtype(np.int64)


def block_reader(
    store: Store, files: MappedFiles, index: SplitIndexReader
) -> Callable[[int], Ints]:
    """From a block's number in its split to a new array of its tokens."""
    shards, size, total = index.split.index_shards, index.block_size, index.num_tokens
    stops = list(accumulate(shard.num_tokens for shard in shards))
    placed = list(zip(shards, [0, *stops], strict=False))
    blocks = [0, *accumulate(index.split.shard_lengths)]
    contents, lengths = index.tokens.mapped, index.tokens.lengths.tolist()
    assert contents is not None
    table, check = files.table, index.lookout.check

    def extend(found: list[Tokens], start: int, stop: int) -> list[Tokens]:
        """Add the tokens of positions [start, stop), run by run."""
        while start < stop:
            shard, base = placed[bisect_right(stops, start)]
            begins, _, segments, firsts, _ = table(shard.runs, RUN).columns
            run = bisect_right(begins, start - base) - 1
            end = base + (begins[run + 1] if run + 1 < len(begins) else shard.num_tokens)
            end = stop if stop < end else end
            shift, segment = firsts[run] - begins[run] - base, shard.first_segment + segments[run]
            if segment < 0 or not 0 <= start + shift < end + shift <= lengths[segment]:
                raise IndexError
            found.append(contents(segment)[start + shift : end + shift])
            start = end
        return found

    def by_arithmetic(block: int) -> list[Tokens]:
        start = block * size
        return extend([], start, start + size if start + size < total else total)

    def by_pieces(block: int) -> list[Tokens]:
        number = bisect_right(blocks, block) - 1
        (shard, base), row = placed[number], block - blocks[number]
        assert shard.pieces
        rows = (
            table(shard.blocks, INT).columns[0][row : row + 2] if shard.blocks else (row, row + 1)
        )
        starts, ends = table(shard.pieces, PIECE).columns
        found: list[Tokens] = []
        for row in range(*rows):
            if not 0 <= starts[row] < ends[row] <= shard.num_tokens:
                raise IndexError
            extend(found, starts[row] + base, ends[row] + base)
        return found

    locate = by_pieces if index.cut else by_arithmetic

    def read(block: int) -> Ints:
        check()
        try:
            found = locate(block)
            return (
                np.concatenate(found, dtype=_INT64) if len(found) > 1 else found[0].astype(_INT64)
            )
        except IndexError:
            raise damaged_index(store) from None

    return read
