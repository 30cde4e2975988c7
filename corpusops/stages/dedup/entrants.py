"""The documents of a group that take part in dedup, and which of them repeat an earlier text."""

from collections.abc import Iterable, Iterator

import numpy as np
from xxhash import xxh3_64_intdigest

from corpusops.formats.arrays import Array
from corpusops.formats.curation import VERDICT
from corpusops.stages.dedup.records import FOLLOWS, LINK, TRAIN, SignedGroup
from corpusops.stages.dedup.signatures import EXACT, NEAR, SKETCH_WORDS, load_signatures
from corpusops.stages.dedup.spilling import Sorter, firsts, join
from corpusops.stages.select.exchange import load_batches
from corpusops.store.store import Store

_TEXT = np.dtype(
    [("rank", "<i8"), ("line", "<i8"), ("scope", "<u8"), ("text", "<u8"), ("tokens", "<u8")]
)
ENTRANT = np.dtype([*_TEXT.descr, ("sketch", "<u8", SKETCH_WORDS)])
"""`rank` lacks the group. `sketch` is zeros for exact dedup."""


def entrants(
    store: Store, group: SignedGroup, among: Array | bool = True
) -> Iterator[tuple[Array, Array]]:
    """Batches of ENTRANT rows of one scope, in the group's order, each with its signatures.

    A document takes part unless it is dropped already, is sure to be, or is a separator. `among`
    says for each row of the group whether it is of interest.
    """
    batches = load_batches(store, group.verdicts, VERDICT)
    kept, held_out = np.hstack([(one["reason"] == 0, one["held_out"]) for one in batches])
    kept &= among
    first = 0
    for segment in group.segments:
        scope = np.uint64(xxh3_64_intdigest(segment.scope.encode()))
        for signed in load_signatures(store, segment.signatures, NEAR if group.near else EXACT):
            own = slice(first, first := first + len(signed))
            wanted = kept[own] & (held_out[own] | segment.trains)
            chosen = np.flatnonzero(wanted & (signed["length"] > group.empty))
            if not len(chosen):
                continue
            signed = signed if len(chosen) == len(signed) else signed.take(chosen)
            rows, numbers = np.zeros(len(signed), ENTRANT), chosen + own.start
            rows["rank"] = np.where(held_out[numbers], numbers, numbers + TRAIN)
            rows["scope"] = scope
            for name in ("line", "text", "tokens"):
                rows[name] = signed[name]
            if group.near:
                # Masked, so that documents of two scopes differ even if their buckets collide.
                rows["sketch"] = np.where(signed["sketch"], signed["sketch"] ^ scope, 0)
            yield rows, signed


def followers(batches: Iterable[Array]) -> Iterator[Array]:
    """A LINK from each entrant to the first of the same text, scope and side of train."""
    texts = Sorter(_TEXT, lambda rows: [rows[name] for name in ("tokens", "text", "scope", "rank")])
    for rows in batches:
        texts.add(rows[list(_TEXT.fields or ())].astype(_TEXT))
    last = np.empty(0, _TEXT)
    for batch in texts:
        rows = join([last, batch], _TEXT)
        fields = [rows["rank"] >= TRAIN, rows["scope"], rows["text"], rows["tokens"]]
        heads = np.logical_or.reduce([firsts(field) for field in fields])
        leaders = np.flatnonzero(heads)[heads.cumsum() - 1]
        last, leaders = rows[leaders[-1:]], leaders[~heads]
        links = np.full(len(leaders), FOLLOWS, LINK)
        links["later"] = rows["rank"][~heads]
        links["earlier"], links["line"] = rows["rank"][leaders], rows["line"][leaders]
        yield links
