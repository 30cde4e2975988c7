"""A Loader's rows as a dataset for transformers' Trainer.

Row k is the Loader's sample k. Read in order, accelerate deals these to the ranks, workers keep
their order, and a resume skips only numbers. So all that matters is how Trainer is set up.

Trainer tells a dataset nothing about that. It does ask for its length, when it is made and again
just before it chooses a sampler, and the dataset then finds it on the stack. Until it has, it gives
no row.
"""

import sys
from collections import UserDict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from traceback import walk_stack
from typing import Any

import msgspec
import numpy as np

from corpusops.errors import UsageError, counted
from corpusops.formats.arrays import Ints
from corpusops.reader.expressions import checked
from corpusops.reader.loader.collation import TrainingBatch
from corpusops.reader.loader.cursor import Cursor, check_cursor, read_cursor
from corpusops.reader.loader.mixture import Mixture
from corpusops.reader.loader.model_arguments import KEYS, Layout, for_transformers
from corpusops.reader.loader.probe import probe

_ENDLESS = 2**62
_TRAINING, _EVALUATION = {"get_train_dataloader"}, {"get_eval_dataloader", "get_test_dataloader"}


class _Row(UserDict[str, Any]):
    """Tells `for_transformers` its layout. Of a dict, Trainer would keep only some keys."""


