"""A damaged index is a DatasetError, by every way of reading."""

import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import corpusops
from corpusops import Loader
from corpusops.errors import DatasetError
from corpusops.reader.index import audit, remote_files
from tests.reader.corpora import scattered
from tests.storage.bucket import bucket_fixture  # noqa: F401

TRIES = 30
ARRAYS = ["runs", "ends", "pieces", "blocks"]
WAYS = {
    "one by one": lambda data: [data["train"][at] for at in range(len(data["train"]))],
    "in order": lambda data: list(data["train"]),
    "loader": lambda data: list(Loader(data, 4, epochs=1)),
    "trace": lambda data: Loader(data, 200).trace(0, text=False),
    "targets": lambda data: [data["train"].targets(at) for at in range(5)],
    "table": lambda data: data.documents("train[:50%]"),
    "documents": lambda data: list(data.document_batches("train")),
    "ordered": lambda data: list(islice(data.ordered("train", 2, 50), 3)),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return scattered(tmp_path_factory.mktemp("damage"), "best_fit", count=50)[0]


@pytest.fixture
def data(built, tmp_path):
    return corpusops.load(shutil.copytree(built.store.root, tmp_path / "copy"))


def array_of(data, name):
    path = Path(data.store.location(getattr(data.splits["train"].index_shards[0], name).path))
    return path, np.fromfile(path, "<i8")


def damage(numbers, rng):
    numbers = numbers.copy()
    at = rng.integers(len(numbers))
    value = rng.choice([0, -1, 1, 50, 2**40, -(2**40), 2**63 - 1, -(2**63), numbers[at] + 1])
    numbers[at : at + rng.choice([1, 1, len(numbers)])] = value
    return numbers


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("at_once", [0, audit.AT_ONCE])
def test_an_array_that_is_read_through_is_checked(data, bucket, monkeypatch, name, at_once):
    monkeypatch.setattr(audit, "AT_ONCE", at_once)
    path, numbers = array_of(data, name)
    numbers[-1] -= 1
    numbers.tofile(path)
    for opened in (data, corpusops.load(bucket.put_folder(data.store.root, "data"))):
        with pytest.raises(DatasetError, match=f"{path.name} does not match its digest"):
            WAYS["loader"](opened)


def test_one_look_up_does_not_read_a_large_array_whole(data, monkeypatch):
    monkeypatch.setattr(audit, "AT_ONCE", 0)
    monkeypatch.setattr(audit, "ROW_BYTES", 16)
    path, numbers = array_of(data, "ends")
    numbers[-1] -= 1
    numbers.tofile(path)
    assert data.read_documents("train", [0]).lengths == numbers[0]
    with pytest.raises(DatasetError, match="digest"):
        WAYS["documents"](data)


@pytest.mark.parametrize("name", ARRAYS)
def test_any_numbers_in_an_unchecked_array_give_no_other_error(data, monkeypatch, name):
    monkeypatch.setattr(audit, "AT_ONCE", 0)
    monkeypatch.setattr(audit, "ROW_BYTES", 0)
    (path, numbers), rng, errors = array_of(data, name), np.random.default_rng(0), 0
    for _ in range(TRIES):
        damage(numbers, rng).tofile(path)
        for read in WAYS.values():
            try:
                read(corpusops.load(data.address))
            except DatasetError:
                errors += 1
    assert errors > TRIES


@pytest.mark.parametrize("value", [0, -5, 2**62, -(2**63)])
def test_searching_the_pages_of_a_damaged_array_ends(data, bucket, monkeypatch, value):
    for module, name, setting in [
        (audit, "AT_ONCE", 0),
        (audit, "ROW_BYTES", 0),
        (remote_files, "PAGE_BYTES", 40),
    ]:
        monkeypatch.setattr(module, name, setting)
    path, numbers = array_of(data, "ends")
    numbers[5:] = value
    numbers.tofile(path)
    with pytest.raises(DatasetError, match=path.name):
        WAYS["loader"](corpusops.load(bucket.put_folder(data.store.root, "data")))
