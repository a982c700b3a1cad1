"""Records each column's role while a table is read, and the questions about unclear roles."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from solvers.errors import InvalidProblem, Question, UnclearRoles
from solvers.quoting import listed, quoted
from solvers.tables.columns import read_labels, read_levels, read_outcomes
from solvers.tables.dataset import Column, Dataset, Role
from solvers.tables.headings import loose
from solvers.tables.notation import EMPTY, NUMBER, TEXT, is_almost_number
from solvers.tables.table import Table

Stated = Mapping[str, Sequence[str]]
"""The headings that a request names, by the field that names them."""

_ROLE_OF_FIELD: dict[str, Role] = {
    "response": "response",
    "trials": "trials",
    "names": "names",
    "order": "order",
    "covariates": "covariate",
    "numbers": "number",
    "categories": "category",
    "ignore": "ignored",
    "arm": "arm",
    "unit": "unit",
    "count": "count",
    "variance": "variance",
    "period": "period",
    "probability": "probability",
    "metric": "metric",
    "per": "denominator",
}
MOST_GROUPINGS = 10
_MOST_WORDED = 3  # questions in a message


class Questions:
    """Collects questions for the user about columns whose roles are unclear.

    They are all raised in one error, so that one more request can answer them all.
    """

    def __init__(self, field: str) -> None:
        self._field, self._asked, self._doubts = field, list[Question](), list[str]()

    def ask(self, column: str, doubt: str, choices: Mapping[str, str]) -> None:
        """Add a question about a column's role, which the user answers by naming it in a field.

        `doubt` is the text that says what is unclear. `choices` maps each request field that could
        name the column to the case in which it applies, as in `{"ignore": "it is only a remark"}`.
        """
        self._asked.append(Question(column, list(choices)))
        ways = [f"in {name} if {when}" for name, when in choices.items()]
        self._doubts.append(f"{quoted(column[:80])} {doubt}; name it {', or '.join(ways)}")

    def ask_whether(self, column: str, doubt: str, *fields: str) -> None:
        """Add a question about a column, which the user answers by setting one of `fields`.

        `doubt` is the whole text after the column's name, so it must also say what to set.
        """
        self._asked.append(Question(column, list(fields)))
        self._doubts.append(f"{quoted(column[:80])} {doubt}")

    def refuse_if_any(self) -> None:
        """Raise `UnclearRoles` with all the questions collected so far, if there are any."""
        if not self._asked:
            return
        rest = [question.column for question in self._asked[_MOST_WORDED:]]
        sentences = self._doubts[:_MOST_WORDED] + ([f"Likewise {listed(rest)}"] if rest else [])
        raise UnclearRoles(f"{self._field}: {'. '.join(sentences)}.", self._asked)


class Roles:
    """The role of each column in a table, such as response, factor or block, as it is worked out.

    Columns are identified by position. A column that gets no role is ignored.
    """

    def __init__(self, table: Table, stated: Stated) -> None:
        """Start with the roles that the request states.

        Columns that a formula names are listed in `modelled`, and get their roles later, from their
        cells.
        """
        refuse_stray_cells(table)
        self.table, self.questions = table, Questions(table.field)
        self.of: dict[int, Role] = {}
        self.stated: dict[int, str] = {}
        """For each column that the request names, the field that names it."""
        self.modelled: list[int] = []
        self.labels: set[int] = set()
        """Covariates whose numbers are only labels, as those of days or batches are."""
        self.blocks: list[tuple[int, ...]] = []
        """The columns of each way in which the rows are grouped, as (rep, plot) for `rep:plot`."""
        for field, headings in stated.items():
            for column in columns_named(table, () if field == "block" else headings, field):
                if field in _ROLE_OF_FIELD:
                    self._state(column, field, _ROLE_OF_FIELD[field])
                else:
                    self.modelled.append(column)
        self._state_blocks(stated.get("block", ()))
        for column in self.modelled:
            if self.of.get(column, "number") not in ("number", "category"):
                label = quoted(table.label(column))
                raise InvalidProblem(f"{self.stated[column]}: {label} is a factor too.")

    def _state_blocks(self, texts: Sequence[str]) -> None:
        """Record the groupings of runs in the request's `block`, such as `day` or `rep/plot`.

        A column gets the role of block only if it is a grouping on its own. So in `rep:variety`,
        `variety` can still be a factor.
        """
        terms = (term for text in texts for term in _block_terms(self.table, text))
        self.blocks = list({frozenset(term): term for term in terms}.values())
        if len(self.blocks) > MOST_GROUPINGS:
            raise InvalidProblem(f"block: it may have at most {MOST_GROUPINGS} terms.")
        for first, *others in self.blocks:
            if not others:
                self._state(first, "block", "block")
            for column in (first, *others):
                if self.of.get(column) == "response":
                    self._state(column, "block", "block")  # which refuses it

    def add_block(self, column: int, *within: int) -> None:
        """Give a column the role of block, nested in the columns `within` if there are any.

        Nested blocks with the same label are different blocks in different outer groups.
        """
        self.of[column] = "block"
        self.blocks.append((*within, column))

    def _state(self, column: int, field: str, role: Role) -> None:
        """Record a role that the request states, and refuse conflicting roles for a column."""
        if (other := self.stated.setdefault(column, field)) == field:
            self.of[column] = role
        elif (other, field) == ("covariates", "categories"):
            self.labels.add(column)
        elif field != "per" or other not in ("response", "count"):  # which may be denominators too
            cause = "a column of results" if other == "response" else f"in {other} too"
            raise InvalidProblem(f"{field}: {quoted(self.table.label(column))} is {cause}.")

    def having(self, *roles: Role) -> list[int]:
        """Return the positions of the columns that have any of these roles, in ascending order."""
        return sorted(column for column, role in self.of.items() if role in roles)

    @property
    def unassigned(self) -> list[int]:
        """The positions of the columns that have no role yet."""
        return [column for column in range(len(self.table.headings)) if column not in self.of]

    def ask(self, column: int, doubt: str, choices: Mapping[str, str]) -> None:
        """Add a question for the user about a column's role, and ignore the column meanwhile."""
        self.questions.ask(self.table.label(column), doubt, choices)
        self.of[column] = "ignored"

    def without_values(self, column: int) -> Column:
        """Return a `Column` with this column's name, role and unit, but no values."""
        table = self.table
        role, place = self.of.get(column, "ignored"), table.column_place(column)
        return Column(table.label(column), role, unit=table.unit(column), place=place)

    def dataset(self, written: Mapping[int, Sequence[str]], notes: Sequence[str] = ()) -> Dataset:
        """Read every column as its role requires, and return the typed dataset.

        Any open questions are raised first. `written` gives the levels of some columns as text, by
        position.
        """
        self.questions.refuse_if_any()
        columns = [self._read(at, written.get(at)) for at in range(len(self.table.headings))]
        blocks = [self._groups(term, "block") for term in self.blocks]
        return Dataset(columns, self.table.places, [*self.table.notes, *notes], blocks)

    def _groups(self, columns: Sequence[int], role: Role) -> Column:
        """Return a column that has a level for each combination of these columns' labels."""
        table = self.table
        rows = zip(*(map(loose, read_labels(table, at)) for at in columns), strict=True)
        name, place = ":".join(map(table.label, columns)), table.column_place(columns[-1])
        return Column.of_levels(name, role, list(map("\0".join, rows)), place)

    def can_read(self, column: int) -> bool:
        """Return whether every cell in a column is valid for the column's role."""
        try:
            self._read(column, None)
        except InvalidProblem:
            return False
        return True

    def _read(self, at: int, written: Sequence[str] | None) -> Column:
        table, column = self.table, self.without_values(at)
        name, role, place = column.name, column.role, column.place
        if written is not None:
            return Column.of_levels(name, role, written, place)
        if role in ("ignored", "names"):
            return column
        table.need(table.headings[at])  # which refuses a heading that is there twice
        if role == "response":
            return replace(column, values=read_outcomes(table, at))
        if role == "block":
            return column
        if at in self.labels:
            return self._groups([at], role)
        if role == "category" or (role == "covariate" and holds_words(table, at)):
            return Column.of_levels(name, role, read_levels(table, at, at in self.stated), place)
        hint = "; if the column's values are only labels, say so (`categories`)"
        is_guessed = role == "number" and at not in self.stated
        return replace(column, values=table.numbers([at], hint if is_guessed else "")[:, 0])


