"""The pages that show documents: examples of a verdict, and one document whole."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.curation import REASONS, Curation, Reason, Verdicts, reason_code
from corpusops.formats.version import Manifest
from corpusops.report import scans
from corpusops.report.corpus import DUPLICATE_REASONS, Corpus, Document, corpus_of
from corpusops.report.curation import rules_for
from corpusops.report.marking import differences, occurrences
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.report.standing import standing_of
from corpusops.store.store import Store

Verdict = Literal[Reason, "kept", "repeated"]

EXAMPLES = 6
EXAMPLE_TOKENS = 400
PAGE_TOKENS = 2**13
"""Of a whole document, and of a comparison with a twin."""
_AROUND = 30
"""The tokens on each side of a leak."""
_OVERLAP = 2**8
"""Of the pages of a comparison, so that each word is far from an edge on one of them."""
_DECODED_TOKENS = 2**20
_SEARCHED_TOKENS = 2**24


def examples_page(
    store: Store,
    manifest: Manifest,
    verdict: Verdict,
    source: str | None = None,
    evaluation: str | None = None,
    page: int = 1,
    seconds: float = scans.QUICK_SECONDS,
) -> str:
    """Of a curated version. `source` and `evaluation` are among its own, and narrow the choice."""
    corpus, curation = corpus_of(store, manifest), manifest.curation
    assert curation
    tally = curation.sources[source] if source else curation.total
    counts = {str(reason): one.documents for reason, one in tally.dropped.items()}
    counts["kept"] = tally.kept.documents
    verdicts = [*counts, *["repeated"] * (tally.published != tally.kept)]
    scanned = scans.Scanned([], 1)
    if verdict in verdicts:
        scanned = scans.examples_of(corpus, source, _choice(curation, verdict, evaluation), seconds)
    part = part_of(scanned.numbers, page, EXAMPLES)
    return render(
        "examples.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        verdict=verdict,
        source=source,
        evaluation=evaluation,
        verdicts=verdicts,
        counts=counts,
        nulls=tally.nulls,
        rules=rules_for(curation, source, verdict),
        part=part,
        pairs=with_twins(corpus, part.rows),
        share=1 if len(scanned.numbers) == scans.MOST else scanned.share,
        seconds=seconds,
    )


def document_page(
    store: Store,
    manifest: Manifest,
    number: int,
    page: int | None = None,
    twins_page: int = 1,
    seconds: float = scans.QUICK_SECONDS,
    phrase: str = "",
) -> str:
    """`number` is one of the version's documents. It stands with its twin, or its duplicates.

    With no `page`, it opens at the `phrase`, or else at its leak.
    """
    corpus = corpus_of(store, manifest)
    (row,) = corpus.rows([number])
    first, last = row["leak_start"] or 0, 0
    if phrase and not page:
        first, last = _place_of(corpus, number, row, phrase)
    part = part_of(range(row["num_tokens"]), page or first // PAGE_TOKENS + 1, PAGE_TOKENS)
    own = corpus.document(number, row, max(PAGE_TOKENS, last - part.start), part.start)
    if found := occurrences(own.text, phrase):
        # A leak's mark looks the same, and the page would open there.
        own = own._replace(marks=[*(one for one in own.marks if one.kind == "control"), *found])
    curation = manifest.curation
    scanned = scans.Scanned([number] if row["dropped"] in DUPLICATE_REASONS else [], 1)
    shares_line = False
    if row["duplicates"]:
        shard = corpus.shard_number(row["source"], row["shard"])
        shares_line = len(corpus.on_line(row["source"], row["shard"], row["line"])) > 1

        def is_duplicate(own: Verdicts) -> NDArray[np.bool_]:
            matches = (own["match_shard"] == shard) & (own["match_line"] == row["line"])
            return np.asarray(matches & (own["reason"] != reason_code("contaminated")))

        scanned = scans.examples_of(corpus, None, is_duplicate, seconds)
    twins = part_of(scanned.numbers, twins_page, EXAMPLES)
    return render(
        "document.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        own=own,
        phrase=phrase or None,
        failed=_failed(corpus, number, row) if row["dropped"] == "filtered" else [],
        rules=rules_for(curation, row["source"], row["dropped"], row["split"]) if curation else {},
        part=part,
        twins=twins,
        shares_line=shares_line,
        pairs=with_twins(corpus, twins.rows, part.start),
        share=1 if len(scanned.numbers) >= min(row["duplicates"], scans.MOST) else scanned.share,
        seconds=seconds,
    )


def _failed(corpus: Corpus, number: int, row: dict[str, Any]) -> list[Any]:
    """The conditions that a filtered document fails. A vast text is not decoded for them."""
    from corpusops.report.conditions import Where

    where, numbers = Where(corpus, row["source"]), np.array([number])
    if where.reads_text and row["num_tokens"] > _DECODED_TOKENS:
        return []
    failed = where.failures(numbers, corpus.look_up(numbers, where.names))
    return [one for one in where.conditions if failed[one.tests].any()]


def _place_of(corpus: Corpus, number: int, row: dict[str, Any], text: str) -> tuple[int, int]:
    from corpusops.reader.search.phrase import Phrase

    phrase = Phrase(corpus.data.store, corpus.data.manifest.tokenizer, text)
    return phrase.span_in(corpus.tokens(number, 0, min(row["num_tokens"], _SEARCHED_TOKENS)))


def with_twins(corpus: Corpus, numbers: Sequence[int], start: int = 0) -> list[list[Document]]:
    """Each document's start or leak, and beside a duplicate the one that was kept in its place."""
    rows = dict(zip(numbers, corpus.rows(numbers), strict=True))
    twins = corpus.data.store.each(lambda one: corpus.twin_of(one, rows[one]), numbers)
    # One look-up for all, as each reads whole files of its segments.
    kept = sorted({twin for twin in twins if twin is not None})
    rows |= zip(kept, corpus.rows(kept), strict=True)
    pairs = zip(numbers, twins, strict=True)
    return corpus.data.store.each(lambda pair: _shown(corpus, *pair, rows, start), pairs)


