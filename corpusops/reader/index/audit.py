"""When an index array is checked against its digest, and the error for one that makes no sense."""

from corpusops.errors import DatasetError
from corpusops.formats.file import File
from corpusops.store.store import REPAIR, Store

AT_ONCE = 2**18
"""An array of up to this many bytes is checked before its first use."""
ROW_BYTES = 2**10
"""A look-up takes about as long as hashing this many bytes."""


class Audit:
    """Reads an array whole, once, when that costs no more than its look-ups have cost so far.

    So a pass over a split checks its whole index, while one block of a huge split reads little.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[str, int] = {}
        self._checked: set[str] = set()

    def note(self, file: File, rows: int) -> bytes | None:
        """Count some look-ups. Returns the file's content if it was checked just now."""
        if file.path in self._checked:
            return None
        rows = self._rows[file.path] = self._rows.get(file.path, 0) + rows
        if file.size > AT_ONCE + rows * ROW_BYTES:
            return None
        content = self._store.load(file)
        self._checked.add(file.path)
        return content


def damaged_index(store: Store, file: File | None = None) -> DatasetError:
    """For numbers that no build writes, in an array that has not been checked yet."""
    which = store.location(file.path) if file else f"An index array of {store.root}"
    return DatasetError(f"{which} is damaged: it points outside the data. {REPAIR}")
