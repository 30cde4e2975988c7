"""This tree beside an earlier commit, which must give the same tokens and blocks.

RELEASED=COMMIT in the environment picks the commit. Both run on this environment's libraries.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.builds import write_recipe
from benchmarks.features import Input, Settings
from benchmarks.harness import HERE, Bench, Row, Run, timed

COMMIT = os.environ.get("RELEASED", "361686a")

EPOCH = """
import sys, corpusops
for batch in corpusops.Loader(corpusops.load(sys.argv[1])["train"], batch_size=32, epochs=1):
    pass
"""
DIGESTS = """
import itertools, sys, corpusops, xxhash
data = corpusops.load(sys.argv[1])
for split in data.splits:
    tokens, masks, sizes = xxhash.xxh3_64(), xxhash.xxh3_64(), xxhash.xxh3_64()
    for batch in data[split].batches():
        tokens.update(batch.tokens.tobytes())
        masks.update(b"" if batch.mask is None else batch.mask.tobytes())
        sizes.update(batch.sizes.tobytes())
    print(split, tokens.hexdigest(), masks.hexdigest(), sizes.hexdigest())
# A shuffle follows the version's name, which the way that columns are stored may change.
for batch in itertools.islice(corpusops.Loader(data["train"], batch_size=32, shuffle=False), 10):
    print(xxhash.xxh3_64_hexdigest(b"".join(batch[key].tobytes() for key in sorted(batch))))
"""


@dataclass(frozen=True)
class Step:
    label: str
    settings: Settings | None
    """What is built. None reads an epoch of the last step's version."""
    cold: bool = False


def run(bench: Bench) -> Iterator[Row]:
    forms, trees = Input(bench), (HERE.parent, checkout(bench))
    steps = [
        Step("a plain cold build", {}, cold=True),
        Step("an epoch of the Loader", None),
        Step("a cold build with `where`", forms.sources(where="metadata.quality > 0.3"), cold=True),
        Step("a new threshold", forms.sources(where="metadata.quality > 0.5")),
        # One split, as 361686a placed a conversation by its answers too.
        Step("a chat build", forms.chats(4 * 10**8) | {"splits": {"train": 1}}, cold=True),
    ]
    _python(trees[0], "-m", "compileall", "-q", *(tree / "corpusops" for tree in trees))
    # Or the disk would write those inputs back during the first run.
    os.sync()

    # This round is not timed, so it also fills the caches that a machine fills once.
    for step, ours, theirs in zip(steps, *(_digests(bench, t, steps) for t in trees), strict=True):
        if ours != theirs:
            raise RuntimeError(f"After {step.label}, this tree has\n{ours}and {COMMIT}\n{theirs}")

    seconds = {(step.label, tree): [] for step in steps for tree in trees}
    for _ in range(bench.repeats):
        for tree in trees:
            for step in steps:
                seconds[step.label, tree].append(_take(bench, tree, step).seconds)
    for step in steps:
        ours, theirs = (median(seconds[step.label, tree]) for tree in trees)
        detail = f"{ours:.2f} s against {theirs:.2f} s at {COMMIT}"
        yield Row(step.label, ours / theirs, "times the time", detail, ("<=", 1.1))


def checkout(bench: Bench) -> Path:
    """A folder that holds that commit's package."""
    (folder := bench.work / "released").mkdir()
    archive = subprocess.check_output(["git", "-C", HERE.parent, "archive", COMMIT, "corpusops"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def _python(tree: Path, *arguments: object) -> Run:
    return timed(sys.executable, "-P", *arguments, env={"PYTHONPATH": str(tree)})


def _take(bench: Bench, tree: Path, step: Step) -> Run:
    if step.settings is None:
        return _python(tree, "-c", EPOCH, bench.work / "out")
    if step.cold:
        shutil.rmtree(bench.work / "out", ignore_errors=True)
    recipe = write_recipe(bench, bench.corpus, **step.settings)
    return _python(tree, "-m", "corpusops", "build", recipe, "--workers", 2)


def _digests(bench: Bench, tree: Path, steps: list[Step]) -> list[str]:
    """Of what each step leaves, as that tree's own reader sees it."""
    digests = []
    for step in steps:
        _take(bench, tree, step)
        digests.append(_python(tree, "-c", DIGESTS, bench.work / "out").stdout)
    return digests
