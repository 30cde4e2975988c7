"""Chat by `datasets.map` and `apply_chat_template` with masks, on two processes.

Arguments: a folder of shards, a tokenizer's folder, a template with generation tags, and an
output. It prints the tokens, and those of them that carry loss.
"""

import sys
from pathlib import Path

import datasets
import pyarrow.compute as pc
from transformers import PreTrainedTokenizerFast

shards, folder, template, output = sys.argv[1:]
# AutoTokenizer would put its own pre-tokenizer in place of the file's, and give other ids.
tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
tokenizer.chat_template = Path(template).read_text()


def encode(conversations):
    found = tokenizer.apply_chat_template(conversations, return_assistant_tokens_mask=True)
    return {"ids": found["input_ids"], "mask": found["assistant_masks"]}


datasets.disable_progress_bars()
files = sorted(map(str, Path(shards).iterdir()))
data = datasets.Dataset.from_json(files, cache_dir=output, num_proc=2)
# A fingerprint is given, so that no time goes into pickling the tokenizer to make one.
data = data.map(
    encode,
    batched=True,
    input_columns="messages",
    remove_columns=data.column_names,
    num_proc=2,
    new_fingerprint="tokens",
)
mask = pc.list_flatten(data.data.column("mask"))
print(len(mask), pc.sum(mask).as_py())
