"""What corpusops adds to Airflow's UI. Every task loads this too, so it imports little."""

import logging
from functools import cached_property
from typing import Any
from urllib.parse import quote

import airflow
from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from corpusops.airflow.recipes import TAG

_PREFIX = "corpusops"
_KNOWN = ("3.3.", "3.4.")
"""The tab reads Airflow's database through its own classes, which any minor release may change."""
_CHOOSE_UTC = """
if (!localStorage.timezone) {
  localStorage.timezone = '"UTC"';
  dispatchEvent(new StorageEvent("local-storage", { key: "timezone" }));
}
globalThis.AirflowPlugin = () => null;
"""
"""Airflow has no setting for the UI's time zone. In a browser's own zone, the backfill dialog
would start other days than the ones that were picked."""


def _tab(name: str, destination: str, route: str, page: str, **where: list[str]) -> Any:
    return {
        "name": name,
        "destination": destination,
        "url_route": route,
        # With no slash in front, it is relative to whatever base Airflow is served under.
        "href": f"{_PREFIX}/{{DAG_ID}}/{page}",
        "applies_to": {"dag.tags.name": [TAG], **where},
    }


class CorpusOpsPlugin(AirflowPlugin):
    name = "corpusops"

    def __init__(self) -> None:
        if not airflow.__version__.startswith(_KNOWN):
            # A plugin whose app fails to import would stop the whole API server.
            self.fastapi_apps = []
            logging.getLogger("corpusops").warning(
                "The Corpus tab is switched off: it needs Airflow 3.3 or 3.4, and this is %s.",
                airflow.__version__,
            )
            return
        self.external_views = [
            _tab("Corpus", "dag", "corpus", ""),
            _tab("Corpus", "dag_run", "corpus-build", "build?run={RUN_ID}"),
            # Not a global extra link, which would put an empty heading on every task of every DAG.
            _tab(
                "Dataset version",
                "task_instance",
                "corpus-version",
                "published?run={RUN_ID}",
                task_id=["publish"],
            ),
        ]
        if conf.getboolean("corpusops", "utc_ui", fallback=False):
            script = f"data:text/javascript,{quote(_CHOOSE_UTC)}"
            self.react_apps = [{"name": "UTC", "destination": "base", "bundle_url": script}]

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """Only the API server asks for this."""
        from corpusops.airflow.tab.app import app

        return [{"name": "Corpus", "app": app, "url_prefix": f"/{_PREFIX}"}]
