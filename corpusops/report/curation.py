"""The Curation page: what each rule dropped, the mix, the leaks and the duplicates."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from corpusops.formats.curation import Amount, Curation, Tally
from corpusops.formats.version import Manifest
from corpusops.report import scans
from corpusops.report.corpus import DUPLICATE_REASONS, corpus_of
from corpusops.report.paging import part_of
from corpusops.report.rendering import render
from corpusops.report.standing import standing_of
from corpusops.store.store import Store

GROUPS = 8
_GROUP_TOKENS = 40


class Step(NamedTuple):
    """One bar of a source's chart, on the way from the tokens read to those trained on."""

    name: str
    amount: Amount
    sign: int
    """-1 for what leaves, 1 for what is added, and 0 for a running total."""
    start: int
    """The tokens to the left of its bar."""


def curation_page(
    store: Store, manifest: Manifest, page: int = 1, seconds: float = scans.QUICK_SECONDS
) -> str:
    return render(
        "curation.html",
        manifest=manifest,
        standing=standing_of(store, manifest),
        numeric=corpus_of(store, manifest).numeric if manifest.curation else [],
        **curation_parts(store, manifest, seconds, page),
    )


def curation_parts(
    store: Store, manifest: Manifest, seconds: float, page: int = 1, texts: bool = True
) -> dict[str, Any]:
    """What the template curated.html needs. Without `texts`, nothing of a document is in it."""
    if not (curation := manifest.curation):
        return {}
    charts = {name: list(_steps(tally)) for name, tally in curation.sources.items()}
    parts: dict[str, Any] = {"charts": charts, "groups": None}
    if DUPLICATE_REASONS.intersection(curation.total.dropped):
        corpus = corpus_of(store, manifest)
        scanned = scans.most_duplicated(corpus, seconds)
        part = part_of(scanned.numbers, page, GROUPS)
        if texts:
            rows = [(one.row, one.text) for one in corpus.documents(part.rows, _GROUP_TOKENS)]
        else:
            names = "source", "shard", "line", "num_tokens", "duplicates", "dropped"
            rows = [(row, "") for row in corpus.rows(part.rows, names)]
        parts |= {"groups": zip(part.rows, rows, strict=True), "part": part, "share": scanned.share}
    return parts | {"seconds": seconds}


def rules_for(
    curation: Curation, source: str | None, verdict: str, split: str | None = None
) -> dict[str, Any]:
    """The rules that can give that verdict in a source and a split. None stands for any."""
    sampling = ("repeat", "mix") * (split in (None, "train"))
    keys = {
        "excluded": ("exclude",),
        "filtered": ("where",),
        "contaminated": ("decontaminate",),
        "duplicate": ("dedup",),
        "near_duplicate": ("dedup",),
        "not_sampled": sampling + ("held_out",) * (split != "train"),
        "seen": ("after",),
        "repeated": sampling,
        "kept": ("where",),
    }.get(verdict, ())
    sources = [source] if source else list(curation.sources)
    own = {f"sources.{name}.{key}" for name in sources for key in keys}
    return {
        name: value
        for name, value in curation.rules.items()
        if name in own or name.partition(".")[0] in keys
    }


def _steps(tally: Tally) -> Iterator[Step]:
    left = sum(tally.dropped.values(), tally.kept)
    yield Step("read", left, 0, 0)
    for reason, amount in tally.dropped.items():
        left = _less(left, amount)
        yield Step(reason, amount, -1, left.tokens)
    yield Step("kept", tally.kept, 0, 0)
    if tally.published != tally.kept:
        yield Step("repeated", _less(tally.published, tally.kept), 1, tally.kept.tokens)
    if tally.train != tally.published:
        yield Step("held_out", _less(tally.published, tally.train), -1, tally.train.tokens)
    yield Step("trained_on", tally.train, 0, 0)


def _less(whole: Amount, part: Amount) -> Amount:
    return Amount(whole.documents - part.documents, whole.tokens - part.tokens)
