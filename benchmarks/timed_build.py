"""`corpusops build RECIPE`, in which each ingest worker prints the seconds of its parts as JSON."""

import json
import sys
import time
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from corpusops.cli.app import main

PARTS = {
    "gigatoken's `encode`": ["tokenizer.fast:Fast.encode"],
    "Parsing JSON, and encoding and hashing the texts": [
        "inputs.readers.json_shard:JsonShard.texts",
        "tokenizer.documents:TextEncoder.encode",
    ],
    "Decompressing, and finding lines": [
        "inputs.readers.framing:_extended",
        "inputs.readers.framing:_ends",
    ],
    "Writing and syncing, with sha256": ["store.store:Draft.write", "store.store:Draft.commit"],
    "Checking gigatoken against the library": [
        "tokenizer.trust:Trust.passes_probe",
        "tokenizer.engine:Engine._each",
    ],
    "Joining ids, the index, and the rest": [
        "tokenizer.engine:Engine.encode",
        "stages.ingest.worker:ingest",
    ],
}
seconds = dict.fromkeys(PARTS, 0.0)
inner: list[float] = []
"""For each call under way, the time of the timed calls inside it."""


def timing(part: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        inner.append(0)
        start = time.perf_counter()
        result = function(*arguments)
        taken = time.perf_counter() - start
        seconds[part] += taken - inner.pop()
        if inner:
            inner[-1] += taken
        elif function.__name__ == "ingest":
            sys.stdout.write(json.dumps(seconds) + "\n")
            sys.stdout.flush()
        return result

    return call


if __name__ == "__main__":
    for part, names in PARTS.items():
        for name in names:
            path, _, attribute = name.rpartition("." if "." in name.partition(":")[2] else ":")
            owner = resolve_name(f"corpusops.{path}")
            setattr(owner, attribute, timing(part, getattr(owner, attribute)))
    sys.argv[1:] = ["build", sys.argv[1], "--workers", "2"]
    main()
