"""Made-up evaluation sets, samples of a corpus, and the peers that curate."""

import json
import random
import re
import shutil
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import pyzstd

from benchmarks.harness import HERE, Bench, Run, peer_python, timed

ITEM_WORDS = 45
"""About as long as a question of GSM8K."""
NO_DECON = "not run: decon needs python3.12 on the PATH"


def first_texts(corpus: Path, count: int = 2000) -> list[str]:
    with pyzstd.open(min(corpus.rglob("*.zst"))) as file:
        return [json.loads(line)["text"] for line in islice(file, count)]


def english_words(corpus: Path) -> list[str]:
    """As often as they occur."""
    return re.findall(r"(?<= )[a-z]+(?= )", " ".join(first_texts(corpus)))


def write_items(path: Path, items: Iterable[str]) -> Path:
    path.write_text("".join(json.dumps({"question": item}) + "\n" for item in items))
    return path


def made_up_set(bench: Bench, count: int) -> Path:
    """Random words, but for 100 items that are passages of the corpus."""
    rng, words = random.Random(0), english_words(bench.corpus)
    passages = (text.split()[20 : 20 + ITEM_WORDS] for text in first_texts(bench.corpus))
    items = list(islice((one for one in passages if len(one) == ITEM_WORDS), 100))
    items += [rng.choices(words, k=ITEM_WORDS) for _ in range(count - len(items))]
    return write_items(bench.work / f"items-{count}.jsonl", map(" ".join, items))


def guarding(items: Path) -> dict[str, object]:
    return {"decontaminate": {"items": {"files": str(items), "text": "question"}}}


def datatrove(bench: Bench, job: str, corpus: Path, *rest: object) -> Run:
    shutil.rmtree(output := bench.work / "datatrove", ignore_errors=True)
    return timed(
        peer_python("curation"), HERE / "peers/datatrove_curate.py", job, corpus, output, *rest
    )


def sample(bench: Bench, corpus: Path, size: int) -> tuple[Path, int]:
    """A folder with the corpus's first records in two shards, and their bytes."""
    folder, taken = bench.work / f"sample-{size}", 0
    folder.mkdir(exist_ok=True)
    with pyzstd.open(min(corpus.rglob("*.zst"))) as file:
        for half in "ab":
            data = b"".join(file.readlines(size // 2))
            (folder / f"{half}.jsonl.zst").write_bytes(pyzstd.compress(data))
            taken += len(data)
    return folder, taken


def datatrove_on_sample(
    bench: Bench, job: str, corpus: Path, size: int, *rest: object
) -> tuple[float, str]:
    """Its seconds for the corpus, from two samples, so that its start-up is counted only once."""
    total = sum(len(pyzstd.decompress(path.read_bytes())) for path in corpus.rglob("*.zst"))
    points = []
    for wanted in (size // 20, size):
        folder, taken = sample(bench, corpus, wanted)
        points.append((taken, datatrove(bench, job, folder, *rest).seconds))
    (few, start), (many, seconds) = points
    whole = start + (seconds - start) * (total - few) / (many - few)
    samples = f"{seconds:.1f} s for {many / 1e6:.0f} MB and {start:.1f} s for {few / 1e6:.1f} MB"
    return whole, f"{whole:.0f} s, from {samples},"


def decon(bench: Bench, corpus: Path, items: Path) -> tuple[float, list[int]] | None:
    """Its seconds, and the lines that it flags."""
    if not (python := shutil.which("python3.12")):
        return None
    shutil.rmtree(output := bench.work / "decon", ignore_errors=True)
    run = timed(peer_python("decon", python), HERE / "peers/decon_detect.py", corpus, items, output)
    return run.seconds, json.loads((output / "flagged.json").read_text())
