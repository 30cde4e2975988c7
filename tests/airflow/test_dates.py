import datetime

import pytest

from corpusops.airflow.dates import day_of_run, if_over
from corpusops.errors import UsageError


def at(text):
    return text and datetime.datetime.fromisoformat(text)


@pytest.mark.parametrize(
    ("start", "end", "dated", "day"),
    [
        ("2025-12-01T00:00Z", "2025-12-02T00:00Z", True, "2025-12-01"),
        ("2025-12-01T00:00Z", "2025-12-02T00:00Z", False, "2025-12-01"),
        ("2025-12-01T06:00Z", "2025-12-02T06:00Z", True, "2025-12-01"),
        ("2025-12-01T00:00Z", "2025-12-08T00:00Z", True, "2025-12-07"),
        ("2025-12-02T10:00Z", "2025-12-02T11:00Z", True, "2025-12-01"),
        ("2025-12-01T00:00+09:00", "2025-12-02T00:00+09:00", True, "2025-11-30"),
        ("2025-12-02T10:00Z", "2025-12-02T10:00Z", True, "2025-12-01"),
        ("2025-12-02T10:00Z", "2025-12-02T10:00Z", False, "None"),
        (None, None, True, "2025-12-19"),
        (None, None, False, "None"),
    ],
)
def test_a_run_builds_the_last_day_that_is_over(start, end, dated, day):
    assert str(if_over(day_of_run(at(start), at(end), at("2025-12-20T23:59Z"), dated))) == day


def test_a_day_that_is_not_over_is_refused():
    now = datetime.datetime.now(datetime.UTC)
    with pytest.raises(UsageError, match="not over yet"):
        if_over(day_of_run(now, now + datetime.timedelta(days=1, minutes=1), now, True))
