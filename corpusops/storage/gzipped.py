"""Objects that were compressed for storage (`Content-Encoding: gzip`), read as their content."""

import io
from typing import Any, BinaryIO, cast

from isal import igzip, isal_zlib

from corpusops.errors import InputError

_FAULTS: Any = (OSError, EOFError, isal_zlib.error)


class Unpacked(io.BufferedIOBase):
    """Seeking works, by reading from the start."""

    def __init__(self, stored: BinaryIO, location: str) -> None:
        self._stored = stored
        self._location = location
        self._content = cast(Any, igzip).IGzipFile(fileobj=stored, mode="rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return cast(int, self._guarded(self._content.seek, offset, whence))

    def read(self, size: int | None = -1, /) -> bytes:
        return cast(bytes, self._guarded(self._content.read, size))

    def close(self) -> None:
        self._stored.close()
        super().close()

    def _guarded(self, action: Any, *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except _FAULTS:
            # The checksum at the end tells damage in transit, which a retry cures, from the rest.
            while self._stored.read(2**20):
                pass
            raise InputError(
                f"{self._location} has Content-Encoding gzip, and is not whole gzip data. "
                "Fix the file, or leave it out."
            ) from None
