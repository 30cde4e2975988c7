"""From a source to its shards, in the order that their documents keep."""

import datetime
import os
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from corpusops.errors import InputError, RecipeError, TransientError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Shard
from corpusops.inputs.listing import templates
from corpusops.inputs.listing.days import days_of, on_day, ready_folders, require_under
from corpusops.inputs.listing.kinds import data_among, format_of
from corpusops.inputs.listing.overlap import refuse_two_forms, second_names
from corpusops.inputs.listing.patterns import FoundFiles, find_files, fixed_folder
from corpusops.inputs.listing.tables import refuse_tables, saved_rows
from corpusops.recipe.escapes import unescape
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import DATE_FIELD, KEY_FORMATS, Source
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login
from corpusops.storage.concurrency import each
from corpusops.storage.locations import is_url, join, storage_for
from corpusops.storage.snapshot import one_snapshot


class Listing(NamedTuple):
    shards: list[Shard]
    passed_over: list[str]
    """The files that a wildcard met and left: notes, hidden files and second names of a file."""


def list_shards(
    name: str,
    source: Source,
    date: datetime.date | None = None,
    recipe: Recipe | None = None,
    login: Login = DEFAULT_LOGIN,
) -> list[Shard]:
    return list_source(name, source, date, recipe, login).shards


@one_snapshot()
def list_source(
    name: str, source: Source, date: datetime.date | None, recipe: Recipe | None, login: Login
) -> Listing:
    """The source's shards on `date`, each once. Nothing that `recipe` writes is a shard."""
    roots: list[str] = []
    entries: dict[str, Entry] = {}
    days: dict[str, datetime.date | None] = {}
    met: set[str] = set()
    named: set[str] = set()
    looked: set[str] = set()
    for pattern in source.patterns:
        dated = DATE_FIELD.search(pattern)
        if dated:
            # Names keep their date, so that they are the same on every later day.
            roots.append(unescape(fixed_folder(pattern, "*?[{")))
        for day in days_of(name, source, date) if dated else [None]:
            found, taken = _list_day(name, source, pattern, day, recipe, login, looked)
            entries.update((entry.location, entry) for entry in taken)
            for entry in taken:
                days.setdefault(entry.location, day)
            met.update(entry.location for entry in (*found.entries, *found.hidden))
            named.add(unescape(on_day(pattern, day)))
            roots += [] if dated else [found.root]
    cut = len(_common_start([join(root, "") for root in roots]))
    ordered = list(entries.values()) if source.template else [entries[at] for at in sorted(entries)]
    doubles = second_names(ordered)
    shards = [
        Shard(name, one.location[cut:], format_of(source, one.location), one, days[one.location])
        for one in ordered
        if one.location not in doubles
    ]
    _check_shards(name, source, shards)
    refuse_two_forms(name, (shard.entry for shard in shards), named, login)
    return Listing(shards, sorted(met - (entries.keys() - doubles)))


def _common_start(locations: list[str]) -> str:
    """Up to and with a slash, or empty where a bucket stands beside a disk."""
    # Not commonpath, which would take one slash out of a URL.
    start = os.path.commonprefix(locations)  # noqa: RUF071
    return start[: start.rfind("/") + 1]


def _list_day(
    name: str,
    source: Source,
    pattern: str,
    day: datetime.date | None,
    recipe: Recipe | None,
    login: Login,
    looked: set[str],
) -> tuple[FoundFiles, list[Entry]]:
    """The files that one pattern matches on one day, and the shards among them."""
    path = on_day(pattern, day)
    marked = ready_folders(name, source, pattern, day, login) if source.ready else set()
    if source.template:
        found, missing = _list_template(path, source, login)
        _check_apart(name, found.root, recipe)
        refuse_tables(found, login, looked)
        taken = found.entries
        problem = f"lacks {len(missing):,} of its template's shards:{first_few(missing)}\n"
    else:
        found = find_files(path, login)
        _check_apart(name, found.root, recipe)
        if recipe:
            keep = partial(_without_outputs, found.root, recipe)
            found = found._replace(entries=keep(found.entries), hidden=keep(found.hidden))
        refuse_tables(found, login, looked)
        taken = saved_rows(found, login)
        if source.ready:
            marker = "/" + on_day(source.ready, day)
            taken = [entry for entry in taken if not entry.location.endswith(marker)]
        others = [entry.location for entry in taken]
        taken = data_among(name, source, taken) if found.any_name else taken
        missing = [] if taken else [path]
        problem = f"has no file that matches {unescape(path)}. "
        if missing and others and not day:
            problem += f"To read any of these, name them in a glob:{first_few(sorted(others))}\n"
    if missing and day:
        raise TransientError(
            f"For {day}, source {name} {problem}Run again once the day's files are there, "
            "or list the day under `skip`."
        )
    if missing:
        hint = "" if is_url(path) else "A recipe's paths start from its folder."
        owner = name if name.startswith("curate.") else f"Source {name}"
        raise InputError(f"{owner} {problem}{hint}".rstrip())
    if source.ready:
        require_under(marked, taken, name, source.ready, day)
    return found, taken


