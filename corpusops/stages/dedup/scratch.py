"""An array that may outgrow memory."""

import os
import tempfile

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.storage.local import naming


class Scratch:
    """Integers in a temporary file, which the system holds in memory as far as it has room."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._array = np.zeros(0, np.int64)

    def at_least(self, size: int) -> Ints:
        """With what was written to earlier, shorter ones, and then zeros."""
        if size > len(self._array):
            size = max(size, 2 * len(self._array))
            # A full disk would otherwise kill the process at some later write.
            with naming(tempfile.gettempdir(), "write in"):
                getattr(os, "posix_fallocate", lambda *_: None)(self._file.fileno(), 0, size * 8)
                self._array = np.asarray(np.memmap(self._file, np.int64, "r+", shape=size))
        return self._array
