"""Results on their way into a study: read, checked, and entered without losing any."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter

from solvers.errors import InvalidProblem
from solvers.fields import Count, FirstError, Levels, PositiveCount, Strict
from solvers.inputs.columns import retyped
from solvers.inputs.run_checks import check_counts, refuse_far_settings, refuse_other_totals
from solvers.inputs.runs import open_sheet, setting_values
from solvers.models.factors import Factor, Level, check_names
from solvers.models.pool import Pool
from solvers.models.run_sheet import ARM, BLOCK, RUN
from solvers.models.runs import Runs
from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.spec import EstimateSpec, Response
from solvers.studies.analysis import analysis_pool
from solvers.studies.records import MAX_STUDY_RUNS, RunRecord, Study
from solvers.tables.cells import Cells
from solvers.tables.header import loose
from solvers.tables.notation import EMPTY
from solvers.tables.outcomes import read_outcomes
from solvers.tables.sheet import free_heading
from solvers.tables.table import Mark, Table
from solvers.validation import validated

_CAME_OUT = 0.25  # of a factor's half width. A setting further off is another run's.
_MOST_REPLACED = 20


class Result(Strict):
    """A run's results stand under their names: by default, `reward`. null marks it as failed."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Response | None]

    run: PositiveCount
    settings: Levels | None = Field(None, description="Those that came out otherwise than planned.")
    block: Count | None = Field(None, description="If it was run in another.")
    round: Count | None = Field(
        None, description="An entry of the study's `runs` has it, and counts as a sheet's row does."
    )
    arm: str | None = Field(None, description="It is not used, and nor are the next two.")
    failed: bool = False
    replaced: dict[str, Any] | None = None


_RESULTS = TypeAdapter(
    Annotated[list[Result], Field(min_length=1, max_length=MAX_STUDY_RUNS), FirstError]
)


@dataclass(frozen=True)
class Entry:
    run: int
    results: dict[str, float | None]
    settings: dict[str, Level]
    block: int | None
    is_copy: bool  # of a sheet that may have been taken before someone else's correction


class Entries(NamedTuple):
    entries: list[Entry]
    notes: list[str]


def entries_in_list(study: Study, document: object) -> Entries:
    given = validated(
        _RESULTS.validate_python, [document] if isinstance(document, dict) else document
    )
    spec, pool = analysis_pool(study)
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
        if not (values or result.settings or result.block is not None):
            raise InvalidProblem(f"{place}.{study.responses[0]}: this field is required.")
        results = {columns[loose(n)]: v for n, v in values.items() if not (is_copy and v is None)}
        settings = _checked_settings(pool, result.settings or {}, f"{place}.settings")
        entries.append(Entry(result.run, results, settings, result.block, is_copy))
    return Entries(_checked(study, spec, pool, entries, places), [])


def entries_in_sheet(study: Study, cells: Cells, decimal: Mark | None) -> Entries:
    """An empty cell changes nothing."""
    spec, pool = analysis_pool(study)
    heading, wanted = study.own_heading(RUN), study.result_columns
    sheet = open_sheet(
        cells, "run_sheet", spec.model_copy(update={"decimal": decimal}), [*wanted, heading]
    )
    columns = {name: at for name in wanted if (at := sheet.find(name)) is not None}
    if not columns:
        sheet.need(wanted[0], f" ({listed(sheet.headings)})")
    notes = _other_columns(study, sheet)
    is_filled = np.any([sheet.kinds(at) != EMPTY for at in columns.values()], axis=0)
    if not is_filled.any():
        sheet.refuse(
            0, min(columns.values()), "the cell is empty, as is the whole column; fill it in"
        )
    sheet.keep_rows(is_filled)
    numbers = _whole_numbers(sheet, sheet.need(heading, "; the study's own sheet has one"))
    places = list(map(sheet.row_place, range(len(sheet))))
    runs = [_run(study, number, place) for number, place in zip(numbers, places, strict=True)]
    _check_arms(study, sheet, runs)

    results: list[dict[str, float | None]] = [{} for _ in runs]
    for name, at in columns.items():
        values = read_outcomes(sheet, at)
        for row in np.flatnonzero(sheet.kinds(at) != EMPTY).tolist():
            results[row][name] = None if np.isnan(values[row]) else float(values[row])
    factors = pool.factorial.model.factors if pool.factorial else ()
    levels = {f.name: _levels_in(sheet, f, runs) for f in factors if sheet.find(f.name) is not None}
    block = sheet.find(study.own_heading(BLOCK)) if study.has_blocks else None
    blocks = None if block is None else _whole_numbers(sheet, block)
    entries = [
        Entry(
            number,
            results[row],
            {name: own[row] for name, own in levels.items()},
            blocks[row] if blocks else None,
            True,
        )
        for row, number in enumerate(numbers)
    ]
    return Entries(_checked(study, spec, pool, entries, places), notes)


