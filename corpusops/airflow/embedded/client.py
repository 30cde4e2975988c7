"""A small client of Airflow's REST API, for the embedded Airflow or any other."""

import datetime
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx2

from corpusops.errors import CorpusOpsError

_PAGE = 100


class AirflowError(CorpusOpsError):
    """Airflow refused a request, or is gone."""


class Client:
    """Paths are those under /api/v2."""

    def __init__(self, url: str, user: str, password: str) -> None:
        self.url = url
        self._login = {"username": user, "password": password}
        # The first request waits in the socket's queue until the server has started.
        self._http = httpx2.Client(base_url=url, timeout=300, trust_env=False)

    def close(self) -> None:
        self._http.close()

    def log_in(self) -> None:
        self._http.headers.pop("Authorization", None)
        token = _content(self._send("POST", "/auth/token", json=self._login))["access_token"]
        self._http.headers["Authorization"] = f"Bearer {token}"

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        return _content(self._request(method, path, json=body, params=query))

    def find(self, path: str, **query: Any) -> Any:
        """None for what does not exist."""
        response = self._request("GET", path, params=query)
        return None if response.status_code == 404 else _content(response)

    def trigger(self, dag_id: str, conf: dict[str, Any] | None = None, **fields: Any) -> "DagRun":
        body = {"logical_date": None, "conf": conf or {}, **fields}
        made = self.call("POST", f"/dags/{dag_id}/dagRuns", body)
        return DagRun(self, dag_id, made["dag_run_id"])

    def parsed_dag(self, dag_id: str, since: float = 0) -> Any:
        """The DAG, once its file has been read after the Unix time `since`."""
        dag = self.find(f"/dags/{dag_id}")
        if not dag or dag["is_stale"] or not dag["last_parsed_time"]:
            return None
        parsed = datetime.datetime.fromisoformat(dag["last_parsed_time"])
        return dag if parsed.timestamp() >= since else None

    def parse_again(self) -> None:
        """Have the files of the known DAGs read now, and not at their next turn."""
        dags = self.call("GET", "/dags", exclude_stale=False, limit=_PAGE)["dags"]
        for token in {dag["file_token"] for dag in dags}:
            # Refused where it is asked for already, or the file is gone.
            self._request("PUT", f"/parseDagFile/{token}")

    def _request(self, method: str, path: str, **options: Any) -> httpx2.Response:
        response = self._send(method, f"/api/v2{path}", **options)
        if response.status_code in (401, 403):
            # A build can outlast a token.
            self.log_in()
            response = self._send(method, f"/api/v2{path}", **options)
        return response

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        if method == "GET":
            # Should the server die under a request, the next one waits for its successor.
            with suppress(httpx2.NetworkError, httpx2.RemoteProtocolError):
                return self._http.request(method, path, **options)
        try:
            return self._http.request(method, path, **options)
        except httpx2.TransportError as error:
            raise AirflowError(f"Airflow at {self.url} does not answer: {error}") from None


class DagRun:
    def __init__(self, client: Client, dag_id: str, run_id: str) -> None:
        self.client, self.dag_id, self.run_id = client, dag_id, run_id
        self.path = f"/dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"

    def state(self) -> str:
        return str(self.client.call("GET", self.path)["state"])

    def tasks(self, **filters: Any) -> list[dict[str, Any]]:
        """Task instances, as the API gives them."""
        found: list[dict[str, Any]] = []
        while True:
            page = self.client.call(
                "GET", f"{self.path}/taskInstances", limit=_PAGE, offset=len(found), **filters
            )["task_instances"]
            found += page
            if len(page) < _PAGE:
                return found

    def past_try(self, task: dict[str, Any], number: int) -> dict[str, Any]:
        path = f"{self.path}/taskInstances/{task['task_id']}/tries/{number}"
        return dict(self.client.call("GET", path, map_index=task["map_index"]))

    def xcom(self, task_id: str, key: str, map_index: int = -1) -> Any:
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}"
        entry = self.client.find(path, map_index=map_index)
        return entry and entry["value"]

    def mark_failed(self) -> None:
        self.client.call("PATCH", self.path, {"state": "failed"})


def _content(response: httpx2.Response) -> Any:
    if response.is_error:
        request = response.request
        raise AirflowError(
            f"Airflow answered {response.status_code} to {request.method} {request.url.path}: "
            f"{response.text[:1000]}"
        )
    return response.json() if response.content else None
