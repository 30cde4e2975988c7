"""Blocks of every mode hold the right tokens, and know where those came from."""

import pickle
from collections import Counter
from functools import lru_cache

import numpy as np
import pytest

import corpusops
from corpusops.errors import DatasetError, UsageError
from corpusops.formats.arrays import RUN
from corpusops.reader.index import audit
from corpusops.reader.index import local_files as mapped
from tests.helpers import EOS, PAD, char_ids, write_tokenizer
from tests.reader.corpora import MODES, build, check_tiling, documents_of, scattered, texts_of


@pytest.fixture(scope="module", params=MODES)
def built(request, tmp_path_factory):
    return scattered(tmp_path_factory.mktemp("blocks"), request.param)


@pytest.mark.parametrize("split", ["train", "test"])
def test_each_token_is_in_one_block_across_segments_and_index_shards(built, split):
    data, texts = built
    assert len(data.splits[split].shard_lengths) > 2
    check_tiling(data, split, documents_of(data, split, texts))


def test_the_manifest_reports_how_documents_fitted(built):
    data, _ = built
    blocks, summary = data["train"], data.manifest.splits["train"]
    homes = Counter(one.document for at in range(len(blocks)) for one in blocks.trace(at))
    cut = sum(count > 1 for count in homes.values())
    assert summary.stats.cut_documents == (None if data.manifest.settings.mode == "none" else cut)
    assert summary.stats.oversize_blocks == (blocks.sizes > 16).sum()
    assert summary.fill == pytest.approx(np.minimum(blocks.sizes, 16).mean() / 16)


def test_a_trace_leads_to_the_line_in_the_shard(built):
    data, texts = built
    content = open(data.store.root + "/../in/a.jsonl", "rb").read()  # noqa: SIM115
    blocks = data["test[3:]+train[:20]"]
    for at, block in enumerate(blocks):
        for one in blocks.trace(at):
            assert (one.source, one.shard, one.id) == ("web", "a.jsonl", f"d{one.line - 1}")
            assert content[one.offset :].startswith(b'{"id": "%s"' % one.id.encode())
            assert (
                data.decode(block[one.start : one.stop]).removesuffix("</s>") in texts[one.line - 1]
            )


def test_a_sum_reads_its_terms_in_order(built):
    data, _ = built
    wanted = [*list(data["test"])[2:5], *list(data["train"])[-3:], *list(data["train"])[:2]]
    blocks = data["test[2:5]+train[4:4]+train[-3:]+train[:2]"]
    assert [blocks[at].tolist() for at in range(-8, 8)] == [one.tolist() for one in wanted] * 2
    order = [7, 0, 4, 0, 2, 6]
    batch = blocks.read(order, lengths=True)
    assert batch.tokens.tolist() == np.concatenate([wanted[at] for at in order]).tolist()
    assert batch.lengths.tolist() == [t.stop - t.start for at in order for t in blocks.trace(at)]
    assert [one.tolist() for one in blocks[2:6]] == [one.tolist() for one in wanted[2:6]]


def test_targets_look_back_only_within_the_first_document(built):
    data, texts = built
    blocks, documents = data["test"], documents_of(data, "test", texts)
    for at, block in enumerate(blocks):
        first = blocks.trace(at)[0]
        whole = [PAD, EOS, *documents[first.document][: first.skipped]][-2:] + block.tolist()
        assert [one.tolist() for one in blocks.targets(at)] == [whole[1:-1], whole[2:], whole[:-2]]


def test_batches_of_blocks_keep_to_their_limit(built):
    blocks = built[0]["train"]
    batches = list(blocks.batches(max_tokens=30))
    assert all(len(one.tokens) <= 30 or len(one.sizes) == 1 for one in batches)
    assert np.array_equal(
        np.concatenate([one.tokens for one in batches]), np.concatenate(list(blocks))
    )


def test_a_pickle_is_small_and_stays_at_its_version(tmp_path):
    blocks = build(tmp_path, texts_of([30] * 2000))["train[10:]"]
    before = blocks[0].tolist(), blocks.sizes
    pickled = pickle.dumps(blocks)
    build(tmp_path, texts_of([31] * 2000))
    assert len(pickled) < 2500
    assert pickle.loads(pickled)[0].tolist() == before[0]


