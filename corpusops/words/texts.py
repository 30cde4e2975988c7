"""The words of a phrase or an evaluation item, as a stored document would have them."""

import threading
import unicodedata
from functools import cache

import numpy as np

from corpusops.errors import InputError
from corpusops.formats.arrays import Ints
from corpusops.formats.file import File
from corpusops.store.store import Store
from corpusops.words.kernel import Lexicon, Tokens, Words
from corpusops.words.spelling import BYTES
from corpusops.words.stored import lexicon_of


class TextReader:
    """A tokenizer may drop accents or not know a character, so the texts then go through it too.

    Threads may share it.
    """

    def __init__(self, store: Store, tokenizer: File) -> None:
        lexicon = lexicon_of(store, tokenizer)
        self._engine, self._lexicon = None, _bytes_lexicon()
        self._encoding = threading.Lock()
        self._composes = lexicon.spelling.lossless and lexicon.spelling.composes
        if not lexicon.spelling.lossless:
            from corpusops.tokenizer.engine import Engine

            self._engine, self._lexicon = Engine(store.load(tokenizer)), lexicon

    def words(self, texts: list[bytes]) -> Words:
        """Of texts in UTF-8."""
        if self._composes:
            texts = [unicodedata.normalize("NFC", text.decode()).encode() for text in texts]
        tokens, lengths = self._tokens(texts)
        return self._lexicon.words(tokens, np.append(0, lengths.cumsum()))

    def _tokens(self, texts: list[bytes]) -> tuple[Tokens, Ints]:
        if not self._engine:
            lengths = np.fromiter(map(len, texts), np.int64, len(texts))
            return np.frombuffer(b"".join(texts), np.uint8), lengths
        from corpusops.tokenizer.engine import Mismatch
        from corpusops.tokenizer.library import Unencodable

        try:
            with self._encoding:
                return self._engine.encode(texts)
        except Mismatch:
            # From here on, the engine leaves gigatoken out.
            return self._tokens(texts)
        except Unencodable as error:
            raise InputError(
                f"The dataset's tokenizer cannot encode the phrase or evaluation item: {error}. "
                "Take out the characters that it does not know."
            ) from error


@cache
def _bytes_lexicon() -> Lexicon:
    return Lexicon(BYTES)
