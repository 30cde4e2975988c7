"""Values come back as the file has them, or there is an error that names `input_meta`."""

import ast
import json
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusops import DocumentDataset
from corpusops.documents.columns import WrongType, as_python, fit, inferred_type
from corpusops.documents.reading import SAMPLE_RECORDS
from corpusops.errors import InputError
from tests.documents.reference import json_lines, records_of
from tests.helpers import write_shard

TRAPS = {
    "date": ["2026-12-01", "2026-12-01T10:00:00Z", None],
    "digits": ["007", "1e3", "NaN"],
    "counts": [2**63 - 1, None, -(2**53) - 1],
    "huge": [2**64 + 1, 1, -(10**30)],
    "flags": [True, None, False],
    "scores": [0.1, float("inf"), 1e-320],
    "rounded": [2**53 + 1, 0.5, None],
    "mixed": [1, "1", True],
    "nested": [{"a": 1}, {"b": [{"c": None}, 2**70]}, {}],
    "lists": [[1, None], [], [[1.5], "a"]],
    "pairs": [[1, 2], [3, 4], [5, 6]],
    "nothing": [None, None, None],
}


def late(tmp_path, first, last):
    """A folder where `last` comes after the records that set the columns."""
    write_shard(tmp_path / "a.jsonl", [first] * SAMPLE_RECORDS)
    write_shard(tmp_path / "b.jsonl", [first, last])
    return tmp_path


def test_no_value_changes_on_the_way_in_or_out(tmp_path):
    records = [dict(zip(TRAPS, row, strict=True)) for row in zip(*TRAPS.values(), strict=True)]
    dataset = DocumentDataset.read_json(write_shard(tmp_path / "a.jsonl", records), blocksize=200)
    dataset = dataset.persist().repartition(npartitions=2)
    # As text, because True == 1 == 1.0.
    assert repr(records_of(dataset)) == repr(records)
    assert dataset.to_pandas().dtypes.equals(dataset.df.dtypes)
    dtypes = dataset.df.dtypes[["date", "counts", "flags", "scores", "nested"]]
    assert list(map(str, dtypes)) == ["string", "Int64", "boolean", "float64", "object"]

    dataset.repartition(npartitions=1).to_json(tmp_path / "out")
    assert repr(json_lines(tmp_path / "out/part-00000.jsonl.zst")) == repr(records)


def test_what_only_python_writes_is_read_as_a_build_reads_it(tmp_path):
    records = [{"text": "a\ud800", "url": "x", "in": ["\ud800"]}, {"url": float("nan")}]
    write_shard(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    assert records_of(DocumentDataset.read_json(tmp_path)) == [
        {"text": "a\ufffd", "url": "x", "in": ["\ud800"]},
        {"text": None, "url": None, "in": None},
    ]


@pytest.mark.parametrize("value", ["x", 7, 0.5, True, {"a": [1]}])
def test_a_late_field_is_an_error_whose_remedy_works(tmp_path, value):
    folder = late(tmp_path, {"text": "a"}, {"text": "b", "extra": value})
    dataset = DocumentDataset.read_json(folder)
    for use in (dataset.to_pandas, dataset.df.text.compute, dataset.__len__):
        with pytest.raises(InputError, match=r"b\.jsonl, line 2.*'extra'.*input_meta") as caught:
            use()
    remedy = re.search(r"input_meta=(\{.*\})", str(caught.value))[1]
    for meta in (remedy, ast.literal_eval(remedy)):
        records = records_of(DocumentDataset.read_json(folder, input_meta=meta))
        assert records[-2:] == [{"text": "a", "extra": None}, {"text": "b", "extra": value}]
    assert records_of(DocumentDataset.read_json(folder, columns=["text"]))[-1] == {"text": "b"}


def test_a_nested_field_may_appear_late(tmp_path):
    last = {"meta": {"a": "now text", "b": {"c": 1}}}
    dataset = DocumentDataset.read_json(late(tmp_path, {"meta": {"a": 1}}, last))
    assert records_of(dataset)[-2:] == [{"meta": {"a": 1}}, last]


@pytest.mark.parametrize(
    ("first", "last"),
    [(1, 1.5), (1, "1"), (1, True), (1, 2**63), (0.5, 2**53 + 1), ("a", 1), ("a", []), (True, 1)],
)
def test_a_late_value_of_another_type_is_never_converted(tmp_path, first, last):
    folder = late(tmp_path, {"x": first}, {"x": last})
    with pytest.raises(InputError, match=r"b\.jsonl, line 2.*input_meta=\{'x': 'object'\}"):
        DocumentDataset.read_json(folder).to_pandas()
    kept = DocumentDataset.read_json(folder, input_meta={"x": "object"})
    assert repr(records_of(kept)[-1]) == repr({"x": last})


@pytest.mark.parametrize(
    ("kind", "values", "wanted"),
    [
        (str, [1, "a", True, {"a": 1}, None], ["1", "a", "true", '{"a": 1}', None]),
        ("int8", [1, 2.0, None], [1, 2, None]),
        ("uint64", [2**64 - 1, None], [2**64 - 1, None]),
        (float, [1, None], [1.0, None]),
        ("float32", [0.5, 2], [0.5, 2.0]),
        ("category", ["b", "a", None], ["b", "a", None]),
        ("datetime64[s]", ["2026-12-01", None], [pd.Timestamp("2026-12-01"), None]),
    ],
)
def test_input_meta_asks_for_a_conversion(tmp_path, kind, values, wanted):
    for at, value in enumerate(values):
        write_shard(tmp_path / f"{at}.jsonl", [{"x": value}])
    dataset = DocumentDataset.read_json(tmp_path, input_meta={"x": kind})
    assert repr([record["x"] for record in records_of(dataset)]) == repr(wanted)
    assert dataset.to_pandas().x.dtype.name == dataset.df.x.dtype.name


@pytest.mark.parametrize(
    ("kind", "value"),
    [("int8", 300), (int, 1.5), (bool, "no"), ("datetime64[s]", "soon")],
)
def test_input_meta_loses_nothing_either(tmp_path, kind, value):
    write_shard(tmp_path / "a.jsonl", [{"x": None}, {"x": value}])
    with pytest.raises(InputError, match=r"line 2.*`input_meta` says"):
        DocumentDataset.read_json(tmp_path, input_meta={"x": kind}).to_pandas()


SCALARS = [st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(max_size=3)]
COLUMNS = st.one_of(
    st.lists(st.none() | kind, max_size=5)
    for kind in [*SCALARS, st.one_of(SCALARS[1:3]), st.one_of(SCALARS), st.lists(st.integers())]
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(COLUMNS, COLUMNS)
def test_any_values_fit_unchanged_or_not_at_all(sample, later):
    column = inferred_type([sample])
    assert as_python(fit(sample, column)) == sample
    try:
        fitted = as_python(fit(later, column))
    except WrongType as wrong:
        assert wrong.value is later[wrong.row] is not None
    else:
        assert fitted == later
        assert [type(one) is bool for one in fitted] == [type(one) is bool for one in later]
