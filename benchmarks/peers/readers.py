"""Times datatrove's and Megatron's readers on given token arrays.

It sets one up, prints a line, and then answers each line of input with the seconds that a block
took, so that its rounds can alternate with ours.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

SIZE = 2048


def datatrove(folder):
    from datatrove.utils.dataset import DatatroveFolderDataset

    # It keeps every file open.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return DatatroveFolderDataset(str(folder), SIZE - 1, filename_pattern="*.ds")


def megatron(folder, restart_positions):
    from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
    from megatron.core.datasets.indexed_dataset import IndexedDataset
    from megatron.core.datasets.utils import Split

    class Tokenizer:
        eod = eos = 50256
        vocab_size = 50257
        unique_identifiers = "gpt2"

    (index,) = (one for one in folder.rglob("*.idx") if "train" in str(one.relative_to(folder)))
    prefix = str(index.with_suffix(""))
    config = GPTDatasetConfig(
        random_seed=0,
        sequence_length=SIZE,
        blend=([prefix], None),
        split="1,0,0",
        tokenizer=Tokenizer(),
        reset_position_ids=restart_positions,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    documents = IndexedDataset(prefix)
    numbers = np.arange(len(documents), dtype=np.int32)
    return GPTDataset(documents, prefix, numbers, None, Split.train, config)


def main():
    name, folder = sys.argv[1], Path(sys.argv[2])
    answers, sys.stdout = sys.stdout, sys.stderr
    blocks = datatrove(folder) if name == "datatrove" else megatron(folder, name == "megatron")
    rng = np.random.default_rng(0)
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        numbers = rng.integers(len(blocks), size=int(line)).tolist()
        start = time.process_time()
        for number in numbers:
            blocks[number]
        print((time.process_time() - start) / len(numbers), file=answers, flush=True)


if __name__ == "__main__":
    main()
