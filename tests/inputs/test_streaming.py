"""`corpusops.stream`: disjoint shares, and resuming from a file_loc."""

import json
import random
import shutil
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

from corpusops import stream
from corpusops.errors import InputError, UsageError
from corpusops.inputs.readers import framing
from tests.helpers import doc_code, make_records, write_shard
from tests.inputs.building import line, parquet


def write_shards(folder, sizes, ending=".jsonl"):
    """Returns the ids, in order. Blank lines stand between the records."""
    for at, size in enumerate(sizes):
        ids = [f"{at}-{row:04}" for row in range(size)]
        if ending == ".parquet":
            content = parquet({"id": pa.array(ids, pa.string())}, row_group_size=4)
        elif ending == ".json":
            content = json.dumps([{"id": one} for one in ids], indent=1)
        else:
            content = b"\n" + b"".join(line("a", id=one) + b" \n" for one in ids)
        write_shard(folder / f"s{at:02}{ending}", content)
    return [f"{at}-{row:04}" for at, size in enumerate(sizes) for row in range(size)]


def shares(files, workers):
    return [list(stream(files, worker=at, num_workers=workers)) for at in range(workers)]


@pytest.mark.parametrize(
    ("sizes", "workers"),
    [
        ([30, 30], 3),
        ([16], 8),
        ([3], 8),
        ([9] * 5, 2),
        ([9] * 8, 4),
        ([12] * 6, 13),
        ([900, 1, 0], 3),
    ],
)
def test_shares_are_disjoint_whole_and_even(tmp_path, sizes, workers):
    ids = write_shards(tmp_path, sizes)
    found = shares(tmp_path, workers)
    assert sorted(record["id"] for share in found for record in share) == ids
    assert all(abs(len(share) - len(ids) / workers) < 2 for share in found)


@pytest.mark.parametrize("ending", [".jsonl", ".jsonl.zst", ".json", ".parquet"])
@pytest.mark.parametrize("seed", range(3))
def test_a_worker_resumes_exactly_after_every_record(tmp_path, monkeypatch, ending, seed):
    monkeypatch.setattr(framing, "CHUNK_BYTES", 100)
    rng = random.Random(seed)
    ids = write_shards(tmp_path, [rng.randint(0, 12) for _ in range(rng.randint(2, 4))], ending)
    workers = [1, 3, 5][seed]
    found = shares(tmp_path, workers)
    assert sorted(record["id"] for share in found for record in share) == ids
    for worker, share in enumerate(found):
        for at, record in enumerate(share):
            assert 0 <= record["file_loc"] < 2**63
            start = np.int64(record["file_loc"])
            rest = stream(tmp_path, worker=worker, num_workers=workers, start=start)
            # Equal file_locs too, so a second resumption is as good as the first.
            assert list(rest) == share[at + 1 :]


@pytest.mark.ci
def test_a_stream_resumes_past_131072_files(tmp_path):
    first = write_shard(tmp_path / "0", b"")
    for at in range(1, 131_100):
        if at % 50_000 == 0:
            first = write_shard(tmp_path / f"{at:06}", b"")
        else:
            (tmp_path / f"{at:06}").hardlink_to(first)
    write_shard(tmp_path / "last", line("a") + line("b"))
    a, b = stream(tmp_path)
    assert list(stream(tmp_path, start=a["file_loc"])) == [b]


def test_a_file_loc_from_elsewhere_is_refused_at_once(tmp_path):
    write_shards(tmp_path / "in", [20, 20])
    own = {"files": tmp_path / "in", "worker": 0, "num_workers": 2}
    start = next(stream(**own))["file_loc"]
    write_shards(tmp_path / "more", [20, 20, 20])
    write_shards(tmp_path / "longer", [20, 21])
    for shard in (tmp_path / "in").iterdir():
        write_shard(tmp_path / "alike" / shard.name, shard.read_bytes().replace(b'"a"', b'"b"'))
    changes = [{"files": tmp_path / name} for name in ("more", "longer", "alike")]
    changes += [{"worker": 1}, {"num_workers": 3}]
    changes += [{"start": one} for one in (start + 1, start + 2**63, int(float(start)), 0, -1)]
    for change in changes:
        with pytest.raises(UsageError, match="no file_loc of this stream"):
            stream(**(own | {"start": start} | change))


def test_a_copy_of_the_files_resumes(tmp_path):
    write_shards(tmp_path / "in", [3, 3])
    records = list(stream(tmp_path / "in"))
    shutil.copytree(tmp_path / "in", tmp_path / "copy")
    assert list(stream(tmp_path / "copy", start=records[3]["file_loc"])) == records[4:]


