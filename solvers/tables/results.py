"""Reads a table that has a row for each run: nextarm's own run sheet, or any other results."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.numerics.arrays import Flags
from solvers.quoting import listed, quoted
from solvers.sizes import MAX_RUNS
from solvers.tables.cells import Cells
from solvers.tables.columns import read_labels, read_outcomes
from solvers.tables.csv_text import read_csv
from solvers.tables.dataset import Column, Dataset, Role
from solvers.tables.factor_roles import (
    drop_constant_factors,
    infer_roles_from_cells,
    is_constant,
    is_headed_counter,
    is_remarks,
    role_notes,
    was_merged,
)
from solvers.tables.headings import ARM, BLOCK, REWARD, RUN, VARIANCE, is_headed, loose
from solvers.tables.notation import EMPTY, MISSING, NUMBER
from solvers.tables.patterns import counts_rows
from solvers.tables.roles import Roles, Stated
from solvers.tables.run_roles import RunRoleFinder
from solvers.tables.summary_rows import refuse_summary_rows
from solvers.tables.table import Mark, Table


@dataclass(frozen=True)
class Planned:
    """The columns to expect in a table of runs, when the factors or arms are known beforehand."""

    factors: Mapping[str, Role] = field(default_factory=dict)  # each a number or a category
    vectors: Sequence[str] = ()  # or the entries of its vectors, which a sheet may leave out
    names: Sequence[str] = ()  # the headings under which it may name its arms
    block: str = BLOCK


@dataclass(frozen=True)
class Measured:
    """The runs of a table that have a result, with a record of the rows that were left out."""

    runs: Dataset
    is_kept: Flags  # for each run that was given, whether it is among them
    left_out: list[str]  # the places of the others


def open_sheet(
    given: str | Cells, field: str, decimal: Mark | None, wanted: Sequence[str]
) -> Table:
    """Open CSV text or cells as a table of runs, headed by the row with the `wanted` headings.

    Refuse a table that has too many runs, or a row of totals.
    """
    if isinstance(given, str):
        given = read_csv(io.BytesIO(given.encode(errors="replace")), field)
    sheet = Table(given, field, header=True, decimal=decimal, wanted=wanted)
    if len(sheet) > MAX_RUNS:
        raise ProblemTooLarge(f"{field}: it may have at most {MAX_RUNS:,} runs.")
    sheet.may_have_our_decimal_points = RUN in map(loose, sheet.headings)
    refuse_summary_rows(sheet)
    return sheet


def read_made_runs(table: Table, planned: Planned) -> Measured:
    """Read a table of runs that were already made, which need not have results.

    If some rows have a reward, those without one are taken to have failed, and are left out.
    """
    reward = table.find(REWARD)
    has_rewards = reward is not None and table.seen[reward] & NUMBER
    roles = Roles(table, {"response": [REWARD] if has_rewards else []})
    is_kept, left_out = _keep_measured(roles)
    return Measured(roles.dataset(_settle_planned(roles, planned)), is_kept, left_out)


def read_results(table: Table, stated: Stated, planned: Planned | None) -> Measured:
    """Read a table of runs with their results, and work out the role of every column.

    `stated` has the headings that the request names, and `planned` the columns of a known design.
    With neither a plan nor a formula, the factors are inferred too. If a role is in doubt, raise
    `UnclearRoles` with questions for the user.
    """
    for name in stated["response"]:
        table.need(name, f"; choose the results from {listed(table.headings)} (`response`)")
    roles = Roles(table, stated)
    is_kept, left_out = _keep_measured(roles)
    reward = table.find(REWARD)
    first_result = min(roles.having("response") + ([] if reward is None else [reward]))
    if reward is not None:
        roles.of.setdefault(reward, "ignored")
    written = _settle_planned(roles, planned or Planned())
    if planned is None:
        _settle_unplanned(roles, first_result)
    # Beside a plan, what stands right of the results is the user's own remarks.
    remarks = range(first_result, len(table.headings)) if planned else range(0)
    results = read_outcomes(table, roles.having("response")[0])
    finder = RunRoleFinder(roles, results, len(is_kept), remarks)
    finder.settle()
    if planned is not None:
        _ask_about_forgotten_factors(roles, first_result, len(is_kept), bool(planned.factors))
    else:
        numbering = (at for at in roles.having("names") if loose(table.headings[at]) != RUN)
        roles.of |= dict.fromkeys(numbering, "ignored")
    notes = [*finder.notes, *(role_notes(roles, True) if planned is None else ())]
    dataset = replace(roles.dataset(written, notes), run_order=_run_order(roles))
    return Measured(dataset, is_kept, left_out)


def _run_order(roles: Roles) -> Column | None:
    """Return an otherwise unused column whose heading says that it orders the runs, or None."""
    table = roles.table
    for column, heading in enumerate(table.headings):
        is_unused = roles.of.get(column, "ignored") in ("ignored", "names")
        if is_unused and column not in roles.stated and is_headed(heading, "order"):
            values = table.raw_column(column)
            if table.has_whole_numbers(column) and len(np.unique(values)) == len(values):
                return Column(table.label(column), "order", values)
    return None


def own_vectors(table: Table, stated: Stated) -> Planned | None:
    """Find the columns of arm vectors in a run sheet, which lie between `arm` and `reward`.

    Return them as the columns to expect, or None if the table is not laid out in that way.
    """
    arm, reward, taken = table.find(ARM), table.find(REWARD), Roles(table, stated).of
    if arm is None or reward is None or arm + 1 >= reward:
        return None
    end = min([reward, *(at for at, role in taken.items() if role == "response" and at > arm)])
    columns = [at for at in range(arm + 1, end) if taken.get(at, "number") == "number"]
    headings = [table.headings[at] for at in columns if loose(table.headings[at]) != VARIANCE]
    table.numbers(
        list(map(table.need, headings)), "; a sheet of factors needs a model (`model=linear`)", True
    )
    return Planned(vectors=headings, names=[ARM])


def _keep_measured(roles: Roles) -> tuple[Flags, list[str]]:
    """Drop the table's rows that have no response.

    Return a mask of the rows that were kept, and a label such as `row 7` for each that was dropped.
    """
    table, responses = roles.table, roles.having("response")
    filled = [table.kinds(column) & (EMPTY | MISSING) == 0 for column in responses]
    for column, is_filled in zip(responses, filled, strict=True):
        if not is_filled.any():
            table.refuse(0, column, "the cell is empty, as is the whole column; fill it in")
    is_kept = np.any(filled, axis=0) if filled else np.ones(len(table), dtype=bool)
    left_out = list(map(table.places, np.flatnonzero(~is_kept).tolist()))
    table.keep_rows(is_kept)
    return is_kept, left_out


def _settle_planned(roles: Roles, planned: Planned) -> dict[int, list[str]]:
    """Assign roles to the columns that a known design expects in its table of runs.

    Return the raw text of the columns of arm names and categories, by position, so that the caller
    can match it with the design's own names and levels.
    """
    table, written = roles.table, {}
    names = next((at for name in planned.names if (at := table.find(name)) is not None), None)
    if names is not None:
        roles.of[names], written[names] = "names", table.texts(names)
    elif planned.vectors:
        table.need(ARM)
    wanted: dict[str, Role] = {**planned.factors, **dict.fromkeys(planned.vectors, "number")}
    for name, role in wanted.items():
        # A candidate's name stands for the settings that the sheet lacks.
        if (column := table.need(name) if names is None else table.find(name)) is None:
            continue
        if roles.stated.get(column, "numbers") not in ("numbers", "categories"):
            raise InvalidProblem(f"{roles.stated[column]}: {quoted(name)} is a factor too.")
        is_blank = not planned.factors and not table.seen[column] & ~np.uint16(EMPTY | MISSING)
        roles.of[column], roles.stated[column] = "ignored" if is_blank else role, "numbers"
        if role == "category":
            written[column] = read_labels(table, column)
    if (variance := table.find(VARIANCE)) is not None:
        roles.of.setdefault(variance, "variance")
    block = table.find(planned.block)
    if (
        block is not None
        and block in roles.unassigned
        and block not in roles.modelled
        and not roles.blocks
    ):
        if is_constant(table, block):
            roles.of[block] = "ignored"
        else:
            roles.add_block(block)
    return written


def _settle_unplanned(roles: Roles, first_result: int) -> None:
    """Decide which columns are factors, in a table of runs whose design is not known.

    They are the columns that the formula names, or with no formula, all that could be factors.
    """
    table, before = roles.table, roles.unassigned
    infer_roles_from_cells(roles)
    for column in (column for column in before if column not in roles.modelled):
        if roles.modelled and roles.of[column] in ("number", "category"):
            del roles.of[column]
        elif is_headed(table.headings[column], "bookkeeping"):
            roles.of[column] = "ignored"
        elif column > first_result and roles.of[column] == "category":
            is_remark = not (roles.can_read(column) or was_merged(table, column))
            roles.of[column] = "ignored" if is_remark else "category"
        elif table.seen[column] == EMPTY:
            roles.of[column] = "ignored"
    drop_constant_factors(roles)


def _ask_about_forgotten_factors(roles: Roles, end: int, rows: int, has_factors: bool) -> None:
    """Ask the user about columns that may be factors which the request forgot to list.

    Those are the unassigned columns left of the results that vary, other than row numbers and
    remarks.
    """
    table = roles.table
    for column in (
        column for column in roles.unassigned if column < end and table.headings[column]
    ):
        is_counter = is_headed_counter(table, column) or counts_rows(table, column, rows)
        if is_counter or loose(table.headings[column]) == RUN:
            roles.of[column] = "names"
        elif not (is_remarks(table, column) or is_constant(table, column)):
            kind = "factors" if has_factors else "arms' columns"
            choices = {
                "covariates": "it was measured beforehand",
                "block": "it marks days, batches or plots",
                "ignore": "it is only a remark",
            }
            roles.ask(column, f"is not one of the {kind}, so add it to them if it was set", choices)
