"""The tokenizers library, 0.2x or 1.x, which defines the right ids. It is imported on first use."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.integer]

_OLD_BATCH_CHARACTERS = 2**18
"""0.2x holds some hundred bytes for each token of a batch."""


class Unencodable(Exception):
    """The library refused a text. The one argument is its reason."""


def library_version() -> str:
    import tokenizers

    return tokenizers.__version__


def is_old() -> bool:
    """Whether it is the 0.2x that transformers needs, which encodes many times slower than 1.x."""
    return library_version().startswith("0.")


def id_dtype(size: int) -> np.dtype[np.unsignedinteger]:
    """For the ids below `size`."""
    return np.dtype("<u2" if size <= 2**16 else "<u4")


class Library:
    """One tokenizer.json. Padding and truncation that are saved in it are ignored.

    It is compiled on first use, which raises ValueError for a file that the library refuses.
    """

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._parsed = _parsed(content, parse=False)

    @cached_property
    def _tokenizer(self) -> Any:
        return self._parsed if is_old() else self._parsed.compile()

    @cached_property
    def added(self) -> dict[int, Any]:
        """The library's `AddedToken` for each id."""
        own = self._tokenizer
        return dict(
            sorted((own.get_added_tokens_decoder() if is_old() else own.added_tokens).items())
        )

    @cached_property
    def widths(self) -> NDArray[np.int32]:
        """For each id, how many characters its token is written with. Added tokens included."""
        vocab = self._tokenizer.get_vocab()
        ids = np.fromiter(vocab.values(), np.int64, len(vocab))
        widths = np.zeros(ids.max(initial=0) + 1, np.int32)
        widths[ids] = np.fromiter(map(len, vocab), np.int32, len(vocab))
        return widths

    @property
    def size(self) -> int:
        """The largest id plus one."""
        return len(self.widths)

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger]:
        return id_dtype(self.size)

    def token_to_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.token_to_id(token)
        return found

    def id_to_token(self, number: int) -> str | None:
        found: str | None = self._tokenizer.id_to_token(number)
        return found

    def decode(self, ids: Sequence[int] | NDArray[Any]) -> str:
        """Special tokens included."""
        return str(self._tokenizer.decode(np.asarray(ids).tolist(), skip_special_tokens=False))

    def encode(self, texts: Sequence[str], parse: bool = False, framed: bool = False) -> list[Ids]:
        """Each text's ids.

        A special token that a text spells is ordinary text, unless `parse`. The tokens that the
        post-processor puts around a text are left out, unless `framed`.
        """
        try:
            if is_old():
                return self._encode_old(texts, parse, framed)
            encodings = self._tokenizer.encode_batch(
                texts, add_special_tokens=framed, encode_special_tokens=not parse
            )
        except Exception as error:
            # 0.2x raises nothing more exact.
            if type(error) not in (Exception, ValueError):
                raise
            raise Unencodable(str(error)) from error
        # These are int64 copies. Each is narrowed at once, while it is in the CPU's cache.
        dtype = self.dtype
        return [np.from_dlpack(one.ids_dlpack).astype(dtype) for one in encodings]

    def _encode_old(self, texts: Sequence[str], parse: bool, framed: bool) -> list[Ids]:
        tokenizer, dtype = self._parsing if parse else self._tokenizer, self.dtype
        batches = np.cumsum(list(map(len, texts))) // _OLD_BATCH_CHARACTERS
        cuts = (np.flatnonzero(np.diff(batches)) + 1).tolist()
        return [
            np.array(one.ids, dtype)
            for start, stop in zip([0, *cuts], [*cuts, len(texts)], strict=True)
            for one in tokenizer.encode_batch_fast(texts[start:stop], add_special_tokens=framed)
        ]

    @cached_property
    def _parsing(self) -> Any:
        """In 0.2x this is a setting of the tokenizer, which threads may be sharing."""
        return _parsed(self._content, parse=True)


@lru_cache(maxsize=2)
def load_library(content: bytes) -> Library:
    """Raises ValueError too. Cached, so that workers forked after planning start with it loaded."""
    return Library(content)


def _parsed(content: bytes, parse: bool) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer: Any = Tokenizer.from_str(content.decode("utf-8-sig"))
    except Exception as error:
        raise ValueError(str(error)) from error
    if not is_old():
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer
    if getattr(tokenizer.model, "dropout", None):
        raise ValueError("it has BPE dropout, which gives a text other ids each time")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = not parse
    return tokenizer


@contextmanager
def one_thread() -> Iterator[None]:
    """Workers must not compete for cores, and a pool of threads does not survive a fork."""
    import tokenizers

    if not is_old():
        threads = tokenizers.get_max_threads()
        tokenizers.set_max_threads(1)
        try:
            yield
        finally:
            tokenizers.set_max_threads(threads)
        return
    setting = os.environ.get("TOKENIZERS_PARALLELISM")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    try:
        yield
    finally:
        os.environ.pop("TOKENIZERS_PARALLELISM", None)
        if setting is not None:
            os.environ["TOKENIZERS_PARALLELISM"] = setting
