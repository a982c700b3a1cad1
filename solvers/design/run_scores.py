"""Score a list of runs directly, for designs whose settings are searched or that have blocks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from solvers.criteria.registry import find_criterion
from solvers.design.exact.objective import Objective
from solvers.design.prepared import PreparedProblem
from solvers.design.result import AllocationResult, DesignResult
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.information import Information
from solvers.numerics.linalg import semidefinite_root
from solvers.problem import DesignProblem
from solvers.space.blocks import Blocking
from solvers.space.factors import Values

_PLAIN_CONDITION = 1000  # up to here, the search does as well in the model's own columns
_TRACE_OF_INFORMATION = 1e-7  # lets the search start from, and pass through, singular designs


class RunScores:
    """Scores any list of runs under a problem's criterion, allowing for blocks and earlier runs.

    The information matrix of N runs is M = (XᵀV⁻¹X + earlier information)/N, with X their model
    matrix and V their covariance. The runs need not be among the problem's arms, but must lie in
    their span. With fixed block effects the columns are centred, so the intercept is not scored.
    """

    def __init__(
        self,
        problem: DesignProblem,
        rows: Callable[[Values], Floats],
        precisions: Callable[[Values], Floats] | None,
        blocking: Blocking | None,
        middle: Floats | None = None,
    ) -> None:
        """Set up the scorer, with functions from runs' settings to model rows and 1 / variances.

        `middle` is the mean model row over the region, used for centring when blocks are fixed.
        """
        self.problem, self.blocking = problem, blocking
        self._rows, self._precisions = rows, precisions
        self._has_fixed_blocks = blocking is not None and blocking.ratio is None
        centred = _centred(problem, middle) if self._has_fixed_blocks else problem
        self._prepared = prepared = PreparedProblem(replace(centred, variances=None))
        prepared.check_uses_targets(kind := find_criterion(problem.criterion))
        self.criterion, self.rank = prepared.criterion(kind), prepared.arms.span.rank
        self._base, self._earlier = prepared.root_of(None, problem.existing_elsewhere)

    @property
    def runs_needed(self) -> int:
        """The fewest runs that can estimate the model, not counting one for each fixed block."""
        return self.rank - (Information.of(self._base).rank if len(self._base) else 0)

    def objective(self) -> Objective:
        """Return the criterion in the form that the exchange search maximises."""
        span, loadings = self._prepared.arms.span, self.criterion.guide().variance_loadings
        base = self._base.T @ self._base + _TRACE_OF_INFORMATION * np.eye(span.rank)
        scales = span.column_scales[span.column_scales > 0]
        condition = span.condition * scales.max() / scales.min()
        if condition > _PLAIN_CONDITION or not 0.01 < scales.max() < 100:
            return Objective(self._coordinates, self._precisions, self.blocking, base, loadings)
        # What no run can tell is taken to be known, which changes the score only by a constant.
        unseen = null_space(span.inverse)
        base = span.inverse.T @ base @ span.inverse + unseen @ unseen.T
        raw = None if loadings is None else span.inverse.T @ loadings
        return Objective(self._rows, self._precisions, self.blocking, base, raw, True)

    def information(self, runs: Values) -> Information:
        """Return the information matrix per run of these runs together with any earlier ones."""
        rows = self._coordinates(runs)
        precisions = None if self._precisions is None else self._precisions(runs)
        if self.blocking is not None:
            rows = self.blocking.whitened(rows, precisions)
        return Information.of(np.vstack([rows, self._base]) / np.sqrt(len(runs) + self._earlier))

    def values(self, information: Information, names: str) -> dict[str, float | None]:
        """Return a design's value under each criterion named in `names`, or None if singular."""
        criteria = [self._prepared.criterion(find_criterion(name)) for name in names]
        return {
            each.name: each.value(score) if (score := each.score(information)) > 0 else None
            for each in criteria
        }

    def result(self, arms: Ints, runs: Values) -> DesignResult:
        """Build the result for runs that a search found, which have no proven efficiency.

        Each arm's weight is its share of the runs.
        """
        name, (support, pulls) = self.criterion.name, np.unique(arms, return_counts=True)
        criteria = self.values(self.information(runs), "DAE" + name)
        value, columns = criteria[name], self.problem.arms.shape[1]
        assert value is not None
        return DesignResult(
            criterion=name,
            status="best_found",
            value=value,
            efficiency=None,
            rank=min(self.rank + self._has_fixed_blocks, columns),
            solver="exchange",
            iterations=0,
            criteria={"D": criteria["D"], "G": None, **criteria},
            support=support,
            weights=pulls / len(arms),
            allocation=AllocationResult("exact", len(arms), pulls, len(arms), value, None, np.inf),
        )

    def _coordinates(self, runs: Values) -> Floats:
        return self._prepared.arms.span.coordinates(self._rows(runs))


def _centred(problem: DesignProblem, middle: Floats | None) -> DesignProblem:
    arms, root, targets = np.asarray(problem.arms, float), problem.region_root, problem.targets
    middle = arms.mean(axis=0) if middle is None else middle
    is_constant = np.ptp(arms, axis=0) == 0
    return replace(
        problem,
        arms=np.where(is_constant, 0, arms - arms.mean(axis=0)),
        targets=None if targets is None else np.where(is_constant, 0, targets - middle),
        region_root=None
        if root is None
        else semidefinite_root(root @ root.T - np.outer(middle, middle)),
    )
