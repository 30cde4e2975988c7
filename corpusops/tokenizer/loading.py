"""When gigatoken is worth loading."""

from corpusops.tokenizer.fast import load_fast, may_serve
from corpusops.tokenizer.library import Library, is_old, load_library

TEXT_PER_STORED_BYTE = 3
"""A guess, as most shards are compressed. It decides only whether gigatoken is loaded at once."""
WORTH_LOADING_BYTES = 24 * 2**20
"""tokenizers 1.x has encoded less text than this before gigatoken has made up for its loading."""


def worth_loading(text_bytes: int) -> bool:
    return text_bytes >= WORTH_LOADING_BYTES or (is_old() and text_bytes > 0)


def load_engines(content: bytes, parse: bool, expected: int) -> Library:
    """The library's tokenizer. For `expected` bytes of text, gigatoken may be loaded beside it.

    Both stay in their caches, so workers that are forked later start with them.
    """
    library = load_library(content)
    if worth_loading(expected) and may_serve(content):
        load_fast(content, parse)
    return library
