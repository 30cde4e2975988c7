"""The tab's routes. Airflow guards no route of a plugin, so the app guards all of its own."""

import threading
from collections.abc import Collection, Iterator
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import FiniteFloat
from starlette.exceptions import HTTPException

from corpusops.airflow.tab.access import (
    DAG_READER,
    MayReadRuns,
    behind,
    dataset_of,
    manifest_in,
    store_of,
    version_in,
)
from corpusops.airflow.tab.runs import read_run, recent_runs
from corpusops.errors import CorpusOpsError, RecipeError, nearest
from corpusops.formats.version import Manifest
from corpusops.report.block import block_page
from corpusops.report.build import build_page, empty_page, stopped_page
from corpusops.report.corpus import corpus_of
from corpusops.report.curation import curation_page
from corpusops.report.examples import Verdict, document_page, examples_page
from corpusops.report.history import Pages, history_page
from corpusops.report.rejects import rejects_page
from corpusops.report.rendering import notice_page, policy
from corpusops.report.runs import RunState
from corpusops.report.scans import LONG_SECONDS, QUICK_SECONDS
from corpusops.report.search import MAX_QUERY, By, search_page
from corpusops.report.thresholds import column_page, conditions_page
from corpusops.report.trials import trials_page
from corpusops.report.version import report_name, report_page, version_page
from corpusops.store.catalog import read_manifest
from corpusops.store.names import current, list_versions
from corpusops.store.store import Store

# With no `openapi_url` there are no pages of documentation, which `dependencies` would not cover.
app = FastAPI(dependencies=[DAG_READER], openapi_url=None, redirect_slashes=False)

_HEADERS = {
    "Content-Security-Policy": f"{policy(tab=True)}; frame-ancestors 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_REFUSALS = {
    401: "Log in to Airflow, and then open this page again.",
    403: "This page needs a valid login that may read this DAG.",
}
_LONG_SCAN = threading.Lock()
_VIEWS = {"document": "search", "report": "version"}
_VIEWS |= dict.fromkeys(("examples", "column", "conditions"), "curation")
"""The entry of the menu under which a page stands, where that is not its own name."""

Output = Annotated[Store, Depends(dataset_of)]


class _NoVersion(Exception):
    """Holds the page to show in place of one that needs a version."""


def _manifest(request: Request, store: Output, version: str | None = None) -> Manifest:
    if manifest := manifest_in(store, version):
        return manifest
    page = request.url.path.rpartition("/")[2]
    raise _NoVersion(empty_page(store, _VIEWS.get(page, page)))


def _seconds(longer: bool = False) -> Iterator[float]:
    """How long a page may scan. A process makes one long scan at a time."""
    if not longer:
        yield QUICK_SECONDS
    elif _LONG_SCAN.acquire(blocking=False):
        try:
            yield LONG_SECONDS
        finally:
            _LONG_SCAN.release()
    else:
        raise HTTPException(429, "Another long search is under way. Reload in a few seconds.")


Chosen = Annotated[Manifest, Depends(_manifest)]
Typed = Annotated[str, Query(max_length=MAX_QUERY)]
Seconds = Annotated[float, Depends(_seconds, scope="function")]


@app.get("/{dag_id}/")
def overview(dag_id: str, runs_readable: MayReadRuns) -> Response:
    """A build that is under way, an error in the recipe, a failed build, or the latest version."""
    runs = recent_runs(dag_id) if runs_readable else []
    if not (runs and runs[0].live):
        if problem := behind(dag_id)[1]:
            raise RecipeError(problem)
        store = dataset_of(dag_id)
        manifest = None if runs and runs[0].state != "done" else manifest_in(store, None)
        if manifest or not runs:
            return _page(version_page(store, manifest) if manifest else empty_page(store))
    return build(dag_id, runs_readable)


@app.get("/{dag_id}/build")
def build(
    dag_id: str, runs_readable: MayReadRuns, run: str | None = None, page: int = 1, workers: int = 1
) -> Response:
    """A run has its own plan, so it is shown even while its recipe has an error."""
    recipe, problem = behind(dag_id)
    if not runs_readable:
        text = "To watch a build, your role must also read DAG runs, task instances and XComs."
        return _page(notice_page("Runs are hidden", text))
    dated = bool(recipe and recipe.dated)
    runs = recent_runs(dag_id, dated)
    if not run and not runs:
        if problem:
            raise RecipeError(problem)
        return _page(empty_page(dataset_of(dag_id)))
    chosen = _run(dag_id, run or runs[0].id, dated)
    older = [chosen] * all(one.id != chosen.id for one in runs)
    store = store_of(dag_id, recipe) if recipe else None
    return _page(build_page(store, chosen, runs + older, page, workers, problem))


@app.get("/{dag_id}/runs")
def run_states(dag_id: str, runs_readable: MayReadRuns) -> Response:
    """What an open page asks for, to notice a new run."""
    behind(dag_id)
    runs = recent_runs(dag_id) if runs_readable else []
    return JSONResponse([[one.id, one.state] for one in runs], headers=_HEADERS)


@app.get("/{dag_id}/published")
def published(dag_id: str, runs_readable: MayReadRuns, run: str) -> Response:
    """The version that a run gave, or its build until then."""
    if runs_readable and (given := _run(dag_id, run).version):
        store = dataset_of(dag_id)
        return version(store, read_manifest(store, version_in(store, given)))
    return build(dag_id, runs_readable, run)


@app.get("/{dag_id}/stopped")
def stopped(store: Output) -> Response:
    return _page(stopped_page(store))


@app.get("/{dag_id}/version")
def version(store: Output, manifest: Chosen) -> Response:
    return _page(version_page(store, manifest))


