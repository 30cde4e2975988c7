"""From blocks to the arrays that a model takes."""

from collections.abc import Iterator

import numpy as np

from corpusops.formats.arrays import Ints
from corpusops.reader.blocks import BlockBatch
from corpusops.spans import edges_of, spread

TrainingBatch = dict[str, Ints]

IGNORED = -100
"""The label of padding and of tokens that carry no loss. torch's cross_entropy leaves it out."""


def collate(blocks: BlockBatch, sizes: Ints, width: int, pad: int) -> Iterator[TrainingBatch]:
    """A batch for each row of `sizes`, made only when it is asked for."""
    assert blocks.lengths is not None
    starts = edges_of(blocks.lengths)
    edges = edges_of(sizes.sum(axis=1))
    firsts, places = starts.searchsorted(edges), np.arange(width, dtype=np.int32)
    for step, own in enumerate(sizes):
        tokens = blocks.tokens[edges[step] : edges[step + 1]]
        lengths = blocks.lengths[firsts[step] : firsts[step + 1]]
        # Three separate arrays make malloc hand memory back and fault it in again for each batch.
        batch = np.empty((3, len(own), width), np.int64)
        ids, labels, positions = batch
        if len(tokens) == ids.size:
            batch[:2] = tokens.reshape(ids.shape)
            heads = (edges_of(lengths)[:-1] % width).astype(np.int32).repeat(lengths)
            np.subtract(places, heads.reshape(ids.shape), out=positions)
        else:
            filled = places < own[:, None]
            ids[:], labels[:], positions[:] = pad, IGNORED, 0
            ids[filled] = labels[filled] = tokens
            positions[filled] = spread(np.zeros_like(lengths), lengths)
        if blocks.mask is not None:
            unlearnt = ~blocks.mask[edges[step] : edges[step + 1]]
            labels[places < own[:, None]] = np.where(unlearnt, np.int64(IGNORED), tokens)
        yield {"input_ids": ids, "labels": labels, "position_ids": positions}
