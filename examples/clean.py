"""Two edits. In a recipe beside this file: `edit: clean.py:mask_emails`."""

import re

EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(\.[\w-]+)+")


def mask_emails(texts: list[str]) -> list[str]:
    return [EMAIL.sub("email@example.com", text) if "@" in text else text for text in texts]


def drop_lines(texts: list[str]) -> list[str]:
    """After C4: a line stays if it has three words, ends a sentence, and is not about scripts."""
    return ["\n".join(filter(_is_prose, text.splitlines())) for text in texts]


def _is_prose(line: str) -> bool:
    ends = line.rstrip().endswith((".", "!", "?", '"'))
    return ends and len(line.split()) >= 3 and "javascript" not in line.lower()
