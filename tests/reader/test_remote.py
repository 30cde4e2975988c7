"""The whole reader on gs://, through the real client and a loopback server."""

import multiprocessing
import pickle
import time

import numpy as np
import pytest

import corpusops
from corpusops import Loader
from corpusops.errors import DatasetError
from corpusops.reader.index import audit
from corpusops.reader.index import remote_files as remote
from tests.helpers import write_tokenizer
from tests.reader.corpora import build, check_tiling, documents_of, scattered, take, texts_of
from tests.storage.bucket import bucket_fixture  # noqa: F401


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return build(tmp_path_factory.mktemp("remote"), texts_of([50, 3, 0] * 200 + [5000]))


def uploaded(bucket, data, **options):
    return corpusops.load(bucket.put_folder(data.store.root, "data"), **options)


def downloads(bucket, kind):
    return [one for one in bucket.requests("download") if f"/data/{kind}/" in one["name"]]


@pytest.mark.parametrize("mode", ["none", "best_fit"])
def test_a_bucket_gives_what_a_disk_gives(bucket, tmp_path, monkeypatch, mode):
    monkeypatch.setattr(remote, "PAGE_BYTES", 80)
    local, texts = scattered(tmp_path, mode, count=50, index_documents=25)
    data = uploaded(bucket, local)
    check_tiling(data, "test", documents_of(local, "test", texts))
    assert data.documents("all").equals(local.documents("all"))
    assert take(Loader(data["all"], 4, epochs=1), 99) == take(Loader(local["all"], 4, epochs=1), 99)
    mixtures = [Loader([(one, 1), (local["test"], 1)], 4) for one in (data, local)]
    assert take(mixtures[0], 3) == take(mixtures[1], 3)
    assert [one.text for one in mixtures[0].trace(2)] == [one.text for one in mixtures[1].trace(2)]
    ordered = [one.ordered("train", 2, 100, roll=True, shuffle=True) for one in (data, local)]
    assert all(np.array_equal(a.data, b.data) for a, b in zip(*ordered, strict=True))


@pytest.mark.parametrize("pages", [2, 1000])
def test_a_paged_index_finds_what_a_whole_one_does(bucket, tmp_path, monkeypatch, pages):
    monkeypatch.setattr(remote, "PAGE_BYTES", 32)
    monkeypatch.setattr(remote, "PAGES", pages)
    monkeypatch.setattr(audit, "AT_ONCE", 0)
    monkeypatch.setattr(audit, "ROW_BYTES", 0)
    lengths = [0] * 9 + [1] * 20 + [300] + [0] * 14 + [2] * 9 + [0] * 5
    tokenizer = {"name": str(write_tokenizer(tmp_path / "chars.json")), "eos": None}
    data = uploaded(bucket, build(tmp_path, texts_of(lengths), tokenizer=tokenizer))
    ends, values = np.cumsum(lengths), np.array([25, 0, 19, 20, 319, 320, 337, 338, 999, 7])
    table = data.files.table(data.splits["train"].index_shards[0].ends, np.dtype("<i8"))
    for chosen in (*values[:, None], np.arange(340)):
        assert table.search(chosen).tolist() == ends.searchsorted(chosen, "right").tolist()
    assert len(data.files.pages) <= pages


def test_a_block_costs_one_request_for_its_own_tokens_and_none_for_the_index(bucket, local):
    blocks = uploaded(bucket, local)["train"]
    blocks.positions(0), blocks[0]
    bucket.configure(log=[])
    numbers = range(len(blocks) - 2, 0, -100)
    for at in numbers:
        assert blocks[at].tolist() == local["train"][at].tolist()
        assert blocks.positions(at).tolist() == local["train"].positions(at).tolist()
    assert [one["bytes"] for one in bucket.requests()] == [8 * 2] * len(numbers)


def test_a_split_in_order_takes_few_requests(bucket, tmp_path):
    local = build(tmp_path, texts_of([9] * 500), splits={"train": 1, "test": 1})
    (batch,) = uploaded(bucket, local).document_batches("train")
    assert batch.tokens.tolist() == np.concatenate(list(local["train"])).tolist()
    assert len(downloads(bucket, "tokens")) == 1


def test_the_loader_has_many_requests_in_flight_even_with_batches_of_one(bucket, local):
    loader = Loader(uploaded(bucket, local)["train[:200]"], 1, epochs=1)
    bucket.configure(latency=0.4)
    batches = iter(loader)
    next(batches)
    deadline = time.monotonic() + 60
    while len(downloads(bucket, "tokens")) < 200 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (len(downloads(bucket, "tokens")), loader.step) == (200, 1)
    assert bucket.get("most_in_flight") >= 30
    assert len(list(batches)) == 199


def test_the_cache_serves_another_load_and_a_pickle(bucket, local, tmp_path):
    options = {"cache": tmp_path / "cache", "cache_bytes": 2**24}
    blocks = uploaded(bucket, local, **options)["train"]
    first = blocks[5].tolist()
    bucket.configure(log=[])
    assert corpusops.load(blocks.dataset.address, **options)["train"][5].tolist() == first
    assert pickle.loads(pickle.dumps(blocks))[5].tolist() == first
    assert downloads(bucket, "tokens") == []


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_beside_its_parent(bucket, local):
    blocks, wanted = uploaded(bucket, local)["train"], local["train"].read(range(50)).tokens

    def read():
        assert np.array_equal(blocks.read(range(50)).tokens, wanted)

    read()
    child = multiprocessing.get_context("fork").Process(target=read, daemon=True)
    child.start()
    read()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("damage", ["missing", "short"])
def test_a_damaged_token_file_is_an_error_and_never_short_data(bucket, local, damage):
    blocks = uploaded(bucket, local)["train[-3:]"]
    ((name, content),) = bucket.contents("data/data/tokens").items()
    bucket.remove(name) if damage == "missing" else bucket.put(name, content[:-2])
    loader = Loader(blocks, 3, epochs=1)
    for read in (lambda: blocks[2], lambda: list(blocks), lambda: list(loader)):
        with pytest.raises(DatasetError, match=name):
            read()
    assert loader.step == 0
