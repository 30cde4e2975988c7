"""The signal `heuristics`: the built-in quality rules, on each document's text."""

from collections.abc import Callable

import pyarrow as pa

from corpusops.signals.batches import Records
from corpusops.signals.heuristics.rules import measure
from corpusops.store.store import Store
from corpusops.tables.arrays import Column
from corpusops.tables.types import TEXT


def prepare(store: Store, settings: str) -> Callable[[Records], Column]:
    def measured(records: Records) -> Column:
        values = measure(pa.array(records.texts(), TEXT))
        return Column(values, values.type)

    return measured
