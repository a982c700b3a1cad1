"""What each column of a table is: numbers, a category, the rows' names, or remarks."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from solvers.quoting import quoted
from solvers.sizes import MAX_NAME
from solvers.tables.header import NAME_HEADINGS, loose
from solvers.tables.notation import EMPTY, MISSING, NUMBER, TEXT, is_almost_number
from solvers.tables.table import Table

Role = Literal["number", "category", "names", "response", "block", "trials", "ignored"]

_REMARKS = re.compile(r"(remark|note|comment|description)s?")
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z](Id|ID)")
_COUNTER = re.compile(
    r"(?i)(run|row|obs|sample|trial|test|exp|experiment|versuch|lot|n°|(run|std)[\W_]?order"
    r"|.*#|(.*[\W_])?(nr|no|number))\.?"
)


def find_roles(
    table: Table,
    names: bool | None = None,
    categories: Collection[int] = (),
    modelled: Collection[int] = (),
    skipped: Collection[int] = (),
) -> list[Role]:
    """`names` says whether the first column holds them. `modelled` columns are never names."""
    refuse_stray_cells(table)
    roles: list[Role] = []
    for column in range(len(table.headings)):
        is_free = column not in modelled
        may_name = names is None or (names and table.seen[column] & TEXT)
        if column in skipped or (column and table.has_header and not table.headings[column]):
            roles.append("ignored")
        elif column in categories:
            roles.append("category")
        elif column == 0 and names:
            roles.append("names")
        elif is_free and is_remarks(table, column):
            roles.append("ignored")
        elif is_free and may_name and _holds_names(table, column):
            roles.append("names")
        else:
            roles.append("category" if _holds_words(table, column) else "number")

    def merit(column: int) -> tuple[bool, bool, bool]:
        """Of several, the stated one, else words before row numbers."""
        is_headed = loose(table.headings[column]) in NAME_HEADINGS - {""}
        return bool(names) and column == 0, is_headed, bool(table.seen[column] & TEXT)

    named = [column for column, role in enumerate(roles) if role == "names"]
    for column in named:
        roles[column] = "names" if column == max(named, key=merit) else "ignored"
    return roles


def describe_roles(table: Table, roles: Sequence[Role]) -> dict[str, Role]:
    return {table.label(column)[:MAX_NAME]: role for column, role in enumerate(roles)}


def is_remarks(table: Table, column: int) -> bool:
    """By its heading, unless it is full of numbers; or words in only some of the rows."""
    if _REMARKS.fullmatch(loose(table.headings[column])):
        return bool(table.seen[column] & (EMPTY | MISSING | TEXT))
    if column == 0 or table.seen[column] & (NUMBER | TEXT) != TEXT:
        return False
    return 2 * int((table.kinds(column) == EMPTY).sum()) > len(table)


def counts_rows(table: Table, column: int) -> bool:
    """Whole numbers, all different, under a heading such as `run`, `nr` or `sample_id`."""
    heading = table.headings[column]
    is_identifier = loose(heading) in NAME_HEADINGS or _IDENTIFIER.fullmatch(heading)
    if not (is_identifier or _COUNTER.fullmatch(heading)) or not table.has_whole_numbers(column):
        return False
    values = table.numbers([column])[:, 0]
    if len(np.unique(values)) < len(values):
        return False
    # NO is also a gas.
    return bool(is_identifier or (np.diff(values) > 0).all() or np.ptp(values) < 2 * len(values))


def read_names(table: Table, column: int) -> list[str]:
    names = table.texts(column)
    if len(set(names)) == len(names) and all(names) and max(map(len, names)) <= MAX_NAME:
        return names
    earlier: set[str] = set()
    for row, name in enumerate(names):
        if not name:
            table.refuse(row, column, "the arm's name is empty")
        if len(name) > MAX_NAME:
            table.refuse(row, column, f"an arm's name may have at most {MAX_NAME} characters")
        if name in earlier:
            hint = "(if the column is a factor, give model and set names to false)"
            table.refuse(row, column, f"the name {quoted(name[:40])} is used twice {hint}")
        earlier.add(name)
    return names


def refuse_stray_cells(table: Table) -> None:
    """Most often a decimal comma between commas, which would cut a number short."""
    for column, heading in enumerate(table.headings):
        if heading or not column or (table.has_header and table.separator != ","):
            continue
        if table.has_header or table.seen[column] & EMPTY:
            filled = table.kinds(column) != EMPTY
            if table.has_header or 2 * filled.sum() <= len(table):
                row = int(filled.argmax())
                where = "in a column with no heading" if table.has_header else "outside the table"
                where += "; move it, or quote a cell that holds a comma"
                table.refuse(row, column, f"{quoted(table.text(row, column)[:40])} lies {where}")


def _holds_words(table: Table, column: int) -> bool:
    """One number makes it a column of numbers, whose other cells are mistakes."""
    if table.is_given_as_text(column):
        return bool(table.seen[column] != EMPTY)
    if table.seen[column] & NUMBER or not table.seen[column] & TEXT:
        return False
    rows = np.flatnonzero(table.kinds(column) == TEXT)[:200].tolist()
    return not all(is_almost_number(table.text(row, column)) for row in rows)


def _holds_names(table: Table, column: int) -> bool:
    heading = loose(table.headings[column])
    if len(table.headings) == 1:
        return False
    if column == 0 and heading and heading in NAME_HEADINGS:
        return True
    if table.has_header and counts_rows(table, column):
        return True
    is_headed = table.has_header and (
        heading in NAME_HEADINGS or _IDENTIFIER.fullmatch(table.headings[column])
    )
    if not (_holds_words(table, column) or (is_headed and table.seen[column] & TEXT)):
        return False
    texts = table.texts(column)
    return len(set(texts)) == len(texts)
