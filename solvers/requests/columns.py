"""A dataset's columns as factors."""

import numpy as np

from solvers.errors import InvalidProblem
from solvers.quoting import quoted
from solvers.sizes import MAX_NAME, MAX_RANK, check_size
from solvers.space.candidates import CandidateList
from solvers.space.factors import Factor
from solvers.tables.dataset import Column, Dataset
from solvers.tables.headings import REWARD, VARIANCE, loose


def check_factor_name(name: str, field: str) -> None:
    """Refuse a factor name that is empty, too long, or reserved for a column of the run sheet."""
    if loose(name) in (REWARD, VARIANCE, "") or len(name) > MAX_NAME:
        raise InvalidProblem(
            f"{field}: {quoted(name[:80])} cannot head a column of the run sheet; rename it."
        )


def read_factors(dataset: Dataset) -> CandidateList:
    """Read a table as candidate runs, with a factor for each numeric or categorical column."""
    columns, field = dataset.all("number", "category"), dataset.places.field
    if not columns:
        raise InvalidProblem(f"{field}: no column varies, so there are no factors.")
    check_size(len(dataset), len(columns), field)
    factors = [_factor(column, field) for column in columns]
    return CandidateList(factors, np.array([column.values for column in columns]).T)


def _factor(column: Column, field: str) -> Factor:
    check_factor_name(column.name, field)
    if column.levels is None:
        return Factor.covering(column.name, column.values)
    if len(column.levels) > MAX_RANK:
        raise InvalidProblem(
            f"{field}: the column {quoted(column.name)} has {len(column.levels):,} categories, and "
            f"a model at most {MAX_RANK:,}; name the others in a formula."
        )
    return Factor(column.name, tuple(column.levels), is_labelled=True)
