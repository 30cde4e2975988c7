"""Starting and stopping the embedded Airflow. One home has one Airflow at a time."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, NoReturn

from corpusops.airflow.embedded.client import AirflowError, Client
from corpusops.airflow.embedded.home import LOOPBACK, USER, Home
from corpusops.airflow.embedded.processes import end_session
from corpusops.errors import UsageError
from corpusops.storage.cores import available_cores

_ADDRESS = "address"
"""The file in which an Airflow that stays up says where it is."""


@dataclass(frozen=True)
class Server:
    home: Home
    client: Client
    session: int | None
    """Of its processes. None for an Airflow that another command started."""

    def wait(self, note: Callable[[str], None]) -> NoReturn:
        """Until an interruption, or until a service keeps dying. Each restart is noted."""
        told = 0
        while not os.waitpid(self.session or 0, os.WNOHANG)[0]:
            for line in self.home.deaths[told:]:
                note(line)
                told += 1
            time.sleep(0.5)
        raise AirflowError("Airflow has stopped.")


@contextmanager
def serving(home: Home, port: int = 0, env: Mapping[str, str] = {}) -> Iterator[Server]:
    """An Airflow that keeps schedules, and that `corpusops airflow run` may join."""
    with _lock_file(home) as lock:
        if not _take(lock):
            where = f", at {url}" if (url := _address(home)) else ""
            raise UsageError(f"The Airflow of {home.project} is running already{where}.")
        with _started(home, lock, port, room_for(available_cores()) | dict(env)) as server:
            home.write(_ADDRESS, server.client.url)
            try:
                yield server
            finally:
                (home.path / _ADDRESS).unlink(missing_ok=True)


@contextmanager
def borrowed(home: Home, env: Mapping[str, str], note: Callable[[str], None]) -> Iterator[Server]:
    """The Airflow that is `serving` this home, or else one that lasts as long as the block."""
    with _lock_file(home) as lock:
        waited = False
        while not _take(lock):
            if url := _address(home):
                note(f"Using the Airflow at {url}.")
                with closing(Client(url, USER, home.password)) as client:
                    client.log_in()
                    yield Server(home, client, None)
                return
            if not waited:
                note(f"Waiting for another command that is using {home.path}.")
            waited = True
            time.sleep(0.5)
        note(f"Starting Airflow in {home.path}.")
        with _started(home, lock, 0, env) as server:
            yield server


def room_for(tasks: int) -> dict[str, str]:
    """With slots to spare, as a finished task may hold its own until the next heartbeat."""
    return {"AIRFLOW__CORE__PARALLELISM": str(tasks + 4)}


def _lock_file(home: Home) -> IO[bytes]:
    home.make()
    return open(home.path / "lock", "ab")


def _take(lock: IO[bytes]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _address(home: Home) -> str | None:
    with suppress(FileNotFoundError):
        return (home.path / _ADDRESS).read_text()
    return None


@contextmanager
def _started(home: Home, lock: IO[bytes], port: int, env: Mapping[str, str]) -> Iterator[Server]:
    (home.path / _ADDRESS).unlink(missing_ok=True)
    with ExitStack() as stack:
        # The UI asks a log server for a running task's log, beside reading the file. We have
        # none, so it is sent to a port that we hold and do not listen on.
        closed = stack.enter_context(socket.socket())
        closed.bind((LOOPBACK, 0))
        with _listener(port) as api, _listener(0) as task_api, open(home.log, "wb") as log:
            ports = [one.getsockname()[1] for one in (api, task_api, closed)]
            home.configure(*ports)
            handed = api.fileno(), task_api.fileno()
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.services", *map(str, handed)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={"OPENBLAS_NUM_THREADS": "1", **home.environment(), **env},
                # The lock then lasts as long as any of the processes does.
                pass_fds=(*handed, lock.fileno()),
                start_new_session=True,
            )
            stack.callback(_stop, process)
            # This server takes seconds to make its routes, and would wait for the first task.
            warming = stack.enter_context(socket.create_connection(task_api.getsockname()))
            warming.sendall(b"GET /execution/health HTTP/1.0\r\n\r\n")
        client = Client(f"http://{LOOPBACK}:{ports[0]}", USER, home.password)
        stack.callback(client.close)
        try:
            client.log_in()
            yield Server(home, client, process.pid)
        except AirflowError as error:
            lines = [str(error), *home.deaths[-1:], f"Airflow's log is {home.log}"]
            raise AirflowError("\n".join(lines)) from None


def _listener(port: int) -> socket.socket:
    """Bound here and handed over, so that nothing can take the port in between."""
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}. Try another.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _stop(process: "subprocess.Popen[bytes]") -> None:
    # A second Ctrl-C waits its turn.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        end_session(process.pid)
        process.communicate()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
