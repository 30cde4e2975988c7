"""The loop that anyone would write. Arguments: corpus, tokenizer, its EOS, output."""

import json
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pyzstd
import tokenizers

corpus, path, end, output = sys.argv[1:]
tokenizer = tokenizers.Tokenizer.from_file(path)
options = {"add_special_tokens": False}
if tokenizers.__version__.startswith("0."):
    tokenizer.encode_special_tokens = True
else:
    tokenizers.set_max_threads(1)
    tokenizer = tokenizer.compile()
    options["encode_special_tokens"] = True
eos = tokenizer.token_to_id(end)
dtype = np.uint16 if tokenizer.get_vocab_size() <= 2**16 else np.uint32


def tokenize(number, shard):
    count = 0
    with pyzstd.open(shard) as lines, open(f"{output}/{number}.bin", "wb") as file:
        for line in lines:
            ids = tokenizer.encode(json.loads(line)["text"], **options).ids
            ids.append(eos)
            file.write(np.array(ids, dtype))
            count += len(ids)
    return count


Path(output).mkdir()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(sum(pool.starmap(tokenize, enumerate(sorted(Path(corpus).rglob("*.zst"))), 1)))
