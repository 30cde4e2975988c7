"""The embedded Airflow's own folder: its settings, secrets, database and logs."""

import base64
import configparser
import io
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from corpusops.airflow.recipes import LINKS, dag_id_of, own_recipes
from corpusops.errors import RecipeError, UsageError
from corpusops.storage.local import LocalStorage, naming

USER = "admin"
LOOPBACK = "127.0.0.1"
DAG_FILE = "corpusops_dags.py"
DEATHS = "deaths.log"
"""In the home: a line for each time that a service has died since Airflow was started."""

_BUILT_IN = Path(__file__).parents[2] / "cli" / "project"
"""The dags/ and plugins/ of a folder that has none of its own."""
_SETTINGS = {
    "core": {
        "executor": "LocalExecutor",
        "load_examples": "false",
        "simple_auth_manager_users": f"{USER}:admin",
        "hostname_callable": f"{__name__}.hostname",
        "min_serialized_dag_update_interval": "0",
        # Airflow can miss the exit of a task that it has stopped, and then waits this long.
        "killed_task_cleanup_time": "5",
    },
    "api": {"host": LOOPBACK, "instance_name": "corpusops"},
    # Each stage waits for the scheduler's next look. A shorter sleep would take CPU from ingest.
    "scheduler": {"scheduler_idle_sleep_time": "0.2"},
    "dag_processor": {"refresh_interval": "30", "print_stats_interval": "0"},
    # A task hears that it was cleared or marked failed at its next heartbeat.
    # Its requests may have to wait while a long backfill is being stored.
    "workers": {"min_heartbeat_interval": "2", "execution_api_timeout": "60"},
    "database": {
        "sql_alchemy_connect_args": f"{__package__}.database.CONNECT_ARGUMENTS",
        "sql_alchemy_connect_args_async": f"{__package__}.database.CONNECT_ARGUMENTS",
    },
    "corpusops": {"utc_ui": "true"},
    "logging": {"colored_console_log": "false", "namespace_levels": "http.access=WARNING"},
}


def hostname() -> str:
    """Where Airflow believes its tasks to run. Its default asks DNS."""
    return LOOPBACK


@dataclass(frozen=True)
class Home:
    """The folder .airflow in `project`."""

    project: Path

    @classmethod
    def of_recipe(cls, recipe: Path) -> Self:
        """That of the project whose dags/recipes/ holds the recipe, or else one beside it."""
        project = recipe.parent.parent.parent
        in_project = recipe.parent == project / "dags" / "recipes" and cls(project).has_dags
        return cls(project if in_project else recipe.parent)

    @classmethod
    def of_folder(cls, folder: str) -> Self:
        home = cls(Path(os.path.abspath(os.path.expanduser(folder))))
        if not home.has_dags and not os.path.isdir(home.path):
            raise UsageError(
                f"{home.project} has no dags/{DAG_FILE}. Name a project's folder, "
                "or make one with `corpusops init FOLDER`."
            )
        return home

    @property
    def path(self) -> Path:
        return self.project / ".airflow"

    @property
    def log(self) -> Path:
        """The output of the scheduler, the DAG processor and the API server."""
        return self.path / "services.log"

    @property
    def deaths(self) -> list[str]:
        return (self.path / DEATHS).read_text("utf-8").splitlines()

    @property
    def has_dags(self) -> bool:
        return os.path.isfile(self.project / "dags" / DAG_FILE)

    @property
    def dags(self) -> Path:
        return (self.project if self.has_dags else _BUILT_IN) / "dags"

    @property
    def password(self) -> str:
        return self._secret("password")

    def make(self) -> None:
        with naming(str(self.path), "make Airflow's folder"):
            self.path.mkdir(mode=0o700, exist_ok=True)
            self.path.chmod(0o700)
        self.write(".gitignore", "*\n")

    def write(self, name: str, text: str) -> None:
        """Whole or not at all, and for the owner alone."""
        storage = LocalStorage()
        with storage.spool(str(self.path)) as spool:
            os.fchmod(spool.fileno(), 0o600)
            spool.write(os.fsencode(text))
            storage.upload(spool, str(self.path / name))

    def link(self, recipe: Path, name: str) -> None:
        """Make sure that the recipe has a DAG, wherever it lies."""
        dag_id = dag_id_of(name)
        own = own_recipes(self.dags).get(dag_id)
        if own and own.problem:
            raise RecipeError(own.problem)
        if own and own.path != recipe:
            raise RecipeError(f"{own.path} has the name {name} too. Give {recipe} another.")
        if not own:
            self.make()
            (self.path / LINKS).mkdir(exist_ok=True)
            self.write(f"{LINKS}/{dag_id}", str(recipe))

    def configure(self, port: int, task_port: int, closed_port: int) -> None:
        """Write airflow.cfg, which also serves Airflow's own command line."""
        url, here = f"http://{LOOPBACK}:{port}", _escaped(self.path)
        plugins = self.project / "plugins"
        own_plugins = self.has_dags and plugins.is_dir()
        config = configparser.ConfigParser()
        config.read_dict(_SETTINGS)
        config.read_dict(
            {
                "core": {
                    "dags_folder": _escaped(self.dags),
                    "plugins_folder": _escaped(plugins if own_plugins else _BUILT_IN / "plugins"),
                    "execution_api_server_url": f"http://{LOOPBACK}:{task_port}/execution/",
                    "fernet_key": self._secret("fernet_key"),
                },
                "api": {"port": port, "base_url": url, "secret_key": self._secret("secret_key")},
                "api_auth": {"jwt_secret": self._secret("jwt_secret")},
                # These three are Airflow's defaults, which it fails to fill in if a path has a %.
                "database": {"sql_alchemy_conn": f"sqlite:///{here}/airflow.db"},
                "logging": {
                    "base_log_folder": f"{here}/logs",
                    "dag_processor_child_process_log_directory": f"{here}/logs/dag_processor",
                    "worker_log_server_port": closed_port,
                },
            }
        )
        config.write(text := io.StringIO())
        self.write(DEATHS, "")
        self.write("airflow.cfg", "# Written anew at every start.\n" + text.getvalue())
        self.write(
            "simple_auth_manager_passwords.json.generated", json.dumps({USER: self.password})
        )

    def environment(self) -> dict[str, str]:
        """Ours, less whatever the user has set for another Airflow."""
        kept = {k: v for k, v in os.environ.items() if not k.lstrip("_").startswith("AIRFLOW")}
        direct = ",".join(filter(None, [LOOPBACK, kept.get("no_proxy") or kept.get("NO_PROXY")]))
        return kept | {"AIRFLOW_HOME": str(self.path), "no_proxy": direct, "NO_PROXY": direct}

    def _secret(self, name: str) -> str:
        file = self.path / "secrets.json"
        if not file.exists():
            made = {
                "password": secrets.token_hex(10),
                "fernet_key": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
                "secret_key": secrets.token_urlsafe(32),
                "jwt_secret": secrets.token_urlsafe(64),
            }
            self.write(file.name, json.dumps(made))
        return str(json.loads(file.read_text())[name])


def _escaped(path: Path) -> str:
    return str(path).replace("%", "%%")
