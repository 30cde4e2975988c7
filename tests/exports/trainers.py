"""Opens exports with the trainers' own readers, from the configuration that each export printed.

It runs in the peers' environment: python trainers.py RESULTS.json FOUND.json.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

SIZE = 16


class Tokenizer:
    eod = eos = 2
    vocab_size = 2**17
    unique_identifiers = "characters"


def megatron_config(result):
    """From the printed lines, as Megatron's own argument parser takes them."""
    from megatron.core.datasets.gpt_dataset import GPTDatasetConfig
    from megatron.core.datasets.utils import get_blend_from_list

    parser = argparse.ArgumentParser()
    parser.add_argument("--seq-length", type=int)
    parser.add_argument("--train-data-path", nargs="*")
    script = result["configuration"] + '\nprintf "%s\\n" "${DATA_ARGS[@]}"'
    printed = subprocess.check_output(["bash", "-c", script], text=True)
    arguments, _ = parser.parse_known_args(printed.splitlines())
    return GPTDatasetConfig(
        random_seed=0,
        sequence_length=arguments.seq_length,
        blend_per_split=[get_blend_from_list(arguments.train_data_path), None, None],
        tokenizer=Tokenizer(),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
    )


def megatron(result):
    from megatron.core.datasets.gpt_dataset import GPTDataset
    from megatron.core.datasets.indexed_dataset import IndexedDataset
    from megatron.core.datasets.utils import Split

    config, parts = megatron_config(result), []
    for prefix in config.blend_per_split[0][0]:
        indexed = IndexedDataset(prefix)
        numbers = np.arange(len(indexed), dtype=np.int32)
        samples = GPTDataset(indexed, prefix, numbers, None, Split.train, config)
        in_order = (samples[at] for at in samples.shuffle_index.argsort())
        parts.append(
            {
                "documents": [indexed[at].tolist() for at in range(len(indexed))],
                "order": samples.document_index.tolist(),
                "windows": [[*one["tokens"].tolist(), int(one["labels"][-1])] for one in in_order],
            }
        )
    return parts


def blended(result):
    """The part that each sample comes from, when 1,000 are asked for."""
    from megatron.core.datasets import blended_megatron_dataset_builder as builders
    from megatron.core.datasets.gpt_dataset import GPTDataset

    config = megatron_config(result)
    builder = builders.BlendedMegatronDatasetBuilder(GPTDataset, [1000, 0, 0], lambda: True, config)
    train = builder.build()[0]
    return [int(train[at]["dataset_id"]) for at in range(len(train))]


def datatrove(result):
    from datatrove.utils.dataset import DatatroveFolderDataset

    settings = yaml.safe_load(result["configuration"])["data_stages"][0]["data"]["dataset"]
    (folder,), width = settings["dataset_folder"], settings["token_size_in_bytes"]
    samples = DatatroveFolderDataset(folder, SIZE, token_size=width, return_positions=True)
    found = [samples[at] for at in range(len(samples))]
    return {key: [one[key].tolist() for one in found] for key in ("input_ids", "positions")}


def olmo(result):
    from olmo_core.data.utils import iter_document_indices

    exec(result["configuration"], names := {})
    config = names["fixed"]["train"]
    samples = config.build()
    return {
        "default": type(names["datasets"]["train"]).__name__,
        "spans": [
            list(iter_document_indices(one, dtype=config.get_dtype())) for one in config.paths
        ],
        "windows": [samples[at]["input_ids"].tolist() for at in range(len(samples))],
        "masks": [
            samples[at].get("label_mask", np.empty(0)).tolist() for at in range(len(samples))
        ],
    }


def prepared(config):
    samples = config.build()
    samples.work_dir = Path(tempfile.mkdtemp(dir="."))
    samples.prepare()
    keys = ("input_ids", "label_mask", "doc_lens")
    found = (samples[at] for at in range(len(samples)))
    return [{key: one[key].tolist() for key in keys if key in one} for one in found]


def whole(result):
    """The packed and padded examples under the printed lines, and under OLMo's own defaults."""
    exec(result["configuration"], names := {})
    packed, padded = names["datasets"]["train"], names["padded"]["train"]
    found = {"packed": prepared(packed), "padded": prepared(padded)}
    del os.environ["OLMO_DATA_PREP_USE_ARRAY_IF_LOCAL"]
    found["scanned packed"] = prepared(packed.replace(use_array_if_local=None))
    return found | {"scanned padded": prepared(padded)}


def parquet(result):
    try:
        exec(result["configuration"], names := {})
    except FileNotFoundError as error:
        return str(error)
    if "labels" in names["data"]["train"].features:
        return names["data"]["train"].to_dict()
    return {split: list(rows["input_ids"]) for split, rows in names["data"].items()}


def _no_network(host, *_, **__):
    raise SystemExit(f"A reader tried to reach {host}.")


if __name__ == "__main__":
    socket.getaddrinfo = _no_network
    results = json.loads(Path(sys.argv[1]).read_text())
    special = {"blended": blended, "whole": whole}
    found = {
        name: special.get(name, globals()[result["format"]])(result)
        for name, result in results.items()
    }
    Path(sys.argv[2]).write_text(json.dumps(found))
