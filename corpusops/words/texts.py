"""The words of a phrase or an evaluation item, as a stored document would have them."""

import threading

from corpusops.errors import InputError
from corpusops.formats.file import File
from corpusops.spans import edges_of
from corpusops.store.store import Store
from corpusops.tokenizer.engine import Engine, Mismatch
from corpusops.tokenizer.library import Unencodable, one_thread
from corpusops.words.kernel import Lexicon, Words
from corpusops.words.stored import lexicon_of


class TextReader:
    """A tokenizer may drop accents or not know a character, so the texts go through it too.

    Threads may share it.
    """

    def __init__(self, store: Store, tokenizer: File) -> None:
        self._engine, self._lexicon = Engine(store.load(tokenizer)), lexicon_of(store, tokenizer)
        self._encoding = threading.Lock()

    def words(self, texts: list[bytes], symbols: bool = False) -> Words:
        """Of texts in UTF-8."""
        try:
            with self._encoding, one_thread():
                tokens, lengths = self._engine.encode(texts)
        except Mismatch:
            # From here on, the engine leaves gigatoken out.
            return self.words(texts, symbols)
        except Unencodable as error:
            raise InputError(
                f"The dataset's tokenizer cannot encode the phrase or evaluation item: {error}. "
                "Take out the characters that it does not know."
            ) from error
        lexicon = Lexicon(self._lexicon.spelling, symbols) if symbols else self._lexicon
        return lexicon.words(tokens, edges_of(lengths))
