"""Which days a source reads, and whether each is whole by its `ready` file."""

import datetime

from corpusops.errors import InputError, RecipeError, TransientError, UsageError
from corpusops.inputs.listing.patterns import find_files, fixed_folder
from corpusops.inputs.listing.templates import PLACEHOLDER, expand
from corpusops.inputs.readers.formats import named_format
from corpusops.recipe.escapes import escape, unescape
from corpusops.recipe.model import Recipe
from corpusops.recipe.source import DATE_FIELD, Source
from corpusops.storage.base import Entry, Login, Storage
from corpusops.storage.concurrency import each
from corpusops.storage.locations import join, storage_for


def run_date(recipe: Recipe, date: datetime.date | None) -> datetime.date | None:
    """The given date, or yesterday in UTC where the recipe needs one."""
    today = datetime.datetime.now(datetime.UTC).date()
    if date and date > today:
        raise UsageError(f"{date} is in the future: in UTC it is now {today}.")
    return date or (today - datetime.timedelta(1) if recipe.dated else None)


def days_of(name: str, source: Source, date: datetime.date | None) -> list[datetime.date]:
    if date is None:
        raise RecipeError(f"Source {name} has {{date}} in its path, and no date was given.")
    first = source.since or date
    if first > date:
        raise InputError(f"Source {name} begins on {first} (`since`), after the date {date}.")
    days = (first + datetime.timedelta(days) for days in range((date - first).days + 1))
    return [day for day in days if day not in source.skip]


def on_day(pattern: str, day: datetime.date | None) -> str:
    return DATE_FIELD.sub(lambda match: format(day, match[1] or ""), pattern)


def ready_folders(
    name: str, source: Source, pattern: str, day: datetime.date | None, login: Login
) -> set[str]:
    """The folders that hold the source's marker, of which there must be one.

    Call it before listing: files listed before the marker appeared could be too few.
    """
    ready, storage = source.ready or "", storage_for(pattern, login)
    marker = on_day(ready, day)
    if DATE_FIELD.search(ready) or not (folders := _day_folders(pattern, day)):
        wanted = _only_marker(storage, _as_glob(pattern, day), marker)
        entries = [storage.stat(wanted)]
    elif source.template:
        # Asked for by name, as a web server cannot be listed.
        wanted, depth = join(folders, marker), folders.count("/") + 1
        shards = expand(on_day(pattern, day), source.layout or [], source.select)
        markers = {"/".join([*shard.split("/")[:depth], marker]) for shard in shards}
        entries = each(storage, storage.stat, markers)
    else:
        wanted = join(folders, escape(marker))
        entries = [*find_files(wanted, login).entries]
    found = [entry.location for entry in entries if entry]
    if not found:
        raise _not_ready(name, day, f"{unescape(wanted)} is missing")
    return {one.removesuffix(f"/{marker}") for one in found}


def require_under(
    folders: set[str], entries: list[Entry], name: str, ready: str, day: datetime.date | None
) -> None:
    """Where a day has several folders, one that is whole says nothing of the others."""
    starts = tuple(join(folder, "") for folder in folders)
    if early := [one.location for one in entries if not one.location.startswith(starts)]:
        raise _not_ready(name, day, f"the folder of {min(early)} lacks {on_day(ready, day)}")


def _day_folders(pattern: str, day: datetime.date | None) -> str | None:
    """A glob of the day's own folders, where it has several, as in lang=*/{date}/*.jsonl."""
    if not (dates := list(DATE_FIELD.finditer(pattern))):
        return None
    rest_of_name, slash, _ = pattern[dates[-1].end() :].partition("/")
    folders = _as_glob(pattern[: dates[-1].end()] + rest_of_name, day)
    is_folder = slash or not rest_of_name
    return folders if is_folder and fixed_folder(folders, "*?[") != folders else None


def _only_marker(storage: Storage, glob: str, marker: str) -> str:
    """It lies in the deepest folder that the path fixes."""
    folder = unescape(fixed_folder(glob))
    before_set = unescape(fixed_folder(glob, "*?["))
    if before_set != folder and not (storage.stat(folder) or any(storage.list(folder))):
        # Nothing has such brackets in its name, so they are a wildcard.
        return join(before_set, marker)
    if not storage.stat(join(folder, marker)) and (named_format(folder) or storage.stat(folder)):
        folder = folder.rpartition("/")[0]
    return join(folder, marker)


def _as_glob(pattern: str, day: datetime.date | None) -> str:
    return PLACEHOLDER.sub("*", on_day(pattern, day))


def _not_ready(name: str, day: datetime.date | None, why: str) -> TransientError:
    skip = ", or list the day under `skip`" if day else ""
    return TransientError(
        f"Source {name} is not ready{f' for {day}' if day else ''}: {why}. "
        f"Run again once it is there{skip}."
    )
