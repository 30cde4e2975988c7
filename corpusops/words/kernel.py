"""The one loop from tokens to words. Each word comes out as a hash of 64 bits, which is never 0."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpusops.errors import DatasetError
from corpusops.formats.arrays import Ints
from corpusops.words.compiling import compiled
from corpusops.words.letters import Hashes, letters
from corpusops.words.spelling import Spelling

Tokens = NDArray[np.unsignedinteger]

_ROW = np.dtype([(name, np.uint64) for name in ("kind", "scale", "head", "whole", "keeps", "tail")])
"""Most tokens go on with the open word, by `scale` and `head`. They may then end it, and hold one
`whole` word. The word that is open after them comes from the one before, by `keeps` and `tail`."""
_JOINS, _DIVIDES, _BYTEWISE = range(3)
_ZERO, _ONE, _HALF = np.uint64(0), np.uint64(1), np.uint64(32)
_SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)


class Words(NamedTuple):
    """The words of some documents. Document k has hashes[edges[k] : edges[k + 1]]."""

    hashes: Hashes
    edges: Ints

    @property
    def documents(self) -> int:
        return len(self.edges) - 1

    def grams(self, size: int) -> Hashes:
        """For each word, a hash of the `size` words from it on.

        It means nothing for a document's last `size` - 1 words.
        """
        return _roll(self.hashes, size)


class Lexicon:
    """Turns one tokenizer's tokens into words. Threads may share it.

    With `symbols`, each punctuation mark, symbol and emoji is a word too.
    """

    def __init__(self, spelling: Spelling, symbols: bool = False) -> None:
        self.spelling, self._letters = spelling, letters(symbols)
        self._table = _tabulate(spelling.text, spelling.edges, self._letters)

    def words(self, tokens: Tokens, edges: Ints) -> Words:
        """Of documents that lie back to back. `edges` runs from 0 to the number of tokens."""
        return self._words(tokens, edges, np.ones(len(edges), np.uint8))

    def words_before(self, tokens: Tokens, edges: Ints) -> Ints:
        """For each token, and for the end, how many words have ended before it."""
        closing = np.zeros(len(tokens) + 1, np.uint8)
        closing[edges] = 1
        return self._words(tokens, np.arange(len(tokens) + 1), closing).edges

    def _words(self, tokens: Tokens, edges: Ints, closing: NDArray[np.uint8]) -> Words:
        """The open word ends at each edge that is `closing`."""
        if len(tokens) and tokens.max() >= len(self._table):
            raise DatasetError(
                f"A stored token is {tokens.max()}, which its tokenizer does not have. "
                "Run `corpusops verify --repair`."
            )
        tables = self._table, self.spelling.text, self.spelling.edges, self._letters
        spare = len(tokens) // 4 + 64
        while (read := _read(tokens, edges, closing, *tables, spare)) is None:
            spare *= 4
        return Words(*read)


@compiled
def _decode(byte: int, code: int, missing: int) -> tuple[int, int]:
    """One step of UTF-8: the code point so far, and how many of its bytes are still missing."""
    if byte < 0x80:
        return byte, 0
    if byte < 0xC0:
        return (code << 6 | byte & 0x3F, missing - 1) if missing else (0, 0)
    missing = 1 + (byte >= 0xE0) + (byte >= 0xF0)
    return byte & 0x3F >> missing, missing


@compiled
def _tabulate(text: NDArray[np.uint8], spans: Ints, known: Hashes) -> NDArray[np.void]:
    table = np.empty(len(spans) - 1, _ROW)
    for token in range(len(table)):
        multiplier, head, whole, tail, kind = _ONE, _ZERO, _ZERO, _ZERO, _JOINS
        code = missing = 0
        for at in range(spans[token], spans[token + 1]):
            byte = int(np.int64(text[at]))
            if (0x80 <= byte < 0xC0) != (missing > 0):
                kind = _BYTEWISE
                break
            code, missing = _decode(byte, code, missing)
            if missing:
                continue
            factor, letter = known[min(code, len(known) - 1)]
            if factor and kind == _JOINS:
                multiplier, head = multiplier * factor, head * factor + letter
            elif factor:
                tail = tail * factor + letter
            elif tail or (letter and whole):
                kind = _BYTEWISE
                break
            else:
                kind, whole = _DIVIDES, whole | letter
        row = table[token]
        row["scale"], row["head"], row["whole"] = multiplier, head, whole
        row["keeps"], row["tail"] = (multiplier, head) if kind == _JOINS else (_ZERO, tail)
        row["kind"] = _BYTEWISE if missing else kind
    return table


@compiled
def _read(
    tokens: Tokens,
    edges: Ints,
    closing: NDArray[np.uint8],
    table: NDArray[np.void],
    text: NDArray[np.uint8],
    spans: Ints,
    known: Hashes,
    spare: int,
) -> tuple[Hashes, Ints] | None:
    """None if the words are over `spare` more than two a token and one a document."""
    hashes = np.empty(2 * len(tokens) + len(edges) + spare, np.uint64)
    word_edges = np.zeros(len(edges), np.int64)
    word = count = _ZERO
    code = missing = 0
    for document in range(len(edges) - 1):
        for at in range(np.uint64(edges[document]), np.uint64(edges[document + 1])):
            token = tokens[at]
            row = table[token]
            kind = row["kind"]
            if kind != _BYTEWISE:
                # No branch here depends on the text, as the processor could not foresee it.
                ended, whole = word * row["scale"] + row["head"], row["whole"]
                word = word * row["keeps"] + row["tail"]
                hashes[count] = ended
                count += kind & np.uint64(ended != _ZERO)
                hashes[count] = whole
                count += np.uint64(whole != _ZERO)
                continue
            size = spans[token + 1] - spans[token]
            if np.int64(count) + 2 * (size - np.int64(at)) > document + spare:
                return None
            for place in range(spans[token], spans[token + 1]):
                code, missing = _decode(int(np.int64(text[place])), code, missing)
                if missing:
                    continue
                factor, letter = known[min(code, len(known) - 1)]
                if factor:
                    word = word * factor + letter
                    continue
                hashes[count] = word
                count += np.uint64(word != _ZERO)
                hashes[count] = letter
                count += np.uint64(letter != _ZERO)
                word = _ZERO
        if closing[document + 1]:
            hashes[count] = word
            count += np.uint64(word != _ZERO)
            word, missing = _ZERO, 0
        word_edges[document + 1] = count
    return hashes[: word_edges[-1]], word_edges


@compiled
def _roll(hashes: Hashes, size: int) -> Hashes:
    grams = np.empty(len(hashes), np.uint64)
    gram, gone, power = _ZERO, _ZERO, _SCRAMBLE
    for word in hashes[: size - 1]:
        gram, power = gram * _SCRAMBLE + word, power * _SCRAMBLE
    last_words = hashes[size - 1 :]
    for at in range(len(last_words)):
        gram = gram * _SCRAMBLE + (last_words[at] - gone)
        gone = power * hashes[at]
        mixed = (gram ^ gram >> _HALF) * _SCRAMBLE
        grams[at] = mixed ^ mixed >> _HALF
    grams[len(last_words) :] = 0
    return grams
