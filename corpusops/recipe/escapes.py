"""Keeping a real folder's name from reading as part of a glob, a template or a date."""

import re

ESCAPED = re.compile(r"\[([*?\[{])\]")


def escape(path: str) -> str:
    return re.sub(r"[*?\[{]", r"[\g<0>]", path)


def unescape(pattern: str) -> str:
    return ESCAPED.sub(r"\1", pattern)
