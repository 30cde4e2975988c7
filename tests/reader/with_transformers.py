"""Real models and the real Trainer on a dataset. It runs in the peers' environment.

python with_transformers.py TASK DATASET FOLDER [DATASET_IN_MODE_EOS] writes what it saw to
FOLDER/TASK-RANK.json.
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
CHOICES = ("one_per_row", "may_cross")
LINEAR = {"layer_types": ["linear_attention", "full_attention"], "head_dim": 8}
LINEAR |= {f"linear_{one}_head_dim": 8 for one in ("key", "value")}
LINEAR |= {f"linear_num_{one}_heads": 2 for one in ("key", "value")}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
GRANITE = {"layer_types": ["mamba", "attention"], "num_local_experts": 2}
FAMILIES = {
    "Llama": ("llama", {}),
    "Mixtral": ("mixtral", {}),
    "Qwen3.5": ("qwen3_5_text", LINEAR),
    "OLMo-hybrid": ("olmo_hybrid", LINEAR),
    "LFM2": ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    "Granite-hybrid": ("granitemoehybrid", MAMBA | GRANITE | {"shared_intermediate_size": 16}),
    "Falcon-H1": ("falcon_h1", MAMBA | {"mamba_d_ssm": 32}),
    "Mamba": ("mamba", {"state_size": 4}),
}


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


def train(dataset, *, model="sdpa", resume=None, options=None, kind=Trainer, **settings):
    """The rows that the model got at each step, the keys that came with them, and the losses."""
    settings = {"per_device_train_batch_size": 2, "max_steps": 2, "save_strategy": "no"} | settings
    args = TrainingArguments(
        FOLDER / "run", use_cpu=True, logging_steps=1, disable_tqdm=True, **settings
    )
    model = make_model(model) if isinstance(model, str) else model
    seen = {"rows": {}, "keys": set()}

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
    for code in doc_code("guides/training.md", "py"):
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
        "flash": train(rows(), model="flash_attention_2"),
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


def family(name, attention="eager"):
    kind, sizes = FAMILIES[name]
    sizes = SIZES | {"intermediate_size": 16, "num_key_value_heads": 2, "pad_token_id": 0} | sizes
    return make_model(attention, transformers.AutoConfig.for_model(kind, **sizes))


def attempt(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except corpusops.CorpusOpsError as error:
        return str(error)


def moved(model, way):
    """How far the logits of the first document move when it changes, and those of all others."""
    batch = next(iter(Loader(DATA, 2)))
    first = (batch["position_ids"] == 0).cumsum().reshape(2, -1) == 1
    changed = batch | {"input_ids": batch["input_ids"] + first}
    with torch.no_grad():
        before, after = (model.eval()(**way(one)).logits for one in (batch, changed))
    far = (before - after).abs().amax(-1).flatten()
    length = first.sum() if len(before) <= 2 else before.shape[1]
    return [far[:length].max().item(), far[length:].max().item()]


def losses(model):
    """The loss with one document in a row, and that of the documents run one at a time."""
    batch = next(iter(Loader(DATA["train[:2]"], 3, epochs=1)))
    ids = torch.as_tensor(batch["input_ids"][batch["labels"] != -100])
    starts = (batch["position_ids"][batch["labels"] != -100] == 0).nonzero()[0].tolist()
    alone = [one[None] for one in ids.tensor_split(starts[1:])]
    total = sum(model(one, labels=one).loss.item() * (one.numel() - 1) for one in alone)
    together = model(**for_transformers(batch, model, documents="one_per_row")).loss.item()
    return [together, total / (len(ids) - len(alone))]


def kernel(hidden, weight, bias=None, *, seq_idx, **_):
    """A stand-in for causal-conv1d's GPU kernel, which restarts where `seq_idx` changes."""
    size = weight.shape[-1]
    pieces = hidden.split(seq_idx[0].bincount().tolist(), -1)
    padded = (torch.nn.functional.pad(one, (size - 1, 0)) for one in pieces)
    return torch.cat(
        [torch.conv1d(one, weight[:, None], bias, groups=len(weight)) for one in padded], -1
    )


