"""`erase`: add some documents' hashes to the ledger, and make the output agree with the ledger.

Nothing changes until every successor is ready. From then on a mark keeps builds out, and each step
may be done again, so the next erase finishes one that was stopped.
"""

import re
from collections.abc import Callable
from contextlib import nullcontext

from msgspec import Raw, Struct
from msgspec.structs import replace

from corpusops.erasure.clearing import clean_lists, clear
from corpusops.erasure.copies import Copies, Document
from corpusops.erasure.rewriting import Rewriter
from corpusops.erasure.selecting import meeting
from corpusops.erasure.versions import Stored, every_version
from corpusops.errors import TransientError, UsageError, counted, first_few
from corpusops.formats import paths
from corpusops.formats.erasure import Erasure, Ledger
from corpusops.formats.work import Seal
from corpusops.reader.search.finding import hashes_holding
from corpusops.stages.publish.publishing import write_version
from corpusops.store.catalog import files_of, nothing_published
from corpusops.store.erasures import read_ledger, write_ledger
from corpusops.store.exports import delete_export, known_exports
from corpusops.store.liveness import collecting, refuse_if_building
from corpusops.store.names import list_versions, now
from corpusops.store.store import Store

_NAMING = (paths.DATES, paths.TAGS, paths.MOVES, paths.HELD, paths.PUBLICATIONS)
"""The folders whose records speak of versions by name."""


class Receipt(Struct, frozen=True):
    deleted: bool
    documents: list[Document]
    versions: dict[str, str | None]
    """Those that hold them, each with its successor once there is one."""
    unsearched: list[str]
    """As VERSION/SOURCE, those that lack a column of the condition, which so may miss some."""
    exports: list[str]
    """Of those versions, and of dropped ones, which cannot be searched."""
    exports_not_found: list[str]
    shards: list[str]
    """They still have the documents."""
    erasures: list[Erasure]
    """All that the output has on record."""


def erase(
    store: Store,
    phrase: str | None,
    where: str | None,
    delete: bool = False,
    at_most: int | None = None,
) -> Receipt:
    if not list_versions(store):
        raise nothing_published(store)
    with collecting(store) if delete else nullcontext(lambda: None) as renew:
        if delete:
            refuse_if_building(store)
        versions, ledger = every_version(store), read_ledger(store)
        chosen, unsearched = meeting(versions, where) if where is not None else (set(), [])
        chosen |= hashes_holding(versions, phrase) if phrase is not None else set()
        copies = Copies(store, versions, {*ledger.hashes, *chosen})
        touched = [one for one in versions if len(one.numbers(copies.rows))]
        has_work = bool(touched or store.stat(paths.ERASING))
        if delete and has_work:
            if copies.hashes != set(ledger.hashes):
                _refuse_wide(len(copies.documents), versions, at_most)
            ledger, needed = _replace(store, ledger, copies, versions, touched, renew)
        clean = {one.version for one in versions if one not in touched}
        stale = [one for one in known_exports(store) if one.version not in clean]
        there = [one.folder(store).root for one in stale if one.folder(store).entries("")]
        if delete and not has_work:
            advice = f" These exports of dropped versions cannot be searched:{first_few(there)}"
            raise UsageError(f"No stored document is selected.{advice * bool(there)}")
        if delete:
            for export in stale:
                delete_export(store, export)
            clear(store, ledger, needed, renew)
            store.delete(paths.ERASING)
    holding = {(one.source, one.shard) for one in copies.documents}
    shards = (one.inputs[name] for one in touched for name in holding & one.inputs.keys())
    return Receipt(
        delete,
        sorted(copies.documents, key=lambda one: one[:4]),
        {one.version: ledger.successors.get(one.version) for one in touched},
        unsearched,
        there,
        [one.location for one in stale if one.folder(store).root not in there],
        sorted({one.entry.location for one in shards}),
        ledger.erasures,
    )


