"""A table's columns as factors."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from solvers.errors import InvalidProblem
from solvers.models.candidates import CandidateList
from solvers.models.factors import Factor, Level
from solvers.models.run_sheet import REWARD, RUN, VARIANCE
from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.sizes import MAX_NAME, MAX_RANK, check_size
from solvers.tables.header import NAME_HEADINGS, loose
from solvers.tables.notation import EMPTY, MISSING, TEXT, read_number, tidy
from solvers.tables.roles import Role
from solvers.tables.table import Table

# Unlike these, `none` and `-` are ordinary levels.
_NO_LEVEL = ("na", "n/a", "#n/a", "nan", "null")


def columns_named(table: Table, names: Iterable[str], field: str) -> list[int]:
    columns = [(name, table.find(name)) for name in names]
    for name, column in columns:
        if column is None:
            raise InvalidProblem(
                f"{field}: {quoted(name)} is not one of the columns ({listed(table.headings)})"
                + ("; a name with spaces goes in backticks." if field == "model" else ".")
            )
    return [column for _, column in columns if column is not None]


def check_factor_name(name: str, field: str) -> None:
    if loose(name) in (REWARD, VARIANCE, "") or len(name) > MAX_NAME:
        raise InvalidProblem(
            f"{field}: {quoted(name[:80])} cannot head a column of the run sheet; rename it."
        )


def read_factors(
    table: Table,
    roles: list[Role],
    categories: Collection[int],
    modelled: Collection[int] | None,
    optional: Collection[int] = (),
) -> CandidateList:
    """`modelled` is None if the model takes all. A column that is no use is marked in `roles`.

    So is one that cannot be read, if it is `optional` or the model does not take it.
    """
    if not {"number", "category"} & set(roles) and "names" in roles:
        roles[roles.index("names")] = "category"
    columns = [column for column, role in enumerate(roles) if role in ("number", "category")]
    check_size(len(table), len(columns), table.field)
    factors, values = [], []
    for column in columns:
        is_named = modelled is not None and column in modelled
        try:
            factor, own = _read_factor(table, column, roles[column], column in categories)
        except InvalidProblem:
            if is_named or (modelled is None and column not in optional):
                raise
            factor = None
        if factor is not None:
            factors.append(factor)
            values.append(own)
        elif is_named:
            table.refuse(0, column, "every row has this value, so the model cannot use the column")
        else:
            roles[column] = "ignored"
    if not factors:
        raise InvalidProblem(f"{table.field}: no column varies, so there are no factors.")
    return CandidateList(factors, np.array(values).T)


def role_notes(table: Table, roles: Sequence[Role], has_factors: bool) -> list[str]:
    """For what may surprise: a column that is left out, or that may have been meant otherwise."""
    notes = []
    if ignored := [table.label(at) for at, role in enumerate(roles) if role == "ignored"]:
        notes.append(f"These columns are not used: {listed(ignored)}.")
    for column, role in enumerate(roles):
        heading, label = table.headings[column], quoted(table.label(column))
        is_plain = loose(heading) in (*NAME_HEADINGS, RUN)
        is_plain |= not (has_factors or column) and bool(table.seen[column] & TEXT)
        if role == "names" and not is_plain:
            notes.append(f"{label} was read as the rows' names; if not, set names to false.")
        elif role == "number" and heading and _only_counts(table, column):
            notes.append(f"{label} was read as a quantity; if it only counts the rows, head it id.")
    return notes


def _only_counts(table: Table, column: int) -> bool:
    if not table.has_whole_numbers(column) or len(table) < 5:
        return False
    return bool((np.diff(table.numbers([column])[:, 0]) == 1).all())


def _read_factor(
    table: Table, column: int, role: Role, is_stated: bool
) -> tuple[Factor | None, Floats]:
    """No factor if the column is constant."""
    name = table.headings[column]
    check_factor_name(name, table.field)
    table.need(name)  # which refuses a heading that is there twice
    if role == "number":
        hint = " (if the column's values are only labels, list it in categories)"
        values = table.numbers([column], hint)[:, 0]
        return (Factor.covering(name, values) if values.min() < values.max() else None), values
    levels = _levels(table, column, is_stated)
    positions = {level: at for at, level in enumerate(dict.fromkeys(levels))}
    if len(positions) > MAX_RANK:
        raise InvalidProblem(
            f"{table.field}: the column {quoted(name)} has {len(positions):,} categories, and a "
            f"model at most {MAX_RANK:,}; name the others in a formula."
        )
    factor = Factor(name, tuple(positions), is_labelled=True) if len(positions) > 1 else None
    return factor, np.array([positions[level] for level in levels], dtype=float)


def _levels(table: Table, column: int, is_stated: bool) -> Sequence[Level]:
    """A category that the user has stated is taken as it is written."""
    texts = table.texts(column)
    if not (table.seen[column] & (EMPTY | MISSING | TEXT) or table.is_given_as_text(column)):
        numbers = list(map(tidy, table.numbers([column])[:, 0].tolist()))
        # As numbers, unless that would merge 1.1 and 1.10.
        return numbers if len(set(numbers)) == len(set(texts)) else texts
    levels: dict[str, str] = {}
    first_spellings: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        if fault := _fault_in_level(text, is_stated):
            table.refuse(texts.index(text), column, fault)
        first = text if is_stated else first_spellings.setdefault(retyped(text), text)
        if first != text and not _is_same_word(first, text):
            cause = (
                f"{quoted(text)} is ambiguous: it differs from {quoted(first)} only in letter case "
                "or notation; write them alike or, to keep both, list the column in categories"
            )
            table.refuse(texts.index(text), column, cause)
        levels[text] = first
    if merged := [f"{quoted(text)} and {quoted(to)}" for text, to in levels.items() if text != to]:
        table.notes.append(f"In {quoted(table.label(column))}, read alike: {listed(merged)}.")
    return [levels[text] for text in texts]


def retyped(text: str) -> str:
    """The same for a level as people retype it. A spreadsheet also turns 007 into 7."""
    number, kind = read_number(text.strip())
    return loose(text).rstrip(".") if kind == TEXT else str(tidy(number))


def _fault_in_level(text: str, is_stated: bool) -> str | None:
    if not text:
        return "the cell is empty"
    if len(text) > MAX_NAME:
        return f"a level may have at most {MAX_NAME} characters"
    if not is_stated and loose(text) in _NO_LEVEL:
        return f"{quoted(text)} looks missing; if it is a level, list the column in categories"
    return None


def _is_same_word(one: str, other: str) -> bool:
    """Rye is rye, but Aa need not be AA."""
    words = [unicodedata.normalize("NFKC", text).rstrip(".") for text in (one, other)]
    is_word = all(
        sum(map(str.isalpha, word)) > 2
        and word in (word.lower(), word.upper(), word.title(), word.capitalize())
        for word in words
    )
    return is_word or words[0].split() == words[1].split()
