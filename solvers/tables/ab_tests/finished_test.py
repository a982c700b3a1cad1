"""The options for reading a finished A/B test's table, and the data that reading it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from solvers.numerics.arrays import Floats, Ints
from solvers.tables.dataset import Column, Dataset
from solvers.tables.roles import Stated


@dataclass(frozen=True)
class Asked:
    """A request's options for reading an A/B test's table, such as which columns hold the results.

    `per` and `variance` map a response's name, normalised by `loose`, to the heading of its column
    of denominators or of variances.
    """

    responses: Sequence[str]
    columns: Stated  # `arm`, and the other roles that do not depend on the response
    per: Mapping[str, str] = field(default_factory=dict)  # the column of a ratio's denominators
    variance: Mapping[str, str] | str = field(default_factory=dict)
    may_be_totals: bool = True
    cumulative: bool | None = None  # whether each row has the totals so far; None if not stated
    missing: Literal["zero", "skip"] | None = None
    first_is_binary: bool | None = None  # the first response's type, if it is stated


@dataclass(frozen=True)
class Response:
    """One metric's results in an A/B test's table, as a sum for each row that reports the metric.

    Each array has an entry for each of `rows`.
    """

    column: Column  # its name, unit and place, without values
    rows: Ints | slice
    sums: Floats  # NaN where there is no result
    counts: Floats | None = None  # the units that each row stands for, if it is not one
    scatter: Floats | None = None  # Σ(y − ȳ)² over those units; if None, rows are compared whole
    per: Column | None = None  # the denominators of a ratio
    is_conversions: bool = False  # whether the rows are totals, and the sums count conversions


@dataclass(frozen=True)
class FinishedTest:
    """An A/B test as read from its table: the arms, each row's arm, and each metric's results."""

    dataset: Dataset  # with the values of the unit, the period, the probability and the covariates
    names: list[str]  # of the arms
    arms: Ints  # each row's arm
    responses: list[Response]
    perhaps_periods: Sequence[Column] = ()  # columns between whose values the split differs
