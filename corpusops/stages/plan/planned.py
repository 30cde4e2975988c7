"""A stored plan: all that a stage is given."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.work import Plan
from corpusops.storage.base import DEFAULT_LOGIN, Login
from corpusops.store.store import Store

T = TypeVar("T")


class Planned(NamedTuple):
    store: Store
    plan: Plan

    @property
    def location(self) -> str:
        """All that a task on another machine needs to be told."""
        return self.store.location(paths.plan(self.plan.id))

    def read(self, part: str, kind: type[T]) -> T:
        """A record that an earlier stage left beside the plan."""
        return self.store.read(paths.plan(self.plan.id, part), kind)

    def write(self, parts: Mapping[str, object]) -> None:
        store, plan = self
        store.each(lambda part: store.write(paths.plan(plan.id, part), parts[part]), parts)


def open_plan(location: str, login: Login = DEFAULT_LOGIN) -> Planned:
    root, _, rest = location.rpartition(f"/{paths.PLANS}/")
    store = Store(root, login)
    if plan := store.find(f"{paths.PLANS}/{rest}", Plan):
        return Planned(store, plan)
    raise DatasetError(f"The plan {location} is gone, as after `gc`. Clear the whole run.")
