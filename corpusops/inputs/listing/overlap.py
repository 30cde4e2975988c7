"""One file under several names: it counts once in a source, and may not feed two splits."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import combinations, islice

from corpusops.errors import InputError, RecipeError, first_few
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.compression import Decompressed, codec_of, without_compression
from corpusops.inputs.readers.foreign import HEAD_BYTES
from corpusops.inputs.readers.formats import named_format
from corpusops.inputs.readers.interface import Damaged
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import Source
from corpusops.storage.base import Entry, Login
from corpusops.storage.locations import is_url, storage_for


def second_names(entries: Sequence[Entry]) -> set[str]:
    """Of each file's names, all but one: the first that passes through the fewest links.

    So a link such as `current` can move from day to day and rename nothing.
    """
    return {
        location
        for group in _same_files(entries)
        for location in sorted((entries[at].location for at in group), key=_links)[1:]
    }


def refuse_two_forms(name: str, entries: Iterable[Entry], named: set[str], login: Login) -> None:
    """Refuse a.jsonl beside its a.jsonl.zst, or beside a.csv, unless both are `named` outright."""
    stems = defaultdict(list)
    for entry in entries:
        inner = without_compression(entry.location)
        stems[os.path.splitext(inner)[0] if named_format(inner) else inner].append(entry)
    pairs = (pair for own in stems.values() for pair in combinations(own, 2))
    doubled = (
        f"{one.location} and {other.location}"
        for one, other in pairs
        if not {one.location, other.location} <= named and _are_two_forms(one, other, login)
    )
    if first := list(islice(doubled, 10)):
        raise InputError(
            f"Source {name} has shards in two forms, such as plain and compressed, and would read "
            f"their documents twice. Among them:{first_few(first)}\nDelete one form, or choose one "
            "with a glob such as FOLDER/*.zst. If they hold different documents, name each file."
        )


def _are_two_forms(one: Entry, other: Entry, login: Login) -> bool:
    if len(formats := {named_format(one.location), named_format(other.location)}) > 1:
        # Tables are often offered in several formats, or converted where they lie.
        return bool(formats & {"csv", "tsv", "arrow"})
    if codec_of(one.location) == codec_of(other.location):
        return False
    # One may be only the start of the other, where unpacking was interrupted.
    short, long = sorted((_head(one, login), _head(other, login)), key=len)
    return bool(short.strip()) and long.startswith(short)


def _head(entry: Entry, login: Login) -> bytes:
    """Damage is left for the reader to report."""
    with suppress(Damaged), storage_for(entry.location, login).open(entry) as file:
        codec = codec_of(entry.location)
        return (Decompressed(file, codec) if codec else file).read(HEAD_BYTES)
    return b""


def refuse_shared_files(recipe: Recipe, shards: Sequence[Shard]) -> None:
    """Two sources may share a file only if they give each of its texts the same split."""
    splits = {name: _splits(recipe, source) for name, source in recipe.sources.items()}
    for group in _same_files([shard.entry for shard in shards]):
        first, *others = (shards[at] for at in group)
        for other in others:
            if splits[other.source] != splits[first.source]:
                one, two = first.entry.location, other.entry.location
                raise RecipeError(
                    f"{one} is in source {first.source} ({', '.join(splits[first.source])}) and"
                    f"{f', as {two},' * (one != two)} in source {other.source} "
                    f"({', '.join(splits[other.source])}), so two splits would hold its texts. "
                    "Move the file, or narrow the `files` of one source so that they leave it out."
                )


def _splits(recipe: Recipe, source: Source) -> dict[str, Fraction]:
    weights = recipe.weights_of(source)
    exact = {name: Fraction(str(weight)) for name, weight in weights.items() if weight}
    return {name: weight / sum(exact.values()) for name, weight in exact.items()}


def _same_files(entries: Sequence[Entry]) -> list[list[int]]:
    """The positions of the entries that are one file, for each file that is there twice."""
    alike = defaultdict(list)
    for at, entry in enumerate(entries):
        alike[entry.identity].append(at)
    same = defaultdict(list)
    for identity, group in alike.items():
        for at in group if len(group) > 1 else []:
            same[identity, _file(entries[at].location)].append(at)
    return [group for group in same.values() if len(group) > 1]


def _file(location: str) -> Hashable:
    if not is_url(location):
        with suppress(OSError):
            status = os.stat(location)
            # Some mounted file systems number no file.
            return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(location)
    return location


def _links(location: str) -> int:
    parent = os.path.dirname(location)
    return 0 if parent == location else os.path.islink(location) + _links(parent)
