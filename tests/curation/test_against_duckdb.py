"""`where` and `repeat` keep the rows that DuckDB keeps when it reads the same file."""

import datetime
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.curation.building import UNCHECKED, ask, built
from tests.helpers import write_shard

NOON = datetime.datetime(2026, 1, 2, 12)
TIMES = [NOON + datetime.timedelta(hours=hours) for hours in (-30, -9, 0, 1, 11, 13)]
EAST = datetime.timezone(datetime.timedelta(hours=9))
COMPARISONS = ["<", "<=", "=", "<>", ">=", ">"]

# A column's type, its values, and terms over it. ~ is a comparison, and $ one of its values.
SCALARS = {
    "n": (pa.int64(), [-3, 0, 2, 9, 10, 100], ["n ~ $", "n ~ m", "n % 2 = 0", "n // 3 ~ 1"]),
    "m": (pa.int16(), [1, 3, 9, 10, 20], ["n / m ~ 0.9", "m between 2 and 10", "m in (3, 10)"]),
    "d": (pa.float64(), [2.6, 9.0, 10.0, 1e-3, -0.5], ["d ~ $", "d = 3", "d ~ m", "round(d) = 3"]),
    "f": (pa.float32(), [0.6, 0.7, 0.8, 0.1], ["f ~ $", "f * 10 ~ 7", "coalesce(f, 1) ~ $"]),
    "big": (pa.uint64(), [2**63 + 1, 2**64 - 1, 7], ["big ~ $", "big % 2 = 1", "big // 2 ~ 3"]),
    "yes": (pa.bool_(), [True, False], ["yes", "not yes", "yes is not true"]),
    "s": (pa.string(), ["en", "EN", "é", "a b", "10"], ["s ~ '$'", "s ilike 'e%'", "len(s) ~ 2"]),
    "zip": (pa.string(), ["007", "7", "90210"], ["zip ~ '$'", "zip like '0%'", "zip::int ~ 7"]),
    "day": (pa.date32(), [one.date() for one in TIMES], ["day ~ '$'", "day(day) ~ 2", "day ~ t"]),
    "t": (pa.timestamp("us"), TIMES, ["t ~ '$'", "hour(t) ~ 12", "t::date ~ '2026-01-02'"]),
    "z": (
        pa.timestamp("ms", "Asia/Tokyo"),
        [one.replace(tzinfo=EAST) for one in TIMES],
        ["z ~ '$'", "z ~ '2026-01-02 03:00:00'", "z ~ t", "hour(z) ~ 3"],
    ),
    "text": (
        pa.string(),
        ["Short.", "Lorem ipsum dolor", "é" * 30, "en"],
        ["length(text) ~ 17", "text ilike '%LOREM%'", "contains(text, s)", "len(text) ~ n"],
    ),
}
NESTED = {
    "tags": (
        pa.list_(pa.string()),
        [[], ["a"], ["b", "a", None]],
        ["len(tags) ~ 1", "tags[1] = 'a'", "list_contains(tags, 'a')"],
    ),
    "spans": (
        pa.list_(pa.list_(pa.float64())),
        [[], [[0, 4, 1.0]], [[0, 2, 0.25], [2, 9, 0.5]]],
        [
            "len(spans) ~ 1",
            "spans[1][3] ~ 0.5",
            "len(list_filter(spans, lambda x: x[3] > 0.3)) > 0",
        ],
    ),
    "meta": (
        pa.struct({"q": pa.float32(), "at": pa.timestamp("s")}),
        [{"q": 0.7, "at": NOON}, {"q": 0.2}, {"at": TIMES[1]}],
        ["meta.q ~ 0.7", "meta['q'] ~ 0.2", "meta.at ~ '2026-01-02 12:00:00'", "meta is null"],
    ),
    "hits": (
        pa.list_(pa.struct({"name": pa.string(), "p": pa.float64()})),
        [[], [{"name": "x", "p": 0.5}], [{"name": "y"}, {"name": "x", "p": 1}]],
        ["hits[1].p ~ 0.5", "hits[-1].name = 'x'"],
    ),
}
TABLES_ONLY = {
    "inf": (pa.float64(), [float("inf"), -float("inf"), 1.0], ["inf ~ 0", "isinf(inf)"]),
    "price": (pa.decimal128(6, 2), [Decimal("0.10"), Decimal("9.99")], ["price ~ $", "price ~ d"]),
    "kind": (pa.dictionary(pa.int8(), pa.string()), ["b", "a"], ["kind ~ '$'"]),
    "raw": (pa.binary(), [b"\xff\0", b"a"], ["raw = 'a'::blob", "octet_length(raw) ~ 1"]),
    "ns": (pa.timestamp("ns"), TIMES, ["ns ~ '$'", "ns ~ t"]),
}
FOLDERS = {"year": (None, [2021, 999], ["year ~ $", "year ~ n * 200", "year::text like '2%'"])}
COLUMNS = {
    "parquet": SCALARS | NESTED | TABLES_ONLY,
    "arrow": SCALARS | NESTED | TABLES_ONLY,
    "jsonl": SCALARS | NESTED,
    "csv": SCALARS,
}