def test_a_block_is_an_int64_array_of_the_callers_own(tmp_path):
    blocks = build(tmp_path, ["abc"])["train"]
    blocks[0][:] = 0
    assert blocks[np.uint8(0)].dtype == np.int64
    assert blocks[0].tolist() == char_ids(["abc"])


@pytest.mark.parametrize("number", [1, -2, 10**30])
def test_a_block_past_the_end_is_an_index_error(tmp_path, number):
    blocks = build(tmp_path, ["abc"])["train"]
    for read in (blocks.__getitem__, blocks.trace, blocks.positions, blocks.targets):
        with pytest.raises(IndexError, match="train has 1, numbered from 0"):
            read(number)


def test_a_block_of_70000_tokens_reports_its_size(tmp_path):
    assert build(tmp_path, ["a" * 69_999], "eos")["train"].sizes.tolist() == [70_000]


@pytest.mark.parametrize("mode", MODES)
def test_an_empty_split_has_no_blocks_and_no_documents(tmp_path, mode):
    data = build(tmp_path, ["abc"], mode, splits={"train": 1, "test": 0})
    assert (len(data["test"]), list(data["test"]), data["test"].sizes.tolist()) == (0, [], [])
    assert data.documents("test").shape == (0, 6)
    assert data["test+train"][0].tolist() == char_ids(["abc"])


def test_targets_need_a_token_to_stand_before_a_document(tmp_path):
    path = write_tokenizer(tmp_path / "bare.json")
    path.write_text(path.read_text().replace("<pad>", "<other>"))
    data = build(tmp_path, ["abc"], tokenizer={"name": "bare.json", "eos": None})
    with pytest.raises(UsageError, match="neither EOS nor pad"):
        data["train"].targets(0)


@pytest.mark.parametrize("maps", [0, 2**50])
@pytest.mark.parametrize("damage", ["missing", "short"])
def test_a_damaged_token_file_is_an_error_and_never_short_data(tmp_path, monkeypatch, maps, damage):
    monkeypatch.setattr(mapped, "TOKEN_BYTES", maps)
    build(tmp_path, ["abcdefghijk"])
    (path,) = (tmp_path / "out/data/tokens").glob("*.bin")
    path.unlink() if damage == "missing" else path.write_bytes(path.read_bytes()[:-2])
    data = corpusops.load(tmp_path / "out")
    blocks = data["train"]
    for read in (lambda: blocks[1], lambda: blocks.read([1]), lambda: list(blocks)):
        with pytest.raises(DatasetError, match=f"{path.name}.*corpusops verify"):
            read()


def test_an_index_that_points_outside_its_tokens_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "AT_ONCE", 0)
    monkeypatch.setattr(audit, "ROW_BYTES", 0)
    data = build(tmp_path, ["abcdefghijk"])
    path = tmp_path / "out" / data.splits["train"].index_shards[0].runs.path
    runs = np.fromfile(path, RUN)
    runs["start"] = 3
    runs.tofile(path)
    for read in (lambda: data["train"][1], lambda: data["train"].read([1])):
        with pytest.raises(DatasetError, match="points outside"):
            read()


def test_files_past_the_limit_on_maps_are_read_all_the_same(built, monkeypatch):
    monkeypatch.setattr(mapped, "TOKEN_BYTES", 0)
    table = lru_cache(1)(mapped.MappedFiles.table.__wrapped__)
    monkeypatch.setattr(mapped.MappedFiles, "table", table)
    data, texts = corpusops.load(built[0].address), built[1]
    check_tiling(data, "test", documents_of(data, "test", texts))
    assert table.cache_info().misses > table.cache_info().currsize == 1


@pytest.mark.parametrize("ids", [[[3, 4]], 3, [1.5]])
def test_decode_takes_one_row_of_ids(tmp_path, ids):
    with pytest.raises(UsageError, match="one row of ids"):
        build(tmp_path, ["ab"]).decode(ids)
