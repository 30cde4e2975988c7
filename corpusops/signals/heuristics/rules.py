"""The measures, and the limits that Gopher (Rae et al., 2021) and FineWeb set on them."""

import numpy as np
import pyarrow as pa

from corpusops.signals.heuristics.characters import characters
from corpusops.signals.heuristics.counts import count

VERSION = 1
"""Raised when the same text would get other values."""

RULES: dict[str, dict[str, tuple[str | None, float, float]]] = {
    "gopher_quality": {
        "words": (None, 50, 100_000),
        "mean_word_length": ("words", 3, 10),
        "hashes_per_word": ("words_and_marks", 0, 0.1),
        "ellipses_per_word": ("words_and_marks", 0, 0.1),
        "bullet_lines": ("lines", 0, 0.9),
        "ellipsis_lines": ("lines", 0, 0.3),
        "letter_words": ("words_and_marks", 0.8, 1),
        "stop_words": (None, 2, 8),
    },
    "gopher_repetition": {
        "repeated_paragraphs": ("paragraphs", 0, 0.3),
        "repeated_paragraph_chars": ("chars", 0, 0.2),
        "repeated_lines": ("filled_lines", 0, 0.3),
        "repeated_line_chars": ("chars", 0, 0.2),
        "top_2gram": ("chars", 0, 0.2),
        "top_3gram": ("chars", 0, 0.18),
        "top_4gram": ("chars", 0, 0.16),
        "repeated_5grams": ("chars", 0, 0.15),
        "repeated_6grams": ("chars", 0, 0.14),
        "repeated_7grams": ("chars", 0, 0.13),
        "repeated_8grams": ("chars", 0, 0.12),
        "repeated_9grams": ("chars", 0, 0.11),
        "repeated_10grams": ("chars", 0, 0.1),
    },
    "fineweb": {
        "punctuated_lines": ("text_lines", 0.12, 1),
        "short_lines": ("text_lines", 0, 0.67),
        "repeated_text_chars": ("line_chars", 0, 0.01),
        "newlines_per_word": ("words_and_marks", 0, 0.3),
    },
}
"""For each measure, the count that it is divided by, and the lowest and highest value that pass."""
_MEASURES = {name: rule for group in RULES.values() for name, rule in group.items()}
COLUMNS = (*RULES, "gopher", "failed", *_MEASURES)
_WHOLES = [whole for whole, _, _ in _MEASURES.values() if whole]
_COUNTS = np.dtype([(name, np.int64) for name in dict.fromkeys([*_MEASURES, *_WHOLES])])


def measure(texts: pa.Array) -> pa.StructArray:
    """For each large_string, the groups' verdicts, the first measure that `failed`, and all."""
    _, offsets, content = texts.buffers()
    edges = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1].copy()
    counts, grams = np.zeros(len(texts), _COUNTS), np.zeros((len(texts), 9), np.int64)
    text = np.frombuffer(memoryview(content).toreadonly(), np.uint8)
    count(text, edges, characters(), counts, grams)
    counts["chars"] = counts["line_chars"] + counts["newlines_per_word"]
    counts["stop_words"] = sum(counts["stop_words"] >> bit & 1 for bit in range(8))
    for column, name in enumerate(name for name in _MEASURES if "gram" in name):
        counts[name] = grams[:, column]
    values, passes = {}, {}
    for name, (whole, lowest, highest) in _MEASURES.items():
        value = counts[name] / np.maximum(counts[whole], 1) if whole else counts[name]
        # The stored value is judged, in its own precision, just as a `where` judges it.
        values[name] = value = value.astype(np.float32 if whole else np.int32)
        passes[name] = (value >= lowest) & (value <= highest)
    groups = {group: np.all([passes[name] for name in RULES[group]], axis=0) for group in RULES}
    groups["gopher"] = groups["gopher_quality"] & groups["gopher_repetition"]
    first = pa.array(
        np.argmin([*passes.values()], axis=0), mask=groups["gopher"] & groups["fineweb"]
    )
    columns = groups | {"failed": pa.array(passes, pa.large_string()).take(first)} | values
    return pa.StructArray.from_arrays(list(columns.values()), list(columns))