def write(path, rows, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pylist(rows, pa.schema({k: v[0] for k, v in columns.items()}))
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=7)
    elif path.suffix == ".arrow":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, 7)
    elif path.suffix == ".csv":
        pa.csv.write_csv(table, path)
    else:
        write_shard(path, [{name: as_json(value) for name, value in row.items()} for row in rows])


def as_json(value):
    if isinstance(value, dict):
        return {key: as_json(one) for key, one in value.items()}
    return value.isoformat() if isinstance(value, datetime.date) else value


def condition(rng, columns, depth=2):
    if depth and rng.random() < 0.5:
        parts = (condition(rng, columns, depth - 1) for _ in range(2))
        return rng.choice(["({} and {})", "({} or {})", "({} or not ({}))"]).format(*parts)
    _, values, terms = rng.choice(list(columns.values()))
    term = rng.choice(terms).replace("~", rng.choice(COMPARISONS))
    return term.replace("$", str(rng.choice(values)))


def by_duckdb(path, select):
    connection = duckdb.connect()
    connection.execute("set TimeZone = 'UTC'")
    if path.suffix == ".arrow":
        # It reads no Arrow file by itself, and would leave a filter to Arrow.
        connection.register("given", pa.ipc.open_stream(path).read_all())
        source = f"(select *, {path.parent.name[5:]} as year from given)"
    else:
        source = f"'{path}'"
    return [value for (value,) in connection.sql(f"select {select} from {source}").fetchall()]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.ci)])
@pytest.mark.parametrize("ending", COLUMNS)
def test_the_same_rows_are_kept_and_repeated(tmp_path, ending, seed):
    rng, columns = random.Random(f"{ending}{seed}"), COLUMNS[ending]
    rows = [
        {
            name: None if name != "text" and rng.random() < 0.2 else rng.choice(values)
            for name, (_, values, _) in columns.items()
        }
        for _ in range(30)
    ]
    sources, wanted = {}, {}
    for number in range(30):
        path = tmp_path / f"s{number}/year={rng.choice([2021, 999])}/a.{ending}"
        write(path, rows, columns)
        where, twice = (condition(rng, columns | FOLDERS) for _ in range(2))
        repeat = f"case when {twice} then 2 else 1 end"
        sources[f"s{number}"] = {"files": str(path), "where": where, "repeat": repeat}
        copies = by_duckdb(path, f"case when {where} then {repeat} else 0 end")
        wanted[f"s{number}"] = (where, repeat, copies)
    size = rng.choice([4000, 10**6])
    data = built(tmp_path, sources=sources, checks=UNCHECKED, segment_bytes=size)
    found = dict(ask(data, "select source, list(copies order by line) from documents group by 1"))
    assert {name: (*wanted[name][:2], found[name]) for name in wanted} == wanted
    assert sum(len(set(copies)) > 1 for copies in found.values()) > 20
