"""Where each stored file lies, relative to a dataset's output."""

import re
from typing import Literal, get_args

DataKind = Literal[
    "tokens",
    "documents",
    "rejects",
    "index",
    "tokenizers",
    "masks",
    "columns",
    "lists",
    "verdicts",
    "curation",
    "signatures",
    "keys",
    "matches",
    "duplicates",
]

LATEST = "latest.json"
DATES = "dates"
TAGS = "tags"
VERSIONS = "versions"
PUBLICATIONS = "publications"
MOVES = "moves"
HELD = "held"
PINS = "pins"
DATA = "data"
EXPORTED = "exported"
LEDGER = "erased.json"
SPARE_LEDGER = "data/erased.json"
"""It shows that there must be a ledger, and restores one that was lost."""
ERASING = "erasing.json"
"""There from an erase's first change to its last. Nothing is built meanwhile."""

# Everything under work/ is a cache or a scratch file: no reader of a version needs it.
WORK = "work"
PLANS = "work/plans"
CHECKPOINTS = "work/checkpoints"
SEALS = "work/seals"
JOBS = "work/jobs"
SCRATCH = "work/scratch"
"""Results that only the run that made them needs."""
LIVE = "work/live"
STOPPED = "work/stopped.json"
COLLECTING = "work/gc.json"
DAMAGED = "work/damaged.json"

PLAN_FILE = "file-"
"""Starts the name of each part of a plan that declares a data file."""

FOLDERS = (TAGS, DATES, MOVES, WORK, VERSIONS, HELD, PUBLICATIONS, PINS, DATA)
"""Every folder of an output. Data comes last, after all that may point at it."""

OWN_FOLDER = rf"{VERSIONS}/[0-9a-f]{{16}}(?=/)|{PLANS}/[^/]+(?=/)"
"""Matches the start of a path in a folder that belongs to one version or one plan."""
_DATA_FILE = re.compile(rf"{DATA}/({'|'.join(get_args(DataKind))})/[0-9a-f]{{32}}\.(bin|json)")
_DISPOSABLE = re.compile(
    rf"({OWN_FOLDER}|{CHECKPOINTS}|{SEALS}|{JOBS}|{SCRATCH}|{WORK}/indexes|{LIVE})/.+|{STOPPED}"
    rf"|{_DATA_FILE.pattern}"
    rf"|({PUBLICATIONS}|{HELD})/[0-9a-f]{{16}}(\.origins)?\.json"
    r"|.+/\.spool-[0-9a-f]{16}"
)


def is_disposable(path: str) -> bool:
    """Whether `gc` may delete this once it is not needed. A user's own files never are."""
    return bool(_DISPOSABLE.fullmatch(path))


def is_data_file(path: str) -> bool:
    return bool(_DATA_FILE.fullmatch(path))


def data_folder(kind: DataKind) -> str:
    return f"{DATA}/{kind}"


def data(kind: DataKind, sha256: str, ending: str | None = None) -> str:
    ending = ending or ("json" if kind in ("rejects", "tokenizers", "curation") else "bin")
    return f"{data_folder(kind)}/{sha256[:32]}.{ending}"


def pointer(name: str) -> str:
    """A name is `latest`, or a date as 2026-12-01."""
    return LATEST if name == "latest" else f"{DATES}/{name}.json"


def tag(name: str) -> str:
    return f"{TAGS}/{name}.json"


def moves(name: str) -> str:
    return f"{MOVES}/{name}"


def move(name: str, number: int) -> str:
    return f"{moves(name)}/{number:08}.json"


def name_of(path: str) -> str | None:
    """The name that a date's pointer, or the record of a move, belongs to."""
    day = r"\d{4}-\d\d-\d\d"
    match = re.fullmatch(rf"{DATES}/({day})\.json|{MOVES}/(latest|{day})/\d+\.json", path)
    return match and (match[1] or match[2])


def hold(version: str) -> str:
    return f"{HELD}/{version}.json"


def manifest(version: str) -> str:
    return f"{VERSIONS}/{version}/manifest.json"


def shards(version: str) -> str:
    return f"{VERSIONS}/{version}/shards.json"


def split(version: str, name: str) -> str:
    return f"{VERSIONS}/{version}/splits/{name}.json"


def publication(version: str) -> str:
    return f"{PUBLICATIONS}/{version}.json"


def origins(version: str) -> str:
    return f"{PUBLICATIONS}/{version}.origins.json"


def pin(key: str) -> str:
    return f"{PINS}/{key}.json"


def plan_folder(plan_id: str) -> str:
    return f"{PLANS}/{plan_id}"


def plan(plan_id: str, part: str = "plan") -> str:
    """A plan's parts are `plan`, `shards`, and what its stages leave for each other."""
    return f"{plan_folder(plan_id)}/{part}.json"


def checkpoint(key: str, segment: int) -> str:
    return f"{CHECKPOINTS}/{key}-{segment}.json"


def seal(key: str) -> str:
    return f"{SEALS}/{key}.json"


def key_of(path: str) -> str | None:
    """The key of the shard that a seal or a checkpoint belongs to."""
    match = re.fullmatch(rf"(?:{SEALS}|{CHECKPOINTS})/(\w+)(-\d+)?\.json", path)
    return match and match[1]


def job(kind: str, key: str, scratch: bool = False) -> str:
    return f"{SCRATCH if scratch else JOBS}/{kind}-{key}.json"


def live(plan_id: str) -> str:
    return f"{LIVE}/{plan_id}.json"
