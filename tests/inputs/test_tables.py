"""Arrow files, `save_to_disk` folders, and Parquet however its row groups were cut."""

import io
import json
import shutil
from contextlib import suppress

import pyarrow as pa
import pytest

import corpusops
from corpusops.errors import InputError
from corpusops.inputs.listing.sources import list_shards
from corpusops.inputs.readers.opening import open_shard
from corpusops.inputs.readers.parquet_shard import ParquetShard
from corpusops.recipe.loading import make_source
from tests.helpers import COMPRESSORS, write_shard
from tests.inputs.building import arrow, assert_holds, build, documents, parquet, segments
from tests.storage.sites import WebSite
from tests.storage.web_server import serving

TEXTS = [f"row {at} " + "x" * (at % 90) for at in range(600)]


def saved(folder, texts, name="data-00000-of-00001.arrow"):
    """The files that `datasets` writes in `save_to_disk`."""
    state = json.dumps({"_data_files": [{"filename": name}], "_split": None}, indent=2)
    files = {name: arrow({"text": texts}, stream=True), "state.json": state}
    return {f"{folder}/{name}": one for name, one in (files | {"dataset_info.json": "{}"}).items()}


@pytest.mark.parametrize("files", ["in/saved", "in", "in/saved/*.arrow"])
def test_a_saved_dataset_is_the_files_that_its_state_lists(tmp_path, files):
    stale = saved("saved", ["an earlier save"], "data-00000-of-00002.arrow")
    mapped = {"saved/cache-0123456789abcdef.arrow": arrow({"text": ["mapped"]}, stream=True)}
    build(tmp_path, stale | mapped | saved("saved", ["a", "b"]), {"files": files})
    assert_holds(tmp_path, ["a", "b"])


def test_a_saved_dataset_that_lacks_a_file_is_refused(tmp_path):
    files = saved("saved", ["a"])
    del files["saved/data-00000-of-00001.arrow"]
    with pytest.raises(InputError, match=r"lists missing files:\n.*data-00000-of-00001"):
        build(tmp_path, files)


def test_the_splits_of_a_saved_dict_are_not_mixed(tmp_path):
    files = saved("train", ["a"]) | saved("test", ["b"]) | {"dataset_dict.json": "{}"}
    with pytest.raises(InputError, match=r"splits of a saved DatasetDict"):
        build(tmp_path, files)
    build(tmp_path, {}, {"files": "in/train"})
    assert_holds(tmp_path, ["a"])


def test_an_arrow_files_segments_do_not_depend_on_how_it_was_written(tmp_path):
    turns = pa.array(
        [[{"role": "user", "content": text}] if at % 3 else None for at, text in enumerate(TEXTS)]
    )
    text = pa.array(TEXTS)
    forms = [
        arrow({"text": text, "turns": turns}),
        arrow({"text": text.cast(pa.large_string()), "turns": turns}, 7, stream=True),
        arrow({"text": text.dictionary_encode(), "turns": turns}, 100, compression="zstd"),
        arrow({"text": text.cast(pa.string_view()), "turns": turns}, 250, compression="lz4"),
    ]
    found = []
    for at, form in enumerate(forms):
        build(tmp_path / str(at), {"a.arrow": form}, segment_bytes=9000)
        assert_holds(tmp_path / str(at), TEXTS)
        found.append(segments(tmp_path / str(at)))
    assert len(found[0]) > 5
    assert found == found[:1] * len(forms)


STREAM = arrow({"text": ["first", "word"]}, 1, stream=True)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (STREAM[:-4], "is damaged"),
        (STREAM[:-20], "is damaged"),
        (STREAM * 2, "more data after the end"),
        (STREAM.replace(b"\4\0\0\0word", b"\4\0\0\x7fword"), "is damaged"),
        (arrow({"text": ["a"]})[:-3], "is damaged"),
        (b"", "is damaged"),
        (COMPRESSORS[".gz"](STREAM), "Unpack it"),
        (parquet({"text": ["a"]}), "holds Parquet data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_arrow_file_stops_the_build(tmp_path, content, words):
    with pytest.raises(InputError, match=rf"a\.arrow .*{words}"):
        build(tmp_path, {"a.arrow": content}, max_rejected=1)


def test_arrow_rows_stream_whole_and_resume(tmp_path):
    shard = write_shard(tmp_path / "a.feather", arrow({"text": TEXTS, "n": range(600)}, 70))
    rows = list(corpusops.stream(shard))
    assert [(row["n"], row["text"]) for row in rows] == list(enumerate(TEXTS))
    assert list(corpusops.stream(shard, start=rows[99]["file_loc"])) == rows[100:]


def test_columns_of_any_type_may_stand_beside_the_text(tmp_path):
    others = [
        pa.array([[("k", "v")], None], pa.map_(pa.string(), pa.string())),
        pa.array([None, [1.5, 2.5]], pa.list_(pa.float32(), 2)),
        pa.array([["a"], None], pa.list_view(pa.string())),
        pa.array([["a"], None], pa.large_list(pa.string_view())),
        pa.array([None, None], pa.dictionary(pa.int8(), pa.string())),
        pa.array([bytes(16), None], pa.uuid()),
        pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array(["a", "b"])]),
        pa.RunEndEncodedArray.from_arrays([2], ["a"]),
        pa.nulls(2),
    ]
    columns = {"text": ["a", "b"]} | {str(at): column for at, column in enumerate(others)}
    build(tmp_path, {"a.arrow": arrow(columns)})
    assert_holds(tmp_path, ["a", "b"])


