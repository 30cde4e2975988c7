"""Turning a chunk's conversations into token ids and a loss mask."""

import pickle
import re
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from corpusops.errors import RecipeError
from corpusops.formats.arrays import Array, Ints
from corpusops.inputs.readers.interface import Rejected, Texts
from corpusops.limits import limited
from corpusops.recipe.source import Reading
from corpusops.tokenizer.chat import records
from corpusops.tokenizer.chat.controls import Controls, aliased
from corpusops.tokenizer.chat.masks import LossEdges
from corpusops.tokenizer.chat.stored import ChatTemplate
from corpusops.tokenizer.chat.template import Template
from corpusops.tokenizer.documents import Encoded, Known
from corpusops.tokenizer.engine import Engine
from corpusops.tokenizer.library import load_library

TOO_DEEP = "nested too deeply for a chat template"
_LABEL = "The chat template"
_TEXT_BITS = np.uint64(2**24 - 1)
"""Too low to decide a split. They tell a prompt's answers apart, so a sample draws each alone."""


class ChatEncoder:
    """One worker's encoder for one source."""

    def __init__(self, tokenizer: bytes, template: bytes, reading: Reading) -> None:
        stored = msgspec.json.decode(template, type=ChatTemplate)
        self._reading, self._template = reading, template
        self._masked = reading.loss == "assistant"
        sample = limited(_LABEL, _plain_sample, template, self._masked)
        plain = load_library(tokenizer)
        self._controls = Controls(tokenizer, stored.tokens.values(), sample)
        self.engine = Engine(self._controls.content)
        library = load_library(self._controls.content)
        self._first_alias, self._widths = plain.size, library.widths
        self._real_ids = np.arange(len(self._widths)).astype(plain.dtype)
        aliases: Any = list(map(library.token_to_id, self._controls.ids))
        reals = list(self._controls.ids.values())
        self._aliased_ids = np.arange(len(self._widths))
        self._real_ids[aliases], self._aliased_ids[reals] = reals, aliases

    def encode(self, parsed: Texts, table: Any, known: Known) -> Encoded:
        kept = np.zeros(len(parsed.offsets), np.bool_)
        prompts = np.zeros(len(kept), np.uint64)
        conversations, reasons = {}, {}
        columns = {field: parsed.columns[field] for field in records.chat_fields(self._reading)}
        columns = {field: own for field, own in columns.items() if own.count(None) < len(own)}
        json_paths = () if table is None else records.json_paths(table.schema)
        for place in range(len(kept)):
            if place in parsed.reasons:
                continue
            try:
                record = {key: own[place] for key, own in columns.items()}
                record = record if table is None else records.without_nulls(record, json_paths)
                conversation = records.conversation_of(self._reading, record)
                # One by one, so that a conversation that is too deep to pickle is rejected alone.
                conversations[place] = self._controls.pickled(conversation)
                prompts[place] = records.prompt_hash(conversation[0])
            except (Rejected, RecursionError) as error:
                reasons[place] = _reason_of(error)
        given = self._template, self._masked, self._controls.written, conversations
        rendered, edges, refused = limited(_LABEL, _render, *given)
        reasons |= refused
        kept[list(rendered)] = True
        texts = list(rendered.values())
        hashes = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
        stored = self._stored(hashes.tolist(), known, edges.controls)
        ids, lengths = stored or self.engine.encode(texts)
        controls = np.flatnonzero(ids >= self._first_alias)
        if len(controls) != edges.controls:
            raise RecipeError(
                "The tokenizer does not read each control token of the chat template as one "
                "token. One of its added tokens may end in `~`, which chat cannot be built with."
            )
        mask = None
        if self._masked and texts:
            mask = edges.mask(self.engine.encode, self._widths, ids, lengths, controls)
        tokens, reasons = ids.astype(self._real_ids.dtype), dict(sorted(reasons.items()))
        tokens[controls] = self._real_ids[ids[controls]]
        by_prompt = prompts[kept] & ~_TEXT_BITS | hashes & _TEXT_BITS
        return Encoded(kept, tokens, lengths, hashes, mask, reasons, by_prompt)

    def _stored(self, hashes: list[int], known: Known, controls: int) -> tuple[Array, Ints] | None:
        """What the engine would give, if all these texts were tokenized before."""
        if not (hashes and all(one in known for one in hashes)):
            return None
        ids = self._aliased_ids[np.concatenate([known[one] for one in hashes])]
        # A message too can give a control token's id: that of the unknown token.
        if np.count_nonzero(ids >= self._first_alias) != controls:
            return None
        return ids, np.array([len(known[one]) for one in hashes], np.int64)


@lru_cache(maxsize=4)
def _templates(template: bytes, masked: bool) -> tuple[Template, Template]:
    """For conversations without tools, and for those with."""
    stored = msgspec.json.decode(template, type=ChatTemplate)
    plain = Template(stored.source, stored, masked)
    return plain, Template(stored.tool_use, stored, masked) if stored.tool_use else plain


def _plain_sample(template: bytes, masked: bool) -> str:
    return _templates(template, masked)[0].plain_sample()


def _render(
    template: bytes, masked: bool, written: re.Pattern[str], conversations: dict[int, bytes]
) -> tuple[dict[int, bytes], LossEdges, dict[int, str]]:
    """By place, each conversation's text, or else why it is rejected."""
    plain, tool_use = _templates(template, masked)
    rendered, edges, reasons = {}, LossEdges(), {}
    for place, pickled in conversations.items():
        try:
            messages, tools, options = pickle.loads(pickled)
            parts = (tool_use if tools else plain).parts(messages, tools, **options)
        except (Rejected, RecursionError) as error:
            reasons[place] = _reason_of(error)
            continue
        edges.add(pieces := [aliased(written, one) for one in parts])
        rendered[place] = b"".join([text for text, _ in pieces])
    return rendered, edges, reasons


def _reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, Rejected) else TOO_DEEP
