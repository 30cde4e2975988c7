"""The corpus again, with the fields that a crawl has after its classifiers ran."""

import json
import random
from pathlib import Path

import pyzstd


def scored_corpus(corpus: Path, folder: Path) -> Path:
    """Shards go in turn to the folders a/ and b/, to serve as two sources."""
    rng = random.Random(0)
    for number, shard in enumerate(sorted(corpus.rglob("*.zst"))):
        lines = []
        for line in pyzstd.open(shard):
            metadata = {"quality": rng.random(), "language": rng.choice(["en", "de", "ja"])}
            fields = {"url": f"https://example.org/{rng.getrandbits(64):x}", "metadata": metadata}
            lines.append(json.dumps(fields).encode()[:-1] + b", " + line[1:])
        path = folder / "ab"[number % 2] / f"{number}.jsonl.zst"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pyzstd.compress(b"".join(lines), 1))
    return folder