def _block_terms(table: Table, text: str) -> list[tuple[int, ...]]:
    """Parse a blocking term into its groupings, each a tuple of column positions.

    `a:b` is one grouping by both columns. `a/b` nests b in a, and gives the two groupings a and
    a:b. Text that matches a heading is that column, whatever characters it has.
    """
    if table.find(text) is not None or not re.search("[/:`]", text):
        return [tuple(columns_named(table, [text], "block"))]
    terms: list[tuple[int, ...]] = []
    for level in re.findall(r"(?:`[^`]*`|[^/])+", text) or [text]:
        names = [name.strip().strip("`") for name in re.findall(r"(?:`[^`]*`|[^:])+", level)]
        own = columns_named(table, names or [text], "block")
        terms.append(tuple(dict.fromkeys([*(terms[-1] if terms else ()), *own])))
    return terms


def columns_named(table: Table, headings: Iterable[str], field: str) -> list[int]:
    """Return the positions of the columns with these headings, and refuse an unknown heading."""
    columns = []
    for heading in headings:
        # A column with no heading is asked about by its place.
        unheaded = (at for at in range(len(table.headings)) if table.label(at) == heading)
        if (column := table.find(heading)) is None and (column := next(unheaded, None)) is None:
            raise InvalidProblem(
                f"{field}: {quoted(heading)} is not one of the columns ({listed(table.headings)})"
                + ("; a name with spaces goes in backticks." if field == "model" else ".")
            )
        columns.append(column)
    return columns


def holds_words(table: Table, column: int) -> bool:
    """Return whether a column should be read as text rather than as numbers.

    A column that a data frame types as text is text. In a file, one numeric cell is enough to make
    the column numeric, and any words in it are then errors.
    """
    if table.is_given_as_text(column):
        return bool(table.seen[column] != EMPTY)
    if table.seen[column] & NUMBER or not table.seen[column] & TEXT:
        return False
    rows = (table.kinds(column) == TEXT).nonzero()[0][:200].tolist()
    return not all(is_almost_number(table.text(row, column)) for row in rows)


def refuse_stray_cells(table: Table) -> None:
    """Refuse a cell that lies outside the table's columns, or in a column with no heading.

    The usual cause is a decimal comma in a comma-separated file, which would cut a number short.
    """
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
