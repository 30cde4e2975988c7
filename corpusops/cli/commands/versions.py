"""`corpusops versions`."""

from corpusops.cli.options import DatasetName, Json
from corpusops.cli.output import print_json, print_table


def versions(dataset: DatasetName, as_json: Json = False) -> None:
    """List what was published, newest first."""
    from corpusops.housekeeping.history import versions
    from corpusops.store.catalog import locate, nothing_published

    store, _ = locate(dataset)
    found = versions(store)
    if not found:
        raise nothing_published(store)
    if as_json:
        print_json(found)
        return
    rows = []
    for one in found:
        names = ["latest"] * one.latest + ["trial"] * one.trial + list(map(str, one.dates))
        when = f"{one.published_at:%Y-%m-%d %H:%M:%S}"
        rows.append((one.version, when, one.shards, one.documents, one.tokens, " ".join(names)))
    print_table(("version", "published (UTC)", "shards", "documents", "tokens", "is"), rows)
