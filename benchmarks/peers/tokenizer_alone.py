"""The seconds that two processes spend encoding text that is already in memory.

Arguments: corpus, tokenizer, and how many times to go through the corpus.
"""

import json
import multiprocessing
import sys
import time
from pathlib import Path

import pyzstd
import tokenizers

corpus, path, rounds = sys.argv[1:]
tokenizers.set_max_threads(1)
tokenizer = tokenizers.Tokenizer.from_file(path).compile()
context = multiprocessing.get_context("fork")
loaded = context.Barrier(2)


def encode(shards):
    texts = [json.loads(line)["text"] for shard in shards for line in pyzstd.open(shard)]
    loaded.wait()
    start = time.perf_counter()
    for _ in range(int(rounds)):
        for first in range(0, len(texts), 256):
            tokenizer.encode_batch(texts[first : first + 256], encode_special_tokens=True)
    return time.perf_counter() - start


shards = sorted(Path(corpus).rglob("*.zst"))
with context.Pool(2) as pool:
    print(sum(pool.map(encode, [shards[::2], shards[1::2]], 1)) / 2)
