"""Reads a study's run sheet when the user returns it with some of its results filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats
from solvers.quoting import listed, quoted
from solvers.tables.columns import read_labels
from solvers.tables.dataset import Dataset, Role
from solvers.tables.factor_roles import is_constant, is_remarks
from solvers.tables.headings import loose
from solvers.tables.notation import EMPTY
from solvers.tables.roles import Roles
from solvers.tables.table import Table


@dataclass(frozen=True)
class StudyColumns:
    """The headings of the columns that a study writes in its run sheet, and expects back."""

    run: str
    results: Sequence[str]
    others: Mapping[str, Role]  # its block, its arm, and its factors or vectors
    telling: Sequence[str]  # the headings among `others` that together identify what was run


@dataclass(frozen=True)
class FilledSheet:
    """A study's run sheet as the user returned it, with the rows in which results were entered."""

    rows: Dataset  # those in which anything was entered
    is_entered: dict[str, Flags]  # by result. A cell that says NA is entered, and has no value
    every_row: dict[str, Floats]  # the columns of numbers, with the rows that are still empty


def read_study_sheet(table: Table, own: StudyColumns, ignore: Sequence[str]) -> FilledSheet:
    """Read a study's returned run sheet, and keep the rows in which any result was entered.

    `own` has the headings that the study wrote, and `ignore` those of columns to skip.
    """
    results = {name: at for name in own.results if (at := table.find(name)) is not None}
    if not results:
        table.need(own.results[0], f" ({listed(table.headings)})")
    roles = Roles(table, {"response": list(results), "ignore": ignore})
    found = {name: at for name in own.others if (at := table.find(name)) not in (None, *roles.of)}
    found[own.run] = table.need(own.run, "; the study's own sheet has one")
    columns = {name: at for name, at in found.items() if at is not None}
    for name, at in columns.items():
        roles.of[at], roles.stated[at] = own.others.get(name, "number"), "numbers"
    notes = _settle_other_columns(roles, own)

    every_row = {name: table.raw_column(at) for name, at in columns.items()}
    is_filled = np.any([table.kinds(at) != EMPTY for at in results.values()], axis=0)
    if not is_filled.any():
        cause = "the cell is empty, as is the whole column; fill it in"
        table.refuse(0, min(results.values()), cause)
    table.keep_rows(is_filled)
    written = {at: read_labels(table, at) for at in roles.having("category")}
    written |= {at: table.texts(at) for at in roles.having("names")}
    is_entered = {name: table.kinds(at) != EMPTY for name, at in results.items()}
    return FilledSheet(roles.dataset(written, notes), is_entered, every_row)


def _settle_other_columns(roles: Roles, own: StudyColumns) -> list[str]:
    """Ignore the columns that the user added to a study's run sheet, and return a note on them.

    Refuse one whose heading looks like a misspelling of an expected column. If the sheet lacks
    columns that identify the study, ask the user about the added ones.
    """
    table = roles.table
    others = [at for at in roles.unassigned if table.seen[at] != EMPTY]
    lacking = {loose(h): h for h in (*own.others, *own.results) if table.find(h) is None}
    for heading in (table.headings[at] for at in others):
        bare = re.sub(r"\s*[(\[].*", "", loose(heading))
        for meant in get_close_matches(bare, lacking, 1, 0.7):
            raise InvalidProblem(
                f"run_sheet: the column {quoted(heading)} is none of the study's; if it is "
                f"{quoted(lacking[meant])}, head it so, or else leave it out (`ignore`)."
            )
    missing = listed([heading for heading in own.telling if loose(heading) in lacking])
    for column in others if missing else ():
        if not is_remarks(table, column) and (len(table) == 1 or not is_constant(table, column)):
            doubt = (
                f"is none of the study's and the sheet lacks {missing}, as another study's would"
            )
            roles.ask(column, doubt, {"ignore": "it is a remark on this study's runs"})
    labels = listed(list(map(table.label, others)))
    return [f"These columns are not used: {labels}."] if others else []
