"""Checks on a problem's fields and on their combination, each with a sentence for the user."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Numbers
from solvers.numerics.limits import Constraint
from solvers.numerics.span import LARGEST_ENTRY, Span, as_arms, as_matrix, check_entries
from solvers.numerics.stacks import StackedVectors
from solvers.numerics.vectors import Vectors
from solvers.problem import DesignProblem, Rounding, SolverName
from solvers.quoting import quoted

MOST_PULLS = 10**12
MOST_CONSTRAINTS = 1000
_WIDEST_RATIO = 1e12


def checked(problem: DesignProblem) -> DesignProblem:
    """Validate a design problem, and return it with its lists as arrays. Raises InvalidProblem.

    The entries of `arms` are checked later, by `find_span`.
    """
    _check_scalars(problem)
    _check_combination(problem)
    arms = as_arms(problem.arms)
    existing = variances = costs = None
    if problem.existing is not None:
        existing = checked_counts(problem.existing, "existing", len(arms), problem.arm_names)
        existing = existing if existing.any() else None
    if problem.variances is not None:
        variances = _positive(problem.variances, "variances", len(arms), problem.arm_names)
    if problem.costs is not None:
        costs = _positive(problem.costs, "costs", len(arms), problem.arm_names)
        if (problem.spend or 0) > MOST_PULLS * costs.min():
            raise InvalidProblem(f"spend may buy at most {MOST_PULLS:,} pulls of any arm.")
    if len(problem.constraints) > MOST_CONSTRAINTS:
        raise InvalidProblem(f"constraints may hold at most {MOST_CONSTRAINTS} entries.")
    constraints = [
        _checked_constraint(constraint, f"constraints[{index}]", len(arms), problem.arm_names)
        for index, constraint in enumerate(problem.constraints)
    ]
    return replace(
        problem,
        arms=arms,
        existing=existing,
        variances=variances,
        costs=costs,
        constraints=constraints,
    )


def checked_targets(raw: Numbers, arms: Vectors, names: Sequence[str] | None) -> Vectors:
    """Return the targets in the arms' coordinates. Refuse any that no design could estimate."""
    matrix = as_matrix(raw, "targets")
    if matrix.shape[1] != arms.raw.shape[-1]:
        raise InvalidProblem(
            f"targets must have {arms.raw.shape[-1]} numbers each, as the arms do, "
            f"not {matrix.shape[1]}."
        )
    check_entries(matrix, "targets")
    if not isinstance(arms, StackedVectors):
        return _targets_in(arms.span, matrix, names)
    for span, columns in zip(arms.spans, arms.columns, strict=True):
        _targets_in(span, matrix[:, columns], names)
    return arms.others(matrix)


def _targets_in(span: Span, matrix: Numbers, names: Sequence[str] | None) -> Vectors:
    outside = np.flatnonzero(~span.contains(matrix))
    if outside.size:
        raise InvalidProblem(
            f"targets: {_name('target', outside[0], names)} is not a combination of the arms, "
            "so no design can estimate it."
        )
    if not matrix.any():
        raise InvalidProblem("targets holds only zeros, which need no experiment.")
    targets = Vectors(matrix, span)
    with np.errstate(over="ignore"):
        if not 1e-120 <= targets.lengths.max() <= 1e120:
            raise InvalidProblem("targets must be within a factor of 1e60 of the arms in size.")
    return targets


def checked_counts(counts: ArrayLike, field: str, arms: int, names: Sequence[str] | None) -> Floats:
    """Return one count of pulls for each arm. Refuse any that is negative, fractional or huge."""
    values = _per_arm(counts, field, arms, names)
    is_bad = (values < 0) | (values > MOST_PULLS) | (values != np.round(values))
    _refuse_first(is_bad, values, names, f"{field} must be whole numbers from 0 to {MOST_PULLS:,}")
    return values


