"""Importing this starts numba, which loads most of itself at its first call. Forks inherit that."""

from corpusops.words.compiling import compiled


@compiled
def _nothing() -> None:
    pass


_nothing()
