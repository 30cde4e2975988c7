"""Who may see what: a request reaches one DAG's dataset, with that DAG's credentials."""

from pathlib import Path
from typing import Annotated

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag
from airflow.models.connection import Connection
from airflow.models.dag import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.utils.session import create_session
from fastapi import Depends, HTTPException, Request
from msgspec.json import decode
from sqlalchemy import select

from corpusops.airflow.recipes import BROKEN_TAG, TAG, Place, find_recipes, place_of
from corpusops.errors import DatasetError, RecipeError, UsageError
from corpusops.formats import paths
from corpusops.formats.publication import Pointer
from corpusops.formats.version import Manifest
from corpusops.storage.gcs_credentials import login_from, no_connection
from corpusops.store.catalog import read_manifest, version_named
from corpusops.store.store import Store

DAG_READER = Depends(requires_access_dag("GET"))

_OF_RUNS = (DagAccessEntity.RUN, DagAccessEntity.TASK_INSTANCE, DagAccessEntity.XCOM)


def may_read_runs(request: Request, user: GetUserDep) -> bool:
    """A build's page shows what Airflow guards more closely than the DAG itself."""
    try:
        for entity in _OF_RUNS:
            requires_access_dag("GET", entity)(request, user)
    except HTTPException:
        return False
    return True


MayReadRuns = Annotated[bool, Depends(may_read_runs)]


def behind(dag_id: str) -> tuple[Place | None, str | None]:
    """Where a DAG's dataset lies, and its recipe's error. With an error, where it last lay."""
    query = select(DagModel).where(DagModel.dag_id == dag_id, DagModel.tags.any(name=TAG))
    with create_session(scoped=False) as session:
        if not (dag := session.scalar(query)):
            raise HTTPException(404, f"{dag_id} is not a DAG of corpusops.")
        broken = any(tag.name == BROKEN_TAG for tag in dag.tags)
    found = find_recipes(Path(dag.fileloc or "").parent).get(dag_id)
    if not found:
        if dag.is_stale:
            raise HTTPException(404, f"No recipe makes {dag_id} any more.")
        return _as_parsed(dag_id), dag.description if broken else None
    if not found.recipe:
        return _as_parsed(dag_id), found.problem
    # Some errors show only when the DAG is made, as a wrong schedule does.
    parsed = dag.last_parsed_time and dag.last_parsed_time.timestamp() >= found.path.stat().st_mtime
    return place_of(found.recipe), dag.description if broken and parsed else None


def _as_parsed(dag_id: str) -> Place | None:
    dag = SerializedDagModel.get_dag(dag_id)
    place = dag and TAG in dag.default_args and decode(dag.default_args[TAG], type=Place)
    return place if place and place.output else None


def dataset_of(dag_id: str) -> Store:
    """The output that the DAG's recipe names. No other part of a request can choose a place.

    While the recipe has an error it is the last good one's, so that links to versions still work.
    """
    place, problem = behind(dag_id)
    if not place:
        raise RecipeError(problem)
    return store_of(dag_id, place)


def store_of(dag_id: str, place: Place) -> Store:
    conn_id = place.gcs_conn_id
    if not (conn_id and place.output.startswith("gs://")):
        return Store(place.output, login_from({}))
    try:
        connection = Connection.get_connection_from_secrets(conn_id, DagModel.get_team_name(dag_id))
    except AirflowNotFoundException:
        raise no_connection(conn_id) from None
    return Store(place.output, login_from(connection.extra_dejson))


def manifest_in(store: Store, version: str | None) -> Manifest | None:
    """That of a version in this output, or else of `latest`, which there may not be yet."""
    if version in (None, "", "latest"):
        latest = store.find(paths.LATEST, Pointer)
        return read_manifest(store, latest.version) if latest else None
    return read_manifest(store, version_in(store, str(version)))


def version_in(store: Store, name: str) -> str:
    """The version that a date, a version or its first few digits stands for in this output."""
    try:
        if store.stat(paths.manifest(version := version_named(store, name))):
            return version
        hint = "History lists them."
    except UsageError as error:
        hint = str(error)
    except DatasetError:
        hint = "History lists them."
    raise HTTPException(404, f"This dataset has no version {name}. {hint}")