def test_a_template_and_a_list_name_files_as_in_a_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shards(tmp_path, [1, 1, 1])
    chosen = stream(template="s{0:02}.jsonl", layout=(3,), select=[[0, 2]])
    listed = stream(["s00.jsonl", tmp_path / "s02.jsonl"])
    assert [one["id"] for one in chosen] == [one["id"] for one in listed] == ["0-0000", "2-0000"]


def test_records_are_read_as_a_build_reads_them(tmp_path):
    json_lines = b'\xef\xbb\xbf{"text": "a\\ud800", "n": Infinity}\r\n{"text": ""}'
    found = list(stream(write_shard(tmp_path / "a.jsonl.gz", json_lines)))
    assert [(one["text"], one.get("n")) for one in found] == [("a\ufffd", np.inf), ("", None)]
    book = write_shard(tmp_path / "a.txt", "a\r\nb\n\n\nc")
    assert [one["text"] for one in stream(book)] == ["a", "b", "c"]
    assert [one["text"] for one in stream(book, document="paragraph")] == ["a\nb", "c"]


def test_decode_gets_lines_that_start_with_a_bracket(tmp_path):
    shard = write_shard(tmp_path / "a.log", "[info] a\n\n[warn] b\n")
    assert [one["text"] for one in stream(shard, decode=str.upper)] == ["[INFO] A", "[WARN] B"]


def test_decode_takes_the_parsers_place(tmp_path):
    shard = write_shard(tmp_path / "a.tsv", "1\tcafé\r\n# note\n2\tb\n")

    def columns(text):
        return None if text[0] == "#" else dict(zip(("id", "text"), text.split("\t"), strict=True))

    found = list(stream(shard, decode=columns))
    assert [(one["id"], one["text"]) for one in found] == [("1", "café"), ("2", "b")]
    assert list(stream(shard, decode=columns, start=found[0]["file_loc"])) == found[1:]
    assert next(stream(shard, decode=str.upper))["text"] == "1\tCAFÉ"
    with pytest.raises(InputError, match=r"a\.tsv, line 1: `decode` raised JSONDecodeError"):
        list(stream(shard, decode=json.loads))


@pytest.mark.parametrize(
    "bad", [b"{", b"[]", b'{"a": "\xff"}', b"[" * 9000, b"1" * 80_000], ids=len
)
def test_a_bad_record_is_an_error_with_its_shard_and_line_after_resuming_too(
    tmp_path, monkeypatch, bad
):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 70_000)
    shard = write_shard(tmp_path / "a.jsonl", line("a") + b"\n" + bad + b"\n" + line("b"))
    first = next(stream(shard))
    with pytest.raises(InputError, match=r"a\.jsonl, line 3: "):
        list(stream(shard, start=first["file_loc"]))


def test_a_bad_row_and_a_cut_file_are_errors(tmp_path):
    table = parquet({"text": pa.array([b"a", b"\xff"]).view(pa.string())})
    rows = stream(write_shard(tmp_path / "a.parquet", table))
    assert next(rows)["text"] == "a"
    with pytest.raises(InputError, match=r"a\.parquet, line 2: not UTF-8"):
        next(rows)
    shard = write_shard(tmp_path / "a.jsonl.zst", make_records(100))
    shard.write_bytes(shard.read_bytes()[:-2])
    with pytest.raises(InputError, match="cut short"):
        list(stream(shard))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"worker": 2, "num_workers": 2}, "no worker 2 of 2"),
        ({"num_workers": 0}, "no worker 0 of 0"),
        ({"start": 1.5}, "must be an integer"),
        ({"files": None}, "either `files` or `template`"),
        ({"document": "page"}, "one of file, line, paragraph"),
    ],
)
def test_wrong_arguments_fail_at_the_call(tmp_path, arguments, words):
    write_shards(tmp_path, [1])
    with pytest.raises(UsageError, match=words):
        stream(**({"files": tmp_path} | arguments))


@pytest.mark.ci
def test_the_docs_run_as_a_hugging_face_dataset(tmp_path, monkeypatch):
    from torch.utils.data import DataLoader

    monkeypatch.chdir(tmp_path)
    ids = write_shards(tmp_path / "crawl", [20, 20], ".jsonl.zst")
    names = {}
    for code in doc_code("guides/streaming.md"):
        exec(code, names)
    assert sorted(record["id"] for record in names["dataset"]) == ids
    loader = DataLoader(names["dataset"], batch_size=4, num_workers=2)
    assert sorted(one for batch in loader for one in batch["id"]) == ids
    seen = list(islice(names["dataset"], 3))
    again = names["records"]([0], {0: seen[1]["file_loc"]})
    assert next(again) == seen[2]
