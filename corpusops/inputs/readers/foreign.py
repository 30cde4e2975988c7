"""Files that are something else throughout, and would otherwise read as nonsense or bad records."""

import re

from corpusops.inputs.readers.compression import CODECS, without_compression
from corpusops.inputs.readers.interface import Damaged

HEAD_BYTES = 2**14

_CONVERT = "Convert it to Parquet or JSON lines first."
_UNPACK = "Its files must be unpacked first."
_BY_HEAD = [
    (
        rb"version https://(git-lfs|hawser)\.github\.com/spec/v1\r?\n",
        "a Git LFS pointer, not the file that it stands for",
        "Run `git lfs pull` in its repository, or read a Hub repository through hf://.",
    ),
    (rb"# xet version ", "a Xet pointer", "Fetch the file that it stands for."),
    (rb"[./]*(\.git)?/annex/objects/", "a git-annex pointer", "Run `git annex get` on it."),
    (
        rb"outs:\r?\n- (md5|hash|etag): ",
        "a DVC pointer",
        "Run `dvc pull`, and name the file itself.",
    ),
    (
        rb"WARC/[01]\.\d+\r?\n",
        "a web archive (WARC, WET or WAT), which corpusops does not read",
        "Extract its texts to JSON lines first, with warcio or datatrove's WarcReader.",
    ),
    (rb"PK\x03\x04", "a zip archive or a spreadsheet", f"{_UNPACK} Save a spreadsheet as CSV."),
    (rb".{257}ustar(  )?\0", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a\x07", "a 7z or rar archive", _UNPACK),
    (rb"\x04\x22\x4d\x18", "compressed with LZ4", "Unpack it, or compress it with zstd."),
    (rb"\xd0\xcf\x11\xe0", "an Excel or Word file", "Save it as CSV or plain text."),
    (rb"%PDF-\d", "a PDF", "Extract its text first."),
    (rb"Obj\x01", "an Avro file", _CONVERT),
    (rb"SQLite format 3\0", "an SQLite database", _CONVERT),
    (rb"\x89HDF", "an HDF5 file", _CONVERT),
    (rb"\x93NUMPY", "a NumPy array", _CONVERT),
    (rb"FEA1\0", "a Feather file of version 1", "Write it again with pyarrow.feather."),
    (rb"\x80\x02[^\x80-\xff]|\x80[\x04\x05]\x95", "a pickle", _CONVERT),
]
_BY_ENDING = {".orc": "ORC", ".lance": "Lance", ".tfrecord": "TFRecord", ".mds": "Mosaic MDS"}
_TABLES = {"parquet": rb"PAR1\x15", "arrow": rb"ARROW1\0\0|\xff{4}..\0\0"}
_PAGE = rb"(?i)\s*<(!doctype html|html|\?xml)"


def refuse_foreign(head: bytes, location: str, format: str) -> None:
    """`head` is the start of a file that is to be read as `format`."""
    for magic, what, remedy in _BY_HEAD:
        if re.match(magic, head, re.DOTALL):
            raise Damaged(f"is {what}", remedy)
    for ending, name in _BY_ENDING.items():
        if without_compression(location).lower().endswith(ending):
            raise Damaged(f"is in the {name} format, which corpusops does not read", _CONVERT)
    for other, magic in _TABLES.items():
        if other != format and re.match(magic, head, re.DOTALL):
            raise Damaged(
                f"holds {other.title()} data",
                f"Give it the last ending .{other} or `format: {other}`, and no outer compression.",
            )
    if format != "text" and re.match(_PAGE, head):
        raise Damaged("is an HTML or XML page", "If a download failed, fetch the file again.")


def compression_in(head: bytes) -> str | None:
    """The ending of the codec whose data starts so."""
    return next((ending for ending, one in CODECS.items() if head.startswith(one.magic)), None)
