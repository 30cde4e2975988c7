"""Input that stops a build: the message names the cause, and finished work is kept."""

import os
import resource
import signal
import tarfile

import pytest

import corpusops
from corpusops.errors import CorpusOpsError, InputError, RecipeError
from corpusops.inputs.readers import framing
from tests.helpers import COMPRESSORS, make_records, run_cli, write_recipe, write_shard
from tests.inputs.building import assert_holds, build, line, parquet

CLEAN = b"".join(line(record["text"]) for record in make_records(50))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at:][1:]


@pytest.mark.parametrize("workers", [1, 2])
def test_every_damaged_shard_of_a_run_is_named_with_what_is_wrong(tmp_path, workers):
    table = parquet({"text": ["a"] * 50})
    damaged = {
        "cut.parquet": (table[:-9], "is damaged"),
        "zero.parquet": (b"", "is damaged"),
        "page.parquet": (table[:4] + bytes(30) + table[34:], "is damaged"),
        "cut.json": (b'[{"text": "a"}, {"text": "b"}', "is cut short"),
        "two.json": (b'[{"text": "a"}]\n[{"text": "b"}]', "more after the array's end"),
        "gzip.jsonl": (COMPRESSORS[".gz"](CLEAN), "holds gzip data"),
        "table.jsonl": (table, "holds Parquet"),
        "mac.jsonl": (CLEAN.replace(b"\n", b"\r"), "CR alone"),
    }
    for ending, compress in COMPRESSORS.items():
        whole = compress(CLEAN)
        damaged |= {
            f"cut.jsonl{ending}": (whole[:-3], "is cut short"),
            f"zero.jsonl{ending}": (b"", "has no bytes"),
            f"plain.jsonl{ending}": (CLEAN, "is not"),
            f"flipped.jsonl{ending}": (flipped(whole, len(whole) // 2), "damaged"),
            f"later.jsonl{ending}": (whole + flipped(whole, 1), "damaged"),
            f"junk.jsonl{ending}": (whole + b"some junk at the end", "damaged"),
        }
    (tmp_path / "in").mkdir()
    for name, (content, _) in damaged.items():
        (tmp_path / "in" / name).write_bytes(content)
    with pytest.raises(InputError) as caught:
        build(tmp_path, {"good.jsonl": CLEAN}, workers=workers, max_rejected=1)
    lines = {os.path.basename(one.split()[0]): one for one in str(caught.value).splitlines()[1:]}
    assert sorted(lines) == sorted(damaged)
    for name, (_, words) in damaged.items():
        assert words in lines[name]
        (tmp_path / "in" / name).unlink()
    assert build(tmp_path, {}).segments_built == 0


@pytest.mark.parametrize("name", ["a.jsonl", "a.txt.gz"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_another_encoding_is_said_not_to_be_utf8(tmp_path, name, encoding):
    text = '{"text": "café"}\n' if "json" in name else "Un café noir\n"
    with pytest.raises(InputError, match="not UTF-8"):
        build(tmp_path, {name: (text * 5).encode(encoding)})


def test_a_tar_archive_is_not_read_as_text(tmp_path):
    book = write_shard(tmp_path / "book.txt", "Once\n")
    (tmp_path / "in").mkdir()
    with tarfile.open(tmp_path / "in" / "books.tar.gz", "w:gz") as archive:
        archive.add(book)
    with pytest.raises(InputError, match="unpacked"):
        build(tmp_path, {}, {"format": "text"})


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_wrong_text_field_fails_in_planning_with_the_fields_that_there_are(tmp_path, name):
    rows = {"content": ["a"], "meta": [{"url": "u"}]}
    content = parquet(rows) if "parquet" in name else [{key: rows[key][0] for key in rows}]
    with pytest.raises(RecipeError, match=r"no field 'text'. They have: content, meta\.url\."):
        build(tmp_path, {name: content})


@pytest.mark.parametrize(
    "shards",
    [
        {"a.jsonl": [{"header": "x" * 100_000}] * 3 + [{"text": "a"}]},
        {"a.jsonl": [{"header": "x" * 200}] * 500 + [{"text": "a"}]},
        {"a.jsonl": [{"header": 1}] * 2000, "b.jsonl": [{"text": "a"}]},
    ],
)
def test_leading_bad_records_do_not_condemn_a_source(tmp_path, shards):
    build(tmp_path, shards, max_rejected=1)
    assert_holds(tmp_path, ["a"])


def test_json_lines_named_as_text_need_a_format(tmp_path):
    with pytest.raises(RecipeError, match="format: json"):
        build(tmp_path, {"a.txt": line("a")})
    build(tmp_path, {}, {"format": "json"})
    assert_holds(tmp_path, ["a"])


@pytest.mark.parametrize("document", ["paragraph", "file"])
def test_a_text_past_the_size_limit_stops_the_build(tmp_path, monkeypatch, document):
    monkeypatch.setattr(framing, "MAX_RECORD_BYTES", 70_000)
    with pytest.raises(InputError, match=r"a\.txt has a document of more than"):
        build(tmp_path, {"a.txt": "a\n" * 40_000}, {"document": document})


@pytest.mark.parametrize("kind", ["jsonl.zst", "parquet"])
def test_a_shard_that_changes_under_the_build_is_named_and_taken_next_time(tmp_path, kind):
    def write(text):
        content = parquet({"text": [text]}) if kind == "parquet" else line(text)
        write_shard(tmp_path / "in" / f"a.{kind}", content)

    write("old")
    recipe = write_recipe(tmp_path)
    with pytest.raises(InputError, match=rf"a\.{kind} changed"):
        corpusops.build(recipe, 1, watch=lambda _: write("newer"))
    corpusops.build(recipe, 1)
    assert_holds(tmp_path, ["newer"])


def test_no_documents_at_all_says_why_each_record_was_left_out(tmp_path):
    with pytest.raises(InputError, match=r"2 have an empty text and 1 were rejected: not valid"):
        build(tmp_path, {"a.jsonl": line("") + line(None) + b"{\n"}, max_rejected=1)


def test_a_write_that_finds_no_room_names_the_path(tmp_path):
    def cap_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    write_shard(tmp_path / "in" / "a.jsonl", make_records(500))
    done = run_cli("build", write_recipe(tmp_path), "--workers", 1, preexec_fn=cap_files)
    assert done.returncode == 1
    assert f"Cannot write {tmp_path / 'out'}" in done.stderr.replace("write in", "write")
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read every file")
def test_a_shard_without_permission_is_named(tmp_path):
    write_shard(tmp_path / "in" / "a.jsonl", CLEAN).chmod(0)
    with pytest.raises(CorpusOpsError, match=r"a\.jsonl: Permission denied"):
        build(tmp_path, {})
