"""From a source to its shards, in the order that their documents keep."""

import datetime
import os
import re

from corpusops.errors import InputError, RecipeError, TransientError, first_few
from corpusops.formats import paths
from corpusops.formats.publication import Shard
from corpusops.inputs.listing import templates
from corpusops.inputs.listing.days import days_of, on_day, ready_folders, require_under
from corpusops.inputs.listing.kinds import data_among, format_of
from corpusops.inputs.listing.patterns import find_files, fixed_folder
from corpusops.recipe.escapes import unescape
from corpusops.recipe.model import DATE_FIELD, Recipe, Source
from corpusops.storage.base import DEFAULT_LOGIN, Entry, Login
from corpusops.storage.concurrency import each
from corpusops.storage.locations import is_url, join, storage_for


def list_shards(
    name: str,
    source: Source,
    date: datetime.date | None = None,
    recipe: Recipe | None = None,
    login: Login = DEFAULT_LOGIN,
) -> list[Shard]:
    """The source's shards on `date`, each once. Nothing that `recipe` writes is a shard."""
    roots: list[str] = []
    entries: dict[str, Entry] = {}
    for pattern in source.patterns:
        dated = DATE_FIELD.search(pattern)
        if dated:
            # Names keep their date, so that they are the same on every later day.
            roots.append(unescape(fixed_folder(pattern, "*?[{")))
        for day in days_of(name, source, date) if dated else [None]:
            root, found = _list_day(name, source, pattern, day, recipe, login)
            entries.update((entry.location, entry) for entry in found)
            roots += [] if dated else [root]
    cut = len(_common_start([join(root, "") for root in roots]))
    locations = list(entries) if source.template else sorted(entries)
    shards = [Shard(name, one[cut:], format_of(source, one), entries[one]) for one in locations]
    _check_shards(name, source, shards)
    return shards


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
) -> tuple[str, list[Entry]]:
    path = on_day(pattern, day)
    marked = ready_folders(name, source, pattern, day, login) if source.ready else set()
    if source.template:
        root, found, missing = _list_template(path, source, login)
        _check_apart(name, root, recipe)
        problem = f"lacks {len(missing):,} of its template's shards:{first_few(missing)}\n"
    else:
        root, found, swept = find_files(path, login)
        _check_apart(name, root, recipe)
        if recipe:
            found = _without_outputs(root, found, recipe)
        if source.ready:
            marker = "/" + on_day(source.ready, day)
            found = [entry for entry in found if not entry.location.endswith(marker)]
        others = [entry.location for entry in found]
        found = data_among(name, source, found) if swept else found
        missing = [] if found else [path]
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
        raise InputError(f"Source {name} {problem}{hint}".rstrip())
    if source.ready:
        require_under(marked, found, name, source.ready, day)
    return root, found


def _list_template(
    template: str, source: Source, login: Login
) -> tuple[str, list[Entry], list[str]]:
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
    found = [entry for location in wanted if (entry := listed.get(location))]
    return root, found, [location for location in wanted if not listed.get(location)]


def _without_outputs(root: str, entries: list[Entry], recipe: Recipe) -> list[Entry]:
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
    if other and source.document in ("paragraph", "file"):
        raise InputError(
            f"Source {name} has `document: {source.document}`, which is for plain text, and "
            f"{other} is named as records. Drop `document` or that file, or set `format: text`."
        )
    if other and texts:
        raise InputError(
            f"Source {name} has both plain text ({texts[0]}) and records ({other}). "
            "Narrow its pattern, or make two sources."
        )
    if odd := [one.name for one in shards if re.search("[\ud800-\udfff]", one.entry.location)]:
        raise InputError(f"These file names are not UTF-8. Rename them:{first_few(odd)}")
    if dead := [one.entry.location for one in shards if one.entry.identity == "dead link"]:
        raise InputError(f"Source {name} has links that lead nowhere:{first_few(dead)}")
