"""What folders named `key=value`, as Hive, Spark and Arrow write them, say of a shard's records."""

from urllib.parse import unquote

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
"""The value in a folder's name that stands for a missing one."""


def folder_values(path: str) -> dict[str, str | None]:
    """The fields that the folders of a file's path give. Of two for one key, the inner wins."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): None if value == NULL_FOLDER else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }
