"""The shuffle and the mixture, as functions of the sample number."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusops.reader.shuffle import Turns, key_of, shuffled


@pytest.mark.parametrize("length", [1, 2, 3, 15, 16, 17, 100, 101, 4097])
def test_each_epoch_is_a_permutation(length):
    epochs = shuffled(key_of(length), length, np.arange(3 * length)).reshape(3, length)
    assert (np.sort(epochs) == np.arange(length)).all()
    assert length < 15 or len({tuple(epoch) for epoch in epochs}) == 3


def test_the_order_never_changes_as_saved_cursors_depend_on_it():
    assert shuffled(key_of("version", "train", 0), 1000, np.arange(6)).tolist() == [
        388,
        8,
        52,
        484,
        259,
        922,
    ]


def test_any_sample_of_a_trillion_blocks_is_found_at_once():
    samples = np.arange(2**61, 2**61 + 1000)
    blocks = shuffled(7, 10**12, samples)
    assert len(set(blocks)) == 1000
    assert blocks.min() < 10**10 < 99 * 10**10 < blocks.max() < 10**12
    assert shuffled(7, 10**12, samples[500:501]) == blocks[500]


@pytest.mark.parametrize("length", [5, 30])
def test_every_block_is_as_likely_at_every_place(length):
    epochs = shuffled(1, length, np.arange(3000 * length)).reshape(-1, length)
    counts = np.array([np.bincount(place, minlength=length) for place in epochs.T])
    expected, freedom = 3000 / length, (length - 1) ** 2
    assert ((counts - expected) ** 2 / expected).sum() < freedom + 5 * math.sqrt(2 * freedom)


def test_neighbours_in_the_order_are_unrelated():
    blocks = shuffled(2, 10**6, np.arange(50_000))
    for lag in (1, 2, 1000):
        assert abs(np.corrcoef(blocks[:-lag], blocks[lag:])[0, 1]) < 0.02


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([0, 0.001, 0.3, 0.7, 1, 5]), min_size=2, max_size=9).filter(any),
    st.sampled_from([0, 2**31 - 500, 2**60]),
)
def test_a_mixture_holds_its_weights_over_every_window(weights, first):
    datasets, turns = Turns(weights).of(np.arange(first, first + 2000))
    for at, weight in enumerate(weights):
        own = datasets == at
        drift = np.append(0, np.cumsum(own - weight / sum(weights)))
        assert np.ptp(drift) <= math.ceil(math.log2(len(weights))) + 1e-5
        assert (np.diff(turns[own]) == 1).all()
        assert first or not own.any() or turns[own][0] == 0
        assert weight or not own.any()
