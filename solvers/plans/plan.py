"""A design at each stage: as asked (`DesignRequest`), on a pool (`Task`), and solved (`Plan`)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solvers.criteria.registry import SPREAD, find_criterion
from solvers.design.exact.without_grid import orthogonal_design, score_runs
from solvers.design.result import DesignResult, SolveProgress
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Ints
from solvers.problem import DesignProblem
from solvers.requests.blocking import planned_blocking
from solvers.requests.costs import read_costs, refuse_free_runs
from solvers.requests.design_spec import DesignSpec
from solvers.requests.model_notes import model_notes
from solvers.requests.pools import is_listable, large_with_intercept, pool_of, read_pool
from solvers.requests.problems import guess_tables, limit_notes, pulls_elsewhere, read_problem
from solvers.requests.regions import read_model, read_region
from solvers.requests.runs import read_pulls, refuse_other_totals
from solvers.requests.subjects import subjects_pool
from solvers.space.candidates import NOT_FOUND, Points
from solvers.space.factors import Values
from solvers.space.guess_table import guess_names
from solvers.space.large_pool import LargePool
from solvers.space.lattice import Lattice, fine_grid
from solvers.space.model_matrix import Model
from solvers.space.pool import Pool
from solvers.space.region import Region
from solvers.space.runs import Runs


@dataclass(frozen=True)
class FactorSpace:
    """The region in which factors may be set, and the model that turns settings into vectors."""

    region: Region
    model: Model
    has_costs: bool = False

    @cached_property
    def grid(self) -> Lattice | None:
        """The fine grid that stands in for continuous factors.

        It is None if no factor is continuous, or if there are too many for a grid.
        """
        if not self.region.continuous:
            return None
        return fine_grid(self.region, self.model, has_costs=self.has_costs)

    @property
    def is_listable(self) -> bool:
        """Whether the region, or a fine grid on it, is small enough to list as a pool."""
        if self.region.continuous:
            return self.grid is not None
        return is_listable(self.region, self.model)


@dataclass(frozen=True)
class DesignRequest:
    """A design request that has been read, before a method is chosen.

    It has either a `space` of factors or a `listed` pool of arms.
    """

    spec: DesignSpec
    space: FactorSpace | None
    listed: Pool | None
    large: LargePool | None = None  # if so, `listed` has only its first arms

    @classmethod
    def read(cls, spec: DesignSpec) -> "DesignRequest":
        """Read and check a design request's factors or pool."""
        if spec.run_sheet:
            need_size(spec)
        if not spec.is_spread:
            find_criterion(spec.criterion)
        if spec.subjects is not None:
            return cls._of_subjects(spec)
        if (region := read_region(spec)) is not None:
            model = read_model(spec, region.factors)
            return cls(spec, FactorSpace(region, model, spec.costs is not None), None)
        # As Python lists or as text, the pool takes several times the memory.
        without_pool = spec.model_copy(update={"arms": None, "candidates": None})
        if isinstance(large := spec.arms, LargePool) and not large.fits_in_memory:
            large = large_with_intercept(large) if spec.intercept else large
            return cls(without_pool, None, large.first, large)
        return cls(without_pool, None, read_pool(spec))

    @classmethod
    def _of_subjects(cls, spec: DesignSpec) -> "DesignRequest":
        pool = subjects_pool(spec)
        assert pool.subjects is not None
        if spec.budget not in (None, count := len(pool.subjects.names)):
            raise InvalidProblem(
                f"budget: each of the {count:,} subjects gets one run, so omit it."
            )
        return cls(spec.model_copy(update={"budget": count}), None, pool)

    @cached_property
    def has_guesses(self) -> bool:
        """Whether the design must suit more than one guess at the model's parameters."""
        if self.listed is None:
            return self.space is not None and self.space.model.guess_count > 1
        return len(guess_names(guess_tables(self.spec, self.listed))) > 1

    @property
    def criterion(self) -> str:
        """The criterion's name in its standard spelling, such as "D" or "c"."""
        return SPREAD if self.spec.is_spread else find_criterion(self.spec.criterion).name

    @property
    def is_exact(self) -> bool:
        """Whether the pulls must add up to exactly the budget, and not be weights rounded up."""
        spec = self.spec
        if spec.rounding is not None:
            return spec.rounding == "exact"
        has_factors = self.listed is None or self.listed.factorial is not None
        return spec.has_size and (has_factors or spec.counts_runs)

    @property
    def may_be_orthogonal(self) -> bool:
        """Whether an orthogonal design, whose information matrix is I, would be optimal here."""
        spec, space = self.spec, self.space
        is_free = spec.omits("existing", "targets", "ridge", "blocks") and space is not None
        return bool(is_free and space and space.region.is_whole_grid and space.model.is_multilinear)

    @cached_property
    def construction(self) -> Values | None:
        """The runs of a known orthogonal design that is optimal for the request, or None."""
        spec, space = self.spec, self.space
        if space is None or not (spec.size and self.may_be_orthogonal and spec.solver == "auto"):
            return None
        runs = orthogonal_design(space.model, spec.size)
        is_proven = runs is not None and self.criterion in score_runs(space.model, runs).efficiency
        return runs if is_proven else None

    def pool(self) -> Pool:
        """Return the pool of all the request's arms. A space of factors must be listable."""
        if (space := self.space) is None or space.grid is None:
            return self.listed or read_pool(self.spec)
        return pool_of(Points(space.region.factors, space.grid.values), space.model)

    def on(self, pool: Pool) -> "Task":
        """Build the numerical problem that this request states on `pool`, as a `Task` to solve."""
        spec, made = self.spec, None
        # With a number of runs, costs shape the design only through a limit on the spend.
        costs = None if spec.size or spec.precision else read_costs(spec, pool)
        if costs is not None:
            refuse_free_runs(pool, costs)
        problem = replace(
            read_problem(spec, pool, spec.size, spec.spend),
            costs=costs,
            spend=None if costs is None else spec.spend,
            criterion=spec.criterion,
            budget=spec.size or None,
            precision=spec.precision,
            rounding="exact" if self.is_exact else "ceil",
            max_pulls=spec.max_pulls,
            prove=spec.prove,
            sensitivity=spec.sensitivity,
            solver=spec.solver,
            tolerance=spec.tolerance,
        )
        on_model = [] if spec.is_spread else model_notes(pool, spec.intercept)
        notes = [*pool.notes, *on_model, *limit_notes(spec, problem)]
        if spec.existing is not None:
            made, on_runs = existing_runs(spec, pool)
            notes += on_runs
            elsewhere = pulls_elsewhere(made, pool)
            problem = replace(problem, existing=made.pulls(pool), existing_elsewhere=elsewhere)
        return Task(spec, pool, problem, made, notes)


