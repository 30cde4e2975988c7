import tracemalloc

import msgspec
import pytest

from corpusops.errors import DatasetError
from corpusops.formats.version import Counts, Segment, ShardSegments
from corpusops.store.rejects import first_rejects
from corpusops.store.store import Store


def test_a_long_list_of_rejects_is_read_in_pieces_and_checked(tmp_path):
    store, count = Store(str(tmp_path)), 600_000
    rows = [(at, 7 * at, "rare" if at % 200_000 == 199_999 else "usual") for at in range(count)]
    file = store.put("rejects", msgspec.json.encode(rows))
    counts = Counts(count, rejected=count, reasons={"rare": 3, "usual": count - 3})
    shards = [ShardSegments("web", "a", [Segment(0, 7 * count, count, counts, rejects=file)])]
    tracemalloc.start()
    found = first_rejects(store, shards, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [one.line for one in found] == [1, 2, 3, 200_000, 400_000, 600_000]
    assert peak < 20e6
    path = tmp_path / file.path
    path.write_bytes(path.read_bytes().replace(b"[1,7,", b"[1,8,"))
    with pytest.raises(DatasetError, match="is missing or damaged"):
        first_rejects(store, shards, 3)
