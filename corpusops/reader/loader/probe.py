"""Whether a model keeps documents apart, found by running it. A list of names would miss some."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

CHOICES = (
    'Give `trainer_dataset()` or `for_transformers` documents="one_per_row" for one document in '
    'each row, or documents="may_cross" to accept that a document sees those before it.'
)


def probe(model: Any, arguments: Callable[[Any], Any], width: int) -> str | None:
    """What is wrong with `model(**arguments(batch))`, or None if documents stay apart in it."""
    import torch

    size = min(max(width // 2, 2), 144)  # Some layers pool 128 tokens.
    one, other, last = np.random.default_rng(0).integers(1, 8, (3, size))
    ids, positions = np.block([[one, last], [other, last]]), np.tile(np.arange(size), (2, 2))
    device = next(model.parameters()).device
    seen: list[Any] = []

    def later(values: Any) -> Any:
        return values[-1].unflatten(0, (-1, 2, size))[:, 1]

    def watch(_: Any, inputs: tuple[Any, ...]) -> None:
        """In a young model, a leak is lost to rounding on its way to the logits."""
        if inputs and inputs[0].shape[:-1] in (ids.shape, (1, ids.size)):
            seen.append(later(inputs[0])[:, :4].flatten().cpu())

    def run(ids: Any) -> Any:
        given = arguments({"input_ids": ids, "labels": ids, "position_ids": positions})
        seen.clear()
        output = model(**{k: v.to(device) if torch.is_tensor(v) else v for k, v in given.items()})
        values = output.values() if isinstance(output, Mapping) else output
        logits = output if torch.is_tensor(output) else next(v for v in values if np.ndim(v) == 3)
        return torch.cat([later(logits).flatten().cpu(), *seen])

    with ExitStack() as undo, torch.no_grad(), torch.compiler.set_stance("force_eager"):
        for part in model.modules():
            undo.callback(setattr, part, "training", part.training)
            part.training = False  # In eval(), some adapters merge their weights.
            if isinstance(part, torch.nn.Linear):
                undo.enter_context(part.register_forward_pre_hook(watch))
        try:
            # The rows trade first documents, so experts get the same tokens and round alike.
            before, again, after = map(run, (ids, ids, ids[[1, 0]]))
        except Exception as error:
            return f"This model fails on a row of two documents, with {error!r}. {CHOICES}"
    apart = (after - before).abs().max() <= 4 * (again - before).abs().max()
    return None if apart else f"This model reads across the documents in a row. {CHOICES}"
