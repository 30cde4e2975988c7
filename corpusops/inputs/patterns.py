"""Finding the files that a path, folder or glob means, by listing."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from corpusops.storage.base import Entry
from corpusops.storage.locations import join, storage_for

_NOT_DATA = re.compile(
    r"_.*|(readme|license|licence|notice)(\.\w+)?|thumbs\.db|desktop\.ini", re.IGNORECASE
)


def fixed_folder(pattern: str, marks: str = "*?") -> str:
    """The longest leading part of `pattern`, in whole names, that holds none of `marks`."""
    first = min((pattern.index(mark) for mark in marks if mark in pattern), default=None)
    return pattern if first is None else pattern[:first].rpartition("/")[0] or "/"


def find_files(pattern: str) -> tuple[str, list[Entry]]:
    """The folder that names are relative to, and the files that `pattern` means, unsorted.

    A name with brackets is first taken as it stands, and then as a glob's set of characters.
    Wildcards pass over names that start with a dot, and folders that start with `_`. A folder,
    or a bare `*`, also passes over `_SUCCESS`, READMEs and the like.
    """
    if entry := storage_for(pattern).stat(pattern):
        return pattern.rpartition("/")[0], [entry]
    for root in dict.fromkeys((fixed_folder(pattern), fixed_folder(pattern, "*?["))):
        if entries := list(_under(root, pattern[len(root) :].strip("/") or "**")):
            break
    return root, entries


def _under(root: str, glob: str) -> Iterator[Entry]:
    parts = glob.split("/")
    if parts[-1] == "**":
        parts.append("*")
    # A glob that does not end in a file's ending may match folders, and then means their files.
    forms = [parts] if "." in parts[-1] or parts[-1] == "*" else [parts, [*parts, "**", "*"]]
    if parts[-1] == "*" and "**" not in parts:
        forms.append([*parts, "**", "*"])
    depth = None if "**" in forms[-1] else len(parts)
    cut = len(join(root, ""))
    for entry in storage_for(root).list(root, depth):
        names = entry.location[cut:].split("/")
        if any(_matches(names, form) for form in forms):
            yield entry


def _matches(names: Sequence[str], parts: Sequence[str]) -> bool:
    if not names or not parts:
        return not names and not parts
    name, part = names[0], parts[0]
    hidden = name.startswith((".", "_") if len(names) > 1 else ".") and name[0] != part[0]
    if part == "**":
        return _matches(names, parts[1:]) or (not hidden and _matches(names[1:], parts))
    if hidden or (part == "*" and len(names) == 1 and _NOT_DATA.fullmatch(name)):
        return False
    return (name == part or fnmatchcase(name, part)) and _matches(names[1:], parts[1:])