def _check_scalars(problem: DesignProblem) -> None:
    for field, count in (("budget", problem.budget), ("max_pulls", problem.max_pulls)):
        whole = isinstance(count, Integral) and not isinstance(count, bool)
        if count is not None and not (whole and 1 <= count <= MOST_PULLS):
            raise InvalidProblem(f"{field} must be a whole number from 1 to {MOST_PULLS:,}.")
    for field, number, low, high in (
        ("precision", problem.precision, 1e-100, 1e100),
        ("spend", problem.spend, 1e-100, 1e100),
        ("sigma", problem.sigma, 1e-100, 1e100),
        ("delta", problem.delta, 0, 1),
        ("tolerance", problem.tolerance, 0, 1),
    ):
        if number is not None and not (_is_number(number) and low < number < high):
            raise InvalidProblem(f"{field} must be a number above {low:g} and below {high:g}.")
    for field, choice, choices in (
        ("rounding", problem.rounding, get_args(Rounding)),
        ("solver", problem.solver, get_args(SolverName)),
    ):
        if choice not in choices:
            raise InvalidProblem(f"{field} must be one of {', '.join(choices)}.")


def _check_combination(problem: DesignProblem) -> None:
    if problem.budget is not None and problem.precision is not None:
        raise InvalidProblem("budget and precision both set the number of pulls: give only one.")
    if problem.max_pulls is not None and problem.rounding != "exact":
        raise InvalidProblem('max_pulls needs rounding "exact": rounding up cannot keep to it.')
    is_counted = problem.budget is not None or problem.precision is not None
    if problem.spend is not None and problem.costs is None:
        raise InvalidProblem("spend needs costs, which say what a pull of each arm takes of it.")
    if problem.costs is not None and is_counted:
        raise InvalidProblem("costs share out spend, so give no budget or precision.")
    if not is_counted and problem.spend is None:
        if problem.rounding == "exact":
            raise InvalidProblem('rounding "exact" needs a budget or a precision to round to.')
        if problem.existing is not None or problem.existing_elsewhere is not None:
            raise InvalidProblem(
                "existing needs a budget or a precision: the best further pulls depend on how "
                "many there are."
            )


def _positive(numbers: ArrayLike, field: str, arms: int, names: Sequence[str] | None) -> Floats:
    values = _per_arm(numbers, field, arms, names)
    is_bad = (values < 1e-30) | (values > 1e30)
    _refuse_first(is_bad, values, names, f"{field} must be positive, from 1e-30 to 1e30")
    if values.max() > _WIDEST_RATIO * values.min():
        raise InvalidProblem(f"{field} may differ by a factor of at most {_WIDEST_RATIO:g}.")
    return values


def _checked_constraint(
    constraint: Constraint, field: str, arms: int, names: Sequence[str] | None
) -> Constraint:
    low, high = constraint.min, constraint.max
    if {low, high, constraint.at_least, constraint.at_most} == {None}:
        raise InvalidProblem(f"{field} needs a min, a max or both.")
    for side, bound in (("min", low), ("max", high)):
        if bound is not None and not (_is_number(bound) and abs(bound) <= LARGEST_ENTRY):
            raise InvalidProblem(f"{field}.{side} must be a number within ±{LARGEST_ENTRY:g}.")
    if low is not None and high is not None and low > high:
        raise InvalidProblem(f"{field} is impossible: its min {low:g} is above its max {high:g}.")
    given = constraint.coefficients
    if isinstance(given, np.ndarray) and given.dtype == bool and given.shape == (arms,):
        return constraint  # as floats, a hundred of these would dwarf the pool
    coefficients = _per_arm(constraint.coefficients, f"{field}.coefficients", arms, names)
    return replace(constraint, coefficients=coefficients)


def _per_arm(numbers: ArrayLike, field: str, arms: int, names: Sequence[str] | None) -> Floats:
    try:
        values = np.asarray(numbers, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        raise InvalidProblem(f"{field} must be a list of numbers, one for each arm.") from None
    if values.shape != (arms,):
        raise InvalidProblem(
            f"{field} must have one number for each of the {arms} arms, not {values.size}."
        )
    rule = f"{field} must be finite numbers within ±{LARGEST_ENTRY:g}"
    _refuse_first(~(np.abs(values) <= LARGEST_ENTRY), values, names, rule)
    return values


def _refuse_first(is_bad: Flags, values: Floats, names: Sequence[str] | None, rule: str) -> None:
    if is_bad.any():
        arm = int(is_bad.argmax())
        raise InvalidProblem(f"{rule}, but {_name('arm', arm, names)} has {values[arm]:g}.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _name(kind: str, index: int, names: Sequence[str] | None) -> str:
    return f"{kind} {index}" if names is None else f"{kind} {quoted(names[index])}"
