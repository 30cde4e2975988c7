"""Encoding and decoding with the tokenizers library, which is imported on first use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from corpusops.errors import CorpusOpsError, RecipeError
from corpusops.formats.arrays import Ints, token_dtype
from corpusops.formats.version import TokenizerInfo

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

# Padding and truncation saved in a file would change texts, and `<|endoftext|>` in one is text.
AS_TEXT: dict[str, Any] = {"encode_special_tokens": True, "padding": None, "truncation": None}


def library_version() -> str:
    """The version of tokenizers, which must be one that can build."""
    import tokenizers

    if tokenizers.__version__.startswith("0."):
        raise CorpusOpsError(
            f"Tokenizing needs tokenizers 1.x, and {tokenizers.__version__} is installed. "
            "Run: pip install --upgrade 'tokenizers>=1'"
        )
    return tokenizers.__version__


@lru_cache(maxsize=1)
def compile_tokenizer(content: bytes) -> "CompiledTokenizer":
    """Cached, so that workers forked after planning start with it compiled."""
    from tokenizers import Tokenizer

    library_version()
    return Tokenizer.from_str(content.decode("utf-8-sig")).compile()


def decoder(content: bytes) -> Callable[[Sequence[int] | NDArray[Any]], str]:
    """Ids to text, special tokens included. Unlike encoding, this works on tokenizers 0.x too."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_str(content.decode("utf-8-sig"))
    engine = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return lambda ids: str(engine.decode(np.asarray(ids).tolist(), skip_special_tokens=False))


@contextmanager
def one_thread() -> Iterator[None]:
    """A worker is one core's worth of work, so that workers do not compete for cores."""
    import tokenizers

    before = tokenizers.get_max_threads()
    tokenizers.set_max_threads(1)
    try:
        yield
    finally:
        tokenizers.set_max_threads(before)


def encode(
    tokenizer: "CompiledTokenizer", info: TokenizerInfo, texts: list[str]
) -> tuple[NDArray[np.unsignedinteger], Ints]:
    """The ids of one or more texts back to back, each between BOS and EOS, and each one's count."""
    try:
        encodings = tokenizer.encode_batch(texts, add_special_tokens=False, **AS_TEXT)
    except ValueError as error:
        raise RecipeError(f"The tokenizer {info.name} cannot encode a text: {error}") from error
    counts = np.fromiter(map(len, encodings), np.int64, len(encodings))
    lengths = counts + info.special_tokens
    ends = np.cumsum(lengths)
    ids = np.empty(ends[-1], token_dtype(info))
    starts = ends - lengths
    if info.bos is not None:
        ids[starts] = info.bos
        starts += 1
    if info.eos is not None:
        ids[ends - 1] = info.eos
    # The library hands out int64 copies. Each is narrowed at once, while it is in the cache.
    spans = map(slice, starts.tolist(), (starts + counts).tolist())
    for span, encoding in zip(spans, encodings, strict=True):
        ids[span] = np.from_dlpack(encoding.ids_dlpack)
    return ids, lengths