@dataclass(frozen=True)
class Task:
    """A design request stated as a numerical problem on a pool's vectors, ready to solve."""

    spec: DesignSpec
    pool: Pool
    problem: DesignProblem
    made: Runs | None  # the existing runs
    notes: list[str]

    def with_settings(self, values: Values) -> tuple["Task", Ints]:
        """Return the task with any new rows of `values` added to its pool, and each row's arm."""
        factorial, task = self.pool.need_factors("factors"), self
        distinct, places = np.unique(values, axis=0, return_inverse=True)
        arms = factorial.candidates.find(distinct)
        if added := int((is_new := arms == NOT_FOUND).sum()):
            arms[is_new] = len(self.pool) + np.arange(added)
            every = np.vstack([factorial.candidates.values(slice(None)), distinct[is_new]])
            pool = pool_of(Points(self.pool.factors, every), factorial.model)
            existing = self.problem.existing
            existing = None if existing is None else np.pad(existing, (0, added))
            problem = replace(self.problem, arms=pool.vectors, existing=existing)
            task = replace(self, pool=pool, problem=problem)
        return task, np.asarray(arms[places])

    def solved(self, result: DesignResult, arms: Ints | None = None, offered: int = 0) -> "Plan":
        """Return the `Plan` that combines this task with its result.

        For a blocked design, `arms` gives each run's arm, block by block. If the task's pool is
        only part of a grid or of a larger pool, `offered` is the size of the whole.
        """
        return Plan(
            self.spec, self.pool, self.problem, self.made, self.notes, result, arms, offered
        )


@dataclass(frozen=True)
class Plan(Task):
    """A solved design request: the task, and the design that was found for it."""

    result: DesignResult
    arms: Ints | None
    offered: int  # the size of the whole grid or large pool, if `pool` is only a part; else 0

    @cached_property
    def runs(self) -> Runs:
        """The design's runs, in the random order to run them. The design must have a size."""
        seed, whole = self.spec.seed or 0, self.result.allocation
        if self.arms is not None and (blocking := planned_blocking(self.spec)) is not None:
            return Runs.in_blocks(self.pool, self.arms, blocking, seed, self.made)
        assert whole is not None
        return Runs.in_random_order(self.pool, self.result.support, whole.pulls, seed)

    def stopped(self) -> "Plan":
        """Return a copy of the plan with the status `time_limit`."""
        return replace(self, result=replace(self.result, status="time_limit"))


OnPlan = Callable[[SolveProgress[Plan]], None]


def existing_runs(spec: DesignSpec, pool: Pool) -> tuple[Runs, list[str]]:
    """Return the runs that a request says were made already, and notes on them."""
    assert spec.existing is not None
    made, notes = read_pulls(spec.existing, "existing", spec, pool)
    if spec.mixture:
        refuse_other_totals(made, pool, spec.mixture.total)
    return made, notes


def need_size(spec: DesignSpec) -> None:
    """Refuse to make a run sheet for a request that sets no number of runs."""
    if not spec.has_size:
        raise InvalidProblem("budget: a run sheet needs a budget, a spend or a precision.")
