"""Infers a column's role from its own cells and heading: numbers, a category, names or remarks."""

import numpy as np

from solvers.quoting import listed, quoted
from solvers.tables.headings import RUN, is_headed, loose
from solvers.tables.notation import EMPTY, MISSING, NUMBER, TEXT
from solvers.tables.roles import Roles, holds_words
from solvers.tables.table import Table


def infer_roles_from_cells(roles: Roles, names: bool | None = None) -> None:
    """Give each column that has no role one from its cells: number, category, names or ignored.

    `names` says whether the first column holds the rows' names; None leaves that to be inferred.
    """
    table = roles.table
    for column in roles.unassigned:
        is_free = column not in roles.modelled
        may_name = names is None or (names and table.seen[column] & TEXT)
        if column and table.has_header and not table.headings[column]:
            roles.of[column] = "ignored"
        elif column == 0 and names:
            roles.of[column] = "names"
        elif is_free and is_remarks(table, column):
            roles.of[column] = "ignored"
        elif is_free and may_name and _holds_names(table, column):
            roles.of[column] = "names"
        else:
            roles.of[column] = "category" if holds_words(table, column) else "number"

    def merit(column: int) -> tuple[bool, bool, bool]:
        """Return a sort key for choosing which of several columns holds the rows' names.

        The user's choice ranks highest, then a heading such as `name`, then a column with text.
        """
        is_known = bool(table.headings[column]) and is_headed(table.headings[column], "names")
        return bool(names) and column == 0, is_known, bool(table.seen[column] & TEXT)

    for column in sorted(roles.having("names"), key=merit, reverse=True)[1:]:
        roles.of[column] = "ignored"


def drop_constant_factors(roles: Roles) -> None:
    """Ignore each factor that has the same value in every row, or refuse it if the model names it.

    If no factor is left, the column of names becomes a categorical factor.
    """
    table = roles.table
    for column in roles.having("number", "category"):
        if is_constant(table, column):
            if column in roles.modelled:
                cause = "every row has this value, so the model cannot use the column"
                table.refuse(0, column, cause if table.text(0, column) else "the cell is empty")
            roles.of[column] = "ignored"
    if not roles.having("number", "category"):
        for column in roles.having("names")[:1]:
            roles.of[column] = "ignored" if is_constant(table, column) else "category"


def is_constant(table: Table, column: int) -> bool:
    """Return whether a column has the same value in every row, ignoring letter case."""
    if not table.seen[column] & (EMPTY | MISSING | TEXT):
        values = table.raw_column(column)
        return bool((values[:9] == values[0]).all() and (values == values[0]).all())
    # Rye is rye, but Aa need not be AA.
    texts = table.series(column).unique()
    return len(texts) < 9 and len({loose(text) if text[2:] else text for text in texts}) == 1


def is_remarks(table: Table, column: int) -> bool:
    """Return whether a column holds free-text remarks rather than data.

    It does if it has a heading such as `notes` and is not full of numbers, or if it has words in
    fewer than half of the rows and nothing in the rest.
    """
    if is_headed(table.headings[column], "remarks"):
        return bool(table.seen[column] & (EMPTY | MISSING | TEXT))
    if table.seen[column] == EMPTY:
        return is_headed(table.headings[column], "names")
    if column == 0 or table.seen[column] & (NUMBER | TEXT) != TEXT:
        return False
    is_sparse = 2 * np.count_nonzero(table.kinds(column) == EMPTY) > len(table)
    return bool(is_sparse) and not was_merged(table, column)


def was_merged(table: Table, column: int) -> bool:
    """Return whether a column looks like merged cells: filled only at the top of equal groups."""
    filled = np.flatnonzero(table.kinds(column) != EMPTY)
    evenly = np.arange(len(filled)) * len(table)
    return 1 < len(filled) < len(table) and np.array_equal(filled * len(filled), evenly)


def is_headed_counter(table: Table, column: int) -> bool:
    """Return whether a column numbers the rows under a heading such as `run` or `sample_id`.

    Its cells must be whole numbers that all differ.
    """
    heading = table.headings[column]
    if not (
        is_headed(heading, "names", "id", "counter", "order") and table.has_whole_numbers(column)
    ):
        return False
    values = table.raw_column(column)
    if len(np.unique(values)) < len(values):
        return len(set(table.texts(column))) == len(values)  # long ids, which floats merge
    # A heading alone is not enough: NO may be nitric oxide, rather than a number.
    is_dense = (np.diff(values) > 0).all() or np.ptp(values) < 2 * len(values)
    return is_headed(heading, "names", "id") or bool(is_dense)


def role_notes(roles: Roles, are_names_plain: bool) -> list[str]:
    """Return notes that tell the user which columns were not used, and which may have been misread.

    With `are_names_plain`, a first column of text that was read as names needs no note.
    """
    table, notes = roles.table, []
    columns = range(len(table.headings))
    unused = [at for at in columns if roles.of.get(at, "ignored") == "ignored"]
    if labels := [table.label(at) for at in unused if at not in roles.stated]:
        notes.append(f"These columns are not used: {listed(labels)}.")
    for column in roles.having("names", "number"):
        heading, label = table.headings[column], quoted(table.label(column))
        is_plain = is_headed(heading, "names") or loose(heading) == RUN or column in roles.stated
        is_plain |= are_names_plain and not column and bool(table.seen[column] & TEXT)
        if roles.of[column] == "names" and not is_plain:
            notes.append(
                f"{label} was read as the rows' names; if it is a factor, mark it as a quantity "
                "(`numbers`) or as labels (`categories`)."
            )
        elif roles.of[column] == "number" and heading and _only_counts(roles, column):
            notes.append(
                f"{label} was read as a quantity; if it only counts the rows, leave it out "
                "(`ignore`)."
            )
    return notes


def _only_counts(roles: Roles, column: int) -> bool:
    """Return whether a column with no stated role rises by exactly 1 from row to row."""
    table = roles.table
    if column in roles.stated or len(table) < 5 or not table.has_whole_numbers(column):
        return False
    return bool((np.diff(table.raw_column(column)) == 1).all())


def _holds_names(table: Table, column: int) -> bool:
    """Return whether a column names the rows, by its heading or by words that all differ."""
    heading = table.headings[column]
    if len(table.headings) == 1:
        return False
    if column == 0 and heading and is_headed(heading, "names"):
        return True
    if table.has_header and is_headed_counter(table, column):
        return True
    is_known = table.has_header and is_headed(heading, "names", "id")
    if not (holds_words(table, column) or (is_known and table.seen[column] & TEXT)):
        return False
    texts = table.texts(column)
    return len(set(texts)) == len(texts)
