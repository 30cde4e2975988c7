"""Tags: names that a user gives to versions, and that only a user moves."""

import re

import msgspec

from corpusops.errors import DatasetError, UsageError
from corpusops.formats import paths
from corpusops.formats.publication import Tag
from corpusops.store.store import Store, command

_TAG = re.compile(r"(?ai)(?!(latest|[0-9a-f]{4,}|\d+-\d+-\d+)$)[a-z0-9][\w.-]{0,63}")


def is_tag(text: str) -> bool:
    return bool(_TAG.fullmatch(text))


def check_tag(name: str) -> None:
    if not is_tag(name):
        raise UsageError(
            f"{name!r} cannot be a tag. Use up to 64 letters, digits, dots, _ and -, and nothing "
            "that could pass for `latest`, a date or a version (four or more of 0-9 and a-f)."
        )


def list_tags(store: Store) -> dict[str, str | None]:
    """The version of each tag, in order of name. None where the tag's file is damaged."""
    stored = store.entries(paths.TAGS)
    names = (path.removeprefix(f"{paths.TAGS}/").removesuffix(".json") for path in stored)
    tags = sorted(name for name in names if is_tag(name) and paths.tag(name) in stored)
    found = store.each(lambda name: store.find_cached(paths.tag(name), Tag), tags)
    return {name: one.version if one else None for name, one in zip(tags, found, strict=True)}


def tagged(store: Store, name: str) -> str | None:
    """The version that a tag names. None if there is no such tag."""
    if (stored := store.read_bytes(paths.tag(name))) is None:
        return None
    if tag := store.decode_cached(stored, Tag):
        return tag.version
    raise lost_tag(store, name)


def set_tag(store: Store, name: str, version: str, move: bool = False) -> None:
    """The caller keeps `gc` away, and knows that the version is there."""
    check_tag(name)

    def change(stored: bytes | None) -> bytes | None:
        before = store.decode_cached(stored, Tag)
        if not move:
            refuse_move(store, name, before.version if before else None, version)
        return None if before == Tag(version) else msgspec.json.encode(Tag(version))

    store.update(paths.tag(name), change)


def refuse_move(store: Store, name: str, before: str | None, version: str) -> None:
    if before not in (None, version):
        raise UsageError(
            f"The tag {name} names version {before}, so it was not given to {version}. Choose "
            f"another, or first run {command('tag', store, options=f'{name} --delete')}."
        )


def delete_tag(store: Store, name: str) -> None:
    if not (is_tag(name) and store.stat(paths.tag(name))):
        raise UsageError(f"{store.root} has no tag {name!r}. `corpusops versions` lists them.")
    store.delete(paths.tag(name))


def lost_tag(store: Store, name: str) -> DatasetError:
    return DatasetError(
        f"{store.location(paths.tag(name))} is damaged, or its version is missing. Tag a version "
        f"again with --move, or run {command('tag', store, options=f'{name} --delete')}."
    )
