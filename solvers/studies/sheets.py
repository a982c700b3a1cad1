"""Reads a study's filled-in run sheet into entries, and refuses a sheet from another study."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from solvers.errors import InvalidProblem
from solvers.quoting import listed, quoted
from solvers.requests.results import analysis_pool
from solvers.requests.runs import check_vectors, setting_values
from solvers.space.factors import Factor
from solvers.space.pool import Pool
from solvers.space.run_sheet import vector_headings
from solvers.studies.analysis import analysis_request
from solvers.studies.entries import Entries, Entry, checked, numbered_run
from solvers.studies.records import RunRecord, Study
from solvers.tables.cells import Cells
from solvers.tables.columns import retyped
from solvers.tables.dataset import Column, Dataset, Level, Role
from solvers.tables.headings import ARM, BLOCK, RUN
from solvers.tables.results import open_sheet
from solvers.tables.study_sheet import FilledSheet, StudyColumns, read_study_sheet
from solvers.tables.table import Mark

# Both are parts of a factor's half width.
_CAME_OUT = 0.25  # a setting that is further off is another run's
_SAME = 1e-6
_FEWEST_SHIFTED = 3  # settings, before it is no chance that they all came out alike


def entries_in_sheet(
    study: Study, cells: Cells, decimal: Mark | None, ignore: Sequence[str]
) -> Entries:
    """Read and check the results in a study's filled-in run sheet. Empty cells change nothing."""
    pool = analysis_pool(spec := analysis_request(study, study.responses))
    own = _own_columns(study, pool)
    table = open_sheet(cells, "run_sheet", decimal, [*own.results, own.run])
    filled = read_study_sheet(table, own, ignore)
    sheet = filled.rows
    numbers, blocks = (_whole_numbers(sheet, h) for h in (own.run, study.own_heading(BLOCK)))
    places = list(map(sheet.places, range(len(sheet))))
    runs = [numbered_run(study, *each) for each in zip(numbers, places, strict=True)]
    _check_arms(sheet, pool, runs)
    levels = {
        factor.name: _levels_in(sheet, column, factor, runs)
        for factor in pool.factors
        if (column := sheet.find(factor.name))
    }
    _refuse_another_plan(study, pool, filled, own.run)

    results: list[dict[str, float | None]] = [{} for _ in runs]
    for name, is_entered in filled.is_entered.items():
        column = sheet.find(name)
        assert column is not None
        for row in np.flatnonzero(is_entered).tolist():
            results[row][name] = None if np.isnan(value := column.values.item(row)) else value
    entries = [
        Entry(
            number,
            results[row],
            {name: each[row] for name, each in levels.items()},
            blocks[row] if blocks else None,
            is_copy=True,
        )
        for row, number in enumerate(numbers)
    ]
    return Entries(checked(study, spec, pool, entries, places), sheet.notes)


def _own_columns(study: Study, pool: Pool) -> StudyColumns:
    others: dict[str, Role] = {study.own_heading(BLOCK): "number"} if study.has_blocks else {}
    others |= {f.name: "number" if f.is_numeric else "category" for f in pool.factors}
    telling = pool.factor_names
    if study.pool is not None:
        telling = [study.own_heading(ARM)]
        others[telling[0]] = "names"
    if study.pool is not None and pool.factorial is None:
        others |= dict.fromkeys([*vector_headings(pool), *study.pool.headings[1:]], "number")
    return StudyColumns(study.own_heading(RUN), study.result_columns, others, telling)


def _whole_numbers(sheet: Dataset, heading: str) -> list[int]:
    """Return a column's whole numbers, or an empty list if there is no such column."""
    if (column := sheet.find(heading)) is None:
        return []
    numbers = column.values
    if (is_wrong := ~((numbers % 1 == 0) & (numbers >= 0) & (numbers < 1e9))).any():
        sheet.refuse(int(is_wrong.argmax()), column, "it must be a whole number")
    return list(map(int, numbers.tolist()))


def _check_arms(sheet: Dataset, pool: Pool, runs: Sequence[RunRecord]) -> None:
    if (column := sheet.one("names")) and column.levels:
        for row, (code, run) in enumerate(zip(column.codes.tolist(), runs, strict=True)):
            text = str(column.levels[code])
            if retyped(text) != retyped(run.arm or text):
                sheet.refuse(row, column, f"run {run.run} is of the arm {quoted(run.arm)}")
    if pool.factorial is None:
        check_vectors(sheet, pool, np.array([pool.index(run.arm or "", "arm") for run in runs]))


def _nearest_known(run: RunRecord, factor: Factor, value: float) -> tuple[float, Level]:
    """Compare a setting with the current and earlier values of that factor in this run.

    Return the distance to the nearest of them, in half ranges of the factor, and that value.
    """
    earlier = (old for old in run.replaced.get(factor.name, ()) if old is not None)
    known = [(run.settings or {})[factor.name], *earlier]
    gaps = [abs(factor.value(level, factor.name) - value) / factor.half_width for level in known]
    return min(gaps), known[gaps.index(min(gaps))]


def _levels_in(
    sheet: Dataset, column: Column, factor: Factor, runs: Sequence[RunRecord]
) -> list[Level]:
    """Read a factor's level from each row of a returned run sheet.

    Refuse a level that is far from every value recorded for that run. Such a level suggests the
    wrong sheet, or one in which only some columns were sorted.
    """
    levels, values = [], setting_values(sheet, column, factor).tolist()
    for row, (value, run) in enumerate(zip(values, runs, strict=True)):
        gap, known = _nearest_known(run, factor, value)
        if gap > (_CAME_OUT if factor.is_numeric else 0):
            cause = (
                f"run {run.run} has {quoted((run.settings or {})[factor.name])} here; if it was "
                "really run so, first send its settings as JSON"
            )
            sheet.refuse(row, column, cause)
        levels.append(known if gap < _SAME else factor.level(value))
    return levels


def _refuse_another_plan(study: Study, pool: Pool, filled: FilledSheet, heading: str) -> None:
    """Refuse a run sheet that seems to belong to a study with other factor levels.

    The sign is that a planned level is always replaced by one same value, such as 155 for every
    150. Settings that merely missed their target would vary.
    """
    numbers, shifts, count = filled.every_row[heading].tolist(), [], 0
    for factor in (f for f in pool.factors if f.is_numeric and f.name in filled.every_row):
        by_level: dict[Level, list[float | None]] = defaultdict(list)
        for number, value in zip(numbers, filled.every_row[factor.name].tolist(), strict=True):
            is_setting = np.isfinite(value) and (value > 0 or not factor.is_log)
            if 1 <= number <= len(study.runs) and is_setting:
                run = study.runs[int(number) - 1]
                gap, known = _nearest_known(run, factor, factor.value(value, factor.name))
                by_level[known].append(None if gap < _SAME else value)
        for level, values in by_level.items():
            is_rounded = values[0] is not None and any(
                round(float(level), digits) == values[0] for digits in range(7)
            )
            if len(values) > 1 and set(values) == {values[0]} != {None} and not is_rounded:
                shifts.append(f"{factor.name} {values[0]:g} for {level:g}")
                count += len(values)
    if count >= _FEWEST_SHIFTED:
        raise InvalidProblem(
            f"run_sheet: it has {listed(shifts, 3)} throughout, as another study's sheet would; if "
            "this study was really run so, first send those settings as JSON."
        )
