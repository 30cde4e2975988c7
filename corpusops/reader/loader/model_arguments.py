"""`corpusops.for_transformers`: a batch as the arguments that keep attention inside documents."""

from collections.abc import Mapping, Sequence
from typing import Any

from corpusops.errors import UsageError
from corpusops.reader.loader.collation import IGNORED

KEYS = ("input_ids", "labels", "position_ids")


def for_transformers(batch: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The arguments for `model(**arguments)`, as tensors on the batch's device.

    Under sdpa, eager and flash attention, a token then sees only its own document. Each document's
    first token loses its label, as it would be predicted from the document before.
    It also takes a list of rows, and so can be a collator. The batch is not changed.
    """
    import torch

    rows: Sequence[Any] = batch if isinstance(batch, list | tuple) else [batch]
    if not rows or not all(isinstance(one, Mapping) and set(KEYS) <= set(one) for one in rows):
        raise UsageError(f"`for_transformers` takes a Loader's batch, which has {', '.join(KEYS)}.")
    ids, labels, positions = (
        torch.vstack([torch.as_tensor(one[key]) for one in rows]) for key in KEYS
    )
    # A row's padding becomes one sequence, not as many as it has tokens.
    blank = (positions == 0) & (labels == IGNORED)
    padding = blank.flip(1).cumprod(1).flip(1)
    positions = torch.where(padding > 0, padding.cumsum(1) - 1, positions)
    first = positions == 0
    edges = torch.cat([first.flatten(), first.new_ones(1)]).nonzero().flatten().int()
    longest = int(edges.diff().max())
    return {
        "input_ids": ids,
        "labels": labels.masked_fill(first, IGNORED),
        # sdpa and eager find the documents in these, but only with no cache and no attention mask.
        "position_ids": positions,
        "use_cache": False,
        # Flash attention finds them there only in a batch of one row.
        "cu_seq_lens_q": edges,
        "cu_seq_lens_k": edges,
        "max_length_q": longest,
        "max_length_k": longest,
    }
