"""Cutting documents into blocks, against the plain loops that define each mode."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusops.stages.block.cutting import cut
from corpusops.stages.block.packing import pack
from tests.reader.corpora import greedy

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
documents = st.lists(st.integers(0, 4) | st.integers(0, 40), min_size=1, max_size=120)


def blocks_of(lengths, mode, size, empty=1):
    result = cut(np.array(lengths, np.int64), mode, size, empty)
    pieces = result.pieces.tolist()
    edges = range(len(pieces) + 1) if result.edges is None else result.edges
    return [pieces[edges[at] : edges[at + 1]] for at in range(result.num_blocks)], result.stats


def best_fit_decreasing(lengths, size):
    loads = []
    for length in sorted(lengths, reverse=True):
        if fitting := [load for load in loads if load + length <= size]:
            loads[loads.index(max(fitting))] += length
        else:
            loads.append(length)
    return sorted(loads)


@seeded
@given(documents, st.integers(1, 24), st.integers(0, 2))
def test_whole_documents_are_added_while_they_fit(lengths, size, empty):
    for mode, separator in [("complete", None), ("complete_doc", empty)]:
        blocks, stats = blocks_of(lengths, mode, size, empty)
        wanted = greedy(lengths, size, separator)
        assert blocks == [[piece] for piece in wanted]
        assert stats.separators == lengths.count(separator)
        assert stats.oversize_blocks == sum(stop - start > size for start, stop in wanted)


def test_a_chain_of_many_leaps_misses_no_block():
    lengths = np.random.default_rng(0).integers(0, 30, 5000).tolist()
    assert blocks_of(lengths, "complete_doc", 32)[0] == [[one] for one in greedy(lengths, 32, 1)]


def test_eos_makes_a_block_of_each_document_that_has_a_token():
    assert blocks_of([3, 0, 1, 9], "eos", 4)[0] == [[(0, 3)], [(3, 4)], [(4, 13)]]


@seeded
@given(documents, st.integers(1, 24))
def test_best_fit_cuts_only_long_documents_and_packs_as_the_plain_algorithm(lengths, size):
    blocks, stats = blocks_of(lengths, "best_fit", size)
    stops = np.cumsum(lengths).tolist()
    wanted = [
        (at, min(at + size, stop))
        for length, stop in zip(lengths, stops, strict=True)
        for at in range(stop - length, stop, size)
    ]
    assert sorted(piece for block in blocks for piece in block) == wanted
    loads = [sum(stop - start for start, stop in block) for block in blocks]
    assert sorted(loads) == best_fit_decreasing([stop - start for start, stop in wanted], size)
    assert blocks == sorted(map(sorted, blocks))
    assert stats.cut_documents == sum(length > size for length in lengths)
    assert (stats.unused_tokens, stats.oversize_blocks) == (size * len(loads) - sum(lengths), 0)


@pytest.mark.parametrize("size", [255, 256, 65_536, 2**31])
def test_packing_holds_at_any_block_size(size):
    lengths = np.random.default_rng(0).integers(1, size + 1, 300)
    loads = Counter()
    for chosen, length in zip(pack(lengths, size), lengths.tolist(), strict=True):
        loads[chosen] += length
    assert sorted(loads.values()) == best_fit_decreasing(lengths.tolist(), size)
