"""The pages that show documents: examples of a verdict, and one document whole."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.formats.curation import REASONS, Curation, Reason, Verdicts, reason_code
from corpusops.formats.version import Manifest
from corpusops.report import scans
from corpusops.report.corpus import DUPLICATE_REASONS, Corpus, Document, corpus_of
from corpusops.report.curation import rules_for
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.report.standing import standing_of
from corpusops.report.twins import Wording, compared
from corpusops.store.store import Store

Verdict = Literal[Reason, "kept", "repeated"]

EXAMPLES = 6
EXAMPLE_TOKENS = 400
PAGE_TOKENS = 2**13
"""Of a whole document."""
_COMPARED_TOKENS = 2**12
_COMPARED_CHARACTERS = 8000


class Card(NamedTuple):
    number: int
    document: Document
    wording: list[Wording] | None = None
    """For a near duplicate and its twin, in place of the plain text."""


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
    scanned = scans.Scanned(np.empty(0, np.int64), 1)
    if verdict in verdicts:
        scanned = scans.examples_of(corpus, source, _choice(curation, verdict, evaluation), seconds)
    part = part_of(scanned.numbers.tolist(), page, EXAMPLES)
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
        pairs=with_twins(corpus, np.array(part.rows, np.int64)),
        share=1 if len(scanned.numbers) == scans.MOST else scanned.share,
        seconds=seconds,
    )


def document_page(
    store: Store,
    manifest: Manifest,
    number: int,
    page: int = 1,
    twins_page: int = 1,
    seconds: float = scans.QUICK_SECONDS,
) -> str:
    """`number` is one of the version's documents. It stands with its twin, or its duplicates."""
    corpus, numbers = corpus_of(store, manifest), np.array([number])
    (row,) = corpus.rows(numbers)
    part = part_of(range(row["num_tokens"]), page, PAGE_TOKENS)
    document = corpus.document(number, row, PAGE_TOKENS, part.start)
    scanned = scans.Scanned(numbers[: row["dropped"] in DUPLICATE_REASONS], 1)
    shares_line = False
    if row["duplicates"]:
        shard = corpus.shard_number(row["source"], row["shard"])
        shares_line = len(corpus.on_line(row["source"], row["shard"], row["line"])) > 1

        def is_duplicate(own: Verdicts) -> NDArray[np.bool_]:
            matches = (own["match_shard"] == shard) & (own["match_line"] == row["line"])
            return np.asarray(matches & (own["reason"] != reason_code("contaminated")))

        scanned = scans.examples_of(corpus, None, is_duplicate, seconds)
    twins = part_of(scanned.numbers.tolist(), twins_page, EXAMPLES)
    return render(
        "document.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        own=Card(number, document),
        part=part,
        twins=twins,
        shares_line=shares_line,
        pairs=with_twins(corpus, np.array(twins.rows, np.int64)),
        share=1 if len(scanned.numbers) >= min(row["duplicates"], scans.MOST) else scanned.share,
        seconds=seconds,
    )


def with_twins(corpus: Corpus, numbers: Ints) -> list[list[Card]]:
    """Each document's start, and beside a duplicate the document that was kept in its place."""
    own = numbers.tolist()
    rows = dict(zip(own, corpus.rows(numbers), strict=True))
    twins = corpus.data.store.each(lambda one: corpus.twin_of(one, rows[one]), own)
    # One look-up for all, as each reads whole files of its segments.
    kept = sorted({twin for twin in twins if twin is not None})
    rows |= zip(kept, corpus.rows(np.array(kept, np.int64)), strict=True)
    pairs = ([one] if twin is None else [one, twin] for one, twin in zip(own, twins, strict=True))
    return corpus.data.store.each(lambda pair: _cards(corpus, pair, rows), pairs)


def _cards(corpus: Corpus, numbers: list[int], rows: dict[int, dict[str, Any]]) -> list[Card]:
    near = rows[numbers[0]]["dropped"] == "near_duplicate" and len(numbers) == 2
    tokens = _COMPARED_TOKENS if near else EXAMPLE_TOKENS
    pair = [corpus.document(number, rows[number], tokens) for number in numbers]
    if not near:
        return list(map(Card, numbers, pair))
    texts = [one.text.text for one in pair]
    # Each is held against more of the other, or text that has only shifted would seem to differ.
    whole = all(one.stop == one.row["num_tokens"] for one in pair)
    most = _COMPARED_CHARACTERS if whole else min(_COMPARED_CHARACTERS, max(map(len, texts)) // 2)
    return [
        Card(number, one, compared(one.text.text, other, most))
        for number, one, other in zip(numbers, pair, texts[::-1], strict=True)
    ]


def _choice(curation: Curation, verdict: Verdict, evaluation: str | None) -> scans.Choice:
    files = [at for at, (name, _) in enumerate(curation.evaluation_files) if name == evaluation]

    def choose(own: Verdicts) -> NDArray[np.bool_]:
        if verdict not in REASONS:
            return np.asarray(own["copies"] > (verdict == "repeated"))
        chosen = own["reason"] == reason_code(verdict)
        return np.asarray(chosen & np.isin(own["match_shard"], files) if evaluation else chosen)

    return choose
