"""The services of docker-compose.yaml as native processes.

Commands, settings, health checks, replicas and the order of starting all come from that file and
the Dockerfile. Only hosts, ports and paths are changed, to loopback and temporary folders.
"""

import os
import pwd
import re
import shlex
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from corpusops.airflow.embedded.home import LOOPBACK
from corpusops.airflow.embedded.processes import members
from tests.airflow.harness import until
from tests.cluster.compose import each_text, image_of, services_of

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
_PORTS = ("5432", "6379", "8080")

# What the postgres image does before it runs its command.
_POSTGRES_ENTRYPOINT = """
printf %s "$POSTGRES_PASSWORD" > password
initdb --no-sync --encoding UTF8 --auth scram-sha-256 --username "$POSTGRES_USER" --pwfile password
echo "unix_socket_directories = ''" >> "$PGDATA/postgresql.conf"
echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
exec "$@"
"""


class Container:
    """One replica of a service: a session of processes, with a folder of its own."""

    def __init__(self, name, service, folder):
        self.name, self.service, self.folder = name, service, folder
        self.log = folder.with_suffix(".log")
        self.process = None
        user, group = map(int, service["user"].split(":"))
        os.chown(folder, user, group)
        self._options = {
            "user": user,
            "group": group,
            "cwd": service.get("working_dir", folder),
            "env": service["environment"],
            "stdin": subprocess.DEVNULL,
            "stderr": subprocess.STDOUT,
        }

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                self.service["command"], stdout=log, start_new_session=True, **self._options
            )

    def processes(self):
        return members(self.process.pid) if self.process else []

    def kill(self):
        """As the loss of its machine would: no process gets to say a word."""
        while left := self.processes():
            for act in (psutil.Process.suspend, psutil.Process.kill):
                for process in left:
                    with suppress(psutil.NoSuchProcess):
                        act(process)
        if self.process:
            self.process.wait()

    def passes_health_check(self):
        kind, *test = self.service["healthcheck"]["test"]
        command = ["sh", "-c", *test] if kind == "CMD-SHELL" else test
        return subprocess.run(command, stdout=subprocess.PIPE, **self._options).returncode == 0

    def meets(self, condition):
        code = self.process and self.process.poll()
        if condition == "service_completed_successfully":
            assert not code, self.log.read_text()[-5000:]
            return code == 0
        assert code is None, self.log.read_text()[-5000:]
        return bool(self.process) and self.passes_health_check()


class Cluster:
    def __init__(self, project, folder, ports, closed_port):
        self.project, self._folder, self._ports = project, folder, ports
        self._closed_port = closed_port
        self.url = f"http://{LOOPBACK}:{ports['8080']}"
        self._services = services_of(project)
        self.containers = {
            name: [
                self._container(f"{name}-{number}", service)
                for number in range(int(service.get("deploy", {}).get("replicas", 1)))
            ]
            for name, service in self._services.items()
        }

    @property
    def everyone(self):
        return [one for replicas in self.containers.values() for one in replicas]

    def volume(self, name):
        return self._folder / f"volume-{name}"

    def up(self):
        """Returns once every service is healthy."""
        with ThreadPoolExecutor(len(self.containers)) as pool:
            started = {}

            def start(name):
                for other, wanted in self._services[name].get("depends_on", {}).items():
                    started[other].result()
                    self._wait(other, wanted["condition"])
                for one in self.containers[name]:
                    one.start()

            for name in self.containers:
                started[name] = pool.submit(start, name)
        for name, service in self._services.items():
            started[name].result()
            if "healthcheck" in service:
                self._wait(name, "service_healthy")

    def _wait(self, name, condition):
        for one in self.containers[name]:
            until(lambda one=one: one.meets(condition), f"{one.name}: {condition}")

    def _container(self, name, service):
        (folder := self._folder / name).mkdir()
        command = service["command"]
        service = service | {
            "command": shlex.split(command) if isinstance(command, str) else command
        }
        paths, env = {}, {}
        if "build" in service:
            image = image_of(self.project)
            env = image["environment"] | {
                # Where the UI asks for a running task's log: a port that nothing listens on.
                "AIRFLOW__CORE__HOSTNAME_CALLABLE": "corpusops.airflow.embedded.home.hostname",
                "AIRFLOW__LOGGING__WORKER_LOG_SERVER_PORT": str(self._closed_port),
            }
            service["working_dir"] = image["working_dir"]
            paths = {image["working_dir"]: self.project, env["HOME"]: folder, "/run/gcloud": folder}
        elif service["command"][0] == "postgres":
            service["command"] = ["sh", "-ec", _POSTGRES_ENTRYPOINT, "-", *service["command"]]
        service.setdefault("user", _not_root())
        for mount in service["volumes"]:
            source, target, *_ = mount.split(":")
            if "/" in source:
                paths[target] = self.project / source
                continue
            paths[target] = volume = self.volume(source)
            volume.mkdir(exist_ok=True)
            os.chown(volume, *map(int, service["user"].split(":")))
        service["environment"] = env | service["environment"]
        service = each_text(service, self._mapping(paths))
        service["environment"] |= {
            "PATH": f"{Path(sys.executable).parent}:{POSTGRES}:{os.environ['PATH']}",
            "HOSTNAME": name,
            "TMPDIR": str(folder),
            # No slip in a setting may send Google's client to a real metadata server.
            "GCE_METADATA_HOST": f"{LOOPBACK}:{self._closed_port}",
            "GCE_METADATA_IP": f"{LOOPBACK}:{self._closed_port}",
        }
        return Container(name, service, folder)

    def _mapping(self, paths):
        hosts = dict.fromkeys([*self._services, "0.0.0.0"], LOOPBACK)
        changes = hosts | self._ports | {path: str(there) for path, there in paths.items()}
        pattern = "|".join(
            [
                rf"(?<=[@/])({'|'.join(self._services)})(?=:\d)|0\.0\.0\.0",
                rf"\b({'|'.join(self._ports)})\b",
                rf"^({'|'.join(sorted(paths, key=len, reverse=True))})(?=/|$)",
            ]
        )
        return lambda text: re.sub(pattern, lambda match: changes[match[0]], text)


def _not_root():
    """For PostgreSQL and Redis, whose images have users of their own."""
    entry = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")
    return f"{entry.pw_uid}:{entry.pw_gid}"


@contextmanager
def running(project, folder):
    """`folder` takes the volumes and the logs, and other users must be able to reach it."""
    assert POSTGRES and shutil.which("redis-server"), "Install postgresql and redis-server."
    with ExitStack() as stack:
        closed, *held = (stack.enter_context(socket.socket()) for _ in range(len(_PORTS) + 1))
        for one in held:
            # While it is bound so, the port is given to nobody else, yet a server can take it.
            one.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        for one in (closed, *held):
            one.bind((LOOPBACK, 0))
        ports = {port: str(one.getsockname()[1]) for port, one in zip(_PORTS, held, strict=True)}
        cluster = Cluster(project, folder, ports, closed.getsockname()[1])
        for one in cluster.everyone:
            stack.callback(one.kill)
        cluster.up()
        yield cluster
