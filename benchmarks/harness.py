"""What every benchmark shares: timing whole processes, and the peers' own environments."""

import fcntl
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

HERE = Path(__file__).parent
CORPUSOPS = [sys.executable, "-m", "corpusops"]


@dataclass(frozen=True)
class Bench:
    """What a benchmark is given."""

    corpus: Path
    """A folder of .jsonl.zst shards whose records have `text`."""
    tokenizer: Path
    """A folder that holds tokenizer.json."""
    work: Path
    """An empty folder, removed afterwards."""
    repeats: int
    documents: int = 20_000_000
    """How many the suite `hosts` makes up."""


class Row(NamedTuple):
    """One line of the results. `value` is what `target` is about: usually a ratio."""

    measure: str
    value: float
    unit: str = "times"
    detail: str = ""
    """The figures that `value` came from."""
    target: tuple[Literal[">=", "<="], float] | None = None


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    """The largest resident size of any one process."""
    stdout: str


def timed(*command: object, env: dict[str, str] | None = None, exit_code: int = 0) -> Run:
    """Run a command to its end, start-up included."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=err, env=os.environ | (env or {})
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode != exit_code:
            raise RuntimeError(f"{command} failed:\n{err.read()[-3000:]}")
        return Run(seconds, usage.ru_maxrss / 1024, out.read())


def medians(repeats: int, **contenders: Callable[[], float]) -> dict[str, float]:
    """Each contender's median time. They take turns, so that a slow spell hits all alike."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(repeats)]
    return {name: median(times[name] for times in rounds) for name in contenders}


def peer_python(name: str, base: str = sys.executable) -> Path:
    """The interpreter of an environment that holds exactly peers/NAME.txt, made on first use."""
    pins = HERE / "peers" / f"{name}.txt"
    home = HERE.parent / ".venv-peers" / name
    python, installed = home / "bin" / "python", home / "installed.txt"
    home.mkdir(parents=True, exist_ok=True)
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != pins.read_text():
            subprocess.run([base, "-m", "venv", home], check=True)
            if "\ntorch==" in pins.read_text():
                # Through pip, which honours a machine's own choice of torch build.
                pip = [python, "-m", "pip", "install", "--quiet", "-c", pins, "torch"]
                subprocess.run(pip, check=True)
            uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python]
            subprocess.run([*uv, "--no-deps", "--compile-bytecode", "-r", pins], check=True)
            installed.write_text(pins.read_text())
    return python