def test_a_giant_row_group_is_divided_whatever_the_workers(tmp_path):
    shards = {"a.parquet": parquet({"text": TEXTS})}
    alone = build(tmp_path, shards, segment_bytes=4000)
    assert_holds(tmp_path, TEXTS)
    assert documents(tmp_path, "line") == [(row + 1,) for row in range(600)]
    assert max(end - start for start, end in segments(tmp_path)) < 80
    shutil.rmtree(tmp_path / "out")
    assert build(tmp_path, {}, workers=3, segment_bytes=4000).version == alone.version


def test_rows_that_a_dictionary_shrinks_to_nothing_are_divided_too(tmp_path):
    shard = parquet({"text": ["a"] * 5000}, row_group_size=2500)
    assert build(tmp_path, {"a.parquet": shard}, segment_bytes=32_000).segments_built == 5


def test_ordinary_row_groups_keep_their_segments(tmp_path):
    build(tmp_path, {"a.parquet": parquet({"text": TEXTS}, row_group_size=100)}, segment_bytes=9000)
    assert segments(tmp_path) == [(0, 200), (200, 400), (400, 500), (500, 600)]


def test_a_divided_row_group_is_decoded_once_and_may_be_read_in_any_order(tmp_path, monkeypatch):
    source = make_source({"files": write_shard(tmp_path / "a.parquet", parquet({"text": TEXTS}))})
    passes, steps = [], ParquetShard._steps
    monkeypatch.setattr(ParquetShard, "_steps", lambda *args: passes.append(1) or steps(*args))
    monkeypatch.setattr("corpusops.inputs.readers.parquet_shard._MAX_BATCH_ROWS", 32)
    with open_shard(list_shards("web", source)[0], source, 4000) as reader:

        def texts(number):
            return [text for chunk in reader.segment(number) for text in reader.texts(chunk).texts]

        forward = list(map(texts, range(reader.segments)))
        assert ([text for own in forward for text in own], len(passes)) == (TEXTS, 1)
        assert [texts(number) for number in (1, 4, 2, 2)] == [forward[n] for n in (1, 4, 2, 2)]


def test_checkpoints_of_the_undivided_row_groups_are_not_taken_for_the_new(tmp_path, monkeypatch):
    shards = {"a.parquet": parquet({"text": TEXTS}, row_group_size=300)}
    with monkeypatch.context() as earlier:
        earlier.setattr(ParquetShard, "_divided", lambda it, own: [it._first_rows[own[-1] + 1]])
        assert build(tmp_path, shards, segment_bytes=4000).segments_built == 2
    shutil.rmtree(tmp_path / "out" / "work" / "seals")
    build(tmp_path, {}, segment_bytes=4000)
    assert_holds(tmp_path, TEXTS)
    assert len(segments(tmp_path)) > 5


def test_a_stream_may_end_after_any_whole_batch_and_nowhere_else(tmp_path):
    batches = [pa.record_batch({"text": pa.array([one]).dictionary_encode()}) for one in "abc"]
    file, wanted = io.BytesIO(), {}
    with pa.ipc.new_stream(file, batches[0].schema) as writer:
        for count, batch in enumerate(batches, 1):
            writer.write_batch(batch)
            wanted[file.tell()] = list("abc"[:count])
    wanted |= {file.tell(): list("abc"), len(batches[0].schema.serialize()): []}
    found = {}
    for size in range(file.tell() + 1):
        shard = write_shard(tmp_path / "a.arrow", file.getvalue()[:size])
        with suppress(InputError):
            found[size] = [row["text"] for row in corpusops.stream(shard)]
    assert found == wanted
    no_rows = file.getvalue()[: min(size for size in wanted if wanted[size])]
    no_rows = no_rows[: -len(batches[0].serialize())] + file.getvalue()[-8:]
    assert list(corpusops.stream(write_shard(tmp_path / "a.arrow", no_rows))) == []


@pytest.mark.parametrize("stream", [False, True])
def test_an_arrow_file_that_changes_between_batches_is_not_called_damaged(tmp_path, stream):
    content = arrow({"text": ["x" * 100_000] * 3}, 1, stream)
    rows = corpusops.stream(write_shard(tmp_path / "a.arrow", content))
    next(rows)
    write_shard(tmp_path / "a.arrow", content + bytes(8))
    with pytest.raises(InputError, match=r"a\.arrow.* changed"):
        list(rows)


@pytest.mark.parametrize("stream", [False, True])
def test_an_arrow_file_is_read_from_a_web_server(monkeypatch, stream):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = WebSite()
    site.files = {"a.arrow": arrow({"text": TEXTS}, 70, stream, "zstd")}
    with serving(site) as address:
        assert [row["text"] for row in corpusops.stream(f"{address}/a.arrow")] == TEXTS


def test_a_batch_too_large_for_any_memory_is_refused(tmp_path):
    content = arrow({"text": ["x" * 12345]}, compression="zstd")
    swollen = content.replace((12345).to_bytes(8, "little"), (2**60).to_bytes(8, "little"))
    with pytest.raises(InputError, match=r"a\.arrow .*not fit in memory.*smaller batches"):
        build(tmp_path, {"a.arrow": swollen})


@pytest.mark.parametrize("stream", [False, True])
def test_any_changed_byte_of_an_arrow_file_is_read_or_refused(tmp_path, stream):
    content = arrow({"text": list("abcde"), "turns": [["x"]] * 5}, None, stream)
    refused = 0
    for at in range(0, len(content), 3):
        write_shard(tmp_path / "a.arrow", content[:at] + b"\xf0" + content[at + 1 :])
        try:
            list(corpusops.stream(tmp_path / "a.arrow"))
        except InputError:
            refused += 1
    assert refused > 50
