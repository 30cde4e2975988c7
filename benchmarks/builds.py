"""Cold builds of a folder of shards, by corpusops and by its peers."""

import json
import shutil
import sys
from pathlib import Path

from benchmarks.harness import CORPUSOPS, HERE, Bench, Run, peer_python, timed

PEERS = {"datatrove": "trainers", "datasets": "datasets", "loop": "datasets"}
"""Each peer's environment."""


def write_recipe(bench: Bench, shards: Path | list[Path], **settings: object) -> Path:
    files = [str(one) for one in shards] if isinstance(shards, list) else str(shards)
    recipe = {
        "name": "bench",
        "output": "out",
        "sources": {"web": {"files": files}},
        "tokenizer": {"name": str(bench.tokenizer), "eos": "<|endoftext|>"},
        "splits": {"train": 999, "validation": 1},
    }
    path = bench.work / "bench.yaml"
    path.write_text(json.dumps(recipe | settings))
    return path


def build(recipe: Path, workers: int = 2) -> Run:
    return timed(*CORPUSOPS, "build", recipe, "--workers", workers, "--json")


def cold_build(bench: Bench, shards: Path | list[Path], workers: int = 2) -> Run:
    shutil.rmtree(bench.work / "out", ignore_errors=True)
    return build(write_recipe(bench, shards), workers)


def cold_python_build(bench: Bench, shards: Path) -> Run:
    shutil.rmtree(bench.work / "out", ignore_errors=True)
    code = "import corpusops, sys; corpusops.build(sys.argv[1], workers=2)"
    return timed(sys.executable, "-c", code, write_recipe(bench, shards))


def peer_build(bench: Bench, peer: str, shards: Path, tokens: int) -> float:
    """A peer's seconds. It must have made as many tokens as corpusops did."""
    output = bench.work / peer
    script = HERE / "peers" / f"{peer}_build.py"
    python = peer_python(PEERS[peer])
    run = timed(python, script, shards, bench.tokenizer / "tokenizer.json", output)
    shutil.rmtree(output)
    # datatrove reads a special token inside a text as one id.
    if abs(int(run.stdout) - tokens) > tokens / 10_000:
        raise RuntimeError(f"{peer} made {int(run.stdout):,} tokens, and corpusops {tokens:,}.")
    return run.seconds


def tokens_made(run: Run) -> int:
    return json.loads(run.stdout)["tokens"]
