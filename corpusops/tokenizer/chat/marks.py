"""Strings that stand in a conversation's text on its way to the tokenizer, and never reach it.

They hold only digits and `~`, which `tojson`, `trim` and `upper` leave alone. A record that
holds STEM is rejected, so each mark in a rendered text is one that this package put there.
"""

STEM = "~" + "70631"
ESCAPE = f"{STEM}0~"
"""Breaks up a control token that a message spells."""
ALIAS = f"{STEM}1~"
"""Stands on both sides of a control token that the template wrote."""
EDGE = f"{STEM}2~"
"""Stands on both sides of a stretch whose place in the rendered text is wanted."""
