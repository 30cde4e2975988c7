"""Cold builds of a folder of shards, by corpusops and by its peers."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from benchmarks.harness import CORPUSOPS, HERE, Bench, Row, Run, medians, timed


class Rival(NamedTuple):
    label: str
    build: Callable[[], float]
    """One cold build, and its seconds."""
    target: float | None = None


def write_recipe(bench: Bench, shards: Path | list[Path], **settings: object) -> Path:
    files = [str(one) for one in shards] if isinstance(shards, list) else str(shards)
    recipe = {
        "name": "bench",
        "output": "out",
        "sources": {"web": {"files": files}},
        "tokenizer": {"name": str(bench.tokenizer), "eos": _eos(bench.tokenizer), "bos": None},
        "splits": {"train": 999, "validation": 1},
    }
    path = bench.work / "bench.yaml"
    path.write_text(json.dumps(recipe | settings))
    return path


def build(recipe: Path, workers: int = 2) -> Run:
    return timed(*CORPUSOPS, "build", recipe, "--workers", workers, "--json")


def cold_recipe(bench: Bench, shards: Path | list[Path]) -> Path:
    shutil.rmtree(bench.work / "out", ignore_errors=True)
    return write_recipe(bench, shards)


def cold_build(bench: Bench, shards: Path | list[Path], workers: int = 2) -> Run:
    return build(cold_recipe(bench, shards), workers)


def cold_python_build(bench: Bench, shards: Path) -> Run:
    code = "import corpusops, sys; corpusops.build(sys.argv[1], workers=2)"
    return timed(sys.executable, "-c", code, cold_recipe(bench, shards))


def cold_build_by(bench: Bench, python: str | Path) -> Run:
    """Of the corpus, by this tree on another interpreter."""
    command = [python, "-P", "-m", "corpusops", "build", cold_recipe(bench, bench.corpus)]
    return timed(*command, "--workers", 2, "--json", env={"PYTHONPATH": str(HERE.parent)})


def peer_build(
    bench: Bench,
    peer: Literal["datasets", "datatrove", "gigatoken", "loop"],
    shards: Path,
    tokens: int,
    python: str | Path = sys.executable,
) -> float:
    """A peer's seconds. It must have made as many tokens as corpusops did."""
    output = bench.work / peer
    script = HERE / "peers" / f"{peer}_build.py"
    tokenizer = bench.tokenizer / "tokenizer.json", _eos(bench.tokenizer)
    run = timed(python, script, shards, *tokenizer, output, env={"TOKENIZERS_PARALLELISM": "false"})
    shutil.rmtree(output)
    # datatrove and gigatoken read a special token inside a text as one id.
    if abs(int(run.stdout) - tokens) > tokens / 10_000:
        raise RuntimeError(f"{peer} made {int(run.stdout):,} tokens, and corpusops {tokens:,}.")
    return run.seconds


def side_by_side(
    bench: Bench, ours: Callable[[], Run], tokens: int, *rivals: Rival
) -> Iterator[Row]:
    """Our speed, then how many times each rival's that is. All are medians of as many runs."""
    builds = {rival.label: rival.build for rival in rivals}
    seconds = medians(bench.repeats, ours=lambda: ours().seconds, **builds)
    own = seconds["ours"]
    yield Row("`corpusops build`", tokens / own / 1e6, "M tokens/s", f"{tokens:,} in {own:.2f} s")
    for label, _, target in rivals:
        detail = f"{seconds[label]:.2f} s against {own:.2f} s"
        goal = (">=", target) if target else None
        yield Row(f"against {label}", seconds[label] / own, "times", detail, goal)


def tokens_made(run: Run) -> int:
    return json.loads(run.stdout)["tokens"]


@cache
def _eos(tokenizer: Path) -> str:
    added = json.loads((tokenizer / "tokenizer.json").read_text())["added_tokens"]
    return next(one["content"] for one in added if one["content"] in ("<|endoftext|>", "</s>"))
