"""Stopping a build at each of its writes in turn."""

import itertools
import multiprocessing
import os
import shutil

import corpusops
from corpusops.storage.local import LocalStorage


def stopped_at_each_write(recipe, at_least, **options):
    """Yields each write's number, with the output as a build that died there has left it.

    The whole build must make `at_least` so many writes.
    """

    def die_at(number):
        upload, count = LocalStorage.upload, itertools.count()
        # No handler runs, so everything is left just as kill -9 would leave it.
        LocalStorage.upload = lambda *a: os._exit(9) if next(count) == number else upload(*a)
        corpusops.build(recipe, workers=1, **options)

    for number in itertools.count():
        shutil.rmtree(recipe.parent / "out", ignore_errors=True)
        process = multiprocessing.get_context("fork").Process(target=die_at, args=(number,))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == 9
        yield number
    assert number >= at_least
