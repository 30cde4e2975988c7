"""The version that a plan's finished stages amount to."""

from collections import Counter
from typing import NamedTuple

from corpusops.formats import paths
from corpusops.formats.publication import Origins
from corpusops.formats.version import Manifest, SplitManifest
from corpusops.formats.work import Account, PlannedShard
from corpusops.stages.block.indexing import INDEXES, curated_of
from corpusops.stages.jobs import jobs_of
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish.manifests import compose


class Assembled(NamedTuple):
    account: Account
    manifest: Manifest
    splits: list[SplitManifest]
    origins: Origins
    leaks: dict[str, int]


def assemble(planned: Planned) -> Assembled:
    plan = planned.plan
    account, indexes = planned.read("account", Account), INDEXES.results(planned)
    curated = curated_of(planned)
    listed = planned.read("shards", list[PlannedShard])
    jobs = [
        path for own in jobs_of(planned).values() for path in own if path.startswith(paths.JOBS)
    ]
    manifest, splits = compose(plan, account.shards, indexes, curated)
    origins = Origins([one.shard for one in listed], [one.key for one in listed], jobs)
    leaks = sum((Counter(one.leaks) for one in indexes), Counter[str]())
    return Assembled(account, manifest, splits, origins, dict(leaks))
