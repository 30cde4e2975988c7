"""The recipe's rules for choosing documents, and its checks on a new version."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from corpusops.recipe.source import MAX_REPEAT, Source, Weights, check_field_name

BINS = 144
"""Of the MinHash that near dedup divides into bands."""
EARLIER = "@earlier"
"""Ends the name of a source that a plan adds, for shards that only an earlier version read."""

Fraction = Annotated[float, Meta(ge=0, le=1)] | None


class Exclude(Struct, frozen=True, forbid_unknown_fields=True):
    """Documents to drop, by a list."""

    files: Annotated[str | list[str], Meta(description="The list: a value on each line.")]
    by: Annotated[str, Meta(description="The field that the values are of.")] = "id"
    sources: Annotated[list[str], Meta(description="Those that it applies to. Empty: all.")] = []

    def __post_init__(self) -> None:
        check_field_name(self.by)
        if not self.files:
            raise ValueError("`files` names no list")

    def covers(self, source: str) -> bool:
        return source in self.sources if self.sources else not source.endswith(EARLIER)


class Dedup(Struct, frozen=True, forbid_unknown_fields=True):
    """Which duplicates to drop."""

    mode: Annotated[Literal["exact", "near"], Meta(description="Equal texts, or similar too.")]
    threshold: Annotated[
        float, Meta(ge=0.5, le=1, description="The Jaccard similarity of a near duplicate.")
    ] = 0.8
    within: Annotated[
        str, Meta(min_length=1, description="Where a twin may be: corpus, source or a field.")
    ] = "corpus"

    def __post_init__(self) -> None:
        check_field_name(self.within)

    @property
    def column(self) -> str | None:
        """The field that `within` names. One that is called source is record.source."""
        return None if self.within in ("corpus", "source") else self.within.removeprefix("record.")

    @property
    def bands(self) -> int:
        """The fewest, and so the widest, that nearly always find a pair at the threshold."""
        counts = (BINS // width for width in range(3, 37))
        fit = (one for one in counts if (1 - self.threshold ** (BINS // one)) ** one <= 0.005)
        return min(fit) if self.mode == "near" else 0


class Mix(Struct, frozen=True, forbid_unknown_fields=True):
    """How many of train's tokens come from each source, or from each group of documents."""

    shares: Annotated[Weights, Meta(description="By group. One that is left out gives none.")]
    tokens: Annotated[
        Annotated[int, Meta(ge=1, le=2**62)] | None,
        Meta(description="The budget. By default, the largest that repeats nothing."),
    ] = None
    max_repeat: Annotated[
        float, Meta(ge=1, le=MAX_REPEAT, description="How often the mix may use a group.")
    ] = 4
    by: Annotated[str, Meta(description="SQL that names a document's group.")] = "source"
    seed: Annotated[int, Meta(ge=0, le=2**62, description="Another draws another sample.")] = 0

    def __post_init__(self) -> None:
        if not any(self.shares.values()):
            raise ValueError("`shares` needs at least one share above 0")

    @property
    def grouped(self) -> bool:
        """Whether its groups are other than the sources."""
        return self.by.strip().lower() != "source"

    def may_take(self, source: str) -> bool:
        return self.grouped or self.shares.get(source, 0) > 0


class Curate(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The rules that span sources. None of them tokenizes anything again."""

    exclude: Annotated[Exclude | list[Exclude], Meta(description="One list, or several.")] = []
    decontaminate: Annotated[
        dict[str, Source], Meta(description="Evaluation sets, each given as a source is.")
    ] = {}
    dedup: Dedup | None = None
    mix: Mix | None = None
    held_out: Annotated[
        str | None, Meta(description="A tag or version whose held-out splits are taken.")
    ] = None
    after: Annotated[
        str | list[str], Meta(description="The same, and what it trained on is left out.")
    ] = []

    def __post_init__(self) -> None:
        if "latest" in self.stages:
            raise ValueError(
                "`after` cannot be latest, which this build moves, so that the next would replay "
                "the earlier stage. Tag that stage, and name the tag"
            )
        for name, one in self.decontaminate.items():
            if one.curated or one.edit or one.split or one.splits:
                raise ValueError(
                    f"the evaluation set {name} is read whole, so it takes no `split`, `splits`, "
                    "`edit`, `columns`, `scores`, `where` or `repeat`"
                )

    @property
    def stages(self) -> list[str]:
        return [self.after] if isinstance(self.after, str) else self.after

    @property
    def earlier(self) -> list[str]:
        """All the versions that it names. The first gives the held-out splits."""
        return list(dict.fromkeys(filter(None, [self.held_out, *self.stages])))

    @property
    def near(self) -> bool:
        return bool(self.dedup and self.dedup.mode == "near")

    @property
    def exclusions(self) -> list[Exclude]:
        return [self.exclude] if isinstance(self.exclude, Exclude) else self.exclude


class Checks(Struct, frozen=True, forbid_unknown_fields=True):
    """When a version is held back from `latest`. null turns a check off."""

    max_shrink: Annotated[Fraction, Meta(description="Of a source's tokens, lost.")] = 0.25
    max_empty: Annotated[Fraction, Meta(description="Of new shards' records, empty.")] = 0.5
    max_dropped: Annotated[Fraction, Meta(description="Of a source's documents, dropped.")] = 0.9
    max_lost: Annotated[
        Fraction,
        Meta(description="Of a source's tokens, dropped for twins that are used less often."),
    ] = 0.05
    max_unlisted: Annotated[Fraction, Meta(description="Of an exclusion list's entries, lost.")] = (
        0.0
    )
