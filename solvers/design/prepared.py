"""A checked problem, in the coordinates of its pool, ready to be solved for any budget."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from solvers.criteria.base import Criterion, SmoothCriterion
from solvers.criteria.each_guess import under_each_guess
from solvers.criteria.over_guesses import AverageOverGuesses
from solvers.criteria.registry import CRITERIA
from solvers.criteria.worst_prediction import GOptimality
from solvers.design.checks import MOST_PULLS, checked, checked_targets
from solvers.design.spending import spending_limits
from solvers.design.weights.best_weights import best_weights
from solvers.design.weights.engines.conic import CVXPY, LARGEST_RANK
from solvers.design.weights.optimum import OnRound, Optimum
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import DesignSpace, information_costs
from solvers.numerics.information import Information
from solvers.numerics.intervals import sub_gaussian_multiplier
from solvers.numerics.limits import PoolLimits
from solvers.numerics.linalg import qr_triangle
from solvers.numerics.span import check_entries, find_span
from solvers.numerics.stacks import StackedVectors, unit_rows
from solvers.numerics.vectors import Vectors
from solvers.problem import DesignProblem, OtherPulls
from solvers.stopping import ShouldStop


class PreparedProblem:
    """A validated design problem in its pool's whitened coordinates, ready for any budget."""

    def __init__(self, problem: DesignProblem) -> None:
        self.problem = problem = checked(problem)
        self.arms = arms = _arms_of(problem)
        targets, self.targets = problem.targets, None
        if problem.interest is not None:
            targets = unit_rows(problem.interest, problem.widths)
        if targets is not None:
            self.targets = checked_targets(targets, arms, problem.target_names)
        if problem.solver == CVXPY.name and arms.span.rank > LARGEST_RANK:
            raise InvalidProblem(
                f"solver cvxpy takes pools up to rank {LARGEST_RANK}, and this one has rank "
                f"{arms.span.rank}: use solver auto."
            )
        self._criteria: dict[str, Criterion] = {}

    def takes(self, kind: type[Criterion]) -> bool:
        """Whether this criterion is defined for the problem."""
        is_smooth = issubclass(kind, SmoothCriterion)
        return kind.accepts(self.targets) and (
            is_smooth or not isinstance(self.arms, StackedVectors)
        )

    def criterion(self, kind: type[Criterion]) -> Criterion:
        """Return a criterion set up for this problem's arms and targets.

        With several guesses at the model, it is the average over them.
        """
        if kind.name not in self._criteria:
            own = kind(self.arms, self.targets)
            if isinstance(self.arms, StackedVectors):
                guesses, is_named = self.problem.guesses, self.problem.interest is not None
                weights = np.ones(1) if guesses is None else guesses.weights
                own = AverageOverGuesses(
                    self.arms, under_each_guess(own, self.targets, is_named), weights
                )
            self._criteria[kind.name] = own
        return self._criteria[kind.name]

    def optimise(
        self, criterion: Criterion, space: DesignSpace, should_stop: ShouldStop, on_round: OnRound
    ) -> Optimum:
        """Find the optimal weights, with the problem's own choice of solver and tolerance."""
        solver, tolerance = self.problem.solver, self.problem.tolerance
        likely = self.problem.likely_support
        return best_weights(criterion, space, solver, tolerance, likely, should_stop, on_round)

    def check_uses_targets(self, kind: type[Criterion]) -> None:
        """Refuse a problem that has targets if its criterion would ignore them."""
        if self.problem.targets is not None and not kind.takes_targets:
            takers = ", ".join(name for name, other in CRITERIA.items() if other.takes_targets)
            raise InvalidProblem(f"targets have no part in criterion {kind.name}; use {takers}.")

    @property
    def depends_on_budget(self) -> bool:
        """Whether the optimal weights depend on the budget, as with existing pulls or caps."""
        return self.has_existing or self.problem.max_pulls is not None

    @property
    def has_existing(self) -> bool:
        """Whether there is information before any new pull, from existing pulls or a prior."""
        problem = self.problem
        return any(
            each is not None
            for each in (problem.existing, problem.existing_elsewhere, problem.prior)
        )

    def space(self, budget: float | None) -> DesignSpace:
        """Return the allowed designs for a budget: the arms, and the limits on their weights.

        `budget` is a number of pulls or, with costs, the amount to spend.
        """
        problem, caps = self.problem, None
        if problem.costs is not None:
            limits = spending_limits(problem, problem.costs, self._room)
        else:
            if self._room is not None and budget is not None:
                caps = np.minimum(self._room / budget, 1)
            limits = PoolLimits.of(problem.constraints, caps, len(self.arms))
        if limits.caps is not None and limits.caps.sum() < 1 - 1e-13:
            others = "" if caps is None else " and max_pulls"
            raise InvalidProblem(f"constraints{others} are impossible: no weights meet them all.")
        limits = replace(limits, choices=problem.choices)
        space = DesignSpace.of(self.arms, limits, problem.variances, problem.costs)
        return space.after(*self._existing, budget) if self.has_existing and budget else space

    def root_of(self, pulls: Floats | None, elsewhere: OtherPulls | None) -> tuple[Floats, float]:
        """Return a square root R of the information matrix, RᵀR, of some pulls, and their number.

        `pulls` has a count for each arm, and `elsewhere` has pulls outside the pool. The prior's
        information is included.
        """
        limits = PoolLimits(len(self.arms))
        space = DesignSpace.of(self.arms, limits, self.problem.variances, self.problem.costs)
        root, total = (space.base, 0.0) if pulls is None else (space.root_of(pulls), pulls.sum())
        if elsewhere is not None:
            check_entries(elsewhere.rows, "settings")
            weights = elsewhere.pulls * space.variance / elsewhere.variances
            rows = self.arms.informative_part(elsewhere.rows * np.sqrt(weights)[:, None])
            root, total = qr_triangle(root, rows), total + elsewhere.pulls.sum()
        if self.problem.prior is not None and len(self.problem.prior):
            rows = self.arms.informative_part(self.problem.prior * np.sqrt(space.variance))
            root = qr_triangle(root, rows)
        return root, float(total)

    def least_budget(self, criterion: Criterion) -> int:
        """Return a lower bound on the pulls that an exact design needs to be estimable."""
        needed = criterion.directions
        if self.has_existing:
            needed = self.existing_information.null_space.mT @ needed
        elif needed.ndim == 2:
            return len(needed.T)
        directions = (np.linalg.svd(needed, compute_uv=False) > 1e-9).sum(axis=-1).max()
        return math.ceil(int(directions) / math.prod(self.problem.arms.shape[1:-1]))

    @property
    def most_budget(self) -> int:
        """The largest budget that can be planned, given the room that `max_pulls` leaves."""
        return MOST_PULLS if self._room is None else int(min(self._room.sum(), MOST_PULLS))

    @cached_property
    def existing_information(self) -> Information:
        """The information matrix of all the existing pulls together, and of the prior."""
        return Information.of(self._existing[0])

    @cached_property
    def _existing(self) -> tuple[Floats, float]:
        return self.root_of(self.problem.existing, self.problem.existing_elsewhere)

    def error_bound(self, information: Information, budget: float) -> float:
        """Bound the errors of all the targets' predictions at once, with probability 1 − delta.

        The result is the largest half-width of the simultaneous confidence intervals, for a design
        whose information matrix is `budget` times `information`. It is ∞ if no bound is known.
        """
        if not self.takes(GOptimality):
            return math.inf
        problem, worst = self.problem, self.criterion(GOptimality)
        score = worst.score(information)
        if score == 0:
            return math.inf
        variance = float(np.min(information_costs(problem.variances, problem.costs)))
        multiplier = sub_gaussian_multiplier(worst.targets.stands_for, problem.delta)
        return problem.sigma * multiplier * math.sqrt(variance / (score * budget))

    @cached_property
    def _room(self) -> Floats | None:
        """The further pulls that `max_pulls` leaves each arm."""
        problem = self.problem
        if problem.max_pulls is None:
            return None
        existing = np.zeros(len(self.arms)) if problem.existing is None else problem.existing
        return np.maximum(problem.max_pulls - existing, 0)


def _arms_of(problem: DesignProblem) -> Vectors:
    raw, scale, region = problem.arms, problem.coefficient_scale, problem.region_root
    if (whole := problem.whole_pool) is not None:
        return Vectors(raw, whole.span, scale, False, whole.span.inverse.T, whole.count)
    if not problem.is_stacked:
        return Vectors(raw, find_span(raw), scale, True, region)
    return StackedVectors.of_pool(
        raw.reshape(len(raw), -1, raw.shape[-1]), problem.widths, scale, region
    )
