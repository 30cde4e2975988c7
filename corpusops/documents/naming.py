"""Output paths made from data. None leaves the output folder, and a build finds every one."""

import re
from collections import Counter
from collections.abc import Collection
from urllib.parse import quote

import xxhash

from corpusops.inputs.listing.folders import NULL_FOLDER
from corpusops.inputs.readers.compression import without_compression
from corpusops.inputs.readers.formats import FORMATS

FOLDER_FIELD = b"corpusops.partition_on"
"""The key in a Parquet file's metadata that keeps its folder's value, whole and with its type."""

_MAX_NAME_BYTES = 200
_ENDINGS = [".pkl", ".pickle", *(ending for one in FORMATS.values() for ending in one.endings)]
_ENDING = re.compile(rf"({'|'.join(map(re.escape, _ENDINGS))})\Z", re.IGNORECASE)
_UNSAFE = re.compile('[\x00-\x1f\x7f-\x9f\\\\:*?"<>|#\ud800-\udfff]')
# What a build, Arrow or Spark would pass over. It covers `.` and `..`.
_HIDDEN = re.compile(r"[._]|lost\+found\Z")


def filename_column(option: bool | str) -> str | None:
    """The column that `add_filename` or `write_to_filename` means."""
    return (option if isinstance(option, str) else "file_name") if option else None


def value_folder(column: str, value: str | None) -> str:
    text = NULL_FOLDER if value is None else _escaped(value).replace("__HIVE", "%5F_HIVE")
    return _name(f"{_escaped(column)}={text}")


def file_stems(names: Collection[str]) -> dict[str, str]:
    """A relative path with no ending for each name. Where two would meet, they keep theirs."""
    short = {name: _path(_ENDING.sub("", without_compression(name))) for name in names}
    uses = Counter(short.values())
    return {name: stem if uses[stem] == 1 else _path(name) for name, stem in short.items()}


def _path(name: str) -> str:
    parts = (_UNSAFE.sub(lambda match: _escaped(match[0]), part) for part in name.split("/"))
    return "/".join(_name(part) for part in parts if part) or "unnamed"


def _escaped(text: str) -> str:
    return quote(text, safe="", errors="surrogatepass")


def _name(text: str) -> str:
    if _HIDDEN.match(text):
        text = f"%{ord(text[0]):02X}{text[1:]}"
    data = text.encode()
    if len(data) <= _MAX_NAME_BYTES:
        return text
    start = data[: _MAX_NAME_BYTES - 33].decode(errors="ignore")
    return f"{start}-{xxhash.xxh3_128_hexdigest(data)}"
