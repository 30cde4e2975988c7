"""The one read-ahead."""

import itertools
import threading

import pytest

from corpusops.storage.concurrency import ahead


def test_reads_overlap_before_any_is_asked_for_and_keep_their_order():
    together = threading.Barrier(4, timeout=60)

    def read(number):
        if number < 3:
            together.wait()
        return -number

    results = ahead(read, range(9), threads=3)
    together.wait()
    assert list(results) == [-number for number in range(9)]


def test_no_more_items_are_drawn_than_may_be_under_way():
    items = itertools.count()
    results = ahead(str, items, threads=2, queued=3)
    assert next(results) == "0"
    results.close()
    assert next(items) == 1 + 2 + 3


def test_a_failure_is_raised_once_no_read_is_under_way():
    started, ended = threading.Event(), []

    def read(number):
        if number == 0:
            started.wait(60)
            raise KeyError
        started.set()
        threading.Event().wait(0.05)
        ended.append(number)

    with pytest.raises(KeyError):
        list(ahead(read, range(2), threads=2))
    assert ended == [1]
