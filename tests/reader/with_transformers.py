"""Real models and the real Trainer on a dataset. It runs in the peers' environment.

python with_transformers.py TASK DATASET FOLDER, which writes what it saw to FOLDER/TASK-RANK.json.
"""

import json
import os
import sys
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig, Trainer, TrainingArguments

import corpusops
from corpusops import Loader, for_transformers
from corpusops.reader.blocks import Blocks
from tests.helpers import doc_code

TASK, DATA, FOLDER = sys.argv[1], corpusops.load(sys.argv[2]), Path(sys.argv[3])
RANK = int(os.environ.get("RANK", "0"))
FLASH = "modeling_flash_attention_utils.lazy_import_flash_attention"
SIZES = {"vocab_size": 160, "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 16}
SIZES |= {"bos_token_id": 2, "eos_token_id": 2}


def flash_kernels(*_, **__):
    """Stand-ins for the two GPU kernels. transformers still chooses which one gets what."""

    def whole(*qkv, **_):
        heads_first = (one.transpose(-3, -2) for one in qkv)
        return scaled_dot_product_attention(*heads_first, is_causal=True).transpose(-3, -2)

    def divided(*qkv, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k):
        assert cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32
        assert max_seqlen_q == max_seqlen_k == cu_seqlens_q.diff().max()
        return torch.cat([whole(*(one[a:b] for one in qkv)) for a, b in pairwise(cu_seqlens_q)])

    def lengths(**given):
        return {key: given[key] for key in ("max_seqlen_q", "max_seqlen_k") if key in given}

    return (whole, divided, None, None, None), (lengths, None)


def make_model(attention="sdpa", config=None):
    torch.manual_seed(0)
    config = config or LlamaConfig(**SIZES, intermediate_size=16)
    model = AutoModelForCausalLM.from_config(config)
    model.config._attn_implementation = attention
    return model


def train(dataset, *, attention="sdpa", resume=None, options=None, kind=Trainer, **settings):
    """The rows that the model got at each step, the keys that came with them, and the losses."""
    settings = {"per_device_train_batch_size": 2, "max_steps": 2, "save_strategy": "no"} | settings
    args = TrainingArguments(
        FOLDER / "run", use_cpu=True, logging_steps=1, disable_tqdm=True, **settings
    )
    model, seen = make_model(attention), {"rows": {}, "keys": set()}

    def record(module, _, inputs):
        if module.training:
            seen["keys"] = sorted(inputs)
            rows = seen["rows"].setdefault(trainer.state.global_step, [])
            rows += inputs["input_ids"].tolist()

    model.register_forward_pre_hook(record, with_kwargs=True)
    try:
        trainer = kind(model, args, train_dataset=dataset, **options or {})
        trainer.train(resume)
    except corpusops.CorpusOpsError as error:
        return str(error)
    for key in ("loss", "eval_loss"):
        seen[key] = [one[key] for one in trainer.state.log_history if key in one]
    return seen


class OwnLoader(Trainer):
    """As a transformers would be whose methods the dataset does not know."""

    def get_train_dataloader(self):
        return torch.utils.data.DataLoader(self.train_dataset, 2)


class Backwards(Trainer):
    def _get_train_sampler(self, dataset):
        return range(len(dataset))[::-1]


class Wrapped(torch.utils.data.IterableDataset):
    """A Loader as people wrap one by hand."""

    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        for batch in self.loader:
            for row in zip(*batch.values(), strict=True):
                yield dict(zip(batch, row, strict=True))


def logits():
    """How far the logits move when each row's first document changes: inside it, and outside."""
    batch = next(iter(Loader(DATA, 4)))
    first = torch.as_tensor((batch["position_ids"] == 0).cumsum(1) == 1)
    changed = batch | {"input_ids": batch["input_ids"] + first.numpy()}
    found = {}
    for name, model in {
        "sdpa": make_model("sdpa"),
        "eager": make_model("eager"),
        "flash": make_model("flash_attention_2"),
        "gpt2": make_model("sdpa", GPT2Config(**SIZES)),
    }.items():
        for way, arguments in {
            "for_transformers": for_transformers,
            "plain": lambda one: {key: torch.as_tensor(rows) for key, rows in one.items()},
        }.items():
            before, after = (model.eval()(**arguments(one)).logits for one in (batch, changed))
            moved = (before - after).abs().amax(-1)
            found[f"{name} {way}"] = [moved[first].max().item(), moved[~first].max().item()]
    return found


def manual():
    """The steps that Trainer takes in the manual's examples."""
    os.chdir(FOLDER)
    names = {"corpusops": corpusops, "transformers": transformers, "data": DATA}
    names |= {"model": make_model(), "loader": Loader(DATA, 32, epochs=1)}
    for code in doc_code("training.md", "py"):
        exec(code.replace("max_steps=1000", "max_steps=2"), names)
    return names["trainer"].state.global_step


def alone():
    def rows(size=2, **options):
        return Loader(DATA["train[:5]"], size, **options).trainer_dataset()

    file = DATA.store.location(DATA.manifest.tokenizer.file.path)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=file)
    masking = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    evaluated = {"options": {"eval_dataset": rows(4, epochs=1)}, "eval_strategy": "epoch"}
    plain, checkpoint = train(rows(), save_strategy="epoch"), str(FOLDER / "run/checkpoint-2")
    other = Loader(DATA["train[:6]"], 2).trainer_dataset()
    predicting = Trainer(make_model(), TrainingArguments(FOLDER / "run", use_cpu=True))
    predicted = predicting.predict(rows(epochs=1))
    return {
        "logits": logits(),
        "plain": plain,
        "longer": train(rows(), resume=checkpoint, max_steps=4),
        "tokenizer": train(rows(), options={"processing_class": tokenizer}),
        "flash": train(rows(), attention="flash_attention_2"),
        "use_cache": train(rows(), use_cache=True),
        "epoch": train(rows(epochs=1), max_steps=-1, num_train_epochs=1, **evaluated),
        "predicted": len(predicted.predictions),
        "refused": {
            "batch_size=4": train(rows(), gradient_accumulation_steps=2),
            "seed=0": train(rows(seed=1), resume=checkpoint, max_steps=4),
            "['train[0:5]']": train(other, resume=checkpoint, max_steps=4),
            "batch size of 2": train(rows(4), resume=checkpoint, gradient_accumulation_steps=2),
            "never ends": train(rows(), max_steps=-1),
            "num_train_epochs=1": train(rows(epochs=1), max_steps=-1),
            "ignore_data_skip": train(rows(), ignore_data_skip=True),
            "dataloader_in_order": train(rows(), dataloader_in_order=False),
            "cannot find its Trainer": train(rows(), kind=OwnLoader),
            "with no wrapper": train(torch.utils.data.Subset(rows(), range(4))),
            "sequential sampler": train(rows(), kind=Backwards),
            "group_by_length": train(rows(), train_sampling_strategy="group_by_length"),
            "data_collator=": train(rows(), options={"data_collator": masking}),
            "evaluation": train(rows(), options={"eval_dataset": rows()}, eval_strategy="epoch"),
        },
        "manual": manual(),
    }