class TrainerRows:
    """`samples` is None for a Loader that never ends."""

    def __init__(
        self,
        read: Callable[[Ints, int], Iterator[tuple[Ints, TrainingBatch]]],
        samples: int | None,
        cursor: Cursor,
        mixture: Mixture,
        documents: Layout,
    ) -> None:
        self._read, self._cursor, self._mixture = read, cursor, mixture
        self._documents = self._layout = documents
        self._default_collator = False
        self._batch_size = cursor.batch_size
        self._samples = samples
        self._length = _ENDLESS if samples is None else samples
        self._checked = False
        self._last = 0
        self._ahead: Iterator[tuple[Ints, TrainingBatch]] = iter(())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ahead": iter(())}

    def __len__(self) -> int:
        trainer, calls = _calling_trainer()
        loading = bool(calls & (_TRAINING | _EVALUATION))
        fit = partial(self._fit_to_model, trainer, calls)
        if trainer is not None:
            _set_collator(trainer, loading)
        if calls & _TRAINING:
            self._length = self._training_steps(trainer) * self._batch_size
            # Trainer's default would shuffle the rows again, across steps.
            trainer.args.train_sampling_strategy = "sequential"
            trainer.remove_callback(_ResumeGuard)
            trainer.add_callback(_ResumeGuard(self._cursor, self._mixture, fit))
        elif calls & _EVALUATION and self._samples is None:
            raise UsageError("This evaluation would never end. Give its Loader `epochs=1`.")
        # A sharded model cannot run until training begins.
        early = calls & _TRAINING and (trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled)
        if loading and not early:
            fit()
        self._checked |= loading
        return self._length

    def __getitem__(self, number: int) -> dict[str, Any]:
        return self.__getitems__([number])[0]

    def __getitems__(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        if not self._checked:
            raise UsageError(
                "`trainer_dataset()` cannot find its Trainer, and so cannot keep the steps, the "
                "resume and the attention right. Give it to transformers' Trainer as it is, with "
                "no wrapper and with Trainer's own get_train_dataloader. If you did, this version "
                "of transformers is not supported. In a loop of your own, use `loader.torch()`."
            )
        samples = checked(numbers, self._length, "row", "this dataset")
        # Accelerate evens out an evaluation's last batches with rows from its start.
        if not set(np.diff(samples).tolist()) <= {1, 1 - self._length}:
            raise UsageError(
                "Something shuffles the rows of `trainer_dataset()`, which the Loader has shuffled "
                "already, so steps would not be the Loader's. Use a sequential sampler."
            )
        expected, batch = next(self._ahead, ((), {}))
        if not np.array_equal(expected, samples):
            # Ranks and workers take turns, so each one's batches lie evenly apart.
            self._ahead = self._read(samples, int(samples[0]) - self._last)
            _, batch = next(self._ahead)
        self._last = int(samples[0])
        return self._rows(batch)

    def _rows(self, batch: TrainingBatch) -> list[Any]:
        arguments = for_transformers(batch, documents=self._documents)
        values = zip(*(arguments[key] for key in KEYS), strict=True)
        rows: list[Any] = [dict(zip(KEYS, row, strict=True)) for row in values]
        if not self._default_collator:
            rows = list(map(_Row, rows))
            rows[0].layout = "may_cross" if self._layout == "one_per_row" else self._layout
        return rows

    def _fit_to_model(self, trainer: Any, calls: set[str]) -> None:
        """Find a layout in which the model, behind Trainer's collator, keeps documents apart."""
        default = sys.modules["transformers"].default_data_collator
        self._default_collator = trainer.data_collator is default
        collate = trainer._get_collator_with_removed_columns(trainer.data_collator)

        def fault_in(layout: Layout) -> str | None:
            self._layout, model = layout, trainer.model_wrapped
            with trainer.accelerator.autocast():
                return probe(model, lambda one: collate(self._rows(one)), self._mixture.block_size)

        if self._documents in ("apart", "flat") and (fault := fault_in("apart")):
            if all(one.dataset.manifest.settings.mode == "eos" for one in self._mixture.members):
                self._layout = "may_cross"
            elif fault_in("flat"):
                raise UsageError(fault)
        gathers = calls & (_EVALUATION if trainer.compute_metrics else {"get_test_dataloader"})
        if gathers and self._layout in ("one_per_row", "flat"):
            raise UsageError("Trainer would drop predictions. Use `mode: eos` and no `documents`.")

    def _training_steps(self, trainer: Any) -> int:
        args = trainer.args
        _check_settings(args)
        if (total := trainer.get_total_train_batch_size(args)) != self._batch_size:
            accumulation = args.gradient_accumulation_steps
            raise UsageError(
                f"The Loader's batch_size is {self._batch_size:,}, and Trainer takes {total:,} "
                f"a step: per_device_train_batch_size={args.per_device_train_batch_size}, times "
                f"gradient_accumulation_steps={accumulation}, times the data-parallel devices. "
                f"Make the Loader with batch_size={total}, or change these settings."
            )
        if self._samples is None:
            if args.max_steps <= 0:
                raise UsageError(
                    "This Loader never ends. Give Trainer `max_steps`, or the Loader `epochs`."
                )
            return int(args.max_steps)
        steps = -(-self._samples // self._batch_size)
        if args.max_steps > steps or (args.max_steps <= 0 and args.num_train_epochs > 1):
            raise UsageError(
                f"The Loader ends after {counted(steps, 'step')}, and Trainer would repeat them "
                "in the same order. Set num_train_epochs=1 or a lower max_steps. For more passes, "
                "each in a new order, raise the Loader's `epochs`."
            )
        return steps


class _ResumeGuard:
    """A callback that keeps a cursor in the checkpoints, so that none resumes on other data."""

    def __init__(self, cursor: Cursor, mixture: Mixture, begin: Callable[[], None]) -> None:
        self._cursor, self._mixture, self._begin = cursor, mixture, begin

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._begin()
        if stored := state.stateful_callbacks.get("corpusops"):
            saved = read_cursor(stored)
            check_cursor(saved, self._mixture)
            if saved.batch_size != self._cursor.batch_size:
                raise UsageError(
                    f"The checkpoint's steps had {counted(saved.batch_size, 'row')}. With "
                    f"{self._cursor.batch_size:,}, Trainer would skip or repeat rows. Resume with "
                    f"a total batch size of {saved.batch_size}."
                )
        state.stateful_callbacks["corpusops"] = msgspec.to_builtins(self._cursor)

    def __getattr__(self, event: str) -> Callable[..., None]:
        """Trainer calls every event on every callback."""
        if not event.startswith("on_"):
            raise AttributeError(event)
        return lambda *_, **__: None


def _collate(other: Callable[[list[Any]], Any], rows: list[Any]) -> Any:
    """`for_transformers` for our rows, and Trainer's own collator for any other dataset's."""
    return for_transformers(rows) if set(rows[0]) == set(KEYS) else other(rows)


def _calling_trainer() -> tuple[Any, set[str]]:
    """The Trainer that called us, and the names of its methods that are running."""
    trainer, calls = None, set()
    if module := sys.modules.get("transformers.trainer"):
        for frame, _ in walk_stack(None):
            if isinstance(owner := frame.f_locals.get("self"), module.Trainer):
                trainer = owner if trainer is None else trainer
                calls.add(frame.f_code.co_name)
                # An evaluation during training has the training's frames above it.
                if frame.f_code.co_name.startswith("get_"):
                    break
    return trainer, calls


def _check_settings(args: Any) -> None:
    wrong = {
        "ignore_data_skip=True": args.ignore_data_skip,
        "dataloader_in_order=False": not getattr(args, "dataloader_in_order", True),
        "split_batches=True": args.accelerator_config.split_batches,
        "dispatch_batches=True": args.accelerator_config.dispatch_batches,
    }
    strategy = getattr(args, "train_sampling_strategy", None)
    if strategy is None:
        raise UsageError("This transformers always shuffles a dataset again. Upgrade transformers.")
    wrong[f"train_sampling_strategy={strategy!r}"] = strategy not in ("random", "sequential")
    if found := [setting for setting, is_set in wrong.items() if is_set]:
        raise UsageError(
            f"With {found[0]}, Trainer's steps would not be the Loader's. Leave that setting out."
        )


def _set_collator(trainer: Any, in_use: bool) -> None:
    """Replace a collator of Trainer's own choice where it would let attention cross documents."""
    stock, collator = sys.modules["transformers.data.data_collator"], trainer.data_collator
    config: Any = getattr(trainer.model, "config", None)
    # transformers has no public way to ask for this.
    known = isinstance(config, sys.modules["transformers"].PreTrainedConfig)
    flash = known and "flash" in str(config._attn_implementation)
    needs_more = flash or getattr(trainer.args, "use_cache", False)
    # Padding adds an attention mask, which hides the documents from every kind of attention.
    replaced = isinstance(collator, stock.DataCollatorWithPadding) or (
        needs_more and collator is stock.default_data_collator
    )
    if replaced and not in_use:
        trainer.data_collator = partial(_collate, collator)
    elif replaced or hasattr(collator, "tokenizer"):
        raise UsageError(
            "Trainer's collator would let attention cross documents, or replace the labels. "
            "Give Trainer `data_collator=corpusops.for_transformers`."
        )
