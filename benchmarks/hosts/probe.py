"""An Airflow plugin for the workers, which keeps a file of what each try has used so far."""

import json
import os
import resource
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin


class Probe:
    @hookimpl
    def on_task_instance_running(self, task_instance) -> None:
        from botocore.handlers import BUILTIN_HANDLERS

        self._requests, self._lock = [], threading.Lock()
        BUILTIN_HANDLERS.append(("before-send.s3", lambda **_: self._requests.append(None)))
        self._record = {
            "stage": task_instance.task_id,
            "task": task_instance.map_index,
            "number": task_instance.try_number,
            "host": os.environ["HOSTNAME"],
            "start": time.time(),
            "disk_mb": 0,
        }
        threading.Thread(target=self._watch, daemon=True).start()

    @hookimpl
    def on_task_instance_success(self) -> None:
        self._write()

    def _watch(self) -> None:
        """A try that is killed has no last word."""
        while True:
            self._write()
            time.sleep(0.25)

    def _write(self) -> None:
        with self._lock:
            self._record |= {
                "stop": time.time(),
                "requests": len(self._requests),
                "memory_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                "disk_mb": max(self._record["disk_mb"], _scratch_bytes() / 2**20),
            }
            draft = Path(os.environ["HOME"], f"{self._record['start']}.draft")
            draft.write_text(json.dumps(self._record))
            draft.rename(draft.with_suffix(".try"))


def _scratch_bytes() -> int:
    """A host runs one task at a time. Most scratch files have no name, and are only open."""
    folder, sizes = Path(tempfile.gettempdir()), {}
    for path in [*Path("/proc/self/fd").iterdir(), *folder.glob("*/*")]:
        with suppress(OSError):
            if path.resolve().is_relative_to(folder):
                sizes[path.stat().st_ino] = path.stat().st_blocks * 512
    return sum(sizes.values())


class ProbePlugin(AirflowPlugin):
    name = "probe"
    listeners = (Probe(),)