def _refuse_wide(count: int, versions: list[Stored], at_most: int | None) -> None:
    read = max(one.manifest.counts.documents for one in versions)
    limit = min(max(read // 10, min(read // 2, 10)), 1000) if at_most is None else at_most
    if count > limit:
        raise UsageError(
            f"That selects {counted(count, 'document')}, and the largest version has {read:,}. "
            "Nothing was erased. List them without --delete, and if all are to go, "
            f"add --at-most {count}."
        )


def _replace(
    store: Store,
    ledger: Ledger,
    copies: Copies,
    versions: list[Stored],
    touched: list[Stored],
    renew: Callable[[], None],
) -> tuple[Ledger, set[str]]:
    """Put successors in the place of the touched versions. Also returns the data files in use."""
    rewriter, successors, needed = Rewriter(store, copies.rows), {}, set[str]()
    for old in versions:
        renew()
        if old in touched:
            with old.named_in_errors():
                new = successors[old] = rewriter.successor(old)
            files = new.files
        else:
            files = files_of(old.manifest, old.shards, old.splits, old.curated.files)
        needed.update(file.path for file in files)
    # A stopped erase may have deleted the versions that showed what a list names.
    needed |= set() if store.stat(paths.ERASING) else clean_lists(store, versions, copies)
    store.settle_data()
    # To another machine, a search of over an hour may have looked like one that died.
    refuse_if_building(store)
    if not set(list_versions(store)) <= {one.version for one in versions}:
        raise TransientError("A version was published during the search. Run this again.")
    store.write(paths.ERASING, now())
    names = {old.version: new.manifest.version for old, new in successors.items()}
    write_ledger(store, ledger := _entered(ledger, copies, touched, names))
    for old, new in successors.items():
        renew()
        if not store.stat(paths.manifest(new.manifest.version)):
            records = {
                path(new.manifest.version): Raw(stored)
                for path in (paths.publication, paths.origins, paths.hold)
                if (stored := store.read_bytes(path(old.version)))
            }
            write_version(store, new.manifest, new.shards, new.splits, records)
    _reseal(store, touched, rewriter)
    _rename(store, ledger.successors)
    store.each(store.delete, (paths.manifest(old.version) for old in touched))
    return ledger, needed


def _entered(
    ledger: Ledger, copies: Copies, touched: list[Stored], names: dict[str, str]
) -> Ledger:
    known = set(ledger.hashes)
    count = sum(int(one.text_hash, 16) not in known for one in copies.documents)
    chats = (one.manifest.tokenizer for one in touched if one.manifest.tokenizer.chat_template)
    return Ledger(
        ledger.erasures + [Erasure(now(), count)] * bool(count and copies.hashes != known),
        sorted(copies.hashes),
        list({(*one.files,): one for one in [*ledger.chat_tokenizers, *chats]}.values()),
        {old: names.get(new, new) for old, new in ledger.successors.items()} | names,
    )


def _reseal(store: Store, touched: list[Stored], rewriter: Rewriter) -> None:
    """So that the next build need not read these shards again."""
    keys = {
        key
        for old in touched
        for key, shard in zip(old.origins.keys, old.shards, strict=False)
        if any(rewriter.segment(one) != one for one in shard.segments)
    }
    for path in map(paths.seal, keys):
        if seal := store.find_cached(path, Seal):
            own = [replace(one, segment=rewriter.segment(one.segment)) for one in seal.checkpoints]
            store.cache(path, replace(seal, checkpoints=own))


def _rename(store: Store, successors: dict[str, str]) -> None:
    """Names, their history, holds and recipes all come to speak of the successors."""

    def renamed(match: re.Match[bytes]) -> bytes:
        return successors.get(name := match[0].decode(), name).encode()

    def change(stored: bytes | None) -> bytes | None:
        after = stored and re.sub(rb"\b[0-9a-f]{16}\b", renamed, stored)
        return None if after == stored else after

    listed = (path for folder in _NAMING for path in store.entries(folder))
    records = [path for path in listed if path.endswith(".json") and ".origins." not in path]
    store.each(lambda path: store.update(path, change), [*records, paths.LATEST])
