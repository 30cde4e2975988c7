"""Random mixes of every form, against a naive reader: each record is accounted for, in place."""

import csv
import io
import json
import random

import pytest

from corpusops.inputs.readers import framing, nesting
from tests.helpers import COMPRESSORS, WORDS
from tests.inputs.building import arrow, assert_holds, build, counts, documents, parquet, rejects

BOM = b"\xef\xbb\xbf"
BAD_LINES = [b"{", b"[1]", b'{"text": 1}', b'{"a": "b"}', b'{"text": "\xff"}', b"{}{}"]
TABLES = (".parquet", ".arrow", ".feather")
ODD_TEXTS = ["", None, " ", "\u2028\x85", '"],{\\', "\\\\", "x" * 700]


def random_text(rng):
    if rng.random() < 0.3:
        return rng.choice(ODD_TEXTS)
    return " ".join(rng.choices(WORDS, k=rng.randint(1, 9)))


def random_record(rng):
    fields = [("text", random_text(rng)), ("n", rng.choice([1, float("nan"), [{"a": "]"}]]))]
    return json.dumps(dict(rng.sample(fields, 2)), ensure_ascii=rng.random() < 0.5).encode()


def random_lines(rng, make):
    lines = []
    for _ in range(rng.randint(0, 25)):
        lines += [rng.choice([b"", b" \t"])] * rng.choice([0, 0, 0, 1, 4]) + [make()]
    end = rng.choice([b"\n", b"\r\n"])
    return rng.choice([b"", BOM]) + end.join(lines) + rng.choice([b"", end])


def lines_of(data):
    """Each physical line's number, offset and content."""
    offset = 0
    pieces = data.split(b"\n")
    for number, piece in enumerate(pieces if pieces[-1] else pieces[:-1], 1):
        yield number, offset, piece.removeprefix(BOM).removesuffix(b"\r")
        offset += len(piece) + 1


def naive_json(content):
    """A text, "" for an empty one, or None for a bad record."""
    try:
        text = json.loads(content.decode())["text"]
    except (ValueError, KeyError, TypeError):
        return None
    return text or "" if isinstance(text, str | None) else None


def naive_text(content):
    try:
        return content.decode() if content.strip() else ""
    except UnicodeDecodeError:
        return None


def json_lines(rng):
    def make():
        return rng.choice(BAD_LINES) if rng.random() < 0.15 else random_record(rng)

    data = random_lines(rng, make)
    found = [(at, offset, naive_json(one)) for at, offset, one in lines_of(data) if one.strip()]
    return ".jsonl", data, found


def json_array(rng):
    data, found = b"[", []
    for at in range(rng.randint(0, 15)):
        data += b"," * bool(at) + rng.choice([b"", b" ", b"\n  "])
        record = b"7" if rng.random() < 0.1 else random_record(rng)
        found.append((data.count(b"\n") + 1, len(data), naive_json(record)))
        data += record
    return ".json", data + rng.choice([b"]", b"\n]\n"]), found


def table(rng):
    texts = ["first", *(random_text(rng) for _ in range(rng.randint(0, 40)))]
    data = parquet({"text": texts}, row_group_size=rng.randint(1, 30))
    return ".parquet", data, [(row + 1, row, text or "") for row, text in enumerate(texts)]


def arrow_table(rng):
    texts = ["first", *(random_text(rng) for _ in range(rng.randint(0, 40)))]
    columns = {"n": [[at] for at in range(len(texts))], "text": texts}
    stream, compression = rng.random() < 0.5, rng.choice([None, "lz4", "zstd"])
    data = arrow(columns, rng.randint(1, 30), stream, compression)
    found = [(row + 1, row, text or "") for row, text in enumerate(texts)]
    return rng.choice([".arrow", ".feather"]), data, found


