"""The pages for choosing a threshold: a column's distribution, and what each condition drops."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusops.formats.curation import reason_code
from corpusops.formats.version import Manifest
from corpusops.report import scans
from corpusops.report.corpus import corpus_of
from corpusops.report.examples import EXAMPLE_TOKENS, EXAMPLES
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.report.standing import standing_of
from corpusops.store.store import Store

_BINS = 50
_DECODED_A_SECOND = 2**21
"""In tokens, for each of the first four."""
_DECODING_COST = 2**10
"""The tokens that a document counts for at least."""


def column_page(
    store: Store,
    manifest: Manifest,
    name: str,
    source: str | None = None,
    at: float | None = None,
    page: int = 1,
    seconds: float = scans.QUICK_SECONDS,
) -> str:
    """`name` is one of the corpus's `numeric`. The documents are those on each side of `at`."""
    corpus = corpus_of(store, manifest)
    sample = scans.sample_of(corpus, source, sorted({name, "num_tokens"}), seconds)
    column = sample.table[name]
    # As in a `where`, a column of 32 bits is compared in its own precision.
    kind = np.float32 if column.type == pa.float32() else np.float64
    values = np.asarray(column.cast(pa.from_numpy_dtype(kind), safe=False))
    tokens, known = np.asarray(sample.table["num_tokens"]), np.isfinite(values)
    shown: dict[str, Any] = {"edges": [], "total": int(tokens.sum())}
    if known.any():
        values, tokens, reasons = values[known], tokens[known], sample.reasons[known]
        edges = _edges(values, whole=pa.types.is_integer(column.type))
        at = edges[len(edges) // 2] if at is None else at
        cells = np.maximum(np.array(edges, kind).searchsorted(values, "right") - 1, 0)
        fates = reasons == 0, reasons == reason_code("filtered"), np.ones(len(values), bool)
        kept, filtered, read = (np.bincount(cells, tokens * one, len(edges)) for one in fates)
        sides = []
        for own, order in ((values < kind(at), "descending"), (values >= kind(at), "ascending")):
            nearest = _first(values[own], sample.numbers[known][own], order)
            part = part_of(nearest, page, EXAMPLES // 2)
            documents = corpus.documents(part.rows, EXAMPLE_TOKENS)
            sides.append((int(tokens[own].sum()), int(own.sum()), part, documents))
        bins = np.stack([kept, filtered, read - kept - filtered], axis=1).astype(int).tolist()
        shown |= {"edges": edges, "bins": bins, "sides": sides}
    return render(
        "column.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        name=name,
        source=source,
        at=at,
        share=sample.share,
        seconds=seconds,
        **shown,
    )


def conditions_page(
    store: Store,
    manifest: Manifest,
    source: str,
    chosen: int = 0,
    page: int = 1,
    seconds: float = scans.QUICK_SECONDS,
) -> str:
    """`source` has a `where`. The documents are those that fail the `chosen` condition."""
    from corpusops.report.conditions import Where

    corpus = corpus_of(store, manifest)
    where = Where(corpus, source)
    sample = scans.sample_of(corpus, source, where.names, seconds / (1 + where.reads_text))
    rows = np.flatnonzero(sample.reasons == reason_code("filtered"))
    rows, lengths = (
        np.random.default_rng(0).permutation(rows),
        np.asarray(sample.table["num_tokens"]),
    )
    if where.reads_text:
        rows = rows[lengths[rows] <= (budget := _DECODED_A_SECOND * min(seconds, 4))]
        rows = rows[np.maximum(lengths[rows], _DECODING_COST).cumsum() <= budget]
    numbers, tokens = sample.numbers[rows], lengths[rows]
    failed = where.failures(numbers, sample.table.take(rows))
    counts, figures, examples = failed.sum(axis=0), [], []
    for number, one in enumerate(where.conditions):
        own = failed[one.tests].sum(axis=0)
        fails, alone = own > 0, (own > 0) & (own == counts)
        figures.append((one, int(fails.sum()), int(tokens[fails].sum()), int(tokens[alone].sum())))
        if number == chosen:
            examples = np.append(numbers[alone], numbers[fails & ~alone])[: scans.MOST].tolist()
    part = part_of(examples, page, EXAMPLES)
    return render(
        "conditions.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        source=source,
        where=where,
        figures=figures,
        chosen=chosen,
        tokens=int(tokens.sum()),
        looked_at=len(rows),
        part=part,
        documents=corpus.documents(part.rows, EXAMPLE_TOKENS),
        seconds=seconds,
    )


def _edges(values: NDArray[Any], whole: bool) -> list[float]:
    """Round numbers at which bins start. The outer bins also take the rare values beyond them."""
    some = values[:: len(values) // 2**16 + 1]
    low, high = np.quantile(some, [0.002, 0.998], method="nearest").tolist()
    if low == high:
        low, high = float(values.min()), float(values.max())
    if 0 < low < high / 100 and np.median(some) < high / 10:
        return sorted(
            {
                float(f"{one:.{1 if whole and one < 10 else 2}g}")
                for one in np.geomspace(low, high, _BINS)
            }
        )
    least = max((high / _BINS - low / _BINS) or 1, whole)
    power = 10.0 ** np.floor(np.log10(least))
    width = next(power * one for one in (1, 2, 5, 10) if power * one >= least)
    first, last = (int(np.floor(one / width + 1e-6)) for one in (low, high))
    return sorted({float(f"{one * width:.15g}") for one in range(first, last + 1)})


def _first(values: NDArray[Any], numbers: NDArray[Any], order: str) -> list[int]:
    """The numbers of the documents that come first by value. Equal ones come at random."""
    table = pa.table({"value": values, "draw": scans.draws_of(numbers)})
    keys = [("value", order), ("draw", "ascending")]
    return numbers[pc.select_k_unstable(table, scans.MOST, keys)].tolist() if len(table) else []