@app.get("/{dag_id}/rejects")
def rejects(store: Output, reason: str = "", version: str | None = None, page: int = 1) -> Response:
    manifest = manifest_in(store, version) if version else None
    return _page(rejects_page(store, manifest, reason, page))


@app.get("/{dag_id}/curation")
def curation(store: Output, manifest: Chosen, seconds: Seconds, page: int = 1) -> Response:
    return _page(curation_page(store, manifest, page, seconds))


@app.get("/{dag_id}/examples")
def examples(
    store: Output,
    manifest: Chosen,
    seconds: Seconds,
    verdict: Verdict = "kept",
    source: str | None = None,
    evaluation: str | None = None,
    page: int = 1,
) -> Response:
    if not manifest.curation:
        return _page(curation_page(store, manifest))
    _require("source", source, manifest.curation.sources)
    _require("evaluation set", evaluation, manifest.curation.evaluations)
    return _page(examples_page(store, manifest, verdict, source, evaluation, page, seconds))


@app.get("/{dag_id}/column")
def column(
    store: Output,
    manifest: Chosen,
    seconds: Seconds,
    name: str = "num_tokens",
    source: str | None = None,
    at: FiniteFloat | None = None,
    page: int = 1,
) -> Response:
    _require("source", source, [one.name for one in manifest.sources])
    _require("numeric column", name, corpus_of(store, manifest).numeric)
    return _page(column_page(store, manifest, name, source, at, page, seconds))


@app.get("/{dag_id}/conditions")
def conditions(
    store: Output,
    manifest: Chosen,
    seconds: Seconds,
    source: str = "",
    condition: int = 0,
    page: int = 1,
) -> Response:
    if not (manifest.curation and f"sources.{source}.where" in manifest.curation.rules):
        return _page(curation_page(store, manifest))
    return _page(conditions_page(store, manifest, source, condition, page, seconds))


@app.get("/{dag_id}/document")
def document(
    store: Output,
    manifest: Chosen,
    seconds: Seconds,
    number: int = 0,
    page: int | None = None,
    twins: int = 1,
    q: Typed = "",
) -> Response:
    count = manifest.counts.documents
    if not 0 <= number < count:
        raise HTTPException(404, f"There is no document {number}: this version has {count:,}.")
    return _page(document_page(store, manifest, number, page, twins, seconds, q))


@app.get("/{dag_id}/search")
def search(
    store: Output,
    manifest: Chosen,
    seconds: Seconds,
    q: Typed = "",
    by: By = "phrase",
    page: int = 1,
) -> Response:
    return _page(search_page(store, manifest, q, by, page, seconds))


@app.get("/{dag_id}/history")
def history(
    store: Output,
    pages: Annotated[Pages, Depends(Pages)],
    version: str | None = None,
    before: str | None = None,
) -> Response:
    latest = current(store, "latest")
    # Trials and held versions are versions too, and move no `latest`.
    if not version and not latest and not list_versions(store):
        return _page(empty_page(store, "history"))
    chosen = version_in(store, version) if version else latest.version if latest else None
    return _page(history_page(store, chosen, version_in(store, before) if before else None, pages))


@app.get("/{dag_id}/trials")
def trials(
    store: Output,
    seconds: Seconds,
    version: str | None = None,
    before: str | None = None,
    columns: int | None = None,
    page: int = 1,
) -> Response:
    version, before = (one and version_in(store, one) for one in (version, before))
    return _page(trials_page(store, version, before, columns, page, seconds))


@app.get("/{dag_id}/block")
def block(
    store: Output, manifest: Chosen, split: str | None = None, block: int = 0, page: int = 1
) -> Response:
    _require("split", split, manifest.splits)
    return _page(block_page(store, manifest, split, block, page))


@app.get("/{dag_id}/report")
def report(store: Output, manifest: Chosen) -> Response:
    response = _page(report_page(store, manifest, QUICK_SECONDS))
    response.headers["Content-Disposition"] = f'attachment; filename="{report_name(manifest)}"'
    return response


@app.exception_handler(_NoVersion)
def _empty(request: Request, error: _NoVersion) -> Response:
    return _page(str(error))


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> Response:
    status = error.status_code
    logged_out = status == 401 or error.detail == "Invalid JWT token"
    text = _REFUSALS.get(status, error.detail)
    return _page(notice_page(HTTPStatus(status).phrase, text, log_in=logged_out), status)


@app.exception_handler(RequestValidationError)
def _malformed(request: Request, error: RequestValidationError) -> Response:
    problems = "\n".join(f"{one['loc'][-1]}: {one['msg']}." for one in error.errors())
    return _page(notice_page("This address is wrong", problems), 400)


@app.exception_handler(CorpusOpsError)
def _failed(request: Request, error: CorpusOpsError) -> Response:
    title = (
        "The recipe is wrong" if isinstance(error, RecipeError) else "The dataset cannot be read"
    )
    return _page(notice_page(title, str(error), passing=True), 503)


def _page(html: str, status: int = 200) -> Response:
    return HTMLResponse(html, status, _HEADERS)


def _require(kind: str, name: str | None, known: Collection[str]) -> None:
    if name is not None and name not in known:
        raise HTTPException(404, f"There is no {kind} {name}. {nearest(name, known)}")


def _run(dag_id: str, run_id: str, dated: bool = False) -> RunState:
    # PostgreSQL refuses a NUL even in a comparison, and no run's id has one.
    if "\0" in run_id or not (run := read_run(dag_id, run_id, dated)):
        raise HTTPException(404, f"This DAG has no run {run_id}.")
    return run
