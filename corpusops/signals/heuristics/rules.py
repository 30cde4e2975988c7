"""The measures, and the limits that Gopher (Rae et al., 2021) and FineWeb set on them."""

import numpy as np
import pyarrow as pa
from numpy import inf

from corpusops.signals.heuristics.characters import characters
from corpusops.signals.heuristics.counts import Array, count

VERSION = 1
"""Raised when the same text would get other values."""

RULES: dict[str, dict[str, tuple[float, float]]] = {
    "gopher_quality": {
        "words": (50, 100_000),
        "mean_word_length": (3, 10),
        "hashes_per_word": (0, 0.1),
        "ellipses_per_word": (0, 0.1),
        "bullet_lines": (0, 0.9),
        "ellipsis_lines": (0, 0.3),
        "letter_words": (0.8, inf),
        "stop_words": (2, inf),
    },
    "gopher_repetition": {
        "repeated_paragraphs": (0, 0.3),
        "repeated_paragraph_chars": (0, 0.2),
        "repeated_lines": (0, 0.3),
        "repeated_line_chars": (0, 0.2),
        "top_2gram": (0, 0.2),
        "top_3gram": (0, 0.18),
        "top_4gram": (0, 0.16),
        "repeated_5grams": (0, 0.15),
        "repeated_6grams": (0, 0.14),
        "repeated_7grams": (0, 0.13),
        "repeated_8grams": (0, 0.12),
        "repeated_9grams": (0, 0.11),
        "repeated_10grams": (0, 0.1),
    },
    "fineweb": {
        "punctuated_lines": (0.12, inf),
        "short_lines": (0, 0.67),
        "repeated_text_chars": (0, 0.01),
        "newlines_per_word": (0, 0.3),
    },
}
"""For each group, the lowest and highest value of each measure that passes."""


def measure(texts: pa.Array) -> pa.StructArray:
    """For each large_string, the groups' verdicts, the first measure that `failed`, and all."""
    _, offsets, content = texts.buffers()
    edges = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1].copy()
    text = np.frombuffer(content or b"", np.uint8)
    text.flags.writeable = False  # A writable array would be another type, and be compiled apart.
    measures = _measures(count(text, edges, characters()))
    # The stored values are judged, in their own precision, just as a `where` judges them.
    within = {
        name: (measures[name] >= lowest) & (measures[name] <= highest)
        for limits in RULES.values()
        for name, (lowest, highest) in limits.items()
    }
    columns = {group: np.all([within[name] for name in RULES[group]], axis=0) for group in RULES}
    gopher = columns["gopher_quality"] & columns["gopher_repetition"]
    fineweb = columns.pop("fineweb")
    first = pa.array(np.argmin(list(within.values()), axis=0), mask=gopher & fineweb)
    failed = pa.array(list(within), pa.large_string()).take(first)
    columns |= {"gopher": gopher, "fineweb": fineweb, "failed": failed}
    columns |= {name: measures[name] for name in within}
    return pa.StructArray.from_arrays(list(columns.values()), list(columns))


def _measures(counts: Array) -> dict[str, Array]:
    def ratio(part: str, whole: str) -> Array:
        return _ratio(counts[part], counts[whole])

    grams = _ratio(counts["grams"].T, counts["characters"])
    return {
        "words": counts["words"].astype(np.int32),
        "mean_word_length": ratio("word_characters", "words"),
        "hashes_per_word": ratio("hashes", "words_and_marks"),
        "ellipses_per_word": ratio("ellipses", "words_and_marks"),
        "bullet_lines": ratio("bullet_lines", "lines"),
        "ellipsis_lines": ratio("ellipsis_lines", "lines"),
        "letter_words": ratio("letter_words", "words_and_marks"),
        "stop_words": np.sum([counts["stop_bits"] >> bit & 1 for bit in range(8)], 0, np.int8),
        "repeated_paragraphs": ratio("repeated_paragraphs", "paragraphs"),
        "repeated_paragraph_chars": ratio("repeated_paragraph_characters", "characters"),
        "repeated_lines": ratio("repeated_lines", "filled_lines"),
        "repeated_line_chars": ratio("repeated_line_characters", "characters"),
        **{f"top_{n}gram": grams[n] for n in range(2, 5)},
        **{f"repeated_{n}grams": grams[n] for n in range(5, 11)},
        "punctuated_lines": ratio("punctuated_lines", "text_lines"),
        "short_lines": ratio("short_lines", "text_lines"),
        "repeated_text_chars": _ratio(
            counts["repeated_text_characters"], counts["characters"] - counts["newlines"]
        ),
        "newlines_per_word": ratio("newlines", "words_and_marks"),
    }


def _ratio(part: Array, whole: Array) -> Array:
    ratio: Array = part / np.maximum(whole, 1)
    return ratio.astype(np.float32, order="C")
