"""Where groups of tokens begin in a row, for models that pool over them."""

import os
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.errors import UsageError
from corpusops.reader.index.tokens import Tokens
from corpusops.reader.index.version_reader import VersionReader
from corpusops.tokenizer.sections import added_tokens, sections, vocabulary

Marks = NDArray[np.bool_]
Codes = NDArray[np.uint32]

LONGEST_WORD = 512
"""A longer word is not segmented, so that no mark depends on tokens further away than this."""
_SPACE = ord(" ")


class Rule(NamedTuple):
    mark: Callable[[Tokens, int], Marks]
    """The marks of a stretch of a row, given where in the row it starts."""
    margin: int = 0
    """Marks this near an end of the stretch hold only if the row ends there too."""


def rule_named(name: str, data: VersionReader) -> Rule:
    if match := re.fullmatch(r"fixed:([1-9]\d{0,17})", str(name)):
        return Rule(partial(_fixed, int(match[1])))
    if name == "whitespace":
        return Rule(partial(_whitespace, _characters(name, data)))
    if str(name).startswith("unigram:"):
        path = os.path.abspath(os.path.expanduser(name.removeprefix("unigram:")))
        _segmenter(path)
        return Rule(partial(_unigram, _characters(name, data), path), LONGEST_WORD + 2)
    raise UsageError(
        f"There are no boundaries {name!r}. Choose 'fixed:4' or another length, 'whitespace', or "
        "'unigram:' and the path of a SentencePiece model."
    )


def _fixed(length: int, tokens: Tokens, start: int) -> Marks:
    marks = np.zeros(len(tokens), np.bool_)
    marks[-start % length :: length] = True
    return marks


def _whitespace(codes: Codes, tokens: Tokens, start: int) -> Marks:
    return np.asarray(codes[tokens] == _SPACE)


def _unigram(codes: Codes, path: str, tokens: Tokens, start: int) -> Marks:
    """Each word's pieces, counted from the space before it. Its last piece takes up the slack."""
    text = codes[tokens].tobytes().decode("utf-32-le")
    first, *rest = map(_segmenter(path), text.split(" "))
    # A word's marks start at its space. The first word has none, and counts from its own start.
    marks = np.frombuffer(b"".join([first[:-1], *rest]), np.bool_).copy()
    marks[0] = text[0] == " "
    return marks


@lru_cache(4)
def _load(path: str, modified: int) -> Callable[[str], bytes]:
    try:
        from sentencepiece import SentencePieceProcessor
    except ImportError:
        raise UsageError("unigram boundaries need: pip install sentencepiece") from None
    model = SentencePieceProcessor(model_file=path)

    @lru_cache(2**16)
    def marks_of(word: str) -> bytes:
        marks = bytearray(b"\x01" + bytes(len(word)))
        if len(word) <= LONGEST_WORD:
            for _, stop in model.encode(word, out_type="offset_mapping")["offsets"]:
                marks[stop] = stop < len(word)
        marks[0] = True
        return bytes(marks)

    return marks_of


def _segmenter(path: str) -> Callable[[str], bytes]:
    try:
        return _load(path, os.stat(path).st_mtime_ns)
    except (OSError, RuntimeError) as error:
        raise UsageError(f"Cannot read {path} as a SentencePiece model: {error}") from None


def _characters(name: str, data: VersionReader) -> Codes:
    """Each id's character, out of the tokenizer's file. A special token counts as U+FFFD."""
    info = data.manifest.tokenizer
    parts = sections(data.store.load(info.file))
    special = {one["id"] for one in added_tokens(parts)}
    plain = {token: at for token, at in vocabulary(parts).items() if at not in special}
    if " " not in plain or any(len(token) != 1 for token in plain):
        raise UsageError(
            f"{name} boundaries need one token for each character, the space among them, which "
            f"{info.name} does not give. `corpusops vocab` makes such a tokenizer; 'fixed:4' "
            "works with any."
        )
    codes = np.full(info.vocab_size, 0xFFFD, "<u4")
    codes[list(plain.values())] = list(map(ord, plain))
    return codes
