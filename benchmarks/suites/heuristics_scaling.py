"""The rules on ten times the length, and with a percentile and a mix on ten times the documents.

Thirty million documents have 8 words each, and need 10 GB of disk.
"""

import resource
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.builds import build, write_recipe
from benchmarks.evaluations import english_words, first_texts
from benchmarks.harness import Bench, Row, Run
from corpusops.signals.heuristics.rules import measure

SHARDS, SHARD, WORDS = 120, 250_000, 8
UNITS = {
    "the corpus's text": None,
    "one word, repeated": "word ",
    "one line, repeated": "This is a line.\n",
    "one endless word": "w",
    "marks alone": "!?",
}


def _apart(function, *arguments):
    """In a process of its own, since a child's peak memory starts from this one's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def _one_document(corpus: Path, unit: str | None, size: int) -> tuple[float, float]:
    """The seconds, and the MB that measuring takes besides the text."""
    piece = (unit or "\n".join(first_texts(corpus))).encode()
    content = piece * -(-size // len(piece))
    buffers = [None, pa.py_buffer(np.array([0, len(content)])), pa.py_buffer(content)]
    measure(pa.array([""], pa.large_string()))
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    measure(pa.Array.from_buffers(pa.large_string(), 1, buffers))
    seconds = (time.process_time() - start) * size / len(content)
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def _write(corpus: Path, folder: Path) -> None:
    words, rng = pa.array(english_words(corpus)), np.random.default_rng(0)
    for shard in range(SHARDS):
        columns = [words.take(rng.integers(len(words), size=SHARD)) for _ in range(WORDS)]
        lines = pc.binary_join_element_wise(*columns, ".\n", " ")
        (folder / f"{shard:03}.txt").write_bytes(lines.buffers()[2])


def _builds(bench: Bench, shards: list[Path]) -> dict[str, Run]:
    def one(letters: float, best: float) -> Run:
        web = {
            "files": list(map(str, shards)),
            "document": "line",
            "scores": {"rules": "heuristics"},
            "where": f"rules.fineweb and rules.mean_word_length >= {letters}",
            "repeat": f"percentile(rules.mean_word_length, rules.stop_words) >= {best}",
        }
        curate = {"mix": {"by": "least(rules.stop_words, 1)", "shares": {"0": 1, "1": 2}}}
        return build(write_recipe(bench, [], sources={"web": web}, curate=curate))

    shutil.rmtree(bench.work / "out", ignore_errors=True)
    return {"a cold build": one(3, 0.5), "a new limit and percentile": one(3.5, 0.6)}


def run(bench: Bench) -> Iterator[Row]:
    for label, unit in UNITS.items():
        (few, small), (many, large) = (
            _apart(_one_document, bench.corpus, unit, size) for size in (10**7, 10**8)
        )
        detail = f"{many:.2f} s and {large:.0f} MB against {few:.2f} s and {small:.0f} MB"
        yield Row(f"100 MB of {label}", many / few, "times the time of 10 MB", detail, ("<=", 11))
    (folder := bench.work / "in").mkdir()
    _apart(_write, bench.corpus, folder)
    shards = sorted(folder.iterdir())
    _builds(bench, shards[:1])  # A machine compiles the loops once, and that is not timed.
    tenth, whole = _builds(bench, shards[: SHARDS // 10]), _builds(bench, shards)
    for name, many in whole.items():
        few, label = tenth[name], f"{name} of {SHARDS * SHARD:,} documents, against a tenth"
        detail = f"{many.seconds:.1f} s against {few.seconds:.1f} s"
        yield Row(label, many.seconds / few.seconds, "times the time", detail, ("<=", 11))
        detail = f"{many.peak_mb:.0f} MB against {few.peak_mb:.0f} MB"
        yield Row("its largest process", many.peak_mb / few.peak_mb, "times", detail, ("<=", 1.3))
