"""An array that may outgrow memory."""

import os
import tempfile

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.storage.local import naming


class Scratch:
    """Integers in a temporary file, which the system holds in memory as far as it has room.

    One that is seldom read `is_cold`: the process holds only what it touched since it last asked.
    """

    def __init__(self, is_cold: bool = False) -> None:
        self._is_cold = is_cold
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._array = np.zeros(0, np.int64)

    def at_least(self, size: int) -> Ints:
        """With what was written to earlier, shorter ones, and then zeros."""
        if size > len(self._array):
            size = max(size, 2 * len(self._array))
            # A full disk would otherwise kill the process at some later write.
            with naming(tempfile.gettempdir(), "write in"):
                getattr(os, "posix_fallocate", lambda *_: None)(self._file.fileno(), 0, size * 8)
                self._array = self._mapped(size)
        return self._mapped(len(self._array)) if self._is_cold and size else self._array

    def _mapped(self, size: int) -> Ints:
        return np.asarray(np.memmap(self._file, np.int64, "r+", shape=size))
