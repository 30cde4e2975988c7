"""A stored plan: all that a stage is given."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import msgspec

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.formats.work import Plan
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.store.building import BuildStore

T = TypeVar("T")


class Planned(NamedTuple):
    store: BuildStore
    plan: Plan

    @property
    def location(self) -> str:
        """All that a task on another machine needs to be told."""
        return self.store.location(paths.plan(self.plan.id))

    def read(self, part: str, kind: type[T]) -> T:
        """A record that an earlier stage left beside the plan."""
        found = self.find(part, kind)
        return self.store.read(paths.plan(self.plan.id, part), kind) if found is None else found

    def find(self, part: str, kind: type[T]) -> T | None:
        store, path = self.store, paths.plan(self.plan.id, part)
        data = store.read_bytes(path) if store.plan_parts is None else store.plan_parts.get(path)
        return None if data is None else store.decode(path, data, kind)

    def put(self, kind: paths.DataKind, data: bytes) -> File:
        """Store a data file that is no job's result, and declare it so that `gc` keeps it."""
        file = self.store.put_once(kind, data)
        self.write({f"{paths.PLAN_FILE}{file.sha256[:32]}": file})
        return file

    def write(self, parts: Mapping[str, object]) -> None:
        store, plan = self
        encoded = {paths.plan(plan.id, one): msgspec.json.encode(parts[one]) for one in parts}
        store.each(lambda path: store.write_bytes(path, encoded[path]), encoded)
        if store.plan_parts is not None:
            store.plan_parts.update(encoded)


def open_plan(location: str, login: Login = DEFAULT_LOGIN) -> Planned:
    root, _, rest = location.rpartition(f"/{paths.PLANS}/")
    store = BuildStore(root, login)
    if plan := store.find(f"{paths.PLANS}/{rest}", Plan):
        return Planned(store, plan)
    raise DatasetError(
        f"The plan {location} is gone, perhaps deleted by `corpusops gc`. "
        "Clear the whole run, which makes a new plan."
    )
