"""Random builds, backfills, holds, promotions and `gc`, against a model of what each name opens."""

import random
from collections import Counter
from contextlib import nullcontext

import pytest

import corpusops
from corpusops.errors import DatasetError, HeldError, UsageError
from corpusops.housekeeping.collect import collect
from corpusops.housekeeping.history import versions
from corpusops.housekeeping.promotion import promote
from corpusops.housekeeping.verify import verify
from corpusops.runner.repair import repair
from corpusops.store.store import Store
from tests.helpers import write_recipe
from tests.runner.days import DAILY, build, date_of, write_day

DAYS = (1, 2, 3, 4)


class Model:
    """A version is its content: (day, shards, edition)."""

    def __init__(self):
        self.latest, self.dates, self.held, self.stored = None, {}, [], []
        self.superseded, self.turns = set(), []
        self.refused = {name: set() for name in ("latest", *DAYS)}

    def build(self, version, accept):
        day, refused = version[0], self.refused["latest"] | self.refused[version[0]]
        self.stored += [version] * (version not in self.stored)
        if version in refused:
            return "refused"
        if self._has_shrunk(version, refused) and not accept:
            self.held = [*(one for one in self.held if one != version), version]
            self.superseded.discard(version)
            return "held"
        if self.dates.get(day) != version or (self.latest != version and self.latest[0] <= day):
            self.turns.append(version)
        self._end_holds(self.held, version)
        self.dates[day] = version
        if not self.latest or self.latest[0] <= day:
            self.latest = version
        return "published"

    def promote(self, version, date_only):
        if version in self.superseded:
            return "superseded"
        day, was_held = version[0], version in self.held
        date_only |= was_held and day < self.latest[0]
        for name, old in [(day, self.dates.get(day)), ("latest", self.latest)][: 2 - date_only]:
            newer = {one for one in self.turns if name in ("latest", one[0])}
            newer = {one for one in newer if not was_held and self._age(one) > self._age(version)}
            if version in self.refused[name] and name == "latest":
                self.refused[name] -= {one for one in self.turns if old[0] < one[0] < day}
            self.refused[name] |= newer if old in newer else set()
            self.refused[name].discard(version)
        if was_held:
            self._end_holds(self.held[: self.held.index(version) + 1], version)
        self.turns += [version] * (version not in self.turns)
        self.dates[day] = version
        self.latest = self.latest if date_only else version
        return "date" if date_only else "promote"

    def collect(self, keep, drop_dated, drop_unpublished):
        published = [one for one in self.stored if one not in {*self.held, *self.superseded}]
        kept = {self.latest, *published[::-1][:keep]}
        kept |= set() if drop_dated else set(self.dates.values())
        kept |= set() if drop_unpublished else set(self.held)
        self.stored = [one for one in self.stored if one in kept]
        self.held = [one for one in self.held if one in kept]
        self.superseded &= kept
        for day in [day for day, one in self.dates.items() if one not in kept]:
            del self.dates[day]
            self.refused[day].clear()

    def _has_shrunk(self, version, refused):
        day, usable = version[0], {d: one for d, one in self.dates.items() if one not in refused}
        for old in (usable.get(day), usable.get(max((d for d in usable if d < day), default=0))):
            if old and not 0.75 * old[1] <= version[1] < old[1]:
                return version[1] < old[1]
        return False

    def _end_holds(self, earlier, version):
        ended = {one for one in earlier if one[0] == version[0]}
        self.held = [one for one in self.held if one not in ended]
        self.superseded = (self.superseded | ended) - {version, *self.turns}

    def _age(self, version):
        return version[0], -self.turns[::-1].index(version)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.ci) for n in range(1, 6))])
def test_each_name_opens_what_the_model_says(tmp_path, seed):
    rng, model, ids, seen = random.Random(seed), Model(), {}, Counter()
    recipe, store = write_recipe(tmp_path, sources=DAILY), Store(str(tmp_path / "out"))
    for _ in range(70):
        action = rng.choices(["new", "again", "promote", "gc", "lose"], [6, 4, 3, 1, 1])[0]
        if action == "new" or not model.stored:
            action, version = "new", (rng.choice(DAYS), rng.choice([1, 3, 4]), rng.randrange(2))
        elif action == "again":
            refused = sorted(model.refused["latest"])
            version = rng.choice(refused if refused and rng.random() < 0.5 else sorted(ids))
        if action in ("new", "again"):
            write_day(tmp_path, *version)
            accept = rng.random() < 0.2
            try:
                result = build(recipe, version[0], accept=accept)
                action = "refused" if result.rolled_back else "published"
            except HeldError as error:
                result, action = error, "held"
            assert ids.setdefault(version, result.version) == result.version
            assert action == model.build(version, accept)
        elif action == "promote":
            version = rng.choice(rng.choice([sorted(model.superseded), []]) or model.stored)
            action = model.promote(version, date_only := rng.random() < 0.3)
            with pytest.raises(UsageError) if action == "superseded" else nullcontext():
                promote(store, ids[version], date_only)
        elif action == "gc":
            keep, dated, unpublished = rng.randrange(3), rng.random() < 0.4, rng.random() < 0.4
            collect(store, keep, drop_dated=dated, drop_unpublished=unpublished, delete=True)
            model.collect(keep, dated, unpublished)
            assert all(verify(store, ids[one]).ok for one in model.stored)
        else:
            rng.choice(
                [tmp_path / "out/latest.json", *sorted(tmp_path.glob("out/dates/2*"))]
            ).unlink()
            repair(store, verify(store, "latest"), 1)
        seen[action] += 1
        assert corpusops.load(store.root).version == ids[model.latest]
        for day in DAYS:
            if day in model.dates:
                assert corpusops.load(store.root, date_of(day)).version == ids[model.dates[day]]
            else:
                with pytest.raises(DatasetError, match="has no version"):
                    corpusops.load(store.root, date_of(day))
        barred = set().union(*model.refused.values())
        assert [(v.version, v.held, v.superseded, v.rolled_back) for v in versions(store)] == [
            (ids[one], one in model.held, one in model.superseded, one in barred)
            for one in reversed(model.stored)
        ]
    assert {"published", "held", "refused", "promote", "gc"} <= set(seen)
