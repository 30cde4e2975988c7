"""gigatoken's file reader, and a write of bare ids. Arguments: corpus, tokenizer, its EOS, output.

It writes no EOS, index or checksum, syncs nothing, and holds all ids in memory.
"""

import os
import sys
from pathlib import Path

import gigatoken
import numpy as np

corpus, path, _, output = sys.argv[1:]
os.environ["RAYON_NUM_THREADS"] = "2"
tokenizer = gigatoken.Tokenizer(path)
documents = tokenizer.encode_files(gigatoken.JsonlFileSource(sorted(Path(corpus).rglob("*.zst"))))
ids = documents.layout.content.data
Path(output).mkdir()
dtype = np.uint16 if tokenizer.vocab_size <= 2**16 else np.uint32
ids.astype(dtype, copy=False).tofile(f"{output}/ids.bin")
# As the others count, with an EOS for each document.
print(len(ids) + len(documents))
