"""Control tokens: ids where the template writes them, and text where a message spells them."""

import pickle
import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

import msgspec

from corpusops.inputs.readers.interface import Rejected
from corpusops.tokenizer.chat.delimiters import END_THINK, THINK
from corpusops.tokenizer.chat.marks import ALIAS, ESCAPE, STEM
from corpusops.tokenizer.library import load_library
from corpusops.tokenizer.sections import added_tokens, sections, with_sections

RESERVED = f"holds the reserved string {STEM}"
NOT_UNICODE = "holds a lone surrogate"


class Controls:
    """The special tokens, and any other added token that the template puts between turns.

    The engine reads these as text. So each gets an alias, which the engine reads as one token,
    and only those that the template wrote are replaced by their alias.
    """

    def __init__(self, content: bytes, named: Iterable[str], sample: str) -> None:
        """`named` are the tokens that the template has variables for. It wrote `sample`."""
        library = load_library(content)
        flags = {
            one.content: {"lstrip": one.lstrip, "rstrip": one.rstrip}
            for one in library.added.values()
            if one.special or (one.content in sample and one.content not in (THINK, END_THINK))
        }
        flags = {one: {} for one in named} | flags
        known = {one: library.token_to_id(one) for one in flags if one.strip()}
        self.ids = {ALIAS + one + ALIAS: at for one, at in known.items() if at is not None}
        """By alias."""
        tokens = {one for one, at in known.items() if at is not None}
        self.content = _with_aliases(content, {one: flags[one] for one in flags if one in tokens})
        """The tokenizer, with the aliases added."""
        self.written = re.compile(f"({_any_of(tokens)})(?!{ESCAPE})")
        # Datasets hold reasoning between these, and templates look for it there.
        spelled = tokens - {THINK, END_THINK}
        self._starts = re.compile(f"(?={_any_of(spelled)}).")
        as_bytes = (one.encode().decode("latin-1") for one in spelled)
        self._spelled = re.compile(_any_of(as_bytes).encode("latin-1"))

    def pickled(self, value: Any) -> bytes:
        """With every control token in it broken up. A pickle holds each text whole, in UTF-8."""
        whole = pickle.dumps(value)
        if b"~" in whole and STEM.encode() in whole:
            raise Rejected(RESERVED)
        # A surrogate starts with this byte, and so do some letters.
        if b"\xed" in whole:
            try:
                msgspec.json.encode(value, enc_hook=str)
            except UnicodeEncodeError:
                raise Rejected(NOT_UNICODE) from None
        return pickle.dumps(self._broken_up(value)) if self._spelled.search(whole) else whole

    def _broken_up(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._starts.sub(lambda first: first[0] + ESCAPE, value)
        if isinstance(value, dict):
            return {self._broken_up(key): self._broken_up(one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return [self._broken_up(one) for one in value]
        return value


def aliased(written: re.Pattern[str], rendered: str) -> tuple[bytes, int]:
    """Rendered text as the engine takes it, and how many aliases it holds."""
    pieces = written.split(rendered)
    text = ALIAS.join(pieces)
    return (text.replace(ESCAPE, "") if "~" in rendered else text).encode(), len(pieces) // 2


def _with_aliases(content: bytes, flags: dict[str, dict[str, bool]]) -> bytes:
    parts = sections(content)
    added = [
        one | {"special": True} if one["content"] in flags else one for one in added_tokens(parts)
    ]
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    added += [
        {"id": at, "content": ALIAS + token + ALIAS, **plain, **own}
        for at, (token, own) in enumerate(flags.items(), load_library(content).size)
    ]
    return with_sections(parts, added_tokens=added)


def _any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of `words`. It is a tree, since a tokenizer can have thousands."""
    words = sorted(words)
    if len(words) <= 1:
        return re.escape(words[0]) if words else "(?!)"
    branches: list[str] = [
        re.escape(first) + _any_of(word[1:] for word in group)
        for first, group in groupby(filter(None, words), lambda word: word[0])
    ]
    if len(branches) == 1 and words[0]:
        return branches[0]
    return f"(?:{'|'.join(branches)})" + ("" if words[0] else "?")
