"""One suite for every storage that can be written."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from corpusops.errors import DatasetError, InputError
from corpusops.storage.locations import storage_for

DATA = random.Random(0).randbytes(3 * 2**20 + 5)


@pytest.fixture(params=["local", "gs", "s3"])
def root(request, tmp_path):
    if request.param == "local":
        return str(tmp_path)
    if request.param == "s3":
        return f"{request.getfixturevalue('s3').url}/root"
    bucket = request.getfixturevalue("bucket")
    bucket.configure(page_size=2)
    return f"{bucket.url}/root"


@pytest.mark.parametrize("name", ["a", "a b/é 語+%41?x=#&[1].json", "deep/er/still"])
@pytest.mark.parametrize("data", [b"", b"\r\n--x\r\n\r\n"])
def test_what_is_written_is_read_listed_and_deleted(root, name, data):
    storage, location = storage_for(root), f"{root}/{name}"
    storage.write(location, data)
    entry = storage.stat(location)
    assert (entry.location, entry.size) == (location, len(data))
    assert list(storage.list(root)) == [entry]
    with storage.open(entry) as file:
        assert file.read() == storage.read(location) == data
    storage.delete(location)
    storage.delete(location)
    assert storage.stat(location) is storage.read(location) is None


def test_listing_keeps_to_its_folder_and_depth(root):
    storage = storage_for(root)
    inside = ["a/1", "a/2", "a/3", "a/b/4", "a/b/c/5", "a/d/6", "a/z"]
    for name in [*inside, "ab/7", "8"]:
        storage.write(f"{root}/{name}", b"x")

    def names(folder, depth=None):
        return sorted(one.location[len(root) + 1 :] for one in storage.list(folder, depth))

    assert names(f"{root}/a") == names(f"{root}/a/") == inside
    assert names(f"{root}/a", 1) == ["a/1", "a/2", "a/3", "a/b/", "a/d/", "a/z"]
    assert names(f"{root}/a", 2) == [name.removesuffix("5") for name in inside]
    assert names(f"{root}/none") == names(f"{root}/8") == []
    assert storage.stat(f"{root}/a") is None
    storage.delete_folder(f"{root}/a")
    storage.delete_folder(f"{root}/a")
    assert names(root) == ["8", "ab/7"]


def test_streams_seek(root):
    storage, draw = storage_for(root), random.Random(1)
    storage.write(f"{root}/a", DATA)
    with storage.open(storage.stat(f"{root}/a")) as file:
        assert file.seek(-8, 2) == len(DATA) - 8
        assert (file.read(100), file.read(1)) == (DATA[-8:], b"")
        for _ in range(20):
            at, size = draw.randrange(len(DATA)), 2 ** draw.randrange(22)
            file.seek(at)
            assert file.read(size) + file.read(size) == DATA[at : at + 2 * size]
            assert file.tell() == min(at + 2 * size, len(DATA))


def test_ranges_are_exact_or_an_error(root):
    storage = storage_for(root)
    storage.write(f"{root}/a", b"0123456789")
    spans = [(0, 10), (3, 4), (9, 10), (4, 4)]
    expected = [b"0123456789", b"3", b"9", b""]
    assert [storage.read_range(f"{root}/a", *span)[1] for span in spans] == expected
    for name, start, stop in [("a", 5, 11), ("a", 10, 39), ("b", 0, 1)]:
        with pytest.raises(DatasetError, match="missing or cut short"):
            storage.read_range(f"{root}/{name}", start, stop)


def test_a_spool_appears_whole_or_not_at_all(root):
    storage = storage_for(root)
    with pytest.raises(KeyError), storage.spool(root) as spool:
        spool.write(b"half")
        raise KeyError
    assert list(storage.list(root)) == []
    storage.write(f"{root}/a", bytes(len(DATA)))
    with storage.spool(root) as spool:
        spool.write(DATA)
        storage.upload(spool, f"{root}/a")
    assert storage.read(f"{root}/a") == DATA
    assert len(list(storage.list(root))) == 1


def test_a_replaced_file_is_never_read_as_the_listed_one(root):
    storage = storage_for(root)
    storage.write(f"{root}/a", b"before")
    entry = storage.stat(f"{root}/a")
    storage.write(f"{root}/a", b"after")
    storage.write(f"{root}/a", b"BEFORE")
    assert storage.stat(f"{root}/a").identity != entry.identity
    with pytest.raises(InputError, match="changed"), storage.open(entry) as file:
        file.read(3)


def test_a_vanished_file_is_an_input_error(root):
    storage = storage_for(root)
    storage.write(f"{root}/a", b"before")
    entry = storage.stat(f"{root}/a")
    storage.delete(f"{root}/a")
    with pytest.raises(InputError, match="vanished"), storage.open(entry) as file:
        file.read()


def race(root, change):
    """Four updates, which all see the same content first unless a lock keeps them apart."""
    storage, together = storage_for(root), threading.Barrier(4 if "://" in root else 1)

    def update(number):
        first = [together]

        def changing(stored):
            if first:
                first.pop().wait(60)
            return change(stored, b"%d" % number)

        storage.update(f"{root}/a", changing)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, range(4)))
    return storage.read(f"{root}/a")


def test_racing_creators_lose_nothing(root):
    assert sorted(race(root, lambda stored, own: (stored or b"") + own)) == list(b"0123")


def test_racing_equal_updates_all_count(root):
    storage_for(root).write(f"{root}/a", b"x")
    assert race(root, lambda stored, _: stored + b"x") == b"xxxxx"


def test_an_update_may_decline(root):
    storage = storage_for(root)
    storage.update(f"{root}/a", lambda _: None)
    assert storage.read(f"{root}/a") is None


def test_an_equal_write_leaves_an_object_alone(bucket):
    storage, location = storage_for(bucket.url), f"{bucket.url}/a"
    storage.write(location, b"same")
    entry = storage.stat(location)
    storage.write(location, b"same")
    assert storage.stat(location) == entry


@pytest.mark.parametrize(
    "check",
    [
        test_a_replaced_file_is_never_read_as_the_listed_one,
        test_racing_creators_lose_nothing,
        test_racing_equal_updates_all_count,
        test_an_equal_write_leaves_an_object_alone,
    ],
)
def test_the_suite_fails_without_preconditions(bucket, check):
    bucket.configure(preconditions=False)
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        check(bucket if check is test_an_equal_write_leaves_an_object_alone else bucket.url)