def enter(run: RunRecord, entry: Entry) -> tuple[RunRecord, list[str]]:
    """The run with the entry, and the columns in which a correction outlasted an old copy."""
    replaced, kept = dict(run.replaced), []

    def merged(held: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        values = dict(held)
        for name, value in given.items():
            if name not in held:
                values[name] = value
            elif _is_same(value, held[name]):
                continue
            elif entry.is_copy and any(_is_same(value, old) for old in replaced.get(name, ())):
                kept.append(name)
            else:
                earlier = replaced.get(name, [])
                # The first is the planned setting, which any copy may still have.
                replaced[name] = [*earlier[:1], *earlier[1:][-_MOST_REPLACED:], held[name]]
                values[name] = value
        return values

    changes: dict[str, Any] = {"results": merged(run.results, entry.results)}
    if run.settings is not None:
        changes["settings"] = merged(run.settings, entry.settings)
    if entry.block is not None:
        name = free_heading(BLOCK, run.settings or ())
        changes["block"] = merged({name: run.block or 0}, {name: entry.block})[name] or None
    return run.model_copy(update=changes | {"replaced": replaced}), kept


def _run(study: Study, number: int, place: str) -> RunRecord:
    if not 1 <= number <= len(study.runs):
        raise InvalidProblem(
            f"{place}: there is no run {number}; they go from 1 to {len(study.runs)}."
        )
    return study.runs[number - 1]


def _checked(
    study: Study, spec: EstimateSpec, pool: Pool, entries: list[Entry], places: Sequence[str]
) -> list[Entry]:
    """As they would stand once entered."""
    seen, after = set[int](), []
    for entry, place in zip(entries, places, strict=True):
        if entry.run in seen:
            raise InvalidProblem(f"{place}: run {entry.run} is given twice.")
        if entry.block is not None and not study.has_blocks:
            raise InvalidProblem(f"{place}.block: the study has no blocks.")
        seen.add(entry.run)
        after.append(enter(_run(study, entry.run, place), entry)[0])
    if pool.factorial:
        factors = pool.factorial.model.factors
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


def _other_columns(study: Study, sheet: Table) -> list[str]:
    """A note on those that are not used. One that looks like a column of ours is refused."""
    own = {heading: sheet.find(heading) for heading in study.sheet().headings}
    lacking = {loose(heading): heading for heading, at in own.items() if at is None}
    others = [
        h
        for at, h in enumerate(sheet.headings)
        if at not in own.values() and sheet.seen[at] != EMPTY
    ]
    for heading in others:
        bare = re.sub(r"\s*[(\[].*", "", loose(heading))
        for meant in get_close_matches(bare, lacking, 1, 0.7):
            raise InvalidProblem(
                f"run_sheet: the column {quoted(heading)} is none of the study's; if it is "
                f"{quoted(lacking[meant])}, head it so, or else delete it."
            )
    return [f"These columns are not used: {listed(others)}."] * bool(others)


def _whole_numbers(sheet: Table, column: int) -> list[int]:
    numbers = sheet.numbers([column])[:, 0]
    if (is_wrong := ~((numbers % 1 == 0) & (numbers >= 0) & (numbers < 1e9))).any():
        sheet.refuse(int(is_wrong.argmax()), column, "it must be a whole number")
    return list(map(int, numbers.tolist()))


def _check_arms(study: Study, sheet: Table, runs: Sequence[RunRecord]) -> None:
    column = sheet.find(study.own_heading(ARM)) if study.pool else None
    for row, text in enumerate([] if column is None else sheet.texts(column)):
        if column is not None and retyped(text) != retyped(runs[row].arm or text):
            sheet.refuse(row, column, f"run {runs[row].run} is of the arm {quoted(runs[row].arm)}")


def _levels_in(sheet: Table, factor: Factor, runs: Sequence[RunRecord]) -> list[Level]:
    """One that is far from any that its run has had shows a wrong sheet, or one sorted in part."""
    levels = []
    for row, (value, run) in enumerate(
        zip(setting_values(sheet, factor).tolist(), runs, strict=True)
    ):
        earlier = (old for old in run.replaced.get(factor.name, ()) if old is not None)
        known = [(run.settings or {})[factor.name], *earlier]
        gaps = [
            abs(factor.value(level, factor.name) - value) / factor.half_width for level in known
        ]
        if min(gaps) > _CAME_OUT * factor.is_numeric:
            cause = (
                f"run {run.run} has {quoted(known[0])} here; if it was really run so, first send "
                "its settings as JSON"
            )
            sheet.refuse(row, sheet.need(factor.name), cause)
        levels.append(known[int(np.argmin(gaps))] if min(gaps) < 1e-6 else factor.level(value))
    return levels


def _is_same(one: Level | None, other: Level | None) -> bool:
    """A spreadsheet keeps 15 digits."""
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-13)
    return one == other
