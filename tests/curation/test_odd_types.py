import datetime
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusops.errors import RecipeError
from tests.curation.building import ask, built

KEPT = "select line from documents where dropped is null"
UUIDS = [uuid.UUID(int=number) for number in (1, 2, 3)]


def write_columns(folder, *columns):
    (folder / "in").mkdir()
    for at, values in enumerate(columns):
        table = pa.table({"text": ["some text"] * len(values), "v": values})
        pq.write_table(table, folder / f"in/{at}.parquet")


@pytest.mark.parametrize(
    ("first", "second", "where"),
    [
        ([Decimal("1.15"), Decimal("1.10")], [1, 2**62], "v = 1.1 or v = 4611686018427387904"),
        ([Decimal(1), Decimal(10**37)], pa.array([2, 2**63], pa.uint64()), "v > 2"),
        ([Decimal(1), Decimal(10**37)], [Decimal("0.5"), Decimal("0.7")], "v > 1 or v = 0.7"),
        (pa.array([Decimal(1), Decimal("1.1")], pa.decimal256(76, 38)), [0.5, 1.1], "v = 1.1"),
        (
            pa.array([1, 10**18 + 1], pa.timestamp("ns")),
            [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31)],
            "v > '2000-01-01'",
        ),
    ],
)
def test_shards_share_a_type_that_holds_the_values_of_both(tmp_path, first, second, where):
    write_columns(tmp_path, first, second)
    assert ask(built(tmp_path, web={"where": where}), KEPT) == [(2,), (2,)]


@pytest.mark.parametrize(
    ("values", "entries"),
    [
        (pa.array([one.bytes for one in UUIDS], pa.uuid()), UUIDS[:2]),
        ([Decimal("10.00"), Decimal("2.50"), Decimal("1.00")], ["10", "2.5"]),
        ([Decimal("10.00"), Decimal("2.50"), Decimal("1.00")], ["10.0", "2.50"]),
        ([10, 2, 1], ["10.0", "2"]),
        (["10", "2", "2.0"], ["10", "2"]),
    ],
)
def test_a_list_names_a_value_as_people_write_it(tmp_path, values, entries):
    write_columns(tmp_path, values)
    (tmp_path / "list.txt").write_text("".join(f"{one}\n" for one in entries))
    data = built(tmp_path, curate={"exclude": {"files": "list.txt", "by": "v"}})
    assert ask(data, KEPT) == [(3,)]


def test_a_lambda_hides_a_field_only_inside_itself(tmp_path):
    records = [{"text": "a", "all": [5], "x": 1}, {"text": "b", "all": [5], "x": 9}]
    data = built(tmp_path, records, {"where": 'len([x for x in "all" if x > 2]) = 1 and x > 2'})
    assert ask(data, KEPT) == [(2,)]


def test_a_text_is_no_condition(tmp_path):
    with pytest.raises(RecipeError, match="must give true or false, and gives text"):
        built(tmp_path, [{"text": "a", "good": "yes"}], {"where": "good"})
