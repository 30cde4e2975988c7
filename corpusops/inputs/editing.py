"""A source's `edit`, which rewrites the texts of a chunk as soon as they are parsed."""

from collections.abc import Iterable
from typing import Any

from corpusops.inputs.readers.interface import Texts
from corpusops.recipe.code import Place, call, label, load_function
from corpusops.recipe.source import Reading


def edited(parsed: Texts, reading: Reading, trusted: Iterable[str], line: Place) -> Texts:
    """`line` names a line of the chunk. Empty and rejected records are not edited."""
    if not (reading.edit and (given := list(filter(None, texts := parsed.texts)))):
        return parsed
    rows, name = [at for at, text in enumerate(texts) if text], label(reading.edit)
    edit = load_function(name, trusted)
    results = call(name, edit, given, _as_texts, lambda at: line(parsed.lines[rows[at]]))
    for at, text in zip(rows, results, strict=True):
        texts[at] = text
    own = {field: texts[:] for field in parsed.typed if field in ("text", reading.text)}
    return parsed._replace(typed=parsed.typed | own)


def _as_texts(values: list[Any]) -> Iterable[str]:
    if wrong := [one for one in values if not isinstance(one, str)]:
        raise TypeError(f"it gives {wrong[0]!r:.80} for a text. To drop a document, give ''.")
    # Half of a surrogate pair fails here, where its line is known.
    return map(bytes.decode, map(str.encode, values))
