"""Stopping where an exclusion list would miss its documents, or hit others."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpusops.errors import InputError, RecipeError
from corpusops.formats.arrays import Ints
from corpusops.formats.curation import ExclusionList
from corpusops.formats.file import File
from corpusops.formats.work import PlannedShard
from corpusops.stages.annotate.checking import sample
from corpusops.stages.annotate.wanted import excluding_fields, field_name
from corpusops.stages.plan.planned import Planned
from corpusops.stages.select.entries import BY_HASH, entries_in, starting_with
from corpusops.stages.select.exclusion import FrozenList
from corpusops.stages.select.groups import Grouped

MATCH = np.dtype([("entry", "<i8"), ("hash", "<u8")])
"""An entry's place in its list, and the hash of a text that it names."""
_SAMPLED = 8


def refuse_escapes(planned: Planned, grouped: Grouped) -> None:
    """A list's field must not be missing from a whole day, nor go by a like name in some shards."""
    store, plan = planned
    valued: dict[tuple[str, str], set[str]] = defaultdict(set)
    for group in grouped.groups:
        for place, facts in zip(group.segments, group.facts, strict=True):
            if place.segment.counts.documents:
                valued[place.source, place.shard].update(name for name in facts if facts[name])
    listed = [one.shard for one in planned.read("shards", list[PlannedShard])]
    for name, source in plan.recipe.sources.items():
        own = [one for one in listed if one.source == name and (name, one.name) in valued]
        for field in excluding_fields(plan.recipe, name):
            lacking = [one for one in own if field_name(field) not in valued[name, one.name]]
            days = {one.day for one in set(own) - set(lacking)}
            escaped = [one for one in lacking if days and one.day and one.day not in days]
            for shard in escaped or lacking[:: -1 - len(lacking) // _SAMPLED]:
                names = sample(source, [shard], [], store.login, named=True).names
                if escaped or any(
                    one != field and _words(field)[0] in _words(one) for one in names
                ):
                    raise InputError(
                        f"curate.exclude goes by the field {field!r}, and no record of "
                        f"{shard.entry.location} has a value for it, so they would escape the "
                        f"list. They have: {', '.join(names[:50])}. Fix the files, or give the "
                        "list the `sources` that it is for, with another list for this field."
                    )


def describe_matches(
    planned: Planned, at: int, frozen: FrozenList, matched: list[dict[str, File]]
) -> ExclusionList:
    """Of the recipe's list `at`. `matched` has each group's MATCH rows, by source."""
    store, recipe = planned.store, planned.plan.recipe
    names = list(recipe.sources)
    files = [(names.index(name), file) for own in matched for name, file in own.items()]
    rows = np.frombuffer(b"".join(store.load(file) for _, file in files), MATCH)
    places, unmatched = rows["entry"], np.ones(frozen.entries, np.bool_)
    unmatched[places] = False
    described = ExclusionList(frozen.by, frozen.file.sha256, frozen.entries, int(unmatched.sum()))
    if frozen.legacy or frozen.by not in ("id", "shard"):
        return described
    entries = entries_in(store.load(frozen.file), frozen.entries)
    for name in names if frozen.by == "id" else ():
        own = starting_with(entries, f"{name}/")
        lines = np.asarray(pc.match_substring_regex(entries[own], r":\d+$"))
        # The records' own ids may have this form.
        if lines.any() and unmatched[own][lines].all():
            raise InputError(
                f"The exclusion list has the entry {str(entries[own].filter(lines)[0])!r}. A line "
                "number comes to name another document when a shard changes. List such a "
                f"document as {BY_HASH}DIGITS, which `corpusops find --ids` prints."
            )
    sources = np.repeat([one for one, _ in files], [f.size // MATCH.itemsize for _, f in files])
    shared = np.intersect1d(_with_several(places, sources), _with_several(places, rows["hash"]))
    if len(shared) and not recipe.curate.exclusions[at].sources:
        both = [names[one] for one in np.unique(sources[places == shared[0]])]
        raise RecipeError(
            f"The {frozen.by} {str(entries[shared[0]])!r} on the exclusion list names different "
            f"texts in the sources {' and '.join(both)}. Say which of them the list is for, as in "
            f"`exclude: {{files: ..., sources: [{both[0]}]}}`."
        )
    return described


def _with_several(places: Ints, values: NDArray[Any]) -> Ints:
    """The places that come with more than one value."""
    some = np.zeros(places.max(initial=0) + 1, values.dtype)
    some[places] = values
    return np.asarray(places[some[places] != values])


def _words(name: str) -> list[str]:
    """A field's last name in plain letters, and then its parts: pageurl, page and url."""
    parts = re.findall(r"[^\W_]+", name.rpartition(".")[2].lower())
    return ["".join(parts), *parts]
