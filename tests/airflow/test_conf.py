"""What is typed into the trigger form is what runs, or else is refused."""

import datetime
import re

import pytest

from corpusops.airflow.conf import FIELDS, Conf, read_conf, run_note
from corpusops.errors import UsageError


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("block_size", "4,096", 4096),
        ("block_size", " 512 ", 512),
        ("block_size", 512, 512),
        ("block_size", "  ", None),
        ("workers", "16", 16),
        ("tokens", "3e9", 3_000_000_000),
        ("tokens", "1.5e3", 1500),
        ("date", "2025-12-01", datetime.date(2025, 12, 1)),
        ("select", '{"stdlib":[0,null]}', {"stdlib": [0, None]}),
        ("select", {"stdlib": [[0, 2]]}, {"stdlib": [[0, 2]]}),
        ("mode", "none", "none"),
    ],
)
def test_a_field_gives_what_was_meant(key, typed, meant):
    assert read_conf({key: typed}) == Conf(**{key: meant})


@pytest.mark.parametrize(
    ("key", "typed"),
    [
        *(("block_size", one) for one in ("0", "-512", "4k", "512.5", 512.5, "4,09", "0,512")),
        ("workers", "1,025"),
        ("tokens", "3B"),
        ("tokens", "select 1"),
        ("shares", '{"a": -1}'),
        ("date", "2025-12"),
        *(("select", one) for one in ("{}", "[0, null]", '{"a": [0, nul]}', "[" * 10**5)),
        ("select", '{"a": [0.5]}'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_anything_else_is_refused_by_the_fields_title_with_advice_that_works(key, typed):
    with pytest.raises(UsageError, match=rf"^{FIELDS[key][0]} is .*, and must be ") as caught:
        read_conf({key: typed})
    advice = str(caught.value).partition("must be")[2]
    for value in re.findall(r"(?:from|to|such as) (\d[\de,-]*\d|\d)", advice):
        assert getattr(read_conf({key: value}), key)


def test_every_key_has_a_title():
    assert set(FIELDS) == set(Conf.__struct_fields__)


def test_a_note_names_the_day_and_is_no_longer_than_airflow_takes():
    day = datetime.date(2025, 12, 1)
    assert run_note(day, []) == "Builds 2025-12-01."
    assert run_note(None, ["Block size is 8."]) == "Builds a trial. Block size is 8."
    long = run_note(day, [f"Cluster selection of {name} is {list(range(130))}." for name in "ab"])
    assert long.startswith("Builds 2025-12-01 as a trial. Cluster selection of a")
    assert len(long) == 1000


def test_a_backfill_takes_a_trial_but_no_date():
    assert read_conf({"block_size": "8", "date": None}, backfill=True) == Conf(block_size=8)
    with pytest.raises(UsageError, match="every run of this backfill would build that one day"):
        read_conf({"date": "2025-12-01"}, backfill=True)
