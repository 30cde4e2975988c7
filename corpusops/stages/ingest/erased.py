"""Leaving out the records that `erase` has taken down, although the shards still have them."""

import time
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from corpusops.errors import DatasetError
from corpusops.formats.erasure import Hashes, record_hashes
from corpusops.formats.ingestion import Ingestion
from corpusops.formats.publication import Shard
from corpusops.inputs.readers.interface import Texts
from corpusops.recipe.source import Reading
from corpusops.store.erasures import read_ledger
from corpusops.store.store import Store
from corpusops.tokenizer.documents import Encoded, Encoder

Chosen = NDArray[np.bool_]
_TRUSTED_SECONDS = 60


class Erased:
    """One worker's view of the output's ledger."""

    def __init__(self, store: Store) -> None:
        self._store, self._ledger, self._read_at = store, read_ledger(store), time.time()
        self._hashes = np.array(sorted(self._ledger.hashes), np.uint64)
        self._renderer = cache(self._chat_encoder)

    def before_edit(self, shard: Shard, ingestion: Ingestion, parsed: Texts, table: Any) -> Chosen:
        """The records that are known by their place, or by a text that they no longer get."""
        if not len(self._hashes):
            return np.zeros(len(parsed.offsets), np.bool_)
        reading, own = ingestion.reading, ingestion.tokenizer
        found = self._has(record_hashes(shard, parsed.offsets))
        if reading.edit:
            texts = ((text or "").encode() for text in parsed.texts)
            found |= self._has(np.fromiter(map(xxh3_64_intdigest, texts), np.uint64))
        for at, earlier in enumerate(self._ledger.chat_tokenizers if reading.chat else []):
            if earlier.files != own.files:
                encoded = self._renderer(at, reading).encode(parsed, table, {})
                found[encoded.kept] |= self._among(encoded)
        return found

    def without(self, encoded: Encoded, known: Chosen) -> Encoded:
        """Less the records that are `known`, and those whose text was erased."""
        if not len(self._hashes) or not (gone := known[encoded.kept] | self._among(encoded)).any():
            return encoded
        kept, tokens = encoded.kept.copy(), np.repeat(~gone, encoded.lengths)
        kept[encoded.kept] = ~gone
        return encoded._replace(
            kept=kept,
            tokens=encoded.tokens[tokens],
            lengths=encoded.lengths[~gone],
            hashes=encoded.hashes[~gone],
            mask=None if encoded.mask is None else encoded.mask[tokens],
            by_prompt=None if encoded.by_prompt is None else encoded.by_prompt[~gone],
            erased=int(gone.sum()),
        )

    def confirm(self) -> None:
        """Before anything is stored. `erase` takes a worker that was long silent for dead."""
        if abs(time.time() - self._read_at) > _TRUSTED_SECONDS:
            if read_ledger(self._store).hashes != self._ledger.hashes:
                raise DatasetError("Documents were erased while this run stood still. Build again.")
            self._read_at = time.time()

    def _among(self, encoded: Encoded) -> Chosen:
        found = self._has(encoded.hashes)
        return found if encoded.by_prompt is None else found | self._has(encoded.by_prompt)

    def _has(self, hashes: Hashes) -> Chosen:
        return np.asarray(
            self._hashes.take(self._hashes.searchsorted(hashes), mode="clip") == hashes
        )

    def _chat_encoder(self, number: int, reading: Reading) -> Encoder:
        from corpusops.tokenizer.chat.encoder import ChatEncoder

        tokenizer, template = map(self._store.load, self._ledger.chat_tokenizers[number].files)
        return ChatEncoder(tokenizer, template, replace(reading, loss="all"))
