"""`blocks[i]` on a local disk.

This is the index's look-up again, for one block, in plain integers: on arrays of one item, numpy
takes some thirty times as long as the read itself.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from corpusops.formats.arrays import INT, PIECE, RUN, Ints
from corpusops.reader.index.local_files import MappedFiles
from corpusops.reader.index.split_index import SplitIndexReader
from corpusops.reader.index.tokens import Tokens

_INT64 = np.dtype(np.int64)


def block_reader(files: MappedFiles, index: SplitIndexReader) -> Callable[[int], Ints]:
    """From a block's number in its split to a new array of its tokens."""
    shards, size, total = index.split.index_shards, index.block_size, index.num_tokens
    stops = list(accumulate(shard.num_tokens for shard in shards))
    placed = list(zip(shards, [0, *stops], strict=False))
    blocks = [0, *accumulate(index.split.shard_lengths)]
    of_segment, dtype = index.tokens.of_segment, index.tokens.dtype
    table, view, open_runs = files.table, files.view, files.tables[RUN]

    def head(start: int, stop: int) -> Tokens:
        """As much of positions [start, stop) as lies in one run."""
        shard, base = placed[bisect_right(stops, start)]
        runs = open_runs.get(shard.runs.path) or table(shard.runs, RUN)
        begins, _, segments, firsts, _ = runs.columns
        run = bisect_right(begins, start - base) - 1
        end = base + (begins[run + 1] if run + 1 < len(begins) else shard.num_tokens)
        shift = firsts[run] - begins[run] - base
        file = of_segment[shard.first_segment + segments[run]]
        return view(file, dtype, start + shift, (stop if stop < end else end) + shift)

    def extend(views: list[Tokens], start: int, stop: int) -> list[Tokens]:
        while start < stop:
            views.append(head(start, stop))
            start += len(views[-1])
        return views

    def by_arithmetic(block: int) -> Ints:
        start = block * size
        stop = start + size if start + size < total else total
        tokens = head(start, stop)
        if len(tokens) == stop - start:
            return tokens.astype(_INT64)
        return np.concatenate(extend([tokens], start + len(tokens), stop), dtype=_INT64)

    def by_pieces(block: int) -> Ints:
        number = bisect_right(blocks, block) - 1
        (shard, base), row = placed[number], block - blocks[number]
        assert shard.pieces
        rows = (
            table(shard.blocks, INT).columns[0][row : row + 2] if shard.blocks else (row, row + 1)
        )
        starts, ends = table(shard.pieces, PIECE).columns
        views: list[Tokens] = []
        for row in range(*rows):
            extend(views, starts[row] + base, ends[row] + base)
        return np.concatenate(views, dtype=_INT64)

    return by_pieces if index.cut else by_arithmetic
