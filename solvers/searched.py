"""Plans whose runs come from a construction or a coordinate search, with no pool to bound them."""

from collections.abc import Callable

import numpy as np

from solvers.analysis.least_squares import Regressors
from solvers.answers.design import Design, SupportArm
from solvers.criteria.base import Criterion
from solvers.criteria.registry import find_criterion
from solvers.errors import InvalidProblem, TooFewRuns
from solvers.exact.sampled import SampledProblem
from solvers.exact.search import search_list, search_region
from solvers.exact.without_grid import orthogonal_weights, score_runs
from solvers.inputs.pools import pool_of_points
from solvers.inputs.sampled_problems import problem_on_list, problem_on_region
from solvers.inputs.strata import check_enough_plots, hard_factors, knowledge, planned_blocking
from solvers.models.blocks import Blocking
from solvers.models.candidates import grid_size
from solvers.models.factors import Values
from solvers.models.model_matrix import Model
from solvers.models.region import Region
from solvers.models.runs import Runs
from solvers.numerics.arrays import Ints, union
from solvers.pipeline.result import AllocationResult, DesignResult, Progress
from solvers.plan import Plan, percentiles
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from solvers.spec import DesignSpec
from solvers.stopping import ShouldStop, Status, first_half

# With any of these fields, an orthogonal design need not be the best.
CHANGE_THE_OPTIMUM = ("existing", "targets", "ridge", "blocks")
_SAMPLED_FOR_PERCENTILES = 5000
_MOST_LISTED_CHOICES = 300


def find_runs(
    spec: DesignSpec, model: Model, region: Region, made: Runs | None, should_stop: ShouldStop
) -> tuple[Values, SampledProblem]:
    kind, blocking = find_criterion(spec.criterion), planned_blocking(spec)
    problem = problem_on_region(spec, model, region, blocking, made, kind.takes_targets)
    hard, centres = hard_factors(spec, region), spec.center_points or 0
    if blocking is not None and made is None and spec.ridge is None:
        check_enough_plots(model, hard, len(blocking.sizes))
    _check_enough_runs(spec, problem, kind, blocking)
    objective = problem.objective(kind)
    runs = search_region(objective, model, region, spec.size, hard, centres, should_stop)
    _check_estimable(spec, problem.value(kind, problem.information(runs)), should_stop)
    return runs, problem


def _check_enough_runs(
    spec: DesignSpec, problem: SampledProblem, kind: type[Criterion], blocking: Blocking | None
) -> None:
    if spec.targets is not None and not kind.takes_targets:
        raise InvalidProblem(f"targets have no part in criterion {kind.name}; use G, I or c.")
    if problem.criterion(kind).allows_singular:
        return
    fixed = len(blocking.sizes) if blocking is not None and blocking.ratio is None else 0
    repeated = max((spec.center_points or 0) - max(fixed, 1), 0)
    if spec.size < (needed := problem.runs_needed + fixed + repeated):
        further = " further" if spec.existing is not None else ""
        counted = [f"one for each of the {fixed} fixed blocks"] * bool(fixed)
        counted += ["the centre points"] * bool(repeated)
        raise TooFewRuns(
            f"{'blocks' if blocking else 'budget'}: {spec.size} runs are too few; the model needs "
            f"at least {needed}{further}{', with ' * bool(counted)}{' and '.join(counted)}. "
            "Add runs, drop terms, or give ridge."
        )


def _check_estimable(spec: DesignSpec, value: float | None, should_stop: ShouldStop) -> None:
    if value is None:
        remedy = "raise time_limit" if should_stop() else "add runs or blocks, or drop a term"
        raise TooFewRuns(
            f"{'blocks' if spec.blocks else 'budget'}: no design of {spec.size} runs was found "
            f"that estimates every coefficient; {remedy}."
        )


class _SearchedPlan(Plan):
    """Its weights are the runs' own shares, unless the optimal ones are known."""

    _ordered: Runs | None = None

    def _result(
        self, arms: Ints, problem: SampledProblem, values: Values, was_stopped: bool
    ) -> DesignResult:
        kind, information = find_criterion(self.spec.criterion), problem.information(values)
        criteria = {name: problem.value(find_criterion(name), information) for name in "DAE"}
        value = problem.value(kind, information)
        assert value is not None
        support, pulls = np.unique(arms, return_counts=True)
        if (blocking := planned_blocking(self.spec)) is not None:
            self._ordered = Runs.in_blocks(
                self.pool, arms, blocking, self.spec.seed or 0, self.made
            )
        return DesignResult(
            criterion=kind.name,
            status="time_limit" if was_stopped else "best_found",
            value=value,
            efficiency=None,
            rank=problem.rank
            + (
                blocking is not None
                and blocking.ratio is None
                and problem.rank < self.pool.vectors.shape[1]
            ),
            solver="exchange",
            iterations=0,
            criteria={"D": criteria["D"], "G": None, **criteria, kind.name: value},
            support=support,
            weights=pulls / len(arms),
            allocation=AllocationResult(
                "exact", len(arms), pulls, len(arms), value, None, np.inf, ()
            ),
        )

    def _in_order(self, arms: Ints, pulls: Ints) -> Runs:
        return self._ordered or super()._in_order(arms, pulls)


