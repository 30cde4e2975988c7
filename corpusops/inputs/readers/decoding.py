"""A file in another `encoding`, read as UTF-8."""

import codecs
from collections.abc import Callable

from corpusops.inputs.readers.framing import BOM
from corpusops.inputs.readers.interface import Damaged


class Decoded:
    def __init__(self, head: bytes, read: Callable[[int], bytes], encoding: str) -> None:
        self._head, self._read, self._encoding = head, read, encoding
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._mark_bytes = len("".encode(encoding))
        # Such a codec takes the byte-order mark off, and its bytes must still be counted.
        self._held = bytearray(BOM if self._mark_bytes else b"")

    def read(self, size: int, /) -> bytes:
        """Exactly `size` bytes, or fewer at the end."""
        more = True
        while more and len(self._held) < size:
            data, self._head = self._head or self._read(size), b""
            more = bool(data)
            try:
                self._held += self._decoder.decode(data, not more).encode()
            except UnicodeError:
                raise Damaged(f"is not {self._encoding} throughout", "Check `encoding`.") from None
        data, self._held = bytes(self._held[:size]), self._held[size:]
        return data

    def size_of(self, data: bytes) -> int:
        """How many of the file's own bytes these decoded ones were."""
        return len(data.decode().encode(self._encoding)) - self._mark_bytes
