"""The words of a phrase or an evaluation item, as a stored document would have them."""

from functools import cache

import numpy as np

from corpusops.formats.file import File
from corpusops.store.store import Store
from corpusops.words.kernel import Lexicon, Words
from corpusops.words.spelling import BYTES
from corpusops.words.stored import lexicon_of


class TextReader:
    """A tokenizer may drop accents or not know a character, so the texts then go through it too."""

    def __init__(self, store: Store, tokenizer: File) -> None:
        lexicon = lexicon_of(store, tokenizer)
        self._engine, self._lexicon = None, _bytes_lexicon()
        if not lexicon.spelling.lossless:
            from corpusops.tokenizer.engine import Engine

            self._engine, self._lexicon = Engine(store.load(tokenizer)), lexicon

    def words(self, texts: list[str]) -> Words:
        encoded = [text.encode(errors="replace") for text in texts]
        if self._engine:
            tokens, lengths = self._engine.encode(encoded)
        else:
            tokens = np.frombuffer(b"".join(encoded), np.uint8)
            lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return self._lexicon.words(tokens, np.append(0, lengths.cumsum()))


@cache
def _bytes_lexicon() -> Lexicon:
    return Lexicon(BYTES)
