"""Gives the current folder what docker-compose.yaml needs: secrets in .env, and folders to mount.

A value that .env has already is kept, since the database was set up with it.
"""

import base64
import os
import re
import secrets
from pathlib import Path

MOUNTED = ("datasets", "demo", "shards")
"""Docker would make them too, but for root, and the containers could not write there."""


def fresh_values() -> dict[str, str]:
    """The passwords are hexadecimal, so that they can stand in a URL."""
    return {
        "ADMIN_PASSWORD": secrets.token_hex(12),
        "POSTGRES_PASSWORD": secrets.token_hex(24),
        "REDIS_PASSWORD": secrets.token_hex(24),
        "FERNET_KEY": base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        "API_SECRET_KEY": secrets.token_hex(32),
        "JWT_SECRET": secrets.token_hex(64),
        "CLUSTER_USER": f"{os.getuid()}:{os.getgid()}",
        # The two workers that start by default then share the cores between them.
        "CLUSTER_SLOTS": str(max(1, (os.cpu_count() or 1) // 2)),
    }


def main() -> None:
    for name in MOUNTED:
        Path(name).mkdir(exist_ok=True)
    with open(".env", "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        os.fchmod(file.fileno(), 0o600)
        file.seek(0)
        text = file.read()
        given = re.findall(r"^\s*(?:export\s+)?(\w+)\s*=[ \t]*\S", text, re.MULTILINE)
        lines = [f"{name}={value}\n" for name, value in fresh_values().items() if name not in given]
        if lines:
            file.write("\n" * (text[-1:] not in ("", "\n")) + "".join(lines))


if __name__ == "__main__":
    main()
