"""Made-up documents of eight lines and over 500 bytes, of which about 28% are duplicates."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyzstd

from benchmarks.evaluations import english_words, write_items
from corpusops.reader.shuffle import draws

_LINES, _LINE_BYTES, _SENTENCES, _SHARD, _ITEMS = 8, 64, 10**6, 250_000, 1000
_POPULAR, _POPULAR_TEXTS = 0.4, 0.12
"""This share of the documents is drawn from so few texts. Half of those get one more word."""


def write_documents(corpus: Path, folder: Path, count: int) -> int:
    """Into web/ and books/, with some of their lines in items.jsonl. Returns the bytes of text."""
    words, rng = pa.array(english_words(corpus)), np.random.default_rng(0)
    length = int(_LINE_BYTES / (pc.mean(pc.binary_length(words)).as_py() + 1)) + 1
    columns = (words.take(rng.integers(len(words), size=_SENTENCES)) for _ in range(length))
    sentences = pc.binary_join_element_wise(*columns, " ")

    def texts(numbers: np.ndarray, between: str, lines: int = _LINES) -> pa.Array:
        own = (sentences.take(draws(0, numbers * _LINES + at) % _SENTENCES) for at in range(lines))
        return pc.binary_join_element_wise(*own, between)

    total = 0
    for shard, own in enumerate(np.array_split(np.arange(count), max(12, count // _SHARD))):
        popular = rng.random(len(own)) < _POPULAR
        own[popular] = count + rng.integers(int(count * _POPULAR_TEXTS), size=popular.sum())
        endings = pa.array(np.where(popular & (rng.random(len(own)) < 0.5), " too.", "."))
        text = texts(own, ".\\n")
        records = pc.binary_join_element_wise('{"text":"', text, endings, '"}\n', "")
        size = pc.sum(pc.binary_length(records)).as_py()
        path = folder / ("web" if shard % 4 else "books") / f"{shard:04}.jsonl.zst"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pyzstd.compress(records.buffers()[2][:size], 1))
        total += size - len(own) * (len('{"text":""}\n') + _LINES - 1)
    leaked = rng.integers(count, size=_ITEMS)
    write_items(folder / "items.jsonl", texts(leaked, ". ", _LINES // 2).to_pylist())
    return total
