"""Turning a chunk's conversations into token ids and a loss mask."""

import pickle
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from corpusops.errors import RecipeError
from corpusops.inputs.readers.interface import Rejected, Texts
from corpusops.limits import limited
from corpusops.recipe.source import Reading
from corpusops.tokenizer.chat.controls import Controls
from corpusops.tokenizer.chat.masks import LossEdges
from corpusops.tokenizer.chat.messages import (
    Message,
    as_tools,
    chat_fields,
    from_turns,
    pair_reader,
    without_nulls,
)
from corpusops.tokenizer.chat.stored import ChatTemplate
from corpusops.tokenizer.chat.template import Template
from corpusops.tokenizer.documents import Encoded
from corpusops.tokenizer.engine import Engine
from corpusops.tokenizer.library import load_library

TOO_DEEP = "nested too deeply for a chat template"
_LABEL = "The chat template"


class ChatEncoder:
    """One worker's encoder for one source."""

    def __init__(self, tokenizer: bytes, template: bytes, reading: Reading) -> None:
        stored = msgspec.json.decode(template, type=ChatTemplate)
        self._fields = chat_fields(reading)
        self._messages_of: Callable[..., list[Message]] = from_turns
        if reading.prompt and reading.response:
            self._messages_of = pair_reader(reading.prompt, reading.response)
        self._masked = reading.loss == "assistant"
        self._template = template
        sample = limited(_LABEL, _plain_sample, template, self._masked)
        plain = load_library(tokenizer)
        self._controls = Controls(tokenizer, stored.tokens.values(), sample)
        self.engine = Engine(self._controls.content)
        vocab = load_library(self._controls.content).vocab()
        self._first_alias = plain.size
        self._widths = np.zeros(max(vocab.values()) + 1, np.int64)
        self._widths[list(vocab.values())] = list(map(len, vocab))
        self._real_ids = np.arange(len(self._widths)).astype(plain.dtype)
        self._real_ids[[vocab[one] for one in self._controls.ids]] = [*self._controls.ids.values()]

    def encode(self, parsed: Texts, table: bool) -> Encoded:
        """`table` says that the records are a table's rows, where a null is a key left out."""
        kept = np.zeros(len(parsed.offsets), np.bool_)
        conversations, reasons = {}, {}
        columns = (parsed.columns[field] for field in self._fields)
        for place, values in enumerate(zip(*columns, strict=True)):
            if place in parsed.reasons:
                continue
            try:
                conversations[place] = self._pickled(
                    *(without_nulls(list(values)) if table else values)
                )
            except (Rejected, RecursionError) as error:
                reasons[place] = _reason_of(error)
        rendered, refused = limited(_LABEL, _render, self._template, self._masked, conversations)
        reasons |= refused
        kept[list(rendered)] = True
        texts, edges = [], LossEdges()
        for pieces in rendered.values():
            parts = list(map(self._controls.aliased, pieces))
            texts.append(b"".join([text for text, _ in parts]))
            edges.add(parts)
        ids, lengths = self.engine.encode(texts)
        controls = np.flatnonzero(ids >= self._first_alias)
        if len(controls) != edges.controls:
            raise RecipeError(
                "The tokenizer does not read each control token of the chat template as one "
                "token. One of its added tokens may end in `~`, which chat cannot be built with."
            )
        mask = None
        if self._masked and texts:
            mask = edges.mask(self.engine.encode, self._widths, ids, lengths, controls)
        hashes = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
        return Encoded(
            kept, self._real_ids.take(ids), lengths, hashes, mask, dict(sorted(reasons.items()))
        )

    def _pickled(self, *values: Any) -> bytes:
        """One by one, so that a conversation that is too deep to pickle is rejected alone."""
        conversation = self._messages_of(*values[:-1]), as_tools(values[-1])
        return pickle.dumps(self._controls.escaped(conversation))


@lru_cache(maxsize=4)
def _templates(template: bytes, masked: bool) -> tuple[Template, Template]:
    """For conversations without tools, and for those with."""
    stored = msgspec.json.decode(template, type=ChatTemplate)
    plain = Template(stored.source, stored, masked)
    return plain, Template(stored.tool_use, stored, masked) if stored.tool_use else plain


def _plain_sample(template: bytes, masked: bool) -> str:
    return _templates(template, masked)[0].plain_sample()


def _render(
    template: bytes, masked: bool, conversations: dict[int, bytes]
) -> tuple[dict[int, list[str]], dict[int, str]]:
    """By place, each conversation's pieces of text, or else why it is rejected."""
    plain, tool_use = _templates(template, masked)
    rendered, reasons = {}, {}
    for place, pickled in conversations.items():
        try:
            messages, tools = pickle.loads(pickled)
            rendered[place] = (tool_use if tools else plain).parts(messages, tools)
        except (Rejected, RecursionError) as error:
            reasons[place] = _reason_of(error)
    return rendered, reasons


def _reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, Rejected) else TOO_DEEP
