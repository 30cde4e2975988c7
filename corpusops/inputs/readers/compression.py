"""Decompression that never ends early in silence.

The libraries' own file classes differ on damage: bz2 and lzma take a damaged later stream for the
end of the file. So one loop drives all four decompressors, which share an interface.
"""

import bz2
import lzma
import os
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import pyzstd
from isal import igzip_lib

from corpusops.inputs.readers.interface import Damaged

_READ_BYTES = 256 * 1024
_FAULTS: Any = (pyzstd.ZstdError, igzip_lib.IsalError, lzma.LZMAError, OSError)


class Codec(NamedTuple):
    name: str
    magic: bytes
    decompressor: Callable[[], Any]


_ZSTD = Codec(
    "zstd",
    b"\x28\xb5\x2f\xfd",
    lambda: pyzstd.ZstdDecompressor(option={pyzstd.DParameter.windowLogMax: 31}),
)
_GZIP = Codec("gzip", b"\x1f\x8b", lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP))
_XZ = Codec("xz", b"\xfd7zXZ\0", lzma.LZMADecompressor)
CODECS = {
    ".zst": _ZSTD,
    ".zstd": _ZSTD,
    ".gz": _GZIP,
    ".gzip": _GZIP,
    ".bz2": Codec("bzip2", b"BZh91AY&SY", bz2.BZ2Decompressor),
    ".xz": _XZ,
}


def codec_of(location: str) -> Codec | None:
    return CODECS.get(os.path.splitext(location)[1].lower())


def without_compression(location: str) -> str:
    return os.path.splitext(location)[0] if codec_of(location) else location


class Decompressed:
    """The content of every frame, member or stream of a compressed file."""

    def __init__(self, file: BinaryIO, codec: Codec) -> None:
        self._file = file
        self._codec = codec
        self._decompressor = codec.decompressor()
        self._produced = False

    def read(self, size: int, /) -> bytes:
        """Exactly `size` bytes, or fewer at a clean end."""
        pieces = []
        while size > 0 and (piece := self._some(size)) is not None:
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)

    def _some(self, size: int) -> bytes | None:
        data = b""
        if self._decompressor.eof:
            if not (data := self._next_frame()):
                return None
            self._decompressor = self._codec.decompressor()
        elif self._decompressor.needs_input and not (data := self._file.read(_READ_BYTES)):
            if self._file.tell() == 0:
                raise Damaged(f"has no bytes, and even an empty {self._codec.name} file has some")
            raise Damaged(f"is cut short: its {self._codec.name} data ends early")
        try:
            piece: bytes = self._decompressor.decompress(data, size)
        except _FAULTS as error:
            what = "holds damaged" if self._produced else "is damaged, or is not"
            raise Damaged(f"{what} {self._codec.name} data ({error})") from None
        self._produced = self._produced or bool(piece)
        return piece

    def _next_frame(self) -> bytes:
        data: bytes = self._decompressor.unused_data or self._file.read(_READ_BYTES)
        # xz and gzip allow zeros between and after their streams.
        while self._codec in (_XZ, _GZIP) and data and not (data := data.lstrip(b"\0")):
            data = self._file.read(_READ_BYTES)
        return data
