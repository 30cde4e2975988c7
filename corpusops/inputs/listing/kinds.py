"""What a file's name says: its format, or that it is no data.

Taking a stray file pollutes a dataset, and passing over a shard shortens it. So only names that
are well known not to be data are passed over, and a folder that leaves doubt is refused.
"""

import re

from corpusops.errors import InputError, first_few
from corpusops.inputs.readers.compression import without_compression
from corpusops.inputs.readers.formats import named_format
from corpusops.recipe.source import Format, Source
from corpusops.storage.base import Entry

_NEVER_DATA = re.compile(
    r"""
      _(SUCCESS|DONE|READY|(common_)?metadata|(started|committed)_\w+)
    | ((?i:readme)|LICEN[CS]E|NOTICE|COPYING|CHANGELOG)(\.(?i:md|txt|rst))?
    | (?i:(md5|sha\d+|check)sums?(\.txt)? | thumbs\.db | desktop\.ini)
    | dataset_(infos?|dict)\.json | cache-[0-9a-f]{16}\w*\.arrow
    | .*(~ | \.(?i:md5|sha\d+|crc|lock|tmp|bak|orig))
    """,
    re.VERBOSE | re.DOTALL,
)
_NEVER_RECORDS = re.compile(
    r"_[^.]*|.*\.(md|rst|html|pdf|png|jpg|svg|ya?ml|toml|py|sh|ipynb)",
    re.IGNORECASE | re.DOTALL,
)


def format_of(source: Source, location: str) -> Format:
    """By `format`, or else by the file's ending and the settings that only one format has."""
    named = named_format(location)
    if source.format:
        return source.format
    if (source.document or source.separator) and named in (None, "csv", "tsv"):
        return "text"
    is_table = source.delimiter or source.header or source.escape
    return "csv" if is_table and named in (None, "text") else named or "json"


def data_among(name: str, source: Source, entries: list[Entry]) -> list[Entry]:
    """The shards among all the files of a folder."""
    entries = [one for one in entries if not _NEVER_DATA.fullmatch(_name(one))]
    if not any(format_of(source, one.location) == "text" for one in entries):
        entries = [one for one in entries if not _NEVER_RECORDS.fullmatch(_name(one))]
    unknown = sorted(one.location for one in entries if not _is_shard_name(source, one))
    if unknown and not source.format and any(_ending_fits(source, one.location) for one in entries):
        raise InputError(
            f"Beside its shards, source {name} has files that may or may not be data:"
            f"{first_few(unknown)}\nLeave them out with a glob, such as FOLDER/**/*.jsonl, "
            "or set `format` to read them too."
        )
    return entries


def _ending_fits(source: Source, location: str) -> bool:
    """Whether the ending names the format that the file would be read in."""
    return named_format(location) == format_of(source, location)


def _is_shard_name(source: Source, entry: Entry) -> bool:
    """A compressed file with no other ending, such as 0001.zst, is a shard too."""
    inner = without_compression(_name(entry))
    return _ending_fits(source, inner) or (inner != _name(entry) and "." not in inner)


def _name(entry: Entry) -> str:
    return entry.location.rpartition("/")[2]