def together():
    # Through a file, so that nothing listens beyond the loopback.
    torch.distributed.init_process_group("gloo", f"file://{FOLDER}/group", rank=RANK, world_size=2)
    settings = {"gradient_accumulation_steps": 2, "max_steps": -1, "num_train_epochs": 1}
    settings |= {"save_strategy": "steps", "save_steps": 3}
    loader, read = Loader(DATA, 8, seed=5, epochs=1), []
    found = {"whole": train(loader.trainer_dataset(), dataloader_num_workers=2, **settings)}

    def counted(blocks, numbers, *, original=Blocks.read, **options):
        read.extend(numbers.tolist())
        return original(blocks, numbers, **options)

    with patch.object(Blocks, "read", counted):
        checkpoint = str(FOLDER / "run/checkpoint-3")
        found["resumed"] = train(loader.trainer_dataset(), resume=checkpoint, **settings)
    sharded = {"accelerator_config": {"dispatch_batches": False}}
    found["read"] = read
    found["wrapped whole"] = train(Wrapped(Loader(DATA, 4, rank=0, world_size=1)))
    found["wrapped"] = train(Wrapped(Loader(DATA, 4)), **sharded)
    (FOLDER / f"together-{RANK}.json").write_text(json.dumps(found))
    torch.distributed.barrier()
    # By default only rank 0 reads, so only it can refuse. torchrun then ends the other.
    raise SystemExit(train(Wrapped(Loader(DATA, 4))))


if __name__ == "__main__":
    if TASK == "together":
        together()
    with patch(f"transformers.{FLASH}", flash_kernels):
        (FOLDER / "alone-0.json").write_text(json.dumps(alone()))
