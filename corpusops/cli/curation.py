"""Printing what a version's rules kept and dropped."""

from collections import Counter

from corpusops.cli.output import print_table, say
from corpusops.errors import counted
from corpusops.formats.curation import Curation, ExclusionList


def print_curation(curation: Curation | None) -> None:
    if curation is None:
        return
    rows = []
    for source, tally in curation.sources.items():
        amounts = {"kept": tally.kept} | {str(reason): one for reason, one in tally.dropped.items()}
        if tally.published != tally.kept:
            amounts["kept, with copies"] = tally.published
        rows += [(source, what, one.documents, one.tokens) for what, one in amounts.items()]
    say()
    print_table(("source", "verdict", "documents", "tokens"), rows)
    if curation.mix:
        say()
        print_table(("mix", "asked", "made", "train tokens", "times used"), _mixed(curation))
    if notes := _notes(curation):
        say("\n" + "\n".join(notes))


def _mixed(curation: Curation) -> list[tuple[str, str, str, int, str]]:
    total, rows = max(curation.total.train.tokens, 1), []
    for name, one in curation.mixed:
        if one.share or not one.sources:
            times = f"{one.made / max(one.available, 1):.2f}"
            rows.append((name, f"{one.share:.1%}", f"{one.made / total:.1%}", one.made, times))
    return rows


def _matches(listed: ExclusionList) -> str:
    entries = f"{listed.entries:,} {'entry' if listed.entries == 1 else 'entries'}"
    if listed.unmatched:
        entries += f", of which {listed.unmatched:,} matched nothing"
    elif listed.entries:
        entries += ", all matched"
    return f"Exclusion list (by {listed.by}): {entries}."


def _notes(curation: Curation) -> list[str]:
    notes = [
        f"`where` was null for {tally.nulls:,} of the filtered documents of {source}."
        for source, tally in curation.sources.items()
        if tally.nulls
    ]
    if curation.mix and curation.total.published != curation.total.train:
        notes.append("`kept` includes the documents of held-out splits, which are never sampled.")
    lost = Counter({name: one.available for name, one in curation.mixed if not one.share})
    for name, tokens in (+lost).most_common(10):
        notes.append(
            f"{name} has no share in the mix, "
            f"so it gives train nothing of {counted(tokens, 'token')}."
        )
        del lost[name]
    if lost.total():
        others, tokens = counted(len(+lost), "smaller one"), lost.total()
        notes.append(f"The same goes for {others}, of {counted(tokens, 'token')} in all.")
    for name, count in curation.unscored.items():
        notes.append(f"The score {name} is null for {counted(count, 'document')}.")
    notes += map(_matches, curation.exclusions)
    if version := curation.rules.get("held_out"):
        notes.append(f"The held-out splits are version {version}'s. No rule or list changed them.")
    for name, one in curation.evaluations.items():
        of_all, holders = f"of {counted(one.items, 'item')}", counted(one.dropped, "document")
        notes.append(f"{name}: {one.found:,} {of_all} were found, in {holders}.")
        if one.unprotected:
            notes.append(
                f"{name}: {one.unprotected:,} {of_all} are unprotected. They are too short to look "
                "for, or have only numbers or wording that many items share."
            )
    return notes
