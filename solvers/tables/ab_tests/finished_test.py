"""What a request says of a test's table, and what is read from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from solvers.numerics.arrays import Floats, Ints
from solvers.tables.dataset import Column, Dataset
from solvers.tables.roles import Stated


@dataclass(frozen=True)
class Asked:
    """The mappings are by the response's name, in its `loose` form."""

    responses: Sequence[str]
    columns: Stated  # `arm`, and the other roles that do not depend on the response
    per: Mapping[str, str] = field(default_factory=dict)
    variance: Mapping[str, str] | str = field(default_factory=dict)
    may_be_totals: bool = True
    cumulative: bool | None = None
    missing: Literal["zero", "skip"] | None = None
    first_is_binary: bool | None = None


@dataclass(frozen=True)
class Response:
    """Each array has an entry for each of its `rows`."""

    column: Column  # its name, unit and place, without values
    rows: Ints | slice
    sums: Floats  # NaN where there is no result
    counts: Floats | None = None  # the units that each row stands for, if it is not one
    scatter: Floats | None = None  # Σ(y − ȳ)² among those. Without it, a row counts as a whole
    per: Column | None = None  # the denominators of a ratio
    is_conversions: bool = False  # in totals


@dataclass(frozen=True)
class FinishedTest:
    dataset: Dataset  # with the values of the unit, the period, the probability and the covariates
    names: list[str]
    arms: Ints
    responses: list[Response]
    perhaps_periods: Sequence[Column] = ()
