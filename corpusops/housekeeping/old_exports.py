"""`gc --exports`: choosing the exports that go."""

from collections import Counter

from corpusops.formats.export import COMPLETE
from corpusops.store.exports import Exported, known_exports
from corpusops.store.names import current
from corpusops.store.store import Store
from corpusops.store.tags import list_tags


def old_exports(store: Store, keep: int) -> dict[Exported, int]:
    """All but the `keep` of each format that were written last, with their bytes.

    Those of `latest` count as the newest, as after a rollback. An unfinished one does not count.
    One that was made by hand, or whose version has a tag, never goes.
    """
    latest, tagged = current(store, "latest"), set(list_tags(store).values())
    routine = (one for one in known_exports(store) if not one.by_hand)
    files = {one: own for one in routine if (own := one.folder(store).entries(""))}

    def recency(export: Exported) -> tuple[bool, float]:
        is_latest = bool(latest and export.version == latest.version)
        return is_latest, max(entry.modified for entry in files[export].values())

    old, newer = {}, Counter[str]()
    for export in sorted(files, key=recency, reverse=True):
        if newer[export.format] >= keep and export.version not in tagged:
            old[export] = sum(entry.size for entry in files[export].values())
        newer[export.format] += COMPLETE in files[export]
    return old
