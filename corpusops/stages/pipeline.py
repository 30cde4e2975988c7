"""The one table of stages, which the runner, the DAG and the Build page all read.

Functions are named and not imported, so that parsing a DAG loads none of them.
"""

import re
from collections.abc import Callable, Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from corpusops.formats.paths import DataKind
from corpusops.recipe.model import Recipe

if TYPE_CHECKING:
    from corpusops.stages.plan.planned import Planned

Report = Callable[[Any], None]

PLAN = "plan"
"""What comes before every stage, and makes the plan that they all take."""
MAX_TASKS = 256
"""For a stage after ingest. Its jobs are hundreds of times faster, so more would only queue."""


def _always(recipe: Recipe) -> object:
    return True


class Stage(NamedTuple):
    """One task, or with a `dealer` one task for each worker. Any may be run again."""

    name: str
    does: str
    function: str
    """Takes the plan, and in a stage that fans out also the worker's number and a `Report`."""
    dealer: str | None = None
    """Takes the plan, divides the work, and returns how many workers have any."""
    wanted: Callable[[Recipe], object] = _always
    group: str | None = None
    """The DAG's task group."""
    makes: tuple[DataKind, ...] = ()
    """The kinds of data file that it stores. A repair runs it when one of those is damaged."""
    loads: Callable[[Recipe], list[str]] | None = None
    """Slow libraries to import before forking its workers, or each later stage would again."""

    @property
    def module(self) -> str:
        return f"corpusops.stages.{self.function.partition(':')[0]}"

    def deal(self, planned: "Planned") -> int:
        return int(resolve_name(f"corpusops.stages.{self.dealer}")(planned))

    def run(self, planned: "Planned", *worker_and_report: int | Report) -> Any:
        return resolve_name(f"corpusops.stages.{self.function}")(planned, *worker_and_report)


def _exports(recipe: Recipe) -> object:
    return recipe.exports


def _has_functions(recipe: Recipe) -> object:
    return recipe.functions


def _mixes(recipe: Recipe) -> object:
    return recipe.curate.mix


def _is_curated(recipe: Recipe) -> object:
    return recipe.curated


def _compares(recipe: Recipe) -> object:
    return recipe.compares


def _libraries(recipe: Recipe) -> list[str]:
    return ["pandas", "duckdb"] + ["corpusops.words.started"] * bool(recipe.compares)


def needs_repeat(recipe: Recipe) -> object:
    """Whether verdicts may change after `filter`."""
    repeated = any(source.repeat != 1 for source in recipe.sources.values())
    return repeated or recipe.compares or recipe.curate.mix


def _has_percentile(recipe: Recipe) -> object:
    """Without parsing the SQL, which a DAG file cannot afford."""
    call = re.compile(r'\bpercentile"?\s*(\(|/\*|--)', re.IGNORECASE)
    return any(call.search(str(source.repeat)) for source in recipe.sources.values())


STAGES = (
    Stage(
        "ingest",
        "Reads and tokenizes the shards, with a checkpoint after each segment.",
        "ingest.worker:ingest",
        "ingest.worker:count_workers",
        makes=("tokens", "documents", "rejects", "masks", "columns"),
    ),
    Stage(
        "account",
        "Checks that every record is accounted for, and applies max_rejected.",
        "ingest.account:account",
    ),
    Stage(
        "score",
        "Runs the recipe's `scores` functions on the texts that they have not seen.",
        "annotate.stage:score",
        "annotate.stage:deal_scores",
        _has_functions,
        "filters",
        makes=("columns",),
    ),
    Stage(
        "annotate",
        "Makes the facts about documents that the rules need, and that are not stored yet.",
        "annotate.stage:annotate",
        "annotate.stage:deal",
        _is_curated,
        "filters",
        makes=("columns", "signatures", "matches"),
        loads=_libraries,
    ),
    Stage(
        "filter",
        "Drops the documents that are excluded, filtered, too long or contaminated.",
        "select.filtering:apply_filters",
        "select.filtering:deal",
        _is_curated,
        "filters",
        makes=("verdicts", "lists"),
    ),
    Stage(
        "find_candidates",
        "Finds the documents that share a hash with an earlier one, and so may be duplicates.",
        "dedup.stages:find_candidates",
        "dedup.stages:deal_candidates",
        _compares,
        "dedup",
        makes=("keys",),
    ),
    Stage(
        "collect",
        "Brings the tokens of the candidates that may be alike together.",
        "dedup.stages:collect",
        "dedup.stages:deal_collections",
        _compares,
        "dedup",
        makes=("keys",),
    ),
    Stage(
        "verify",
        "Compares each candidate's real text with those of the kept ones before it.",
        "dedup.stages:verify",
        "dedup.stages:deal_partitions",
        _compares,
        "dedup",
        makes=("keys",),
    ),
    Stage(
        "decide",
        "Stores each day's duplicates and their twins, which later days build on.",
        "dedup.stages:decide",
        "dedup.stages:deal_outcomes",
        _compares,
        "dedup",
        makes=("duplicates",),
    ),
    Stage(
        "percentile",
        "Measures how the kept tokens are spread over what `percentile` is asked of.",
        "select.repeat:histogram",
        "select.repeat:deal_histograms",
        _has_percentile,
        "select",
        makes=("keys",),
    ),
    Stage(
        "repeat",
        "Drops the duplicates, and gives each kept document its copies under `repeat`.",
        "select.repeat:repeat",
        "select.repeat:deal",
        needs_repeat,
        "select",
        makes=("verdicts", "keys", "duplicates"),
    ),
    Stage(
        "mix",
        "Samples or repeats each source or group to its share of the budget.",
        "select.mix:mix",
        "select.mix:deal",
        _mixes,
        "select",
        makes=("verdicts",),
    ),
    Stage(
        "summarize",
        "Adds up what was kept and dropped, by source and reason.",
        "select.summary:summarize",
        wanted=_is_curated,
        makes=("curation",),
    ),
    Stage(
        "block",
        "Assigns splits, and cuts the tokens into blocks.",
        "block.indexing:block",
        "block.indexing:deal",
        makes=("index", "lists"),
    ),
    Stage(
        "publish",
        "Writes the manifests, and then moves the date and latest.",
        "publish.publishing:publish",
    ),
    Stage(
        "plan_exports",
        "Divides each format under `exports` into parts.",
        "export.stage:plan_exports",
        wanted=_exports,
        group="exports",
    ),
    Stage(
        "export",
        "Writes the files of each format under `exports`.",
        "export.stage:export",
        "export.stage:count_workers",
        _exports,
        "exports",
    ),
    Stage(
        "finish_exports",
        "Marks each export complete. Its log has the lines for the trainer.",
        "export.stage:finish",
        wanted=_exports,
        group="exports",
    ),
)


def stages_of(recipe: Recipe, before: str | None = None) -> list[Stage]:
    """Those that a recipe needs, in order, up to but without the one named `before`."""
    stop = [stage.name for stage in STAGES].index(before) if before else None
    return [stage for stage in STAGES[:stop] if stage.wanted(recipe)]


def deciding(stages: Iterable[Stage] = STAGES) -> list[Stage]:
    """Those from the first verdict to the manifest's record of them all."""
    stages = list(stages)
    places = [at for at, one in enumerate(stages) if {"verdicts", "curation"} & {*one.makes}]
    return stages[places[0] : places[-1] + 1] if places else []


def task_names(stages: Iterable[Stage] = STAGES) -> list[str]:
    """The tasks of a DAG with these stages, in order."""
    return [PLAN, *(one.name for one in stages)]
