"""Language, by fastText. In a recipe beside this file: `scores: {lang: language.py:language}`.

It needs `pip install fasttext-predict`, and beside it lid.176.ftz from fasttext.cc.
"""

from pathlib import Path

import fasttext

model = fasttext.load_model(str(Path(__file__).with_name("lid.176.ftz")))


def language(texts: list[str]) -> list[dict[str, object]]:
    """Gives the columns lang.code and lang.score."""
    found = (model.predict(text.replace("\n", " ")) for text in texts)
    return [{"code": a[0].removeprefix("__label__"), "score": b[0]} for a, b in found]
