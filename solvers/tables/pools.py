"""Reads a table of arms: as vectors, or as candidates whose columns are factors."""

from collections.abc import Sequence
from dataclasses import replace

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Numbers
from solvers.sizes import check_size
from solvers.tables.columns import read_names
from solvers.tables.dataset import Column, Dataset
from solvers.tables.factor_roles import drop_constant_factors, infer_roles_from_cells, role_notes
from solvers.tables.headings import loose
from solvers.tables.patterns import counts_rows
from solvers.tables.roles import Roles, Stated
from solvers.tables.summary_rows import refuse_summary_rows
from solvers.tables.table import Table

_FEWEST_COUNTED = 6  # candidates, before 1, 2, 3, … is more likely their numbers than a setting


def read_vector_table(table: Table, stated: Stated, names: bool | None) -> tuple[Numbers, Dataset]:
    """Read a table in which each row is an arm's vector, perhaps with a name.

    Return the matrix of vectors, and a dataset whose numeric columns are views of that matrix.
    `names` says whether the first column holds the arms' names; None leaves that to be inferred.
    """
    refuse_summary_rows(table)
    roles = Roles(table, stated)
    infer_roles_from_cells(roles, names)
    is_unnamed = names is None and not roles.having("names")
    if is_unnamed and roles.of[0] == "category" and len(table.headings) > 1:
        roles.of[0] = "names"  # reading them then names the repeated or empty one
    if not (used := roles.having("number", "category")):
        raise InvalidProblem(
            f"{table.field}: the table has no column of numbers; categories need a model "
            "(`model=linear`)."
        )
    check_size(len(table), len(used), table.field)
    vectors = table.matrix(used, _word_hint(roles))
    columns = list(map(roles.without_values, range(len(table.headings))))
    for at, values in zip(used, vectors.T, strict=True):
        columns[at] = replace(columns[at], role="number", values=values)
    for at, written in _names(roles).items():
        columns[at] = Column.of_levels(columns[at].name, "names", written)
    return vectors, Dataset(columns, table.places, [*table.notes, *role_notes(roles, True)])


def read_candidate_table(
    table: Table, stated: Stated, names: bool | None, results: Sequence[str]
) -> Dataset:
    """Read a table in which each row is a candidate run, and the columns are its factors.

    Columns with any of the headings in `results` are ignored. `names` says whether the first column
    holds the candidates' names; None leaves that to be inferred.
    """
    if not table.has_header:
        raise InvalidProblem(
            "candidates: with model, the table needs a header that names its columns; if its "
            "first row is one, say so (`header=true`)."
        )
    refuse_summary_rows(table)
    roles, reserved = Roles(table, stated), set(map(loose, results))
    roles.of |= {at: "ignored" for at, name in enumerate(table.headings) if loose(name) in reserved}
    infer_roles_from_cells(roles, names)
    drop_constant_factors(roles)
    if names is not False and not table.is_literal and len(table) >= _FEWEST_COUNTED:
        for column in roles.having("number"):
            is_free = column not in roles.stated and column not in roles.modelled
            is_alone = len(roles.having("number", "category")) == 1
            if is_free and not is_alone and counts_rows(table, column, len(table), gone=0):
                roles.of[column] = "ignored" if roles.having("names") else "names"
    for column in roles.having("number", "category") if roles.modelled else ():
        # A column that the formula leaves out still describes the runs, if it can be read.
        if column not in roles.modelled and not roles.can_read(column):
            roles.of[column] = "ignored"
    return roles.dataset(_names(roles), role_notes(roles, False))


def _names(roles: Roles) -> dict[int, list[str]]:
    return {column: read_names(roles.table, column) for column in roles.having("names")}


def _word_hint(roles: Roles) -> str:
    """Return the advice to add to the error about a word in a table of vectors."""
    if roles.having("category"):
        return "; a column of categories needs a model (`model=linear`)"
    if not roles.table.has_header:
        return "; if this row is the header, say so (`header=true`)"
    return (
        ""
        if roles.having("names")
        else "; if the first column names the arms, say so (`names=true`)"
    )
