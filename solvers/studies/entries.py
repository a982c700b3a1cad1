"""Reads and checks the results that are sent to a study, and merges them into its runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, model_validator

from solvers.errors import InvalidProblem
from solvers.fields import Count, FirstError, Levels, PositiveCount, Strict
from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.parts import Response
from solvers.requests.results import analysis_pool
from solvers.requests.runs import check_counts, refuse_far_settings, refuse_other_totals
from solvers.space.factors import check_names
from solvers.space.pool import Pool
from solvers.space.runs import Runs
from solvers.studies.analysis import analysis_request
from solvers.studies.records import EXPECTED, MAX_STUDY_RUNS, RunRecord, Study
from solvers.tables.dataset import Level
from solvers.tables.headings import BLOCK, loose
from solvers.tables.sheet import free_heading
from solvers.validation import validated

_MOST_REPLACED = 20


class Result(Strict):
    """The results of one run, as they are sent to a study.

    Give each result as a field named after its response, by default `reward`. A result of null
    marks the run as failed.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Response | None]

    run: PositiveCount
    settings: Levels | None = Field(
        None, description="Any settings that came out otherwise than planned."
    )
    block: Count | None = Field(None, description="The run's block, if it was not the planned one.")
    clear: bool = Field(
        False, description="true takes the run's results out, so that it is unmeasured again."
    )
    round: Count | None = Field(
        None,
        description="Present when an entry of the study's `runs` is sent back. That counts as a "
        "sheet's row does: null changes nothing, and nor does a value that was since "
        "corrected.",
    )
    arm: str | None = Field(
        None, description="Accepted and not used, as are `failed` and `replaced`."
    )
    failed: bool = False
    replaced: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_what_was_expected(cls, given: Any) -> Any:
        """Drop the predictions (`expected`) from a run that was copied out of the study's report.

        They would otherwise be read as results.
        """
        if not isinstance(given, dict) or "round" not in given:
            return given
        return {
            name: value
            for name, value in given.items()
            if not (name.startswith(EXPECTED) and isinstance(value, dict))
        }


_RESULTS = TypeAdapter(
    Annotated[list[Result], Field(min_length=1, max_length=MAX_STUDY_RUNS), FirstError]
)


@dataclass(frozen=True)
class Entry:
    """One run's new results, settings and block, read from JSON or from a sheet's row."""

    run: int
    results: dict[str, float | None]
    settings: dict[str, Level]
    block: int | None
    is_copy: bool  # of a sheet that may have been taken before someone else's correction
    clears: bool = False


class Entries(NamedTuple):
    """The checked entries of one submission of results, and notes on how it was read."""

    entries: list[Entry]
    notes: list[str]


def entries_in_list(study: Study, document: object) -> Entries:
    """Read and check results sent to a study as JSON: one run's, or a list of them."""
    given = validated(
        _RESULTS.validate_python, [document] if isinstance(document, dict) else document
    )
    pool = analysis_pool(spec := analysis_request(study, study.responses))
    columns, entries = {loose(name): name for name in study.result_columns}, []
    places = [f"body[{at}]" for at in range(len(given))]
    for place, result in zip(places, given, strict=True):
        values, is_copy = result.model_extra or {}, result.round is not None
        for name in values:
            if loose(name) not in columns:
                raise InvalidProblem(
                    f"{place}: {quoted(name[:80])} is not one of the study's results "
                    f"({listed(study.result_columns)})."
                )
        if result.clear and values and not is_copy:
            raise InvalidProblem(
                f"{place}.clear: it takes all the run's results out, so give none."
            )
        if not (values or result.settings or result.block is not None or result.clear):
            raise InvalidProblem(f"{place}.{study.responses[0]}: this field is required.")
        results = {columns[loose(n)]: v for n, v in values.items() if not (is_copy and v is None)}
        settings = _checked_settings(pool, result.settings or {}, f"{place}.settings")
        entries.append(Entry(result.run, results, settings, result.block, is_copy, result.clear))
    return Entries(checked(study, spec, pool, entries, places), [])


