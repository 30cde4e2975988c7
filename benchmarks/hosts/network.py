"""The compose file's services and SeaweedFS in one network namespace, and each worker in another.

A bridge in the first joins them, and none has a way out. Each worker has its own DAGs, logs and
scratch folder.
"""

import ctypes
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from benchmarks.harness import HERE
from corpusops.airflow.embedded.home import LOOPBACK
from tests.airflow.harness import until
from tests.cluster.compose import copy_project, each_text, prepare
from tests.cluster.native import Cluster, Container

WORKERS = ("worker-0", "worker-1", "worker-2")
BUCKET = "bucket"
_CENTRE = "10.77.0.1"
S3_SETTINGS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": f"http://{_CENTRE}:8333",
}


class Try(NamedTuple):
    """As the probe last wrote it."""

    stage: str
    task: int
    number: int
    host: str
    start: float
    stop: float
    requests: int
    memory_mb: float
    disk_mb: float


class Hosts(Cluster):
    def __init__(self, folder: Path) -> None:
        project = copy_project(folder / "project")
        prepare(project, CLUSTER_SLOTS=1, CLUSTER_WORKERS=len(WORKERS), **S3_SETTINGS)
        # Every port is free here, and nothing listens on the last.
        super().__init__(project, folder, {one: one for one in ("5432", "6379", "8080")}, 8793)
        self.workers = {one.name: one for one in self.containers["worker"]}
        (data := folder / "storage").mkdir()
        command = ["weed", "server", "-s3", f"-dir={data}", f"-ip={_CENTRE}", f"-ip.bind={_CENTRE}"]
        command += ["-volume.port=8334", "-volume.max=100", "-master.volumeSizeLimitMB=4096"]
        environment = S3_SETTINGS | {"PATH": os.environ["PATH"]}
        service = {"user": "0:0", "command": command, "environment": environment}
        self.storage = Container("storage", service, data)

    def start_storage(self) -> None:
        """Returns once it takes a write."""
        config = Config(retries={"total_max_attempts": 1}, read_timeout=10)
        client = boto3.client("s3", config=config)

        def takes_writes() -> object:
            with suppress(BotoCoreError, ClientError):
                if not client.list_buckets()["Buckets"]:
                    client.create_bucket(Bucket=BUCKET)
                return client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")

        self.storage.start()
        until(takes_writes, "SeaweedFS")

    def install(self, recipe: dict) -> None:
        (self.project / "dags/recipes/hosts.yaml").write_text(json.dumps(recipe))
        for one in self.workers.values():
            copy = shutil.copytree(self.project, one.folder / "project")
            shutil.copy(HERE / "hosts/probe.py", copy / "plugins")

    def connect(self, worker: str, connected: bool) -> None:
        """Off the bridge, its packets vanish and nobody is told."""
        _ip("link", "set", worker, *(["master", "switch"] if connected else ["nomaster"]))

    def tries(self) -> list[Try]:
        files = (path for one in self.workers.values() for path in one.folder.glob("*.try"))
        return sorted((Try(**json.loads(one.read_text())) for one in files), key=lambda t: t.start)

    def _container(self, name: str, service: dict) -> Container:
        container = super()._container(name, service)
        command, settings = container.service["command"], container.service["environment"]
        settings["PYTHONPATH"] = str(HERE.parent)
        if name in WORKERS:
            command[:0] = ["ip", "netns", "exec", _namespace(name)]
            for shared in (self.project, self.volume("logs"), self.volume("hub")):
                own = str(container.folder / shared.name)
                settings |= each_text(settings, lambda text: text.replace(str(shared), own))  # noqa: B023
            for port in self._ports:
                here, there = f"{LOOPBACK}:{port}", f"{_CENTRE}:{port}"
                settings |= each_text(settings, lambda text: text.replace(here, there))  # noqa: B023
            (scratch := container.folder / "scratch").mkdir()
            settings["TMPDIR"] = str(scratch)
        elif name.startswith(("redis", "api-server")):
            command[command.index(LOOPBACK)] = "0.0.0.0"
        return container


@contextmanager
def hosts_in(folder: Path) -> Iterator[Hosts]:
    """With only the storage started. The calling thread stays in the first namespace for good."""
    if os.getuid() or not all(map(shutil.which, ("ip", "weed", "redis-server"))):
        raise SystemExit("Run this as root, with ip, weed, Redis and PostgreSQL installed.")
    with ExitStack() as stack:
        for name in ("centre", *WORKERS):
            _ip("netns", "add", _namespace(name))
            stack.callback(_ip, "netns", "delete", _namespace(name))
            _ip("-n", _namespace(name), "link", "set", "lo", "up")
        with open(f"/run/netns/{_namespace('centre')}") as centre:
            if ctypes.CDLL(None, use_errno=True).setns(centre.fileno(), 0):
                raise OSError(ctypes.get_errno(), "Cannot enter the network namespace")
        # Without an address of its own, a bridge changes it when a port leaves.
        _ip("link", "add", "switch", "address", "02:00:00:00:00:01", "up", "type", "bridge")
        _ip("address", "add", f"{_CENTRE}/24", "dev", "switch")
        os.environ.update(S3_SETTINGS)
        hosts = Hosts(folder)
        for number, name in enumerate(WORKERS, 2):
            own = _namespace(name)
            _ip("link", "add", name, "up", "type", "veth", "peer", "name", "eth0", "netns", own)
            _ip("-n", own, "address", "add", f"10.77.0.{number}/24", "dev", "eth0")
            _ip("-n", own, "link", "set", "eth0", "up")
            hosts.connect(name, True)
        for one in (hosts.storage, *hosts.everyone):
            stack.callback(one.kill)
        hosts.start_storage()
        yield hosts


def _namespace(name: str) -> str:
    return f"corpusops-{os.getpid()}-{name}"


def _ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)
