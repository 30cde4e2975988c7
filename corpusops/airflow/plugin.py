"""What corpusops adds to Airflow's UI. Every task loads this too, so it imports little."""

from functools import cached_property
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from corpusops.airflow.recipes import TAG

PREFIX = "corpusops"
_OUR_DAGS = {"dag.tags.name": [TAG]}
_PUBLISH = _OUR_DAGS | {"task_instance.task_id": ["publish"]}


def _tab(destination: str, route: str, page: str, where: dict[str, list[str]]) -> Any:
    # With no slash in front, it is relative to whatever base Airflow is served under.
    href = f"{PREFIX}/{{DAG_ID}}/{page}"
    view = {"destination": destination, "url_route": route, "href": href, "applies_to": where}
    return {"name": "Corpus", **view}


class CorpusOpsPlugin(AirflowPlugin):
    name = "corpusops"

    def __init__(self) -> None:
        self.external_views = [
            _tab("dag", "corpus", "", _OUR_DAGS),
            _tab("dag_run", "corpus-build", "build?run={RUN_ID}", _OUR_DAGS),
            _tab("task_instance", "corpus-version", "published?run={RUN_ID}", _PUBLISH),
        ]
        # Not a global extra link, which would put an empty heading on every task of every DAG.
        self.ui_actions = [
            {
                "name": "Dataset version",
                "action_type": "link",
                "destination": "task_instance",
                "href": "/dags/{DAG_ID}/runs/{RUN_ID}/tasks/publish/plugin/corpus-version",
                "applies_to": _PUBLISH,
            }
        ]

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """Only the API server asks for this."""
        from corpusops.airflow.tab.app import app

        return [{"name": "Corpus", "app": app, "url_prefix": f"/{PREFIX}"}]
