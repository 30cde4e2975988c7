"""A stored plan: all that a stage is given."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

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
        return self.store.read(paths.plan(self.plan.id, part), kind)

    def find(self, part: str, kind: type[T]) -> T | None:
        return self.store.find(paths.plan(self.plan.id, part), kind)

    def put(self, kind: paths.DataKind, data: bytes) -> File:
        """Store a data file that is no job's result, and declare it so that `gc` keeps it."""
        file = self.store.put_once(kind, data)
        self.write({f"{paths.PLAN_FILE}{file.sha256[:32]}": file})
        return file

    def write(self, parts: Mapping[str, object]) -> None:
        store, plan = self
        store.each(lambda part: store.write(paths.plan(plan.id, part), parts[part]), parts)


def open_plan(location: str, login: Login = DEFAULT_LOGIN, code: tuple[str, ...] = ()) -> Planned:
    root, _, rest = location.rpartition(f"/{paths.PLANS}/")
    store = BuildStore(root, login, code)
    if plan := store.find(f"{paths.PLANS}/{rest}", Plan):
        return Planned(store, plan)
    raise DatasetError(
        f"The plan {location} is gone, perhaps deleted by `corpusops gc`. "
        "Clear the whole run, which makes a new plan."
    )
