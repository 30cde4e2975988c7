"""The signal `field`: one field of the records, as it is."""

from collections.abc import Callable

import msgspec

from corpusops.signals.batches import Records
from corpusops.store.store import Store
from corpusops.tables.arrays import Column


def prepare(store: Store, settings: str) -> Callable[[Records], Column]:
    field, is_text = msgspec.json.decode(settings, type=tuple[str, bool])
    return lambda records: records.column(field, is_text)
