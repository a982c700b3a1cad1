"""The limits on a whole pool's weights. Their rows stay as given, and are never one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, Numbers
from solvers.numerics.limits import Constraint, Limits, fill


@dataclass(frozen=True)
class _Row:
    """One side of a constraint: scale · coefficients·w ≤ bound, or = bound."""

    coefficients: Numbers
    scale: float
    bound: float
    is_equality: bool


@dataclass(frozen=True)
class PoolLimits:
    """The caps and linear constraints on the weights of a whole pool.

    To save memory, each constraint keeps its coefficients as given, and they are never one matrix.
    """

    size: int
    rows: Sequence[_Row] = ()
    caps: Floats | None = None
    # The treatments per subject: the arms come in groups of this size, and all groups have equal
    # weight. `on` leaves this limit out.
    choices: int | None = None

    @classmethod
    def of(cls, constraints: Sequence[Constraint], caps: Floats | None, size: int) -> "PoolLimits":
        """Build the limits from a user's constraints. One that only bans arms becomes caps of 0."""
        rows = []
        for index, constraint in enumerate(constraints):
            for row in _one_sided(constraint, index):
                lightest = row.coefficients.min() if row.scale > 0 else row.coefficients.max()
                if row.bound <= row.scale * float(lightest) + 1e-14:
                    # This only bans arms. As a row it would leave the weights no interior.
                    caps = np.where(row.coefficients == lightest, 1.0 if caps is None else caps, 0)
                else:
                    rows.append(row)
        return cls(size, rows, caps)

    @property
    def has_rows(self) -> bool:
        """Whether there are linear constraints, beyond the caps and the sum of 1."""
        return bool(self.rows)

    @property
    def bounds(self) -> Floats:
        return np.array([row.bound for row in self.rows], dtype=float)

    @property
    def open_arms(self) -> Ints:
        """The indices of the arms that may have weight, which are those whose cap is above 0."""
        return np.arange(self.size) if self.caps is None else np.flatnonzero(self.caps)

    def on(self, arms: Ints) -> Limits:
        """Return the caps and constraints for a design on only these arms, as dense arrays."""
        matrix = np.empty((len(self.rows), len(arms)))
        for line, row in zip(matrix, self.rows, strict=True):
            line[:] = row.scale * row.coefficients[arms]
        is_equality = np.array([row.is_equality for row in self.rows], dtype=bool)
        caps = None if self.caps is None else self.caps[arms]
        return Limits(
            matrix, self.bounds, is_equality, None if caps is None or caps.min() >= 1 else caps
        )

    def charges(self, multipliers: Floats) -> Floats:
        """Return each arm's Lagrangian penalty: the constraints' Σ multiplier · coefficient."""
        total = np.zeros(self.size)
        for multiplier, row in zip(multipliers.tolist(), self.rows, strict=True):
            if multiplier and row.coefficients.dtype == bool:
                np.add(total, multiplier * row.scale, out=total, where=row.coefficients)
            elif multiplier:
                total += multiplier * row.scale * row.coefficients
        return total

    def fill(self, prices: Floats) -> tuple[Ints, Floats]:
        """Maximise Σ price · weight, ignoring the linear constraints but not the caps or subjects.

        Return the arms that are used, and their weights.
        """
        if self.choices is None:
            return fill(prices, self.caps)
        allowed = prices if self.caps is None else np.where(self.caps > 0, prices, -np.inf)
        firsts = np.arange(0, self.size, self.choices)
        arms = firsts + allowed.reshape(-1, self.choices).argmax(axis=1)
        return arms, np.full(len(arms), 1 / len(arms))

    def with_subjects_as_rows(self) -> "PoolLimits":
        """Return the limits with the subjects' equal shares written as equality constraints.

        Every subject but the last gets one, after the existing constraints.
        """
        assert self.choices is not None
        owners, count = np.arange(self.size) // self.choices, self.size // self.choices
        own = [_Row(owners == subject, count, 1.0, True) for subject in range(count - 1)]
        return replace(self, rows=[*self.rows, *own], choices=None)


def _one_sided(constraint: Constraint, index: int) -> list[_Row]:
    """Split a constraint into scaled one-sided rows, and leave out those that always hold."""
    coefficients = np.asarray(constraint.coefficients)
    least, most = float(coefficients.min()), float(coefficients.max())
    low = -np.inf if constraint.min is None else constraint.min
    high = np.inf if constraint.max is None else constraint.max
    size = max(abs(least), abs(most)) or 1.0
    if low > most + 1e-14 * size or high < least - 1e-14 * size:
        raise InvalidProblem(
            f"constraints[{index}] is impossible: the weights sum to 1, so its total lies "
            f"between {least:g} and {most:g}."
        )
    sides = [(1.0, high)] if high < most else []
    if low > least and not (low == high and sides):
        sides.append((-1.0, -low))
    rows = []
    for sign, bound in sides:
        # Rounding is judged against the bound, so a few huge coefficients do not loosen it.
        scale = min(max(abs(bound), 1e-4 * size), size) if bound else size
        rows.append(_Row(coefficients, sign / scale, bound / scale, low == high))
    return rows
