"""The stored form of a chat template: all that decides how a conversation is rendered."""

import datetime

from msgspec import Struct


class ChatTemplate(Struct, frozen=True, omit_defaults=True):
    """It is stored as JSON and named by its digest, which is part of a chat source's keys."""

    source: str
    tokens: dict[str, str]
    """The special tokens, by the names under which the template knows them."""
    date: datetime.date
    """What `strftime_now` sees."""
    tool_use: str | None = None
    """A second template, which some tokenizers have for conversations that list tools."""
