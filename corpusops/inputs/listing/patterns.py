"""Finding the files that a path, folder or glob means, by listing."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from corpusops.recipe.escapes import ESCAPED, unescape
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login, Storage
from corpusops.storage.locations import join, storage_for

_TOOL_FOLDERS = re.compile(
    r"_(temporary|tmp|logs|delta_log|spark_metadata|symlink_format_manifest|_MACOSX|_pycache__)"
    r"|lost\+found"
)


class FoundFiles(NamedTuple):
    root: str
    """The folder that names are relative to."""
    entries: list[Entry]
    any_name: bool
    """Whether the pattern said nothing of the files' own names, as a folder or `*` does."""
    listed: Sequence[Entry] = ()
    """All that the listing of `root` showed, if there was one."""
    hidden: Sequence[Entry] = ()
    """The files that only their dots, or a tool's folder, kept from matching."""


def fixed_folder(pattern: str, marks: str = "*?") -> str:
    """The longest leading part of `pattern`, in whole names, that holds none of `marks`."""
    masked = ESCAPED.sub("___", pattern)
    first = min((masked.index(mark) for mark in marks if mark in masked), default=None)
    return pattern if first is None else pattern[:first].rpartition("/")[0] or "/"


def find_files(pattern: str, login: Login = DEFAULT_LOGIN) -> FoundFiles:
    """The files that `pattern` means, unsorted.

    A name with brackets is first taken as it stands, and then as a glob's set of characters.
    Wildcards pass over names that start with a dot, and the folders that tools keep for themselves.
    """
    path = unescape(pattern)
    storage = storage_for(path, login)
    if entry := storage.stat(path):
        return FoundFiles(path.rpartition("/")[0], [entry], False)
    for fixed in dict.fromkeys((fixed_folder(pattern), fixed_folder(pattern, "*?["))):
        # `**.jsonl` reaches into folders, as it does for gcloud and gsutil.
        rest = re.sub(r"(?<![^/])\*\*(?=[^/])", "**/*", pattern[len(fixed) :].strip("/"))
        root, parts = unescape(fixed), (rest or "**").split("/")
        if (found := _under(storage, root, parts)).entries:
            return found
    return FoundFiles(path, [], False)


def _under(storage: Storage, root: str, parts: list[str]) -> FoundFiles:
    """A glob may match folders, and then means the files in them."""
    inside, cut = [*parts, "**", "*"], len(join(root, ""))
    forms = [[*parts, "*"]] if parts[-1] == "**" else [parts, inside]
    # A glob with an ending seldom matches a folder, and listing all that lies deeper takes long.
    has_ending = "." in parts[-1]
    depth = len(parts) if has_ending and "**" not in parts else None
    listed = list(storage.list(root, depth))
    folders = {entry.location[cut:].rpartition("/")[0] for entry in listed} - {""}
    if has_ending and not any(_matches([*one.split("/"), "file"], inside) for one in folders):
        forms = [parts]
    elif depth:
        listed = list(storage.list(root))

    def matches(entry: Entry, hide: bool) -> bool:
        return any(_matches(entry.location[cut:].split("/"), form, hide) for form in forms)

    entries: list[Entry] = []
    hidden: list[Entry] = []
    for entry in listed:
        if matches(entry, True):
            entries.append(entry)
        elif matches(entry, False):
            hidden.append(entry)
    return FoundFiles(root, entries, forms[-1][-1] == "*", listed, hidden)


def _matches(names: Sequence[str], parts: Sequence[str], hide: bool = True) -> bool:
    if not names or not parts:
        return not names and not parts
    name, part = names[0], parts[0]
    hidden = hide and (name.startswith(".") or (len(names) > 1 and _TOOL_FOLDERS.fullmatch(name)))
    if part == "**":
        return _matches(names, parts[1:], hide) or (not hidden and _matches(names[1:], parts, hide))
    if not name or (hidden and name[0] != part[0]):
        return False
    return (name == part or fnmatchcase(name, part)) and _matches(names[1:], parts[1:], hide)