class Unlisted(torch.nn.Module):
    """A family that nobody has heard of. It takes `position_ids`, and adds up its whole row."""

    def __init__(self, scale):
        super().__init__()
        self.embed, self.mix = torch.nn.Embedding(160, 8), torch.nn.Linear(8, 8)
        torch.nn.init.constant_(self.mix.weight, scale)

    def forward(self, input_ids, position_ids, **_):
        return self.embed(input_ids) + self.mix(self.embed(input_ids).cumsum(1))


class Adapted(torch.nn.Module):
    """Stands in for PEFT: it holds a frozen model, and trains a layer that it has put inside."""

    def __init__(self, model):
        super().__init__()
        self.inner = model.requires_grad_(False)
        model.lm_head = torch.nn.Sequential(
            torch.nn.Dropout(), torch.nn.Linear(16, 16), model.lm_head
        )

    def forward(self, input_ids, labels, position_ids, **more):
        return self.inner(input_ids, labels=labels, position_ids=position_ids, **more)


class Narrow(torch.nn.Module):
    """A model of one's own that takes no `position_ids`, and no other keyword."""

    def __init__(self):
        super().__init__()
        self.inner = make_model()

    def forward(self, input_ids, labels):
        return self.inner(input_ids, labels=labels)


def hybrids():
    def rows(data=DATA, **options):
        return Loader(data["train[:4]"], 2, epochs=1).trainer_dataset(**options)

    def given(model, **options):
        return attempt(moved, model, lambda batch: for_transformers(batch, model, **options))

    single, found = corpusops.load(sys.argv[4]), {}
    file = DATA.store.location(DATA.manifest.tokenizer.file.path)
    tokenizer = {"processing_class": transformers.PreTrainedTokenizerFast(tokenizer_file=file)}
    for name in FAMILIES:
        model = family(name)
        found[name] = {one: given(model, documents=one) for one in ("apart", *CHOICES)}
        found[name]["losses"] = losses(model)
        found[name]["eos"] = model(
            **for_transformers(next(iter(Loader(single, 2))), model)
        ).loss.item()
        for one in ("apart", *CHOICES):
            found[name][f"train {one}"] = train(
                rows(documents=one), model=family(name), options=tokenizer
            )
        found[name]["train eos"] = train(rows(single), model=family(name), options=tokenizer)

    torch.distributed.init_process_group("gloo", f"file://{FOLDER}/group", rank=0, world_size=1)
    wrappers = {
        "adapter": Adapted,
        "ddp": torch.nn.parallel.DistributedDataParallel,
        "compile": lambda model: torch.compile(model, backend="eager"),
        "bfloat16": lambda model: model.bfloat16(),
    }
    batch = next(iter(Loader(DATA, 2)))

    def verdict(model):
        modes, state = [one.training for one in model.modules()], torch.get_rng_state()
        arguments = attempt(for_transformers, batch, model)
        assert modes == [one.training for one in model.modules()]
        assert state.equal(torch.get_rng_state())
        return arguments if isinstance(arguments, str) else "apart"

    for name, wrap in wrappers.items():
        found[name] = [verdict(wrap(family(one))) for one in ("Mixtral", "LFM2")]
    torch.distributed.destroy_process_group()
    found["train adapter"] = [
        train(rows(), model=Adapted(family(one)), use_cache=True) for one in ("Llama", "LFM2")
    ]
    found["unlisted"] = [verdict(Unlisted(scale)) for scale in (1e-3, 0)]
    found["narrow"] = [train(rows(documents=one), model=Narrow()) for one in ("apart", *CHOICES)]
    for one in CHOICES:
        found[f"default collator {one}"] = train(rows(documents=one), model=family("Mamba"))
    with patch("transformers.models.lfm2.modeling_lfm2.causal_conv1d_fn", kernel):
        model = family("LFM2", "flash_attention_2")
        found["kernel"] = [given(model), train(rows(), model=model)]

    def masking(rows):
        return (batch := for_transformers(rows)) | {"attention_mask": batch["input_ids"] >= 0}

    found["masking"] = train(rows(), options={"data_collator": masking})
    trainer = Trainer(family("LFM2"), TrainingArguments(FOLDER / "run", use_cpu=True))
    found["evaluate"] = attempt(trainer.evaluate, rows())
    found["evaluate one_per_row"] = trainer.evaluate(rows(documents="one_per_row"))["eval_loss"]
    found["predict"] = attempt(trainer.predict, rows(documents="one_per_row"))
    return found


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
        (FOLDER / f"{TASK}-0.json").write_text(json.dumps(globals()[TASK]()))
