"""Describing one version: `show` in a terminal, and `report` as a page."""

import os
import re
from typing import TYPE_CHECKING

import click
import msgspec

from corpusops.cli.options import DATASET, FROM_0, flag, json_result
from corpusops.cli.output import print_names, print_table, say
from corpusops.errors import UsageError, counted

if TYPE_CHECKING:
    from corpusops.formats.version import Counts, Manifest
    from corpusops.formats.work import Reject


@click.command()
@DATASET
@click.option(
    "-o", "--output", metavar="FILE", help="The file to write. Default: NAME-VERSION.html."
)
@json_result
def report(dataset: str, output: str | None) -> object:
    """Write a version's page as one HTML file that needs nothing else."""
    from corpusops.report.version import report_name, report_page
    from corpusops.storage.locations import resolve, storage_for
    from corpusops.store.catalog import open_manifest

    store, manifest = open_manifest(dataset)
    location = resolve(output or report_name(manifest))
    storage_for(location).write(location, report_page(store, manifest).encode())
    say(f"Wrote {location}, the report of {manifest.name} version {manifest.version}.")
    return {"location": location, "version": manifest.version}


@click.command()
@DATASET
@click.option("--split", metavar="NAME", help="The split of --block. Default: train.")
@click.option("--block", type=int, metavar="N", help="Decode this block.")
@click.option(
    "--rejects",
    type=FROM_0,
    default=10,
    show_default=True,
    metavar="N",
    help="Rejects to list for each reason.",
)
@flag("--recipe", help="Print a recipe that builds this version again.")
@json_result
def show(dataset: str, split: str | None, block: int | None, rejects: int, recipe: bool) -> object:
    """Show a version's splits, counts, sources and rejects, or decode a block."""
    if recipe:
        return _show_recipe(dataset)
    if block is not None:
        return _show_block(dataset, split or "train", block)
    if split:
        raise UsageError("--split goes with --block N.")
    return _show_version(dataset, rejects)


def _show_recipe(dataset: str) -> object:
    from corpusops.store.catalog import open_manifest
    from corpusops.store.portable import portable_recipe

    file = re.fullmatch(r"(?i)(.+\.ya?ml)(@[^@/]+)?", os.path.expanduser(dataset))
    folder = os.path.dirname(os.path.abspath(file[1])) if file else None
    store, manifest = open_manifest(dataset)
    print(text := portable_recipe(store, manifest, folder), end="")
    return {"version": manifest.version, "recipe": text}


def _show_block(dataset: str, split: str, number: int) -> object:
    from corpusops.reader.dataset import load

    data = load(dataset)
    blocks = data[split]
    if not -len(blocks) <= number < len(blocks):
        raise UsageError(
            f"There is no block {number}: {split} has {len(blocks):,}, numbered from 0."
        )
    ids = blocks[number]
    say(text := data.decode(ids))
    return {"split": split, "block": number, "ids": ids.tolist(), "text": text}


def _show_version(dataset: str, limit: int) -> object:
    from corpusops.cli.curation import print_curation
    from corpusops.formats import paths
    from corpusops.formats.publication import Publication, leak_warnings
    from corpusops.formats.work import Stopped
    from corpusops.store.catalog import locate, open_manifest, read_shards
    from corpusops.store.holds import explain, holds
    from corpusops.store.rejects import first_rejects

    store, version = locate(dataset)
    stopped = None if version else store.find_cached(paths.STOPPED, Stopped)
    shown: dict[str, object] = {"location": store.root, "version": None, "stopped": None}
    held = holds(store)
    if version or not (stopped or held) or store.stat(paths.LATEST):
        _, manifest = open_manifest(dataset)
        held = {one: hold for one, hold in held.items() if not version or one == manifest.version}
        shards = read_shards(store, manifest) if manifest.counts.rejected else []
        listed = first_rejects(store, shards, limit)
        shown |= {**msgspec.structs.asdict(manifest), "rejects": listed}
        publication = store.find_cached(paths.publication(manifest.version), Publication)
        shown["leaks"] = leaks = publication.leaks if publication else {}
        _print_manifest(store.root, manifest)
        if manifest.curation and manifest.curation.rules:
            say()
            print_table(
                ("rule", "value"), ((k, str(v)) for k, v in manifest.curation.rules.items())
            )
        print_curation(manifest.curation)
        for sentence in leak_warnings(leaks):
            say(f"\n{sentence}")
        _print_rejects(manifest.counts, listed)
    if stopped:
        listed = first_rejects(store, stopped.shards, limit)
        facts = {name: getattr(stopped, name) for name in ("planned_at", "max_rejected", "counts")}
        shown["stopped"] = facts | {"rejects": listed}
        say(
            f"\nThe build of {stopped.planned_at:%Y-%m-%d %H:%M} UTC published nothing: "
            f"it rejected {stopped.counts.rejected:,} of "
            f"{counted(stopped.counts.records, 'record')}, "
            f"and max_rejected is {stopped.max_rejected:g}."
        )
        _print_rejects(stopped.counts, listed)
    # Once `latest` has moved on, a held version is old news.
    if recent := [hold for hold in held.values() if version or hold.latest == shown["version"]]:
        say(f"\n{explain(store, recent[0])}")
    print_names(Held=[one for one, hold in held.items() if hold not in recent[:1]])
    return shown | {"held": list(held.values())}


def _print_manifest(location: str, manifest: "Manifest") -> None:
    tokenizer, settings = manifest.tokenizer, manifest.settings
    ids = {"BOS": tokenizer.bos, "EOS": tokenizer.eos, "pad": tokenizer.pad}
    revision = f" at {tokenizer.revision[:12]}" if tokenizer.revision else ""
    say(f"{manifest.name} version {manifest.version} at {location}")
    say(
        f"Tokenizer: {tokenizer.name}{revision}, {tokenizer.vocab_size:,} ids as {tokenizer.dtype}"
        + "".join(f", no {role}" if id_ is None else f", {role} {id_}" for role, id_ in ids.items())
    )
    sized = settings.mode != "eos"
    length = counted(settings.block_size, "token") if sized else "one document each"
    say(f"Blocks: {length}, mode {settings.mode}\n")
    columns = {"examples": "num_examples", "documents": "num_documents", "tokens": "num_tokens"}
    columns |= {"with loss": "loss_tokens"} if "loss_mask" in manifest.features else {}
    columns["bytes"] = "num_bytes"
    rows = (
        [name, *(getattr(one, field) for field in columns.values())] + [f"{one.fill:.1%}"] * sized
        for name, one in manifest.splits.items()
    )
    print_table(["split", *columns] + ["fill"] * sized, rows)
    say()
    fields = ("records", "documents", "empty", "rejected", "repaired", "tokens")
    print_table(
        ("source", "shards", *fields),
        ((s.name, s.shards, *(getattr(s.counts, f) for f in fields)) for s in manifest.sources),
    )


def _print_rejects(counts: "Counts", listed: list["Reject"]) -> None:
    for reason, count in counts.reasons.items():
        own = [one for one in listed if one.reason == reason]
        say(f"\nRejected, {reason}: {count:,}{' (--rejects N lists more)' * (len(own) < count)}")
        if own:
            rows = ((f"{one.source}/{one.shard}", one.line, one.offset) for one in own)
            print_table(("shard", "line", "offset"), rows)
