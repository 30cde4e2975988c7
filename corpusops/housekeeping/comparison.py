"""What differs between two versions, and why."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct

from corpusops.formats.curation import Curation
from corpusops.formats.version import Manifest, SourceInfo
from corpusops.housekeeping.history import Move, last_day, moves
from corpusops.reader.index.version_reader import VersionReader
from corpusops.store.changes import read_contents, shard_changes
from corpusops.store.store import Store

Change = tuple[object, object]
"""A value before and after. None stands for one that is absent."""


class Diff(Struct, frozen=True):
    """Shards are named source/shard. One has changed when its file has."""

    before: str
    after: str
    added: list[str]
    removed: list[str]
    changed: list[str]
    counts: dict[str, Change]
    settings: dict[str, Change]
    notes: list[str]
    """Sentences on what the lists alone would not tell."""
    moves: list[Move]
    """Those that led to either version or away from it, newest first."""


def diff(
    before: tuple[Store, Manifest],
    after: tuple[Store, Manifest],
    all_moves: list[Move] | None = None,
    thorough: bool = False,
) -> Diff:
    """The two versions may belong to different outputs. `all_moves` saves reading them again.

    To be `thorough` is to read the documents of held-out splits that are of one size in both.
    """
    (old_store, old), (store, new) = before, after
    shards = shard_changes(read_contents(*before), read_contents(*after))
    both = {old.version, new.version}
    known = (all_moves or moves(store)) if old_store.root == store.root else []
    own = [one for one in known if both & {one.version, one.previous}]
    return Diff(
        before=old.version,
        after=new.version,
        added=[one.label for one in shards.new],
        removed=[one.label for one in shards.gone],
        changed=[one.label for one in shards.changed],
        counts=changes(_counts(old), _counts(new)),
        settings=changes(settings(old), settings(new)),
        notes=_notes(old, new, own) + _held_out_notes(before, after, thorough),
        moves=own,
    )


def _notes(old: Manifest, new: Manifest, own: list[Move]) -> list[str]:
    notes = []
    if old.tokenizer.file != new.tokenizer.file:
        names = [f"{one.name} ({one.file.sha256[:8]})" for one in (old.tokenizer, new.tokenizer)]
        notes.append(f"The tokenizer changed from {names[0]} to {names[1]}, for every shard.")
    if old.settings.segment_bytes != new.settings.segment_bytes:
        notes.append("segment_bytes changed, so every shard is stored in other segments.")
    old_day, new_day = last_day(own, old.version), last_day(own, new.version)
    if old_day and new_day and new_day < old_day:
        notes.append(
            f"{new.version} is for {new_day}, and {old.version} for the later day {old_day}. "
            "Shards of later days are listed as removed, but nothing was deleted."
        )
    return notes


def _held_out_notes(
    before: tuple[Store, Manifest], after: tuple[Store, Manifest], thorough: bool
) -> list[str]:
    old, new = (
        {name: one for name, one in manifest.splits.items() if name != "train"}
        for _, manifest in (before, after)
    )
    sizes = [{k: (v.num_documents, v.num_tokens) for k, v in one.items()} for one in (old, new)]
    names = changes(*sizes)
    if thorough and changes(old, new).keys() - names:
        from corpusops.reader.table.differing import held_out_texts

        names |= changes(*(held_out_texts(VersionReader(*one)) for one in (before, after)))
    return [
        f"The held-out split {name} differs, so losses on it cannot be compared."
        for name in sorted(names)
    ]


def settings(manifest: Manifest) -> dict[str, object]:
    """All that shapes a version besides its shards, by dotted name."""
    tokenizer = manifest.tokenizer
    return _flat(
        {
            **msgspec.to_builtins(manifest.settings),
            "tokenizer": {"sha256": tokenizer.file.sha256[:16]}
            | {role: getattr(tokenizer, role) for role in ("bos", "eos", "pad")}
            | {"chat_template": tokenizer.chat_template and tokenizer.chat_template.sha256[:16]},
            **_rules(manifest.curation),
            "source_order": ", ".join(source.name for source in manifest.sources),
            "sources": {source.name: _source_settings(source) for source in manifest.sources},
        }
    )


def changes(before: Mapping[str, object], after: Mapping[str, object]) -> dict[str, Change]:
    pairs = {name: (before.get(name), after.get(name)) for name in [*before, *after]}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _rules(curation: Curation | None) -> dict[str, object]:
    if not curation:
        return {}
    lists = {f"exclude.{n}.sha256": one.sha256[:16] for n, one in enumerate(curation.exclusions)}
    sets = {f"decontaminate.{n}.sha256": one.sha256[:16] for n, one in curation.evaluations.items()}
    return curation.rules | lists | sets


def _source_settings(source: SourceInfo) -> dict[str, object]:
    fields = msgspec.to_builtins(source)
    others = ("name", "shards", "counts", "reading")
    return {name: value for name, value in fields.items() if name not in others} | source.reading


def _counts(manifest: Manifest) -> dict[str, object]:
    splits = {
        f"splits.{name}.{field}": getattr(split, field)
        for name, split in manifest.splits.items()
        for field in ("num_examples", "num_documents", "num_tokens")
    }
    tallies = manifest.curation.sources if manifest.curation else {}
    sources = {name: {"kept": one.kept, **one.dropped} for name, one in tallies.items()}
    counts = msgspec.to_builtins(manifest.counts) | {"sources": msgspec.to_builtins(sources)}
    return _flat(counts) | splits


def _flat(tree: dict[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in tree.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
