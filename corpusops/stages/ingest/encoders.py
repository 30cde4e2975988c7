"""One worker's encoders, each made when a source first needs it."""

import logging

from corpusops.formats.ingestion import Ingestion
from corpusops.recipe.source import Reading
from corpusops.store.store import Store
from corpusops.tokenizer.documents import Encoder, TextEncoder
from corpusops.tokenizer.engine import Engine, slowness

log = logging.getLogger("corpusops")


class Encoders:
    """One worker `speaks` for all."""

    def __init__(self, store: Store, tokenizer: bytes, speaks: bool) -> None:
        self._store, self._tokenizer, self._speaks = store, tokenizer, speaks
        self._engines: dict[bool, Engine] = {}
        self._encoders: dict[Reading, Encoder] = {}

    def of(self, ingestion: Ingestion) -> Encoder:
        if ingestion.reading not in self._encoders:
            self._encoders[ingestion.reading] = self._make(ingestion)
        return self._encoders[ingestion.reading]

    def _make(self, ingestion: Ingestion) -> Encoder:
        info, reading = ingestion.tokenizer, ingestion.reading
        if info.chat_template:
            from corpusops.tokenizer.chat.encoder import ChatEncoder

            template = self._store.load(info.chat_template)
            chat = ChatEncoder(self._tokenizer, template, reading)
            self._tell_if_slow(chat.engine, info.name)
            return chat
        parse = reading.special_tokens == "parse"
        if parse not in self._engines:
            self._engines[parse] = Engine(self._tokenizer, parse)
        self._tell_if_slow(self._engines[parse], info.name)
        return TextEncoder(self._engines[parse], info, reading)

    def _tell_if_slow(self, engine: Engine, name: str) -> None:
        if self._speaks and (notice := slowness(engine, name)):
            log.warning("%s", notice)
        self._speaks = False
