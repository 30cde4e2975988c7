"""Deleting every file that is not known to be free of the erased documents."""

from collections.abc import Callable

import numpy as np
from msgspec import Raw

from corpusops.erasure.copies import Copies
from corpusops.erasure.versions import Stored
from corpusops.formats import paths
from corpusops.formats.curation import reason_code
from corpusops.formats.erasure import Ledger
from corpusops.formats.work import Done
from corpusops.reader.table.documents import DocumentTable
from corpusops.store.names import list_versions
from corpusops.store.store import Store

_BATCH = 10_000
_ABOUT_FILES = tuple(f"{paths.JOBS}/{kind}-" for kind in ("fact", "block", "exclude"))
"""The results that say nothing beyond their files. Any other job is done again."""
_LISTED = reason_code("excluded"), reason_code("seen")
"""`seen` comes first, and so may hide that a list names the document too."""


def clean_lists(store: Store, versions: list[Stored], copies: Copies) -> set[str]:
    """The exclusion lists that name no erased document. A check and a repair need their copies."""
    ids = {one.id.encode() for one in copies.documents if one.id}
    lists, naming = set[str](), set[str]()
    for data in versions:
        rules = data.manifest.curation
        own = {paths.data("lists", one.sha256) for one in (rules.exclusions if rules else [])}
        lists |= own
        for at, place in enumerate(data.segments if own - naming else []):
            if (rows := copies.rows.get(place.segment.documents)) is not None:
                verdicts = DocumentTable(data).verdicts(slice(at, at + 1), counted=False)
                naming |= own if np.isin(verdicts["reason"][rows], _LISTED).any() else set()
    contents = ((path, store.read_bytes(path) or b"") for path in lists - naming)
    return {path for path, content in contents if not any(one in content for one in ids)}


def clear(store: Store, ledger: Ledger, needed: set[str], renew: Callable[[], None]) -> None:
    """`needed` are the data files of the versions that stay. A seal holds no document."""
    stored = [path for folder in paths.FOLDERS for path in store.entries(folder)]
    versions = set(list_versions(store))
    results = [path for path in stored if path.startswith(_ABOUT_FILES)]
    kept = needed | {file.path for one in ledger.chat_tokenizers for file in one.files}
    found = store.each(lambda path: store.find_cached(path, Done[Raw]), results)
    for path, done in zip(results, found, strict=True):
        if done and (done.about in needed or all(one.path in needed for one in done.files)):
            kept.update([path], (one.path for one in done.files))

    def stays(path: str) -> bool:
        if path.startswith((paths.VERSIONS, paths.PUBLICATIONS, paths.HELD)):
            return path.split("/")[1][:16] in versions
        return path in kept or path.startswith(paths.SEALS)

    rest = [path for path in stored if paths.is_disposable(path) and not stays(path)]
    for start in range(0, len(rest), _BATCH):
        renew()
        store.each(store.delete, rest[start : start + _BATCH])
    for folder in {path.split("/")[1] for path in rest if path.startswith(paths.VERSIONS)}:
        store.delete_folder(f"{paths.VERSIONS}/{folder}")
    store.settle_data()
