import tempfile
import tracemalloc

import numpy as np
import pytest

from corpusops.errors import CorpusOpsError
from corpusops.stages.dedup import spilling
from corpusops.stages.dedup.spilling import Piles, Sorter, Spool, join

ROW = np.dtype([("first", "<i8"), ("second", "<i8")])


def by_both(rows):
    return [rows["first"], rows["second"]]


def random_rows(seed, count, values):
    return np.random.default_rng(seed).integers(0, values, 2 * count).view(ROW)


@pytest.mark.parametrize("values", [1, 5, 2**60])
@pytest.mark.parametrize("batch", [1, 7, 200, 10_000])
def test_a_sorter_gives_every_row_in_order(monkeypatch, batch, values):
    monkeypatch.setattr(spilling, "BATCH_BYTES", batch * ROW.itemsize)
    parts = [
        random_rows(at, count, values) for at, count in enumerate([0, 1, 500, 3, 0, *[90] * 9])
    ]
    sorter = Sorter(ROW, by_both)
    for rows in parts:
        sorter.add(rows)
    batches = list(sorter)
    assert all(map(len, batches))
    assert join(batches, ROW).tolist() == sorted(join(parts, ROW).tolist())


@pytest.mark.parametrize("values", [1, 2**60])
def test_a_sorter_holds_a_small_part_of_its_rows_even_if_all_are_equal(monkeypatch, values):
    monkeypatch.setattr(spilling, "BATCH_BYTES", 2**16)
    sorter = Sorter(ROW, by_both)
    tracemalloc.start()
    try:
        for at in range(128):
            sorter.add(random_rows(at, 4096, values))
        count = sum(map(len, sorter))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 128 * 4096
    assert peak < count * ROW.itemsize / 4


def test_piles_keep_the_order_of_their_rows_across_the_disk(monkeypatch):
    monkeypatch.setattr(spilling, "BATCH_BYTES", 10 * ROW.itemsize)
    monkeypatch.setattr(spilling, "_PILE_BYTES", 1)
    rows = random_rows(0, 200, 3)
    with Piles(ROW, 4) as piles:
        for part in np.split(rows, 50):
            piles.add(part, part["first"])
        for pile in range(4):
            batches = list(piles.take(pile))
            assert all(len(one) <= 10 for one in batches)
            assert join(batches, ROW).tolist() == rows[rows["first"] == pile].tolist()


def test_a_temporary_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(spilling, "BATCH_BYTES", 100)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(CorpusOpsError, match="gone"):
        Spool(ROW, [random_rows(0, 50, 9)])
