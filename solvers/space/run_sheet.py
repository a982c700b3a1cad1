"""Writes run sheets: tables with a row for each run, and an empty `reward` column to fill in."""

import numpy as np

from solvers.errors import ProblemTooLarge
from solvers.numerics.arrays import Floats, Ints
from solvers.sizes import MAX_RUNS, MAX_SHEET_BYTES
from solvers.space.factors import settings_of
from solvers.space.pool import Pool
from solvers.space.runs import Runs
from solvers.tables.headings import ARM, BLOCK, REWARD, RUN, SUBJECT, VARIANCE, loose
from solvers.tables.sheet import Cell, Sheet, free_heading


def arm_heading(pool: Pool) -> str | None:
    """Return the heading of a run sheet's column of arm names, or None if it needs no such column.

    A grid or a region needs none, since the settings identify each run.
    """
    if pool.factorial is None:
        return ARM
    is_listed = pool.factorial.candidates.is_table
    return free_heading(ARM, pool.factor_names) if is_listed else None


def vector_headings(pool: Pool) -> list[str]:
    """Return the headings of the run-sheet columns that hold the entries of the arms' vectors.

    They are the pool's own labels, or `x0`, `x1` and so on if it has none or they would clash.
    """
    labels = pool.columns or []
    if labels and len({RUN, ARM, VARIANCE, REWARD, *map(loose, labels)}) == len(labels) + 4:
        return labels
    return [f"x{column}" for column in range(pool.vectors.shape[-1])]


def pool_headings(pool: Pool) -> list[str]:
    """Return the headings of a sheet's columns for an arm's factors, or its vector's entries.

    An arm whose vector has several rows gets no such columns.
    """
    return [] if pool.vectors.ndim > 2 else pool.factor_names or vector_headings(pool)


def describe_arms(pool: Pool, arms: Ints, variances: Floats | None = None) -> Sheet:
    """Return a table of the given arms: each one's name, settings or vector, and any variance."""
    heading, has_row = arm_heading(pool), pool.vectors.ndim == 2
    headings = [*([heading] if heading else []), *pool_headings(pool)]
    rows: list[list[Cell]] = [
        [
            *([pool.name(arm)] if heading else []),
            *(settings.values() if settings else pool.vectors[arm].tolist() if has_row else ()),
            *([] if variances is None else [float(variances[arm])]),
        ]
        for arm, settings in zip(arms.tolist(), pool.settings(arms), strict=True)
    ]
    if pool.subjects is not None:  # the subject goes between the treatments and the covariates
        headings.insert(pool.subjects.assigned, SUBJECT)
        for row, arm in zip(rows, arms.tolist(), strict=True):
            row.insert(pool.subjects.assigned, pool.subject(arm))
    return Sheet(headings if variances is None else [*headings, VARIANCE], rows)


def write_run_sheet(
    pool: Pool, runs: Runs, variances: Floats | None, earlier: Runs | None
) -> Sheet:
    """Return the run sheet of a design: numbered runs in order, with an empty `reward` column.

    Any `earlier` runs that have responses come first, with their rewards filled in.
    """
    arms, order = np.unique(runs.arms, return_inverse=True)
    described = describe_arms(pool, arms, variances)
    widths = np.array([sum(len(str(cell)) + 1 for cell in row) for row in described.rows])
    check_sheet_size(len(runs), int(widths[order].sum()))
    measured = [] if earlier is None else _measured(pool, earlier, variances)
    rows = measured + [(*described.rows[arm], None) for arm in order.tolist()]
    headings = [*described.headings, REWARD]
    if runs.blocks is not None:
        before: list[Cell] = ["earlier"] * len(measured)
        if measured and earlier is not None and earlier.blocks is not None:
            before = (earlier.blocks + 1).tolist()
        blocks = [*before, *(runs.blocks + 1).tolist()]
        rows = [(block, *row) for block, row in zip(blocks, rows, strict=True)]
        headings.insert(0, free_heading(BLOCK, headings))
    numbered = [(number, *row) for number, row in enumerate(rows, 1)]
    return Sheet([free_heading(RUN, headings), *headings], numbered)


def _measured(pool: Pool, runs: Runs, variances: Floats | None) -> list[tuple[Cell, ...]]:
    """Return the sheet's rows for runs that were already made, or none if they lack responses."""
    if runs.responses is None:
        return []
    rows = [list(row) for row in describe_arms(pool, np.maximum(runs.arms, 0), variances).rows]
    if pool.factorial and runs.settings is not None:
        for run in runs.elsewhere.tolist():
            (settings,) = settings_of(pool.factors, runs.settings[[run]])
            variance = 1.0 if runs.variances is None else float(runs.variances[run])
            name = [None] if arm_heading(pool) else []
            rows[run] = [*name, *settings.values(), *([] if variances is None else [variance])]
        for run in runs.elsewhere.tolist() if pool.subjects else ():
            rows[run].insert(pool.subjects.assigned if pool.subjects else 0, None)
    return [(*row, response) for row, response in zip(rows, runs.responses.tolist(), strict=True)]


def check_sheet_size(runs: int, characters: int = 0) -> None:
    """Refuse a run sheet that would have too many runs, or too many characters."""
    if runs > MAX_RUNS or characters > MAX_SHEET_BYTES // 2:
        raise ProblemTooLarge(
            f"budget: a run sheet may have at most {MAX_RUNS:,} runs and "
            f"{MAX_SHEET_BYTES // 2**21} MiB; ask for JSON, which gives each arm's pulls."
        )
