"""Verifying some partitions' candidates, and telling each part what became of its documents."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.spans import cell_of, portions
from corpusops.stages.dedup import comparing
from corpusops.stages.dedup.comparing import Candidates, Kept
from corpusops.stages.dedup.order import BUCKET_SIZE, Comparison, Order
from corpusops.stages.dedup.scratch import Scratch
from corpusops.stages.dedup.signatures import SHINGLE_WORDS
from corpusops.stages.exchange import Inbox, gathered, send_rows
from corpusops.store.store import Store
from corpusops.words.compiling import compiled
from corpusops.words.kernel import Words
from corpusops.words.letters import Hashes
from corpusops.words.stored import lexicon_of

BATCH_TOKENS = 2**19
"""Half a stored batch, since the words are made twice here: with symbols, and without."""
_KNOWN = ("rank", "line", "num_tokens", "text", "digest", "low", "high")
_HEADS = 2**20
_SYMBOLS = 0.25
"""Where symbols are over this share of both documents, they are compared too."""


def verify(store: Store, order: Order, collected: Inbox, partitions: list[int]) -> list[File]:
    """A row for each duplicate goes to its own part, and to its twin's if that has the same day."""
    edges, days = order.edges, np.array([part.day.toordinal() for part in order.parts])

    def addressed(partition: int) -> Iterator[pa.Table]:
        batches = map(pa.concat_batches, gathered(collected.rows(partition)))
        for table in _duplicates(store, order.comparison, batches, edges[len(order.decided)]):
            own, twins = (cell_of(edges, np.asarray(table[name])) for name in ("rank", "twin"))
            yield table.append_column("partition", pa.array(own))
            elsewhere = (own != twins) & (days[own] == days[twins])
            yield table.append_column("partition", pa.array(twins)).filter(elsewhere)

    return send_rows(store, chain.from_iterable(map(addressed, partitions)), len(order.parts))


def _duplicates(
    store: Store, comparison: Comparison, batches: Iterator[pa.RecordBatch], first_new: int
) -> Iterator[pa.Table]:
    heads, ends = np.zeros(_HEADS, np.int64), np.array([1, 0])
    records, shingles = Scratch(), Scratch(is_cold=True)
    limits = comparison.threshold or 1.0, comparison.sketch_bits, BUCKET_SIZE
    for batch in batches:
        for own in portions(np.asarray(batch["num_tokens"]), BATCH_TOKENS):
            given = _candidates(store, comparison, batch[own], first_new)
            entries = np.count_nonzero(given.buckets) * given.joins.shape[1]
            room = len(given.known) * comparing.LONGEST_RECORD + entries * comparing.ENTRY
            kept = records.at_least(ends[0] + room)
            stored = shingles.at_least(ends[1] + len(given.plain) + len(given.with_symbols))
            twins, similarities = comparing.compare(given, *limits, Kept(heads, kept, stored, ends))
            dropped = twins != 0
            yield pa.table(
                {
                    "rank": given.known[dropped, comparing.RANK],
                    "num_tokens": given.known[dropped, comparing.NUM_TOKENS],
                    "twin": kept[twins[dropped] + comparing.RANK],
                    "twin_line": kept[twins[dropped] + comparing.LINE],
                    "similarity": np.minimum(similarities[dropped], 1),
                    "is_equal": similarities[dropped] > 1,
                }
            )


def _candidates(
    store: Store, comparison: Comparison, batch: pa.RecordBatch, first_new: int
) -> Candidates:
    known = np.stack([np.asarray(batch[name]) for name in _KNOWN], axis=1)
    buckets, joins, meets = (
        np.array(batch[name].flatten()).view(np.int64).reshape(len(batch), -1)
        for name in ("buckets", "joins", "meets")
    )
    plain = with_symbols = Words(np.empty(0, np.uint64), np.zeros(len(batch) + 1, np.int64))
    if comparison.threshold:
        stored, dtype = batch["tokens"], np.dtype(comparison.dtype)
        edges = np.frombuffer(stored.buffers()[1], np.int64)[stored.offset :][: len(batch) + 1]
        tokens = np.frombuffer(memoryview(stored.buffers()[2])[edges[0] : edges[-1]], dtype)
        edges = (edges - edges[0]) // dtype.itemsize
        plain = lexicon_of(store, comparison.tokenizer).words(tokens, edges)
        with_symbols = lexicon_of(store, comparison.tokenizer, symbols=True).words(tokens, edges)
    is_symbolic = np.diff(plain.edges) < (1 - _SYMBOLS) * np.diff(with_symbols.edges)
    shingles = *_shingles(plain, True), *_shingles(with_symbols, is_symbolic)
    _lengthen(shingles[2], with_symbols.hashes, plain.hashes, SHINGLE_WORDS, with_symbols.edges)
    return Candidates(
        known, known[:, comparing.RANK] >= first_new, buckets, joins, meets, *shingles
    )


def _shingles(words: Words, wanted: np.ndarray | bool) -> tuple[Ints, Ints]:
    """With the start and the stop of each document's."""
    starts, counts = words.edges[:-1], np.maximum(np.diff(words.edges) - (SHINGLE_WORDS - 1), 0)
    return words.grams(SHINGLE_WORDS).view(np.int64), np.stack(
        [starts, starts + counts * wanted], 1
    )


@compiled
def _lengthen(shingles: Ints, with_symbols: Hashes, plain: Hashes, size: int, edges: Ints) -> None:
    """Within a run of symbols, a shingle takes in up to three before it.

    There are so few shingles of five `#` and `.` that every maze has them all.
    """
    short, word = shingles.copy(), 0
    for document in range(len(edges) - 1):
        run = 0
        for at in range(edges[document], edges[document + 1]):
            is_word = word < len(plain) and with_symbols[at] == plain[word]
            word, run = word + is_word, (run + 1) * (1 - is_word)
            if run < 2 * size:
                continue
            for back in range(2, min(run // size, 4) + 1):
                shingles[at + 1 - size] += short[at + 1 - size * back] * (2 * back + 1)
