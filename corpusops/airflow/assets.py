"""The asset event, which a dataset's DAG emits once for each move of `latest`."""

from typing import Any

import msgspec
from airflow.sdk import Asset, Context

from corpusops.airflow.xcom import Run
from corpusops.formats import paths
from corpusops.formats.publication import Pointer
from corpusops.formats.version import Manifest
from corpusops.stages.plan.planned import Planned
from corpusops.stages.publish.result import dropped_documents, split_counts
from corpusops.store.catalog import read_manifest
from corpusops.store.names import current


def announce(context: Context, run: Run, planned: Planned) -> None:
    """Have the task emit its asset's event when it succeeds, if that is owed, and else none.

    It is owed if this run moved `latest`, or if a person did with `promote`. Airflow stores an
    event together with the task's success, so its own events say exactly which moves it has told
    of: a cleared task finds its event, and a retried one does not.
    """
    store, plan = planned
    task: Any = context["task"]
    asset, own_plans = Asset(task.dag_id), (run.plan, *run.earlier_plans)
    latest = None if plan.trial else current(store, "latest")
    if (
        latest
        and (latest.by_hand or store.location(paths.plan(latest.moved_by)) in own_plans)
        and not _told(context["inlet_events"][asset], latest)
    ):
        facts = _facts(latest, read_manifest(store, latest.version))
        place = {"name": plan.recipe.name, "location": store.root}
        context["outlet_events"][asset].extra = place | msgspec.to_builtins(facts)
    else:
        task.outlets = []


def _told(events: Any, latest: Pointer) -> bool:
    """The last move's event is the newest, but for any that people have added."""
    newest = events.ascending(False).limit(100)
    return any(one.extra.get("plan") == latest.moved_by for one in newest)


def _facts(latest: Pointer, manifest: Manifest) -> dict[str, object]:
    curation = manifest.curation
    return {
        "version": latest.version,
        "date": latest.date,
        "plan": latest.moved_by,
        "cause": latest.cause,
        "shards": sum(source.shards for source in manifest.sources),
        "documents": manifest.counts.documents,
        "tokens": manifest.counts.tokens,
        "splits": split_counts(manifest),
        "dropped": dropped_documents(manifest),
        "curation": curation and {"rules": curation.rules, "sources": curation.sources},
    }
