"""The limits on a design's weights: they sum to 1, and obey caps and linear constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints, Numbers, largest

FEASIBLE = 1e-9  # how far a scaled constraint may be off through rounding
_LEAST_SLACK = 1e-7  # an inequality that allows less is as good as an equality


@dataclass(frozen=True)
class Constraint:
    """A linear constraint on a design: min ≤ Σ coefficient · weight ≤ max, summed over the arms.

    Where an amount to spend decides the number of pulls, `at_least` and `at_most` put the same kind
    of limits on Σ coefficient · pulls.
    """

    coefficients: Numbers | Sequence[float]
    min: float | None = None
    max: float | None = None
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Limits:
    """The allowed weights w on a small set of arms, as dense arrays.

    Σw = 1, 0 ≤ w ≤ caps, and matrix·w ≤ bounds (with = in the rows where `is_equality`).
    """

    matrix: Floats
    bounds: Floats
    is_equality: Flags
    caps: Floats | None

    @property
    def has_rows(self) -> bool:
        """Whether there are linear constraints, beyond the caps and the sum of 1."""
        return len(self.bounds) > 0

    def on(self, arms: Ints) -> "Limits":
        """Return the limits for a design that uses only these arms."""
        caps = None if self.caps is None else self.caps[arms]
        if caps is not None and caps.min() >= 1:
            caps = None
        return Limits(self.matrix[:, arms], self.bounds, self.is_equality, caps)

    @property
    def ends(self) -> Floats:
        """The lowest and highest allowed total of each constraint, with room for rounding."""
        slack = 0.5 * FEASIBLE * np.abs(self.bounds) + 1e-15
        lows = np.where(self.is_equality, self.bounds - slack, -1e30)
        return np.column_stack([lows, self.bounds + slack])

    def allow(self, weights: Floats, leeway: float = FEASIBLE) -> bool:
        """Whether the weights obey the caps and the constraints, to within `leeway` or rounding."""
        if self.caps is not None and (weights > self.caps * (1 + 10 * FEASIBLE)).any():
            return False
        if not self.has_rows:
            return True
        over = self.matrix @ weights - self.bounds
        excess = np.where(self.is_equality, np.abs(over), over)
        return bool((excess <= np.maximum(leeway, FEASIBLE * np.abs(self.matrix) @ weights)).all())

    def fill(self, prices: Floats) -> tuple[Ints, Floats]:
        """Maximise Σ prices · weights over weights that sum to 1 and obey the caps.

        The linear constraints are ignored. Return the arms that are used, and their weights.
        """
        return fill(prices, self.caps)

    def maximise(self, prices: Floats) -> tuple[Floats, Floats] | None:
        """Maximise Σ price · weight over the allowed weights, by linear programming.

        Return the weights and the constraints' Lagrange multipliers, or None if none are allowed.
        """
        return self._linear_program(prices, self.matrix[:, :0])

    def least_violation(self) -> tuple[Floats, Floats] | None:
        """Find the weights that violate the constraints least in total, by linear programming.

        Return them with the constraints' Lagrange multipliers, or None if they violate nothing.
        """
        excesses = np.hstack(
            [-np.eye(len(self.bounds)), np.eye(len(self.bounds))[:, self.is_equality]]
        )
        solved = self._linear_program(np.zeros(self.matrix.shape[1]), excesses)
        return None if solved is None or self.allow(solved[0], 1e-11) else solved

    def with_hidden_equalities(self) -> "Limits | None":
        """Return the limits with each inequality that can only hold exactly marked as an equality.

        Return None if there is none. For example, if two groups cover all the arms and each may
        have at most half the weight, then each must have exactly half.
        """
        is_open = ~self.is_equality
        if not is_open.any():
            return None
        # One program asks every inequality for a little slack, and pays for what it cannot have.
        solved = replace(self, bounds=self.bounds - _LEAST_SLACK * is_open)._linear_program(
            np.zeros(self.matrix.shape[1]), -np.eye(len(is_open))[:, is_open], _LEAST_SLACK
        )
        if solved is None:
            return None
        totals = self.matrix @ solved[0]
        is_tight = is_open & (self.bounds - totals < _LEAST_SLACK / 2)
        if not is_tight.any():
            return None
        bounds = np.where(is_tight, totals, self.bounds)
        return replace(self, bounds=bounds, is_equality=self.is_equality | is_tight)

    def _linear_program(
        self, prices: Floats, excesses: Floats, most: float = np.inf
    ) -> tuple[Floats, Floats] | None:
        """Maximise prices·w over the allowed weights w. Return w and the Lagrange multipliers.

        Each column of `excesses` adds a variable in [0, most] that relaxes the constraints, at a
        cost of 1 per unit. Return None if the solver fails, as when no weights are allowed.
        """
        from scipy.optimize import linprog  # slow to load, and only constraints need it

        equal, scale = self.is_equality, float(np.abs(prices).max()) or 1.0
        matrix, extra = np.hstack([self.matrix, excesses]), np.ones(excesses.shape[1])
        caps = np.full(len(prices), np.inf) if self.caps is None else self.caps
        answer = linprog(  # type: ignore[call-overload]  # the stubs lack array bounds
            np.append(-prices / scale, extra),
            A_ub=matrix[~equal],
            b_ub=self.bounds[~equal],
            A_eq=np.vstack([matrix[equal], np.append(np.ones(len(prices)), 0 * extra)]),
            b_eq=np.append(self.bounds[equal], 1.0),
            bounds=np.column_stack([np.zeros(matrix.shape[1]), np.append(caps, most * extra)]),
            options={
                "presolve": False,
                "primal_feasibility_tolerance": 1e-10,
                "dual_feasibility_tolerance": 1e-10,
            },
        )
        if not answer.success:
            return None
        multipliers = np.empty(len(equal))
        multipliers[~equal] = np.maximum(-answer["ineqlin"].marginals, 0)
        multipliers[equal] = -answer["eqlin"].marginals[:-1]
        return np.clip(np.asarray(answer.x)[: len(prices)], 0, caps), multipliers * scale


def fill(prices: Floats, caps: Floats | None) -> tuple[Ints, Floats]:
    """Maximise Σ price · weight over weights that sum to 1, by filling arms up to their caps.

    Return the arms that are used, from the highest price down, and their weights.
    """
    if caps is None:
        return np.array([prices.argmax()]), np.ones(1)
    open_arms = np.flatnonzero(caps)
    top = open_arms[largest(prices[open_arms], int(1 / caps[open_arms].min()) + 2)]
    order = top[np.argsort(-prices[top])]
    left = 1 - (np.cumsum(caps[order]) - caps[order])
    used = left > 1e-13
    return order[used], np.minimum(caps[order], left)[used]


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
        """Maximise Σ prices · weights under the caps, ignoring the linear constraints.

        If treatments are being assigned to subjects, each subject's equal share goes to its best
        allowed arm. Return the arms that are used, and their weights.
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
