"""Hugging Face datasets with two processes. Arguments: corpus, tokenizer, its EOS, output."""

import sys
from pathlib import Path

import datasets
import numpy as np
import pyarrow.compute as pc
import tokenizers

corpus, path, end, output = sys.argv[1:]
tokenizer = tokenizers.Tokenizer.from_file(path)
if old := tokenizers.__version__.startswith("0."):
    tokenizer.encode_special_tokens = True
else:
    tokenizers.set_max_threads(1)
    tokenizer = tokenizer.compile()
eos = np.array([tokenizer.token_to_id(end)])
dtype = np.uint16 if tokenizer.get_vocab_size() <= 2**16 else np.uint32


def encode(texts):
    if old:
        arrays = (one.ids for one in tokenizer.encode_batch_fast(texts, add_special_tokens=False))
    else:
        encodings = tokenizer.encode_batch(
            texts, add_special_tokens=False, encode_special_tokens=True
        )
        arrays = (np.from_dlpack(encoding.ids_dlpack) for encoding in encodings)
    return {"ids": [np.concatenate([ids, eos], dtype=dtype, casting="unsafe") for ids in arrays]}


datasets.disable_progress_bars()
files = sorted(str(file) for file in Path(corpus).rglob("*") if file.is_file())
data = datasets.Dataset.from_json(files, cache_dir=output, num_proc=min(2, len(files)))
# A fingerprint is given, so that no time goes into pickling the tokenizer to make one.
data = data.map(
    encode,
    batched=True,
    input_columns="text",
    remove_columns=data.column_names,
    num_proc=2,
    new_fingerprint="tokens",
)
print(pc.sum(pc.list_value_length(data.data.column("ids"))).as_py())
