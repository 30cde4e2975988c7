"""A read-only memory map that keeps no file open.

Python's own holds a descriptor for each map before 3.13, and a dataset has more segments than a
process may have open files.
"""

import ctypes
import mmap
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusops.errors import DatasetError
from corpusops.storage.local import naming
from corpusops.store.store import REPAIR

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_FAILED = ctypes.c_void_p(-1).value


class _Mapping:
    """The base of an array. The map goes when the last view of it does."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        self._size, self._unmap = size, _libc.munmap
        if self._address == _FAILED:
            self._size = 0
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        # Or each block that is not in the page cache would bring in megabytes around it.
        _libc.madvise(self._address, size, mmap.MADV_RANDOM)
        data = self._address, True
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "u1", "data": data}

    def __del__(self) -> None:
        if self._size:
            self._unmap(self._address, self._size)


def map_file(location: str, size: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A file that must have exactly `size` bytes, as an array."""
    with naming(location, "read"):
        try:
            descriptor = os.open(location, os.O_RDONLY)
        except FileNotFoundError:
            raise DatasetError(f"{location} is missing. {REPAIR}") from None
        try:
            if (found := os.fstat(descriptor).st_size) != size:
                raise DatasetError(f"{location} has {found:,} bytes, not {size:,}. {REPAIR}")
            return np.asarray(_Mapping(descriptor, size)).view(dtype)
        finally:
            os.close(descriptor)