def delimited(rng):
    ending, delimiter = rng.choice([(".csv", ","), (".tsv", "\t")])
    end, quoting = rng.choice(["\n", "\r\n"]), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])

    def row(*cells):
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter, quoting=quoting).writerow(cells)
        return (out.getvalue().removesuffix("\r\n") + end).encode()

    def bare(written):
        return written.replace(b",", delimiter.encode()) + end.encode()

    data, found = rng.choice([b"", BOM]) + row("n", "text"), []
    others = [(row("1"), None), (row("1", "a", "b"), None), (row("n", "text"), None)]
    others += [(bare(bad), None) for bad in (b'1,"a"b', b"\xff,a", b"1,a\rb")]
    others += [(bare(b'1,a 5" disk'), 'a 5" disk'), (bare(b'x"",b""'), 'b""')]
    for _ in range(rng.randint(0, 25)):
        data += end.encode() * rng.choice([0, 0, 0, 2])
        text = rng.choice([random_text(rng), rng.choice(['"', '""', 'a,"\r\n",\t', "007", "NA"])])
        written, text = rng.choice(others) if rng.random() < 0.3 else (row("1", text), text or "")
        found.append((data.count(b"\n") + 1, len(data), text))
        data += written
    return ending, data.removesuffix(rng.choice([b"", end.encode()])), found


def separated(rng):
    data, found, end = b"", [], rng.choice(["\n", "\r\n"])
    for _ in range(rng.randint(0, 25)):
        data += end.encode() * rng.randint(0, 2)
        text = (random_text(rng) or "").strip("\n")
        if text.strip(" \n"):
            found.append((data.count(b"\n") + 1, len(data), text))
        data += (text.replace("\n", end) + end * rng.randint(0, 1) + "<|end|>").encode()
    return ".txt", data.removesuffix(rng.choice([b"", b"<|end|>"])), found


def text_lines(rng):
    data = random_lines(
        rng, lambda: rng.choice([b"\xff", *[(random_text(rng) or "").encode()] * 6])
    )
    return ".txt", data, [(at, offset, naive_text(one)) for at, offset, one in lines_of(data)]


def paragraphs(rng):
    data = random_lines(rng, lambda: (random_text(rng) or "").encode())
    found, is_open = [], False
    for at, offset, one in lines_of(data):
        if one.strip() and is_open:
            found[-1] = (*found[-1][:2], f"{found[-1][2]}\n{one.decode()}")
        elif one.strip():
            found.append((at, offset, one.decode()))
        is_open = bool(one.strip())
    return ".txt", data, found


@pytest.mark.parametrize(
    "seed", [*range(28), *(pytest.param(n, marks=pytest.mark.ci) for n in range(28, 105))]
)
def test_records_are_documents_or_empty_or_rejected(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    # Small enough that records lie across every kind of boundary.
    monkeypatch.setattr(framing, "CHUNK_BYTES", rng.choice([16, 100, 2**20]))
    monkeypatch.setattr(nesting, "_BLOCK", rng.choice([5, 2**20]))
    records = [json_lines, json_lines, json_array, table]
    tables = [arrow_table, arrow_table, delimited, *records]
    makers = [records, records, [text_lines], [paragraphs], [separated], tables, [delimited]][
        seed % 7
    ]
    shards, expected = {}, []
    while not any(text for *_, text in expected) or rng.random() < 0.6:
        ending, data, found = rng.choice(makers)(rng)
        ending += "" if ending in TABLES else rng.choice(["", "", "", *COMPRESSORS])
        shards[name := f"{len(shards):02}{ending}"] = data
        expected += [(name, *record) for record in found]

    source = {paragraphs: {"document": "paragraph"}, separated: {"separator": "<|end|>"}}
    if any(".tsv" in name or ".csv" in name for name in shards):
        # Its rows with bad quotes would otherwise raise the question how it is quoted.
        source[makers[0]] = {"quotes": "parse", "escape": '"'}
    settings = {"segment_bytes": rng.choice([rng.randint(40, 900), 2**20]), "max_rejected": 1}
    build(tmp_path, shards, source.get(makers[0]), rng.choice([1, 2, 3, 7]), **settings)

    assert_holds(tmp_path, [text for *_, text in expected if text])
    assert documents(tmp_path, "shard", "line", "offset") == [one[:3] for one in expected if one[3]]
    assert [one[:3] for one in rejects(tmp_path)] == [one[:3] for one in expected if one[3] is None]
    total = counts(tmp_path)
    assert total.empty == sum(text == "" for *_, text in expected)
    assert total.records == len(expected) == total.documents + total.empty + total.rejected
