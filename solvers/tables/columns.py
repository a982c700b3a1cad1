"""Reads one column of a table as outcomes, levels, labels or names."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.sizes import MAX_NAME
from solvers.tables.dataset import Level
from solvers.tables.headings import loose
from solvers.tables.notation import EMPTY, MISSING, NUMBER, TEXT, read_number, tidy
from solvers.tables.table import Table

LARGEST_OUTCOME = 1e100
_WORDS = dict.fromkeys(["true", "yes", "t"], 1.0) | dict.fromkeys(["false", "no", "f"], 0.0)
# Texts that mean a missing value in a category. `none` and `-` are ordinary levels.
_NO_LEVEL = ("na", "n/a", "#n/a", "nan", "null", r"\n")


def read_outcomes(table: Table, column: int, largest: float = LARGEST_OUTCOME) -> Floats:
    """Read a column of results as numbers, with yes and no as 1 and 0, and NaN for missing."""
    if table.has_merged_cells(column):
        table.refuse(0, column, "a result in this column is merged over rows; give each its own")
    if (outcomes := read_yes_and_no(table, column)) is not None:
        return outcomes
    hint = "; write a result as a number, or all as yes and no, and NA where there is none"
    outcomes = table.numbers([column], hint, may_lack=True)[:, 0]
    if (too_large := np.abs(outcomes) > largest).any():
        table.refuse(int(too_large.argmax()), column, "the number is too large")
    return outcomes


def read_yes_and_no(table: Table, column: int) -> Floats | None:
    """Read a column of yes and no (or true and false) as 1 and 0, with NaN for a missing cell.

    Return None if the column holds anything else.
    """
    if table.seen[column] & (TEXT | NUMBER) != TEXT:
        return None
    is_word = table.kinds(column) == TEXT
    if table.text(int(is_word.argmax()), column).lower() not in _WORDS:
        return None
    words = table.series(column).str.to_lowercase()
    outcomes = words.replace_strict(_WORDS, default=np.nan).to_numpy(writable=True)
    return None if np.isnan(outcomes[is_word]).any() else outcomes


def read_labels(table: Table, column: int) -> list[str]:
    """Return the text of each cell in a column, and refuse an empty cell."""
    texts = table.texts(column)
    if "" in texts:
        table.refuse(texts.index(""), column, "the cell is empty")
    return texts


def read_names(table: Table, column: int) -> list[str]:
    """Read a column of arm names, and refuse a name that is empty, too long or repeated."""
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
            hint = "if the column is a factor, say so (`names=false`) and give a model"
            table.refuse(row, column, f"the name {quoted(name[:40])} is used twice; {hint}")
        earlier.add(name)
    return names


def read_levels(table: Table, column: int, is_stated: bool) -> Sequence[Level]:
    """Read a categorical column, and return each row's level.

    Spellings of one word, such as Rye and rye, are merged, and doubtful ones are refused. With
    `is_stated`, the user has declared the column a category, and its text is taken as written.
    """
    texts = table.texts(column)
    is_text = table.is_given_as_text(column) or table.unit(column)
    if not (is_text or table.seen[column] & (EMPTY | MISSING | TEXT)):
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
                "or notation; write them alike or, to keep both, mark the column as labels "
                "(`categories`)"
            )
            table.refuse(texts.index(text), column, cause)
        levels[text] = first
    if merged := [f"{quoted(text)} and {quoted(to)}" for text, to in levels.items() if text != to]:
        table.notes.append(f"In {quoted(table.label(column))}, read alike: {listed(merged)}.")
    return [levels[text] for text in texts]


def retyped(text: str) -> str:
    """Normalise a level's text, so that it matches after a person or a spreadsheet retypes it.

    Letter case, spacing and a final full stop are ignored, and 007 becomes 7.
    """
    number, kind = read_number(text.strip())
    return loose(text).rstrip(".") if kind == TEXT else str(tidy(number))


def _fault_in_level(text: str, is_stated: bool) -> str | None:
    if not text:
        return "the cell is empty"
    if len(text) > MAX_NAME:
        return f"a level may have at most {MAX_NAME} characters"
    if not is_stated and loose(text) in _NO_LEVEL:
        return f"{quoted(text)} looks missing; if it is a level, say so (`categories`)"
    return None


def _is_same_word(one: str, other: str) -> bool:
    """Return whether two spellings are plainly one word: Rye is rye, but Aa need not be AA."""
    words = [unicodedata.normalize("NFKC", text).rstrip(".") for text in (one, other)]
    is_word = all(
        sum(map(str.isalpha, word)) > 2
        and word in (word.lower(), word.upper(), word.title(), word.capitalize())
        for word in words
    )
    return is_word or words[0].split() == words[1].split()
