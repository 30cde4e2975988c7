"""Setting a recipe's keys by dotted name, before it is checked, as `--set` does."""

from collections.abc import Mapping
from typing import Any

_SHORT = {"tokenizer": "name", "dedup": "mode", "exclude": "files"}
"""The key that a plain value stands for, as `near` does for `mode`. A score's is `function`."""
_REMOVABLE = ("curate", "sources", "scores", "decontaminate", "shares")
"""The mappings in which null takes an entry away."""


def overridden(raw: Any, overrides: Mapping[str, Any]) -> Any:
    """`raw` is what YAML gave. It stays as it is, since an anchor may share a part of it."""
    for key, value in overrides.items():
        raw = _with(raw, key.split("."), value, [])
    return raw


def _with(raw: Any, parts: list[str], value: Any, above: list[str]) -> Any:
    if isinstance(raw, str) and above:
        short = "function" if above[-2:-1] == ["scores"] else _SHORT.get(above[-1])
        raw = {short: raw} if short else raw
    if not isinstance(raw := {} if raw is None else raw, dict):
        raise ValueError(f"{'.'.join(above)} has no keys of its own. Set it as a whole.")
    # A name may hold dots, as that of a mix's group often does.
    size = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in raw), 1)
    size = len(parts) if above[-2:] == ["mix", "shares"] else size
    key, rest = ".".join(parts[:size]), parts[size:]
    if rest:
        return raw | {key: _with(raw.get(key), rest, value, [*above, key])}
    if value is None and key in raw and above and above[-1] in _REMOVABLE:
        return {name: one for name, one in raw.items() if name != key}
    return raw | {key: value}
