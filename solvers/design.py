"""From a design request to its plan: which pool proves the weights, and who finds the runs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from solvers.answers.design import Design
from solvers.criteria.registry import find_criterion
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.exact.without_grid import orthogonal_design, score_runs
from solvers.fewest_runs import FewestRuns
from solvers.inputs.goals import pulls_elsewhere, with_region_moments
from solvers.inputs.pools import is_listable, pool_of, read_pool, refuse_if_given
from solvers.inputs.regions import read_model, read_region
from solvers.models.candidates import NOT_FOUND, Points, grid_size
from solvers.models.factors import Values
from solvers.models.lattice import FINE_STEPS, Lattice, fine_grid
from solvers.models.model_matrix import Model
from solvers.models.region import Region
from solvers.numerics.arrays import Ints
from solvers.pipeline.result import Progress
from solvers.plan import Plan
from solvers.refine import refined_support
from solvers.searched import CHANGE_THE_OPTIMUM, BlockedListPlan, UnlistedPlan, find_runs
from solvers.spec import MAX_SEARCHED_RUNS, DesignSpec
from solvers.stopping import ShouldStop, first_half

_NEED_A_POOL = ("precision", "constraints", "variances", "max_pulls")
_SMALL_GRID = 2000  # on one as small, any run may as well be swapped for any other
_FEW_LEVELS = 3


def plan_for(spec: DesignSpec) -> Plan | FewestRuns:
    return _sized_plan(spec) if spec.power is None else FewestRuns(spec, _sized_plan)


def _sized_plan(spec: DesignSpec) -> Plan:
    if spec.run_sheet:
        need_size(spec)
    region, criterion = read_region(spec), find_criterion(spec.criterion).name
    if spec.blocks is not None:
        refuse_if_given(spec, _NEED_A_POOL, "it does not combine with blocks")
        if len(spec.blocks.sizes or ()) == 1 and spec.existing is None:
            raise InvalidProblem(
                "blocks.sizes: that is a single block; list each block's runs, as in 4,4,4."
            )
        if criterion in "GE":
            raise InvalidProblem(
                f"criterion: with blocks it must be D, A, I or c, not {criterion}."
            )
    if region is None:
        pool = read_pool(spec)
        refuse_if_given(spec, ["center_points", "hard_to_change"], "it needs factors, not a list")
        return Plan(spec, pool) if spec.blocks is None else BlockedListPlan(spec, pool)

    model = read_model(spec, region.factors)
    is_sized = spec.size > 0 and spec.rounding != "ceil"
    is_free = is_sized and spec.omits(*_NEED_A_POOL)
    is_plain = is_free and region.is_whole_grid and model.is_multilinear and spec.solver == "auto"
    is_plain &= spec.omits(*CHANGE_THE_OPTIMUM)
    if is_plain and not spec.center_points:
        runs = orthogonal_design(model, spec.size)
        if runs is not None and criterion in score_runs(model, runs).efficiency:
            return UnlistedPlan(spec, model, region, runs)

    can_search = is_free and spec.size <= MAX_SEARCHED_RUNS
    suits_search = can_search and criterion in "DAI"
    is_large = grid_size(region.factors) > _SMALL_GRID
    is_two_level = all(len(factor.levels) == 2 for factor in region.factors)
    needs_no_pool = is_plain and suits_search and is_large and is_two_level
    grid = fine_grid(region, model) if region.continuous and spec.blocks is None else None
    has_pool = grid is not None if region.continuous else is_listable(region, model)
    if spec.blocks is not None or (needs_no_pool and (criterion != "I" or not region.continuous)):
        return UnlistedPlan(spec, model, region)
    if not has_pool:
        _check_searchable(spec, criterion)
        return UnlistedPlan(spec, model, region)
    if spec.center_points and not (can_search and criterion != "G"):
        refuse_if_given(spec, _NEED_A_POOL, "it does not combine with center_points")
        raise InvalidProblem(
            f"center_points: they need an exact design of at most {MAX_SEARCHED_RUNS:,} runs, "
            "under a criterion other than G."
        )
    has_few_levels = all(f.is_numeric or len(f.levels) <= _FEW_LEVELS for f in region.factors)
    searches = suits_search and (grid is not None or (is_large and has_few_levels))
    return _RegionPlan(spec, model, region, grid, searches or bool(spec.center_points))


def need_size(spec: DesignSpec) -> None:
    if not spec.has_size:
        raise InvalidProblem("budget: a run sheet needs a budget or a precision.")


def _check_searchable(spec: DesignSpec, criterion: str) -> None:
    cause = "there are too many combinations of the factors to list"
    refuse_if_given(spec, _NEED_A_POOL, f"it needs a pool, and {cause}; use fewer levels")
    if criterion == "G":
        raise ProblemTooLarge(f"criterion: G needs a pool, and {cause}; use D, A, E or I.")
    if not 0 < spec.size <= MAX_SEARCHED_RUNS or spec.rounding == "ceil":
        raise ProblemTooLarge(
            f"factors: {cause} for weights; ask for an exact design, with a budget of at most "
            f"{MAX_SEARCHED_RUNS:,}."
        )


class _RegionPlan(Plan):
    """Weights on a region's grid. Settings that are found off that grid are added to it."""

    def __init__(
        self, spec: DesignSpec, model: Model, region: Region, grid: Lattice | None, searches: bool
    ) -> None:
        pool = (
            read_pool(spec) if grid is None else pool_of(Points(region.factors, grid.values), model)
        )
        super().__init__(spec, pool)
        self._model, self._region, self._grid, self._searches = model, region, grid, searches
        if grid is not None:
            self._notes_on_input.append(
                f"The efficiency is proven against a grid with {grid.description}, together with "
                "the settings in this answer."
            )

    def design(
        self,
        should_stop: ShouldStop,
        on_progress: Callable[[Progress[Design]], None] | None = None,
    ) -> Design:
        spec, model, region = self.spec, self._model, self._region
        found: dict[str, Values] = {}
        if self._searches:
            found["runs"] = find_runs(spec, model, region, self.made, first_half(should_stop))[0]
        was_stopped = self._searches and first_half(should_stop)()
        if self._grid is not None:
            self._problem = with_region_moments(self._problem, model, region)
            is_free = spec.omits(*_NEED_A_POOL[1:])
            if is_free and self._grid.steps >= FINE_STEPS:
                found["likely_support"] = self._refined(self._grid, first_half(should_stop))
        if found:
            arms = self._add(np.vstack(list(found.values())))
            parts = np.split(arms, np.cumsum([len(values) for values in found.values()])[:-1])
            named = dict(zip(found, parts, strict=True))
            self._problem = replace(
                self._problem,
                runs=named.get("runs"),
                # A search along lines can miss a curve's narrow peak, which the weights find.
                runs_may_change=not (model.is_linear or spec.center_points),
                likely_support=named.get("likely_support"),
            )
        design = super().design(should_stop, on_progress)
        design.status = "time_limit" if was_stopped else design.status
        return design

    def _refined(self, grid: Lattice, should_stop: ShouldStop) -> Values:
        problem, made = self._problem, self.made
        weights_only = replace(
            problem,
            # The targets of G would be the few settings of each small solve.
            criterion="D"
            if problem.criterion.upper() == "G" and problem.targets is None
            else problem.criterion,
            precision=None,
            rounding="ceil",
            existing=None,
            existing_elsewhere=None,
            prior=problem.prior if problem.budget else None,
        )
        if made is not None and problem.budget:
            weights_only = replace(
                weights_only, existing_elsewhere=pulls_elsewhere(made, self.pool, every=True)
            )
        return refined_support(weights_only, self._model, self._region, grid, should_stop)

    def _add(self, values: Values) -> Ints:
        """The arms with these settings, after any that are new have joined the pool."""
        candidates = self.pool.need_factors("factors").candidates
        distinct, places = np.unique(values, axis=0, return_inverse=True)
        arms = candidates.find(distinct)
        if (is_new := arms == NOT_FOUND).any():
            arms[is_new] = len(self.pool) + np.arange(is_new.sum())
            every = np.vstack([candidates.values(slice(None)), distinct[is_new]])
            self.pool, problem = (
                pool_of(Points(self._region.factors, every), self._model),
                self._problem,
            )
            existing = problem.existing
            self._problem = replace(
                problem,
                arms=self.pool.vectors,
                existing=None if existing is None else np.pad(existing, (0, int(is_new.sum()))),
            )
        return np.asarray(arms[places])
