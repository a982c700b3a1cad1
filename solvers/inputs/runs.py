"""The runs that a request gives: as a list, by arm name, or as a run sheet."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.inputs.columns import retyped
from solvers.models.candidates import NOT_FOUND
from solvers.models.factors import Factor, Values, values_of
from solvers.models.pool import Pool
from solvers.models.run_sheet import (
    ARM,
    BLOCK,
    REWARD,
    RUN,
    VARIANCE,
    arm_heading,
    pool_headings,
    vector_headings,
)
from solvers.models.runs import Runs
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import listed, quoted
from solvers.sizes import MAX_RUNS
from solvers.spec import MadeRun, PoolSpec, RepeatedRun
from solvers.tables.cells import Cells
from solvers.tables.csv_text import read_csv
from solvers.tables.header import loose
from solvers.tables.notation import EMPTY, MISSING, NUMBER
from solvers.tables.roles import refuse_stray_cells
from solvers.tables.sheet import free_heading
from solvers.tables.summaries import refuse_summary_rows
from solvers.tables.table import Table

_SHOWN_DIGITS = 0.01  # what a spreadsheet may round away, as a share of a column's size


def open_sheet(given: str | Cells, field: str, spec: PoolSpec, wanted: Sequence[str]) -> Table:
    if isinstance(given, str):
        given = read_csv(io.BytesIO(given.encode(errors="replace")), field)
    sheet = Table(given, field, header=True, decimal=spec.decimal, wanted=wanted)
    if len(sheet) > MAX_RUNS:
        raise ProblemTooLarge(f"{field}: it may have at most {MAX_RUNS:,} runs.")
    sheet.has_our_points = RUN in map(loose, sheet.headings)
    refuse_stray_cells(sheet)
    refuse_summary_rows(sheet)
    return sheet


def read_pulls(
    given: Mapping[str, int] | Sequence[RepeatedRun] | str | Cells,
    field: str,
    spec: PoolSpec,
    pool: Pool,
) -> tuple[Runs, list[str]]:
    """Runs that need no responses, and notes. If some have one, the others must have failed."""
    if isinstance(given, Mapping):
        arms = np.array([pool.index(name, field) for name in given], dtype=np.int64)
        return Runs(arms, repeats=np.array(list(given.values()), dtype=float)), []
    if isinstance(given, str | Cells):
        sheet, responses = open_sheet(given, field, spec, pool.factor_names or [ARM]), None
        left_out: list[str] = []
        if (column := sheet.find(REWARD)) is not None and sheet.seen[column] & NUMBER:
            left_out, _ = keep_measured(sheet, [column])
            responses = sheet.numbers([column])[:, 0]
        return replace(runs_in_sheet(sheet, pool), responses=responses), left_out_notes(left_out)
    measured = [at for at, run in enumerate(given) if run.reward is not None]
    kept = [given[at] for at in measured] or given
    runs = replace(
        runs_in_list(kept, field, pool, measured),
        repeats=np.array([run.pulls for run in kept], dtype=float),
        responses=np.array([run.reward for run in kept]) if measured else None,
    )
    failed = [f"{field}[{at}]" for at, run in enumerate(given) if measured and run.reward is None]
    return runs, left_out_notes(failed)


def keep_measured(sheet: Table, responses: Sequence[int]) -> tuple[list[str], Flags]:
    """Drop the rows that have no response. Says where they were, and which rows are kept."""
    filled = [sheet.kinds(column) & (EMPTY | MISSING) == 0 for column in responses]
    for column, is_filled in zip(responses, filled, strict=True):
        if not is_filled.any():
            sheet.refuse(0, column, "the cell is empty, as is the whole column; fill it in")
    is_measured = np.any(filled, axis=0)
    left_out = [sheet.row_place(row) for row in np.flatnonzero(~is_measured).tolist()]
    sheet.keep_rows(is_measured)
    return left_out, is_measured


def left_out_notes(places: Sequence[str]) -> list[str]:
    return [f"Left out, for lack of a response: {listed(places)}."] if places else []


def runs_in_list(
    made: Sequence[MadeRun], field: str, pool: Pool, numbers: Sequence[int] | None = None
) -> Runs:
    """`numbers` are the entries' places in the request's list, if some were left out."""

    def place(run: int) -> str:
        return f"{field}[{numbers[run] if numbers else run}]"

    named = np.array(
        [
            NOT_FOUND if run.arm is None else pool.index(run.arm, f"{place(at)}.arm")
            for at, run in enumerate(made)
        ],
        dtype=np.int64,
    )
    labels = [None if run.block is None else str(run.block) for run in made]
    if None in labels and any(labels):
        raise InvalidProblem(f"{place(labels.index(None))}.block: other runs have one.")
    runs = Runs(named, blocks=_numbered(labels) if any(labels) else None, place=place)
    if pool.factorial is None and all(run.settings is None for run in made):
        return runs
    candidates = pool.need_factors(f"{field}.settings").candidates
    settings = candidates.values(np.maximum(named, 0))
    for at, run in enumerate(made):
        if run.settings is not None:
            settings[at] = values_of(candidates.factors, run.settings, f"{place(at)}.settings")
    return replace(runs, arms=_arms_at(settings, named, pool), settings=settings)


def block_column(sheet: Table, pool: Pool) -> int | None:
    """As our own sheets head it."""
    return sheet.find(free_heading(BLOCK, pool_headings(pool)))


def conditions_in_sheet(sheet: Table, block: int | None) -> Runs:
    """All about the runs but what they were."""
    variance = sheet.find(VARIANCE)
    return Runs(
        np.full(len(sheet), NOT_FOUND),
        blocks=None if block is None else _numbered(list(map(loose, filled_texts(sheet, block)))),
        variances=None if variance is None else sheet.numbers([variance])[:, 0],
        place=sheet.row_place,
    )


def runs_in_sheet(sheet: Table, pool: Pool, block: int | None = None) -> Runs:
    own = pool_headings(pool)
    runs = conditions_in_sheet(sheet, block_column(sheet, pool) if block is None else block)
    if pool.factorial is None:
        arms = _named_arms(sheet, sheet.need(names_heading(sheet, pool) or ARM), pool)
        _check_vectors(sheet, pool, arms)
        return replace(runs, arms=arms)
    candidates, named = pool.factorial.candidates, runs.arms
    if heading := names_heading(sheet, pool):
        if any(sheet.find(name) is None for name in own):
            named = _named_arms(sheet, sheet.need(heading), pool)
        else:
            found = map(pool.find, sheet.texts(sheet.need(heading)))
            named = np.array([NOT_FOUND if arm is None else arm for arm in found], dtype=np.int64)
    settings = candidates.values(np.maximum(named, 0))
    for at, factor in enumerate(candidates.factors):
        # A candidate's name stands for the settings that the sheet lacks.
        if sheet.find(factor.name) is not None or not heading:
            settings[:, at] = setting_values(sheet, factor)
    return replace(runs, arms=_arms_at(settings, named, pool), settings=settings)


def names_heading(sheet: Table, pool: Pool) -> str | None:
    """Of the sheet's column that names arms: ours, or the one that the pool's table has."""
    own = [heading for heading, role in (pool.read_as or {}).items() if role == "names"]
    headings = [ours, *own] if (ours := arm_heading(pool)) else []
    return next((heading for heading in headings if sheet.find(heading) is not None), None)


def _named_arms(sheet: Table, column: int, pool: Pool) -> Ints:
    return _choices(sheet, column, [pool.name(arm) for arm in range(len(pool))], "arms")


def filled_texts(sheet: Table, column: int) -> list[str]:
    texts = sheet.texts(column)
    if "" in texts:
        sheet.refuse(texts.index(""), column, "the cell is empty")
    return texts


def _numbered(labels: Sequence[str | None]) -> Ints:
    positions = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    return np.array([positions[label] for label in labels], dtype=np.int64)


def _arms_at(settings: Values, named: Ints, pool: Pool) -> Ints:
    """A name tells apart candidates that are alike, but the settings say what was run."""
    candidates = pool.need_factors("settings").candidates
    slack = [_SHOWN_DIGITS * f.half_width * f.is_numeric for f in candidates.factors]
    agrees = (np.abs(candidates.values(np.maximum(named, 0)) - settings) <= slack).all(axis=1)
    arms = np.where(agrees, named, NOT_FOUND)
    if len(unknown := np.flatnonzero(arms == NOT_FOUND)):
        arms[unknown] = candidates.find(settings[unknown])
    return arms


def setting_values(sheet: Table, factor: Factor) -> Floats:
    column = sheet.need(factor.name)
    if factor.is_numeric:
        return sheet.numbers([column])[:, 0]
    return _choices(sheet, column, list(map(str, factor.levels)), "levels").astype(float)


def _choices(sheet: Table, column: int, options: Sequence[str], what: str) -> Ints:
    """Each cell's position in `options`: as written, or as retyped where only one fits."""
    texts = filled_texts(sheet, column)
    exact = {option.strip(): at for at, option in enumerate(options)}
    positions = {text: exact[text] for text in set(texts) if text in exact}
    if unknown := [text for text in dict.fromkeys(texts) if text not in exact]:
        alike: dict[str, list[int]] = {}
        for at, option in enumerate(options):
            alike.setdefault(retyped(option), []).append(at)
        for text in unknown:
            found = alike.get(retyped(text), [])
            if len(found) != 1:
                cause = f"{'could be more than one' if found else 'is not one'} of the {what}"
                sheet.refuse(texts.index(text), column, f"{quoted(text[:40])} {cause}")
            positions[text] = found[0]
    return np.array([positions[text] for text in texts], dtype=np.int64)


def _check_vectors(sheet: Table, pool: Pool, arms: Ints) -> None:
    """Catches a sheet that was made from another pool."""
    for heading, expected in zip(vector_headings(pool), pool.vectors[arms].T, strict=True):
        column = sheet.find(heading)
        if column is not None and sheet.seen[column] & ~np.uint16(EMPTY | MISSING):
            written = sheet.numbers([column])[:, 0]
            differs = np.abs(written - expected) > _SHOWN_DIGITS * np.abs(expected).max()
            if differs.any():
                run = int(differs.argmax())
                name = quoted(pool.name(int(arms[run])))
                cause = f"the sheet has {written[run]:g}, but arm {name} has {expected[run]:g}"
                sheet.refuse(run, column, cause)
