"""Input formats: whole builds with two workers, against zstd JSON lines."""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pyzstd
from isal import igzip

from benchmarks.harness import CORPUSOPS, Bench, Row, medians, timed

SHARDS = 8
TEXT_BYTES = 200_000_000
TINY_DOCUMENTS = 1_000_000
TINY_SHARDS = 10_000

Write = Callable[[Path, list[str]], int]
"""Stores texts in one shard, and returns the bytes that its speed is counted in."""


def run(bench: Bench) -> Iterator[Row]:
    texts = _texts(bench.corpus)
    forms: dict[str, tuple[str, Write]] = {
        "zstd": (".jsonl.zst", _zstd),
        "gzip": (".jsonl.gz", _gzip),
        "Parquet": (".parquet", _parquet),
        "Arrow": (".arrow", write_arrow),
        "CSV": (".csv", write_csv),
        "Plain text, a document a line": (".txt", _plain),
        "Records heavy with metadata": (".jsonl.zst", _with_metadata),
    }
    sizes = {name: _write(bench, name, texts, SHARDS, *form) for name, form in forms.items()}
    seconds = medians(bench.repeats, **{name: partial(_build, bench, name) for name in forms})
    speeds = {name: sizes[name] / seconds[name] / 1e6 for name in forms}
    base = speeds.pop("zstd")
    for name, speed in speeds.items():
        detail = f"{speed:.0f} MB/s against {base:.0f}, on {sizes[name] / 1e6:.0f} MB"
        yield Row(f"{name}, against zstd", speed / base, detail=detail, target=(">=", 0.6))

    tiny = [text[at : at + 100] for text in texts for at in range(0, len(text) - 99, 100)]
    small = {
        "100-byte documents": (tiny[:TINY_DOCUMENTS], SHARDS, "documents", 200_000),
        "Tiny shards": (tiny[: 5 * TINY_SHARDS], TINY_SHARDS, "shards", 300),
    }
    for name, (own, shards, unit, target) in small.items():
        _write(bench, name, own, shards, ".jsonl.zst", _zstd)
        count = shards if unit == "shards" else len(own)
        taken = medians(1 if unit == "shards" else bench.repeats, it=partial(_build, bench, name))[
            "it"
        ]
        detail = f"{count:,} in {taken:.1f} s"
        yield Row(name, count / taken, f"{unit} a second", detail, (">=", target))


def _texts(corpus: Path) -> list[str]:
    """An equal part from the start of each shard."""
    shards = sorted(corpus.rglob("*.jsonl.zst"))
    texts = []
    for shard in shards:
        with pyzstd.open(shard) as file:
            texts += [
                json.loads(line)["text"] for line in file.readlines(TEXT_BYTES // len(shards))
            ]
    return texts


def _write(
    bench: Bench, name: str, texts: list[str], shards: int, ending: str, write: Write
) -> int:
    folder = bench.work / name
    (folder / "in").mkdir(parents=True)
    recipe = {"name": "formats", "output": "out", "sources": {"text": {"files": "in"}}}
    (folder / "recipe.yaml").write_text(json.dumps(recipe | {"tokenizer": str(bench.tokenizer)}))
    return sum(write(folder / "in" / f"{at}{ending}", texts[at::shards]) for at in range(shards))


def _build(bench: Bench, name: str) -> float:
    shutil.rmtree(bench.work / name / "out", ignore_errors=True)
    return timed(*CORPUSOPS, "build", bench.work / name / "recipe.yaml", "--workers", 2).seconds


def _lines(texts: list[str], **fields: object) -> bytes:
    records = [{"id": str(at), "text": text, **fields} for at, text in enumerate(texts)]
    return msgspec.json.Encoder().encode_lines(records)


def _zstd(path: Path, texts: list[str], **fields: object) -> int:
    path.write_bytes(pyzstd.compress(data := _lines(texts, **fields), 1))
    return len(data)


def _gzip(path: Path, texts: list[str]) -> int:
    path.write_bytes(igzip.compress(data := _lines(texts)))
    return len(data)


def _parquet(path: Path, texts: list[str]) -> int:
    table = _table(texts)
    pq.write_table(table, path, compression="zstd", row_group_size=1000)
    return table.nbytes


def write_arrow(path: Path, texts: list[str]) -> int:
    """As `save_to_disk` writes it."""
    table = _table(texts)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 1000)
    return table.nbytes


def write_csv(path: Path, texts: list[str]) -> int:
    pyarrow.csv.write_csv(_table(texts), path)
    return path.stat().st_size


def _table(texts: list[str]) -> pa.Table:
    return pa.table({"id": list(map(str, range(len(texts)))), "text": texts})


def _plain(path: Path, texts: list[str]) -> int:
    """Lines of a few hundred characters, as the paragraphs of a book or of WikiText are."""
    flat = (text.replace("\r", " ").replace("\n", " ") for text in texts)
    lines = (text[at : at + 400] + "\n" for text in flat for at in range(0, len(text), 400))
    return path.write_bytes("".join(lines).encode())


def _with_metadata(path: Path, texts: list[str]) -> int:
    """About as many bytes of quality signals as of text, in the manner of RedPajama's."""
    spans = [[at * 80, at * 80 + 79, at / 7] for at in range(16)]
    signals = {f"signal_{at}": spans for at in range(8)}
    meta = {"url": "https://example.org/a/page", "language": "en", "signals": signals}
    return _zstd(path, texts, meta=meta)