class BlockedListPlan(_SearchedPlan):
    """Vectors or candidates, in blocks."""

    def design(
        self,
        should_stop: ShouldStop,
        on_progress: Callable[[Progress[Design]], None] | None = None,
    ) -> Design:
        spec, pool = self.spec, self.pool
        kind, blocking = find_criterion(spec.criterion), planned_blocking(spec)
        problem = problem_on_list(spec, pool, blocking, self.made)
        _check_enough_runs(spec, problem, kind, blocking)
        choices = np.arange(len(pool))
        if len(pool) > _MOST_LISTED_CHOICES:
            plain = DesignProblem(pool.vectors, "A" if kind.name == "A" else "D", tolerance=1e-3)
            best = solve_design(plain, first_half(should_stop)).support
            choices = union(best, np.random.default_rng(0).choice(choices, _MOST_LISTED_CHOICES))
        arms = search_list(problem.objective(kind), choices, spec.size, should_stop)
        values = arms[:, None].astype(float)
        _check_estimable(spec, problem.value(kind, problem.information(values)), should_stop)
        return self._describe(self._result(arms, problem, values, should_stop()))


class UnlistedPlan(_SearchedPlan):
    """Its pool is only the settings that it answers with."""

    def __init__(
        self, spec: DesignSpec, model: Model, region: Region, constructed: Values | None = None
    ) -> None:
        super().__init__(spec, pool_of_points(model, region, constructed))
        self._model, self._region, self._constructed = model, region, constructed

    def design(
        self,
        should_stop: ShouldStop,
        on_progress: Callable[[Progress[Design]], None] | None = None,
    ) -> Design:
        if self._constructed is not None:
            return self._describe(self._bounded(self._constructed, self._constructed, False))
        spec, model, region = self.spec, self._model, self._region
        runs, problem = find_runs(spec, model, region, self.made, should_stop)
        if (
            spec.omits(*CHANGE_THE_OPTIMUM)
            and region.is_whole_grid
            and model.is_multilinear
            and find_criterion(spec.criterion).name in score_runs(model, runs).efficiency
        ):
            return self._describe(self._bounded(runs, orthogonal_weights(model), should_stop()))
        self.pool = pool_of_points(model, region, runs)
        arms = np.unique(runs, axis=0, return_inverse=True)[1]
        return self._describe(self._result(arms, problem, runs, should_stop()))

    def _bounded(self, runs: Values, optimal: Values | None, was_stopped: bool) -> DesignResult:
        """By Hadamard's inequality. The shares of the `optimal` runs are the best weights."""
        spec, model, name = self.spec, self._model, find_criterion(self.spec.criterion).name
        weighted = runs if optimal is None else optimal
        self.pool = pool_of_points(model, self._region, both := np.vstack([runs, weighted]))
        arms = np.unique(both, axis=0, return_inverse=True)[1]
        pulls, shares = (
            np.bincount(own, minlength=len(self.pool)) for own in np.split(arms, [len(runs)])
        )
        whole, ideal = score_runs(model, runs), score_runs(model, weighted)
        status: Status = "optimal" if 1 - ideal.efficiency[name] <= spec.tolerance else "best_found"
        bound = whole.error_bound(model, len(runs), spec.sigma, spec.delta) or np.inf
        own_value, value = whole.criteria[name] or 0.0, ideal.criteria[name] or 0.0
        return DesignResult(
            criterion=name,
            status="time_limit" if was_stopped else status,
            value=value,
            efficiency=ideal.efficiency[name],
            rank=ideal.rank,
            solver="exchange" if self._constructed is None else "construction",
            iterations=0,
            criteria={each: ideal.criteria[each] for each in (*"DGAE", name)},
            support=np.arange(len(pulls)),
            weights=shares / len(weighted),
            allocation=AllocationResult(
                "exact", len(runs), pulls, len(runs), own_value, whole.efficiency[name], bound, ()
            ),
        )

    @property
    def _arm_count(self) -> int:
        return len(self.pool) if self.pool.names is None else grid_size(self._model.factors)

    def _index(self, arm: int) -> int:
        return int(self.pool.name(arm))

    def _position(self, arm: SupportArm) -> int:
        return self.pool.index(arm.arm, "support")

    def _percentiles(self, result: DesignResult) -> list[float | None]:
        assert result.allocation is not None
        sample = self._region.sample(_SAMPLED_FOR_PERCENTILES, np.random.default_rng(0))
        runs = self._in_order(result.support, result.allocation.pulls)
        rows, known = runs.vectors(self.pool), knowledge(self.spec, self.pool, self.made)
        if (blocking := planned_blocking(self.spec)) is not None and blocking.ratio is not None:
            rows = blocking.whitened(rows)
        rows = np.vstack([rows, known.earlier, *([] if known.prior is None else [known.prior])])
        fitted = Regressors(rows, np.full(len(rows), 1 / (len(runs) + known.earlier_runs)))
        return percentiles(fitted.variances(self._model.rows(sample)))
