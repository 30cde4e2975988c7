"""DuckDB reaches no file, and an expression cannot run for ever or take all memory."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from corpusops import limits
from corpusops.errors import RecipeError
from corpusops.tables import sandbox

TABLE = pa.table({"n": [1, 2, None], "text": ["a", "b c", ""]})
LABEL = "sources.web.where"


def values(expression, table=TABLE):
    return sandbox.evaluate(f"select {expression} from documents", table, LABEL)[0].to_pylist()


def test_an_expression_gives_a_value_for_each_row_of_a_slice():
    assert values("n * length(text)", TABLE.slice(1)) == [6, None]
    assert values("n", TABLE.slice(0, 0)) == []


def test_a_cursor_does_not_take_the_machines_time_zone():
    program = (
        "from corpusops.tables.sandbox import connect; "
        "print(*connect().cursor().sql(\"select current_setting('TimeZone')\").fetchall()[0])"
    )
    environment = os.environ | {"TZ": "Asia/Tokyo"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"UTC\n"


def test_a_failing_query_raises_duckdbs_own_error():
    with pytest.raises(sandbox.SqlError, match="Could not convert string 'a'"):
        values("text::int")


@pytest.mark.parametrize(
    ("expression", "limit"),
    [
        ("len(range(1e9::bigint)) > 0", "memory"),
        ("length(repeat('a', 4e9::bigint)) > 0", "memory"),
        ("list_transform(range(99999), lambda a: list_transform(range(99999), lambda b: a + b))",
         "memory"),
        ("levenshtein(repeat(text, 999999), repeat('xy', 999999))", "seconds"),
    ],
)  # fmt: skip
def test_a_runaway_expression_is_named_and_the_next_one_runs(monkeypatch, expression, limit):
    monkeypatch.setattr(limits, "MEMORY", 2**27)
    if limit == "seconds":
        monkeypatch.setattr(limits, "SECONDS", 0.5)
    with pytest.raises(RecipeError, match=f"{LABEL} was stopped .* {limit}"):
        values(expression)
    assert values("n") == [1, 2, None]


@pytest.mark.ci
def test_the_limits_leave_room_for_a_document_of_100_megabytes():
    table = pa.table({"text": ["some words " * 10**7]})
    words = "list_filter(string_split(lower(text), ' '), lambda word: length(word) > 4)"
    assert values(f"len({words})", table) == [10**7]


def test_waiting_does_not_count_as_computing(monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 0.1)
    assert limits.limited(LABEL, time.sleep, 0.3) is None


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(values, map(str, range(20)))) == [[n] * 3 for n in range(20)]


def with_a_pause():
    limits._IDLE_SECONDS = 0.05
    first = values("n")
    time.sleep(0.3)
    return first + values("n")


def test_a_daemon_process_can_evaluate_before_and_after_a_pause():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(with_a_pause) == [1, 2, None] * 2


@pytest.mark.parametrize("path", [".tmp/note.txt", "note.txt", "spill/../note.txt"])
@pytest.mark.parametrize("spills", [False, True])
def test_no_file_can_be_read(tmp_path, monkeypatch, path, spills):
    monkeypatch.chdir(tmp_path)
    for folder in (".tmp", "spill"):
        (tmp_path / folder).mkdir()
    (tmp_path / path).write_text("private")
    with sandbox.connect(spill=str(tmp_path / "spill") if spills else "") as connection:
        for spelled in (path, tmp_path / path):
            with pytest.raises(sandbox.SqlError, match="Permission"):
                connection.sql(f"from read_text('{spelled}')").fetchall()
