"""Records that cannot be read are recorded, and their neighbours kept."""

import pyarrow as pa
import pytest

import corpusops
from corpusops.errors import DatasetError, InputError
from corpusops.inputs.readers import byte_shard, framing, interface, json_shard
from corpusops.inputs.readers.nesting import MAX_DEPTH
from tests.inputs.building import assert_holds, build, counts, line, parquet, rejects


def nested(depth, extra=b""):
    inner = b"[" * (depth - 1) + b"]" * (depth - 1)
    return b'{"text": "deep", ' + extra + b'"x": ' + inner + b"}"


BAD = [
    (b'{"text": "cut', json_shard.BROKEN),
    (b'{"text": "a"} {"text": "b"}', json_shard.BROKEN),
    (b'{"text": "a"}{"text": "b"}', json_shard.BROKEN),
    (b"\0\0", json_shard.BROKEN),
    (b'["text"]', json_shard.NOT_OBJECT),
    (b'"text"', json_shard.NOT_OBJECT),
    (b"null", json_shard.NOT_OBJECT),
    (b'{"text": "caf\xe9"}', interface.NOT_UTF8),
    (b'{"text": "a", "title": "caf\xe9"}', interface.NOT_UTF8),
    (b'{"text": "a", "title": "\xc3 \xa9"}', interface.NOT_UTF8),
    (b'{"body": "a"}', interface.NO_TEXT),
    (b'{"text": 7}', interface.NOT_TEXT),
    (b'{"text": ["a"]}', interface.NOT_TEXT),
    (nested(MAX_DEPTH + 1), json_shard.TOO_DEEP),
    (nested(100_000), json_shard.TOO_DEEP),
]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.zst"])
def test_each_bad_record_is_recorded_with_its_place_and_reason(tmp_path, name):
    shard, expected = line("é"), []
    for bad, reason in BAD:
        expected.append((name, shard.count(b"\n") + 1, len(shard), reason))
        shard += bad + b"\n\n" + line("é")
    build(tmp_path, {name: shard}, max_rejected=0.5, segment_bytes=20_000)
    assert rejects(tmp_path) == expected
    assert_holds(tmp_path, ["é"] * (len(BAD) + 1))


def from_depth(frames, call):
    return from_depth(frames - 1, call) if frames else call()


@pytest.mark.parametrize("frames", [0, 300])
def test_the_limit_on_nesting_is_the_same_from_any_depth_of_stack(tmp_path, frames):
    depths = [MAX_DEPTH, MAX_DEPTH + 1, 800]
    lines = [nested(depth, extra) for extra in (b"", b'"n": NaN, ') for depth in depths]
    wide = line("[" * 2000, spans=[[1, 2]] * 2000, note='\\"' + "[" * 2000)
    shards = {"a.jsonl": b"\n".join([*lines, wide])}
    from_depth(frames, lambda: build(tmp_path, shards, max_rejected=1))
    assert [number for _, number, _, _ in rejects(tmp_path)] == [2, 3, 5, 6]
    assert_holds(tmp_path, ["deep", "deep", "[" * 2000])


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_line_past_the_size_limit_is_rejected_and_one_at_it_is_kept(tmp_path, monkeypatch, name):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 70_000)
    fits = "a" * (70_001 - len(line("")))
    lines = [
        line(fits),
        line(fits + "a"),
        line("b"),
        line(fits * 5),
        line("c"),
        line(fits * 2)[:-1],
    ]
    build(tmp_path, {name: b"".join(lines)}, max_rejected=0.5, segment_bytes=90_000)
    assert_holds(tmp_path, [fits, "b", "c"])
    places = [(at + 1, sum(map(len, lines[:at]))) for at in (1, 3, 5)]
    assert rejects(tmp_path) == [(name, *place, byte_shard.TOO_LONG) for place in places]


def test_bad_rows_of_parquet_are_rejected(tmp_path):
    invalid = pa.array([b"a", b"\xff", None]).view(pa.string())
    shards = {
        "a.parquet": parquet({"text": invalid}),
        "b.parquet": parquet({"text": [7]}),
        "c.parquet": parquet({"body": ["a"] * 20}),
    }
    build(tmp_path, shards, max_rejected=1)
    assert rejects(tmp_path) == [
        ("a.parquet", 2, 1, interface.NOT_UTF8),
        ("b.parquet", 1, 0, interface.NOT_TEXT),
        *[("c.parquet", row + 1, row, interface.NO_TEXT) for row in range(20)],
    ]
    assert_holds(tmp_path, ["a"])


def test_a_bad_item_of_an_array_is_rejected_alone(tmp_path):
    build(tmp_path, {"a.json": b'[{"text": "a"},\n 7,\n {"text": "b"}]'}, max_rejected=0.5)
    assert rejects(tmp_path) == [("a.json", 2, 17, json_shard.NOT_OBJECT)]
    assert_holds(tmp_path, ["a", "b"])


def test_past_max_rejected_nothing_is_published_and_raising_it_tokenizes_nothing(tmp_path):
    shards = {"a.jsonl": line("a") + b"{\n" + line("b") + line(7)}
    with pytest.raises(InputError) as caught:
        build(tmp_path, shards, max_rejected=0.4)
    for part in ("not valid JSON (1)", "text is not a string (1)", "line 2, offset 14", "is 0.4"):
        assert part in str(caught.value)
    with pytest.raises(DatasetError, match="Nothing is published"):
        corpusops.load(tmp_path / "out")
    result = build(tmp_path, {}, max_rejected=0.5)
    assert (result.segments_built, result.rejected) == (0, 2)
    assert counts(tmp_path).reasons == {json_shard.BROKEN: 1, interface.NOT_TEXT: 1}
