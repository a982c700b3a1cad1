"""A checked problem, in the coordinates of its pool, ready to be solved for any budget."""

import math
from functools import cached_property

import numpy as np

from solvers.criteria.base import Criterion
from solvers.criteria.registry import CRITERIA
from solvers.criteria.worst_prediction import GOptimality
from solvers.design.checks import MOST_PULLS, checked, checked_targets
from solvers.design.weights.choice import best_weights
from solvers.design.weights.engines.conic import CVXPY, LARGEST_RANK
from solvers.design.weights.optimum import OnRound, Optimum
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.numerics.information import Information
from solvers.numerics.intervals import sub_gaussian_multiplier
from solvers.numerics.linalg import compressed
from solvers.numerics.pool_limits import PoolLimits
from solvers.numerics.space import DesignSpace
from solvers.numerics.span import check_entries, find_span
from solvers.numerics.vectors import Vectors
from solvers.problem import DesignProblem, OtherPulls
from solvers.stopping import ShouldStop


class PreparedProblem:
    def __init__(self, problem: DesignProblem) -> None:
        self.problem = problem = checked(problem)
        span = find_span(problem.arms)
        self.arms = Vectors(
            problem.arms, span, problem.coefficient_scale, True, problem.region_root
        )
        self.targets = None
        if problem.targets is not None:
            self.targets = checked_targets(problem.targets, span, problem.target_names)
        if problem.solver == CVXPY.name and span.rank > LARGEST_RANK:
            raise InvalidProblem(
                f"solver cvxpy takes pools up to rank {LARGEST_RANK}, and this one has rank "
                f"{span.rank}: use solver auto."
            )
        self._criteria: dict[str, Criterion] = {}

    def criterion(self, kind: type[Criterion]) -> Criterion:
        if kind.name not in self._criteria:
            self._criteria[kind.name] = kind(self.arms, self.targets)
        return self._criteria[kind.name]

    def optimise(
        self, criterion: Criterion, space: DesignSpace, should_stop: ShouldStop, on_round: OnRound
    ) -> Optimum:
        solver, tolerance = self.problem.solver, self.problem.tolerance
        likely = self.problem.likely_support
        return best_weights(criterion, space, solver, tolerance, likely, should_stop, on_round)

    def check_uses_targets(self, kind: type[Criterion]) -> None:
        if self.targets is not None and not kind.takes_targets:
            takers = ", ".join(name for name, other in CRITERIA.items() if other.takes_targets)
            raise InvalidProblem(f"targets have no part in criterion {kind.name}; use {takers}.")

    @property
    def depends_on_budget(self) -> bool:
        """Whether the best weights do."""
        return self.has_existing or self.problem.max_pulls is not None

    @property
    def has_existing(self) -> bool:
        problem = self.problem
        return any(
            each is not None
            for each in (problem.existing, problem.existing_elsewhere, problem.prior)
        )

    def space(self, budget: int | None) -> DesignSpace:
        problem, caps = self.problem, None
        if self._room is not None and budget is not None:
            caps = np.minimum(self._room / budget, 1)
        limits = PoolLimits.of(problem.constraints, caps, len(self.arms))
        if limits.caps is not None and limits.caps.sum() < 1 - 1e-13:
            others = "" if caps is None else " and max_pulls"
            raise InvalidProblem(f"constraints{others} are impossible: no weights meet them all.")
        space = DesignSpace.of(self.arms, limits, problem.variances)
        return space.after(*self._existing, budget) if self.has_existing and budget else space

    def root_of(self, pulls: Floats | None, elsewhere: OtherPulls | None) -> tuple[Floats, float]:
        """R with RᵀR the information of these pulls and the prior, and the number of pulls."""
        space = DesignSpace.of(self.arms, PoolLimits(len(self.arms)), self.problem.variances)
        root, total = (space.base, 0.0) if pulls is None else (space.root_of(pulls), pulls.sum())
        if elsewhere is not None:
            check_entries(elsewhere.rows, "settings")
            weights = elsewhere.pulls * space.variance / elsewhere.variances
            rows = self.arms.span.informative_part(elsewhere.rows * np.sqrt(weights)[:, None])
            root, total = compressed(root, rows), total + elsewhere.pulls.sum()
        if self.problem.prior is not None and len(self.problem.prior):
            rows = self.arms.span.informative_part(self.problem.prior * np.sqrt(space.variance))
            root = compressed(root, rows)
        return root, float(total)

    def least_budget(self, criterion: Criterion) -> int:
        """No exact design of fewer pulls can estimate what the criterion asks for."""
        directions = criterion.directions
        if not self.has_existing:
            return int(directions.shape[1])
        unseen = self.existing_information.null_space
        return int((np.linalg.svd(unseen.T @ directions, compute_uv=False) > 1e-9).sum())

    @property
    def most_budget(self) -> int:
        return MOST_PULLS if self._room is None else int(min(self._room.sum(), MOST_PULLS))

    @cached_property
    def existing_information(self) -> Information:
        """That of the existing pulls, as `space(1)` counts it."""
        return Information.of(self._existing[0])

    @cached_property
    def _existing(self) -> tuple[Floats, float]:
        return self.root_of(self.problem.existing, self.problem.existing_elsewhere)

    def error_bound(self, information: Information, budget: int) -> float:
        """The widest of the intervals that hold for all targets at once, where V = budget·M."""
        problem, worst = self.problem, self.criterion(GOptimality)
        score = worst.score(information)
        if score == 0:
            return math.inf
        variance = 1.0 if problem.variances is None else float(problem.variances.min())
        multiplier = sub_gaussian_multiplier(len(worst.targets), problem.delta)
        return problem.sigma * multiplier * math.sqrt(variance / (score * budget))

    @cached_property
    def _room(self) -> Floats | None:
        """The further pulls that `max_pulls` leaves each arm."""
        problem = self.problem
        if problem.max_pulls is None:
            return None
        existing = np.zeros(len(self.arms)) if problem.existing is None else problem.existing
        return np.maximum(problem.max_pulls - existing, 0)
