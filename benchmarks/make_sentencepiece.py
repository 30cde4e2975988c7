"""Write Mistral 7B's SentencePiece BPE as a tokenizer.json, for `--tokenizer`.

    python -m benchmarks.make_sentencepiece OUT

The model comes from the wheel of mistral-common, and transformers converts it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import peer_python

CONVERT = """
import sys, transformers
transformers.LlamaTokenizer.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""


def main(out: str) -> None:
    python = peer_python("transformers")
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps"]
    with tempfile.TemporaryDirectory() as work:
        for folder, package in ("data", "mistral-common==1.13.1"), ("code", "sentencepiece==0.2.3"):
            where = ["--python", python, "--target", f"{work}/{folder}"]
            subprocess.run([*install, *where, package], check=True)
        model = Path(work, "data/mistral_common/data/tokenizer.model.v1")
        model.rename(Path(work, "tokenizer.model"))
        env = os.environ | {"PYTHONPATH": f"{work}/code"}
        subprocess.run([python, "-c", CONVERT, work, out], env=env, check=True)


if __name__ == "__main__":
    main(sys.argv[1])
