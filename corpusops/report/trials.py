"""The Trials page: trials and tagged versions beside `latest`, and the documents that differ."""

from typing import Any

from corpusops.formats.version import Manifest
from corpusops.housekeeping.comparison import settings
from corpusops.housekeeping.history import versions
from corpusops.report import scans
from corpusops.report.corpus import corpus_of
from corpusops.report.examples import EXAMPLE_TOKENS, EXAMPLES
from corpusops.report.history import days_of
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.store.catalog import read_manifest
from corpusops.store.store import Store

COLUMNS = 4


def trials_page(
    store: Store,
    version: str | None = None,
    before: str | None = None,
    columns: int | None = None,
    page: int = 1,
    seconds: float = scans.QUICK_SECONDS,
) -> str:
    """`version`, or else the newest listed, is held against `before`, or else `latest`."""
    infos = [one for one in versions(store) if not one.damaged]
    first = (one for one in infos if (one.version == before if before else one.latest))
    base = next(first, infos[-1] if infos else None)
    others = [one for one in infos if one.trial or one.tags or one.latest or one.version == version]
    if not (base and (others := [one for one in others if one is not base])):
        return render("trials.html", store=store, listed=[])
    at = next((at for at, one in enumerate(others) if one.version == version), 0)
    part = part_of(others, columns or at // COLUMNS + 1, COLUMNS)
    listed = [base, *part.rows]
    manifests = [read_manifest(store, one.version) for one in listed]
    own = list(map(settings, manifests))
    rows = {name: [one.get(name) for one in own] for keys in own for name in keys}
    tokens = list(map(_tokens, manifests))
    return render(
        "trials.html",
        store=store,
        listed=listed,
        days=days_of(store, listed),
        part=part,
        settings={name: row for name, row in rows.items() if row.count(row[0]) < len(row)},
        tokens=tokens,
        held_out=[sum(a.values()) - b.train_tokens for a, b in zip(tokens, listed, strict=True)],
        chosen=others[at],
        seconds=seconds,
        **_differing(store, manifests[0], read_manifest(store, others[at].version), page, seconds),
    )


def _tokens(manifest: Manifest) -> dict[str, int]:
    """By source, what stands in the splits."""
    if manifest.curation:
        return {name: one.published.tokens for name, one in manifest.curation.sources.items()}
    return {one.name: one.counts.tokens for one in manifest.sources}


def _differing(
    store: Store, old: Manifest, new: Manifest, page: int, seconds: float
) -> dict[str, Any]:
    was, corpus = corpus_of(store, old), corpus_of(store, new)
    found = scans.differing(was, corpus, seconds)
    part = part_of(found.pairs, page, EXAMPLES)
    documents = corpus.documents([own for _, own in part.rows], EXAMPLE_TOKENS)
    return {
        "found": found,
        "apart": [one.counts.documents - found.shared for one in (old, new)],
        "documents": part,
        "pairs": list(zip(was.rows([own for own, _ in part.rows]), documents, strict=True)),
    }
