"""`corpusops.for_transformers`: a batch as the arguments that keep attention inside documents."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, get_args
from weakref import WeakKeyDictionary

from corpusops.errors import UsageError
from corpusops.reader.loader.collation import IGNORED
from corpusops.reader.loader.probe import probe

KEYS = ("input_ids", "labels", "position_ids")

Layout = Literal["apart", "one_per_row", "may_cross", "flat"]
"""`flat` is the whole batch in one row, in which hybrid models' GPU kernels can find documents."""
_PROBED: WeakKeyDictionary[Any, tuple[Layout, str | None]] = WeakKeyDictionary()


def for_transformers(batch: Any, model: Any = None, documents: Layout = "apart") -> dict[str, Any]:
    """The arguments for `model(**arguments)`, as tensors on the batch's device.

    They keep each token to its own document, and a `model` that does not heed them is refused.
    Each document's first token loses its label, as it would be predicted from the document before.
    It also takes a list of rows, and so can be a collator. The batch is not changed.
    """
    import torch

    if documents not in get_args(Layout):
        raise UsageError(f"`documents` may be 'one_per_row' or 'may_cross', not {documents!r}.")
    rows: Sequence[Any] = batch if isinstance(batch, list | tuple) else [batch]
    if not rows or not all(isinstance(one, Mapping) and set(KEYS) <= set(one) for one in rows):
        raise UsageError(f"`for_transformers` takes a Loader's batch, which has {', '.join(KEYS)}.")
    ids, labels, positions = (
        torch.vstack([torch.as_tensor(one[key]) for one in rows]) for key in KEYS
    )
    # A row's padding becomes one sequence, not as many as it has tokens.
    first = ~positions.bool()
    padding = torch.zeros_like(first)
    if (first[:, -1] & (labels[:, -1] == IGNORED)).any():
        padding = (first & (labels == IGNORED)).flip(1).cumprod(1).flip(1)
        positions = torch.where(padding > 0, padding.cumsum(1) - 1, positions)
        first = positions == 0
    edges = torch.cat([first.flatten(), first.new_ones(1)]).nonzero().flatten().int()
    longest = int(edges.diff().max())
    labels.view(-1)[edges[:-1]] = IGNORED
    layout = getattr(rows[0], "layout", documents) if documents == "apart" else documents
    if model is not None and layout in ("apart", "flat"):
        if model not in _PROBED:
            fault = probe(model, for_transformers, ids.shape[1])
            flat = partial(for_transformers, documents="flat")
            helps = fault and not probe(model, flat, ids.shape[1])
            _PROBED[model] = ("flat", None) if helps else ("apart", fault)
        layout, fault = _PROBED[model]
        if fault and (labels[first.cumsum(1) > 1] != IGNORED).any():
            raise UsageError(fault)
        layout = "may_cross" if fault else layout
    if layout == "one_per_row":
        kept = (padding.take(edges[:-1].long()) == 0) | (edges[:-1] == 0)  # Never no row at all.
        starts, lengths = edges[:-1][kept, None], edges.diff()[kept, None]
        positions = torch.arange(int(lengths.max()), device=ids.device).repeat(len(starts), 1)
        at = starts + positions.minimum(lengths - 1)
        ids, labels = ids.take(at), labels.take(at).masked_fill(positions >= lengths, IGNORED)
    found: dict[str, Any] = {"input_ids": ids, "labels": labels, "position_ids": positions}
    if layout == "flat":
        found = {key: values.reshape(1, -1) for key, values in found.items()}
        found["seq_idx"] = first.reshape(1, -1).cumsum(1).int() - 1
    if layout in ("apart", "flat"):
        # Flash attention finds the documents in `position_ids` only in a batch of one row.
        found |= {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges}
        found |= {"max_length_q": longest, "max_length_k": longest}
    # sdpa and eager find them there only with no cache and no attention mask.
    return found | {"use_cache": False}
