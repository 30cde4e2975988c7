"""From places in a conversation's text to places among its tokens.

The engines give no offsets, and text that is cut anywhere but at a control token is encoded
differently. So a conversation is encoded whole, and each edge of the loss is measured apart:
the text from the last control token up to the edge is encoded too, and the lengths of its
tokens' spellings are added up. That sum is the same however the tokens merge.
"""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpusops.formats.arrays import Ints
from corpusops.spans import edges_of
from corpusops.tokenizer.chat.marks import ALIAS

Encode = Callable[[Sequence[bytes]], tuple[NDArray[Any], Ints]]

_ALIAS = ALIAS.encode()
_AT_ONCE = 2048
"""Texts that are measured together. One conversation can have any number of edges."""
_CONTEXT = 64
"""Bytes kept before an edge, to measure the next one from where no control token lies between."""


class LossEdges:
    """The edges of the loss in one batch of conversations."""

    def __init__(self) -> None:
        self._conversations = 0
        self.controls = 0
        """How many control tokens the conversations hold."""
        self._texts = {b"": 0}
        """What is to be measured. Most edges follow the same few headers."""
        self._rows = array("q")
        """Of each edge: conversation, control token (or -1), the text up to it, and its context."""

    def add(self, parts: list[tuple[bytes, int]]) -> None:
        """One conversation's aliased parts, each with its count of control tokens."""
        texts = self._texts
        control, before = -1, b""
        for part, controls in parts[:-1]:
            if controls:
                self.controls += controls
                control, before = self.controls - 1, b""
                part = part[part.rindex(_ALIAS, 0, part.rindex(_ALIAS)) :]
            elif len(before) > _CONTEXT:
                before = before[-_CONTEXT:].decode(errors="ignore").encode()
            text = before + part
            own = texts.setdefault(text, len(texts))
            context = texts.setdefault(before, len(texts)) if before else 0
            self._rows.fromlist([self._conversations, control, own, context])
            before = text
        self.controls += parts[-1][1]
        self._conversations += 1

    def mask(
        self, encode: Encode, widths: NDArray[Any], ids: NDArray[Any], lengths: Ints, controls: Ints
    ) -> NDArray[np.bool_]:
        """True for each token that overlaps the loss. `controls` are their places in `ids`."""
        conversation, control, text, context = np.asarray(self._rows).reshape(-1, 4).T
        texts = list(self._texts)
        batches = (encode(texts[at : at + _AT_ONCE]) for at in range(0, len(texts), _AT_ONCE))
        sizes = np.concatenate(
            [np.diff(edges_of(widths[some])[edges_of(counts)]) for some, counts in batches]
        )
        # Edges that share a control token are each measured from the one before.
        steps = edges_of(sizes[text] - sizes[context])
        fresh = (np.diff(conversation, prepend=-1) != 0) | (np.diff(control, prepend=-1) != 0)
        first = np.maximum.accumulate(np.where(fresh, np.arange(len(fresh)), 0))
        # In place, since fresh memory for each token costs more than the sum.
        bounds, offsets = edges_of(lengths), np.zeros(len(ids) + 1, np.int64)
        offsets[1:] = widths[ids]
        offsets.cumsum(out=offsets)
        origins = np.where(control < 0, bounds[conversation], np.append(controls, 0)[control])
        edges = offsets[origins] + steps[1:] - steps[first]
        places = np.empty(len(edges), np.int64)
        places[0::2] = np.searchsorted(offsets, edges[0::2], "right") - 1
        places[1::2] = np.searchsorted(offsets, edges[1::2], "left")
        places = np.maximum.accumulate(np.minimum(places, bounds[conversation + 1]))
        runs = np.diff(places, prepend=0, append=len(ids))
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs)
