"""The version that a plan's finished stages amount to."""

from collections import Counter
from typing import NamedTuple

from corpusops.formats.version import Manifest, SplitManifest
from corpusops.formats.work import Account, Curated
from corpusops.stages.block.indexing import INDEXES
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish.manifests import compose


class Assembled(NamedTuple):
    account: Account
    manifest: Manifest
    splits: list[SplitManifest]
    leaks: dict[str, int]


def assemble(planned: Planned) -> Assembled:
    store, plan = planned
    account, indexes = store.together(
        lambda: planned.read("account", Account), lambda: INDEXES.results(planned)
    )
    curation = planned.read("curated", Curated).curation if plan.recipe.curated else None
    leaks = sum((Counter(one.leaks) for one in indexes), Counter[str]())
    return Assembled(account, *compose(plan, account.shards, indexes, curation), dict(leaks))