def enter(run: RunRecord, entry: Entry) -> tuple[RunRecord, list[str]]:
    """Merge newly entered results and settings into a run, keeping the old values as history.

    Return the updated run, and the names of the columns that were skipped. A column is skipped if
    the entry comes from an old copy of the run, and would bring back a value that has been
    corrected.
    """
    replaced, kept = dict(run.replaced), []

    def remember(name: str, value: Level | None) -> None:
        earlier = replaced.get(name, [])
        # The first is the planned setting, which any copy may still have.
        replaced[name] = [*earlier[:1], *earlier[1:][-_MOST_REPLACED:], value]

    def merged(held: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        values = dict(held)
        for name, value in given.items():
            if name in held and _is_same(value, held[name]):
                continue
            if entry.is_copy and any(_is_same(value, old) for old in replaced.get(name, ())):
                kept.append(name)
                continue
            if name in held:
                remember(name, held[name])
            values[name] = value
        return values

    for name, value in run.results.items() if entry.clears else ():
        remember(name, value)
    changes: dict[str, Any] = {
        "results": {} if entry.clears else merged(run.results, entry.results)
    }
    if run.settings is not None:
        changes["settings"] = merged(run.settings, entry.settings)
    if entry.block is not None:
        name = free_heading(BLOCK, run.settings or ())
        changes["block"] = merged({name: run.block or 0}, {name: entry.block})[name] or None
    return run.model_copy(update=changes | {"replaced": replaced}), kept


def numbered_run(study: Study, number: int, place: str) -> RunRecord:
    """Return the study's run with this number, counted from 1, or refuse the number."""
    if not 1 <= number <= len(study.runs):
        raise InvalidProblem(
            f"{place}: there is no run {number}; they go from 1 to {len(study.runs)}."
        )
    return study.runs[number - 1]


def checked(
    study: Study, spec: AnalysisSpec, pool: Pool, entries: list[Entry], places: Sequence[str]
) -> list[Entry]:
    """Validate a submission's entries against the study, and return them unchanged.

    Refuse a run that is unknown or given twice, a block in a study with none, settings far outside
    their range or their mixture's total, and impossible counts.
    """
    seen, after = set[int](), []
    for entry, place in zip(entries, places, strict=True):
        if entry.run in seen:
            raise InvalidProblem(f"{place}: run {entry.run} is given twice.")
        if entry.block is not None and not study.has_blocks:
            raise InvalidProblem(f"{place}.block: the study has no blocks.")
        seen.add(entry.run)
        after.append(enter(numbered_run(study, entry.run, place), entry)[0])
    if pool.factorial:
        factors = pool.factors
        values = [[f.value((run.settings or {})[f.name], f.name) for f in factors] for run in after]
        made = Runs(
            np.zeros(len(after), np.int64), np.array(values, float), place=places.__getitem__
        )
        refuse_far_settings(made, pool)
        if spec.mixture:
            refuse_other_totals(made, pool, spec.mixture.total)

    def column(name: str) -> Floats:
        return np.array([run.results.get(name) for run in after], dtype=float)

    if spec.family != "gaussian":
        trials = column(spec.trials) if spec.trials else np.ones(len(after))
        most = trials if spec.family == "binomial" else None
        for name in study.result_columns:
            check_counts(name, column(name), most, places.__getitem__)
    return entries


def _checked_settings(pool: Pool, settings: dict[str, Level], field: str) -> dict[str, Level]:
    if not settings:
        return {}
    factors = pool.need_factors(field).model.factors
    check_names(factors, settings, field, complete=False)
    named = (factor for factor in factors if factor.name in settings)
    return {f.name: f.level(float(f.value(settings[f.name], f"{field}.{f.name}"))) for f in named}


def _is_same(one: Level | None, other: Level | None) -> bool:
    """Whether two cells are equal, allowing for a spreadsheet that keeps only 15 digits."""
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-13)
    return one == other
