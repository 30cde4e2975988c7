"""An output's versions and names: `versions`, `diff`, `tag`, `promote` and `rename`."""

import click

from corpusops.cli.options import DATASET, JSON, flag, json_result
from corpusops.cli.output import (
    print_changes,
    print_json,
    print_moves,
    print_names,
    print_table,
    say,
)
from corpusops.errors import UsageError


@click.command()
@DATASET
@json_result
def versions(dataset: str) -> object:
    """List what was published, and every move of `latest` and the dates, newest first."""
    from corpusops.housekeeping.history import moves, versions
    from corpusops.store.catalog import locate, nothing_published

    store, _ = locate(dataset)
    all_moves = moves(store)
    if not (published := versions(store, all_moves)):
        raise nothing_published(store)
    rows = []
    for one in published:
        names = [*one.states, *map(str, one.dates)]
        when = f"{one.published_at:%Y-%m-%d %H:%M:%S}"
        counts = one.shards, one.documents, one.tokens, one.train_tokens
        overrides = [f"{key}={value}" for key, value in one.overrides.items()]
        rows.append((one.version, when, *counts, *map(", ".join, (names, one.tags, overrides))))
    counted = "shards", "documents", "tokens", "train tokens"
    print_table(("version", "published (UTC)", *counted, "state", "tag", "overrode"), rows)
    print_moves(all_moves)
    return published


@click.command()
@click.argument("before", metavar="A", help="A DATASET, such as web.yaml@3f9c.")
@click.argument("after", metavar="B", help="Another, such as web.yaml@latest.")
@flag("--documents", help="List the documents whose copies or split differ.")
@JSON
def diff(before: str, after: str, documents: bool, as_json: bool) -> None:
    """Show the shards, counts and settings that differ between two versions."""
    from corpusops.housekeeping.comparison import diff
    from corpusops.store.catalog import open_manifest

    old, new = open_manifest(before), open_manifest(after)
    if documents:
        from corpusops.cli.commands.documents import print_answer
        from corpusops.reader.index.version_reader import VersionReader
        from corpusops.reader.table.differing import differing

        print_answer(differing(VersionReader(*old), VersionReader(*new)), as_json)
        return
    changes = diff(old, new, thorough=True)
    if as_json:
        print_json(changes)
    elif changes.before == changes.after:
        say(f"Both are version {changes.before}.")
    else:
        say(
            f"From {changes.before} to {changes.after}. Shards: {len(changes.added):,} added, "
            f"{len(changes.changed):,} changed, {len(changes.removed):,} removed."
        )
        for note in changes.notes:
            say(note)
        print_names(Added=changes.added, Changed=changes.changed, Removed=changes.removed)
        print_changes("count", changes.counts)
        print_changes("setting", changes.settings)
        print_moves(changes.moves)


@click.command()
@DATASET
@click.argument("name", help="The tag, such as strict.")
@flag("--move", help="Take the tag from the version that has it.")
@flag("--delete", help="Remove the tag. Its version stays until `gc` takes it.")
@json_result
def tag(dataset: str, name: str, move: bool, delete: bool) -> object:
    """Name a version, so that DATASET@NAME opens it and `gc` keeps it."""
    from corpusops.store.catalog import locate, open_manifest
    from corpusops.store.liveness import changing
    from corpusops.store.names import new_id, now
    from corpusops.store.tags import delete_tag, set_tag

    if delete:
        delete_tag(locate(dataset)[0], name)
        say(f"Deleted the tag {name}.")
        return {"tag": name, "version": None}
    store, manifest = open_manifest(dataset)
    with changing(store, new_id(now())):
        # Again, as a gc may have ended in between.
        open_manifest(dataset, manifest.version)
        set_tag(store, name, manifest.version, move)
    say(f"The tag {name} names version {manifest.version}.")
    return {"tag": name, "version": manifest.version}


@click.command()
@click.argument("dataset", metavar="DATASET@VERSION", help="As web.yaml@3f9c.")
@flag("--date-only", help="Move the version's date, and leave `latest`.")
@json_result
def promote(dataset: str, date_only: bool) -> object:
    """Point `latest` and the version's date at a held version, or roll back to an older one."""
    from corpusops.housekeeping.promotion import promote
    from corpusops.store.catalog import locate, version_named
    from corpusops.store.publications import recipe_of

    store, name = locate(dataset)
    if not name:
        raise UsageError(f"Name the version, as {dataset}@3f9c. `corpusops versions` lists them.")
    done = promote(store, version_named(store, name), date_only)
    for sentence in done.accepted:
        say(f"Accepted: {sentence}")
    for moved in done.moved:
        before = f", in place of {done.replaced[moved]}" if moved in done.replaced else ""
        say(f"`{moved}` now points at version {done.version}{before}.")
    if done.latest != done.version:
        say(f"`latest` stays at {done.latest}. Promote again, with no --date-only, to move it.")
    if done.rolled_back_from:
        say("If a later build gives one of the newer versions again, `latest` stays here.")
    recipe = recipe_of(store, done.version)
    if not done.moved:
        say(f"`{done.date if date_only else 'latest'}` points at version {done.version} already.")
    elif recipe and recipe.exports:
        say("The next build or Airflow run makes this version's exports.")
    if "latest" in done.moved:
        say("If Airflow runs this recipe, its next run emits the event for `latest`.")
    return done


@click.command()
@DATASET
@click.argument("name", help="The recipe's new `name`.")
def rename(dataset: str, name: str) -> None:
    """Let a recipe of another name build into this output. Its versions stay as they are."""
    from corpusops.housekeeping.promotion import rename
    from corpusops.store.catalog import locate

    store, _ = locate(dataset)
    before = rename(store, name)
    say(f"{store.root} now holds the dataset {name}{f', and held {before}' * (before != name)}.")
