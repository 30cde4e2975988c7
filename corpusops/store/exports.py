"""Where an output's exports are, so that they can be deleted."""

import re
from contextlib import suppress

from msgspec import Struct

from corpusops.errors import StorageError
from corpusops.formats import paths
from corpusops.formats.export import COMPLETE
from corpusops.formats.publication import Pointer
from corpusops.formats.version import digest
from corpusops.storage.locations import join
from corpusops.store.names import list_versions
from corpusops.store.publications import moved_with, recipe_of
from corpusops.store.store import Store

_FOLDER = re.compile(r"([0-9a-f]{16})-(\w+)-[0-9a-f]{8}")


class Exported(Struct, frozen=True):
    version: str
    format: str
    location: str
    output: str
    """Where the output was then."""
    by_hand: bool = False
    """Whether a user asked for it, and not only a recipe's `exports`."""

    @property
    def note(self) -> str:
        return f"{paths.EXPORTED}/{digest(self.location)[:32]}.json"

    def folder(self, store: Store) -> Store:
        """It moves with the output. So a copied project never deletes the original's."""
        return Store(moved_with(self.location, self.output, store.root), store.login)


def note_export(store: Store, export: Exported) -> None:
    """Before any of it is written. One who may only read the output can still export."""
    with suppress(StorageError):
        before = store.find_cached(export.note, Exported)
        if before != export and (export.by_hand or not (before and before.by_hand)):
            store.write(export.note, export)


def known_exports(store: Store) -> list[Exported]:
    """Those with a note, and older ones of this output's versions where its recipes put them."""
    notes = store.each(
        lambda path: store.find_cached(path, Exported), store.entries(paths.EXPORTED)
    )
    # Whatever a note says, no other folder than an export's is ever deleted.
    sound = (one for one in notes if one and _FOLDER.fullmatch(one.location.rpartition("/")[2]))
    # A folder that has moved may have two notes.
    found = {one.folder(store).root: one for one in sorted(sound, key=lambda one: one.by_hand)}
    stored = list_versions(store)
    moves = store.each(lambda path: store.find_cached(path, Pointer), store.entries(paths.MOVES))
    own = {*stored, *(one.version for one in moves if one)}
    recipes = [one for one in store.each(lambda version: recipe_of(store, version), stored) if one]
    asked = {pair for one in recipes for pair in one.exports.items()}
    for place, output in {(at, one.output) for one in recipes for at in one.exports.values()}:
        files = Store(moved_with(place, output, store.root), store.login).entries("")
        for name in {path.partition("/")[0] for path in files}:
            if (match := _FOLDER.fullmatch(name)) and match[1] in own:
                by_hand = (match[2], place) not in asked
                export = Exported(match[1], match[2], join(place, name), output, by_hand)
                found.setdefault(export.folder(store).root, export)
    return [found[location] for location in sorted(found)]


def delete_export(store: Store, export: Exported) -> None:
    folder = export.folder(store)
    # First, so that what is left never passes for whole.
    folder.delete(COMPLETE)
    folder.delete_folder("")
    store.delete(export.note)