def _list_template(template: str, source: Source, login: Login) -> tuple[FoundFiles, list[str]]:
    wanted = templates.expand(template, source.layout or [], source.select)
    first = templates.PLACEHOLDER.search(template)
    root = unescape(template[: first.start() if first else None]).rpartition("/")[0] or "/"
    # Only the selected clusters are listed.
    start = _common_start(wanted)
    folder, depth = start[:-1] or "/", wanted[0][len(start) :].count("/") + 1
    storage = storage_for(template, login)
    listed: dict[str, Entry | None]
    if template.startswith(("http://", "https://")):
        listed = dict(zip(wanted, each(storage, storage.stat, wanted), strict=True))
    else:
        listed = {entry.location: entry for entry in storage.list(folder, depth)}
    entries = [entry for location in wanted if (entry := listed.get(location))]
    # The listing stands for `root` only where no selection narrowed it.
    shown = list(filter(None, listed.values())) if folder == root else []
    return FoundFiles(root, entries, False, shown), [one for one in wanted if not listed.get(one)]


def _without_outputs(root: str, recipe: Recipe, entries: Sequence[Entry]) -> list[Entry]:
    # An export's place may be shared with shards, as each export has a folder of its own there.
    written = [
        re.escape(join(place, "")) + rf"[0-9a-f]{{16}}-{format}-"
        for format, place in recipe.exports.items()
    ]
    if not join(root, "").startswith(output := join(recipe.output, "")):
        written.append(re.escape(output))
    return [one for one in entries if not any(re.match(start, one.location) for start in written)]


def _check_apart(name: str, root: str, recipe: Recipe | None) -> None:
    """A build would read its own files as shards, and `gc` could take shards for its own."""
    if not recipe:
        return
    folder, output = join(root, ""), recipe.output
    own = tuple(join(output, f"{one}/") for one in paths.FOLDERS)
    if folder == join(output, "") or folder.startswith(own):
        raise RecipeError(
            f"Source {name} reads {root}, where the output keeps its own files. "
            f"Give `output` a folder of its own, such as {join(output, 'dataset')}."
        )


def _check_shards(name: str, source: Source, shards: list[Shard]) -> None:
    texts = [shard.name for shard in shards if shard.format == "text"]
    other = next((shard.name for shard in shards if shard.format != "text"), None)
    if other and (source.separator or source.document in ("paragraph", "file")):
        key = "separator" if source.separator else "document"
        raise InputError(
            f"Source {name} has `{key}: {getattr(source, key)}`, which is for plain text, and "
            f"{other} is named as records. Drop `{key}` or that file, or set `format: text`."
        )
    if texts and (source.chat or source.text_fields != [source.text]):
        raise InputError(
            f"Source {name} is made from fields, and {texts[0]} is plain text, which has none. "
            "If it holds JSON lines, set `format: json`."
        )
    formats = {"csv" if one.format == "tsv" else one.format for one in shards}
    for key, needed in KEY_FORMATS.items():
        if getattr(source, key) and shards and needed not in formats:
            problem = f"has `{key}`, and no {needed.upper()} file"
            raise InputError(f"Source {name} {problem}. Drop it, or set `format: {needed}`.")
    if other and texts:
        raise InputError(
            f"Source {name} has both plain text ({texts[0]}) and records ({other}). "
            "Narrow its pattern, or make two sources."
        )
    if odd := [one.name for one in shards if re.search("[\ud800-\udfff]", one.entry.location)]:
        raise InputError(f"These file names are not UTF-8. Rename them:{first_few(odd)}")
    if dead := [one.entry.location for one in shards if one.entry.identity == "dead link"]:
        raise InputError(f"Source {name} has links that lead nowhere:{first_few(dead)}")
