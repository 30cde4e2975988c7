"""allenai/decon with its defaults. Arguments: corpus, items, output.

It leaves the lines that it flags in flagged.json, counted from 0.
"""

import json
import sys
from pathlib import Path

import decon

if __name__ == "__main__":
    corpus, items, output = map(Path, sys.argv[1:])
    (output / "evals").mkdir(parents=True)
    with open(items) as given, open(output / "evals/items.jsonl", "w") as file:
        for at, line in enumerate(given):
            labels = {"eval_key": "items", "eval_instance_index": at, "split": "test"}
            labels |= {"doc_id": at + 1, "fingerprint": str(at)}
            print(json.dumps(json.loads(line) | labels), file=file)
    decon.detect(
        decon.Config(str(corpus), str(output / "evals"), str(output / "report"), worker_threads=2)
    )
    reports = [line for path in (output / "report").rglob("*.jsonl") for line in path.open()]
    flagged = sorted({json.loads(line)["training_line"] for line in reports})
    (output / "flagged.json").write_text(json.dumps(flagged))