def _shown(
    corpus: Corpus, number: int, twin: int | None, rows: dict[int, Any], start: int
) -> list[Document]:
    """Near duplicates are compared from the token `start` on."""
    numbers, row = [number] if twin is None else [number, twin], rows[number]
    if row["leak_stop"]:
        start = max(row["leak_start"] - _AROUND, 0)
        size = min(row["leak_stop"] + _AROUND - start, PAGE_TOKENS)
        return [corpus.document(number, row, size, start)]
    if twin is None or row["dropped"] != "near_duplicate":
        return [corpus.document(one, rows[one], EXAMPLE_TOKENS) for one in numbers]
    pair, low = [], max(start - PAGE_TOKENS // 2, 0)
    for one, other in (numbers, numbers[::-1]):
        own = corpus.document(one, rows[one], PAGE_TOKENS + _OVERLAP, start)
        # Against more of the other, or text that has only shifted would seem to differ.
        wider = corpus.document(
            other, rows[other], start + PAGE_TOKENS * 3 // 2 + _OVERLAP - low, low
        )
        marks = differences(own.text, wider.text, (start > 0, own.stop < rows[one]["num_tokens"]))
        pair.append(own._replace(marks=[*own.marks, *marks], compared=True))
    return pair


def _choice(curation: Curation, verdict: Verdict, evaluation: str | None) -> scans.Choice:
    files = [at for at, (name, _) in enumerate(curation.evaluation_files) if name == evaluation]

    def choose(own: Verdicts) -> NDArray[np.bool_]:
        if verdict not in REASONS:
            return np.asarray(own["copies"] > (verdict == "repeated"))
        chosen = own["reason"] == reason_code(verdict)
        return np.asarray(chosen & np.isin(own["match_shard"], files) if evaluation else chosen)

    return choose
