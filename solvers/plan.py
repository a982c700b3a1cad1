"""A design request on a listed pool: its solve, and the answer in the user's terms."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from solvers.analysis.least_squares import Regressors
from solvers.answers.design import MAX_LISTED_RUNS, Allocation, Design, Run, SupportArm, TermPower
from solvers.answers.display import Rows, finite
from solvers.exact.classical import constructions
from solvers.exact.without_grid import least_aliased
from solvers.findings.planned_power import planned_power, power_notes
from solvers.inputs.goals import pulls_elsewhere, read_problem
from solvers.inputs.model_notes import model_notes
from solvers.inputs.run_checks import refuse_other_totals
from solvers.inputs.runs import read_pulls
from solvers.models.aliasing import Aliasing
from solvers.models.candidates import NOT_FOUND, Grid
from solvers.models.pool import Pool
from solvers.models.run_sheet import arm_heading, check_sheet_size, describe_arms, write_run_sheet
from solvers.models.runs import Runs
from solvers.numerics.arrays import Floats, Ints
from solvers.pipeline.result import DesignResult, Progress
from solvers.solve import solve_design
from solvers.spec import DesignSpec
from solvers.stopping import ShouldStop
from solvers.tables.sheet import Sheet, free_heading

FURTHER_RUNS = (
    "These are only the further runs, so analyse them together with the earlier ones. "
    "A workbook has both."
)
MOST_RECORDED_NUMBERS = 500_000  # of a pool
_MOST_TERMS_FOR_TIES = 48
_ABOUT_THIS_REQUEST = (
    *("header", "names", "decimal", "worksheet"),
    *("existing", "run_sheet", "prediction_variance", "ignore", "numbers"),
)


class Plan:
    """A design request, read and ready to be solved."""

    def __init__(self, spec: DesignSpec, pool: Pool) -> None:
        self.pool = pool
        # As Python lists or as text, the pool takes several times the memory.
        self.spec = spec = spec.model_copy(update={"arms": None, "candidates": None})
        self._problem = replace(
            read_problem(spec, pool),
            criterion=spec.criterion,
            budget=spec.size or None,
            precision=spec.precision,
            rounding=spec.rounding or ("exact" if pool.factorial and spec.has_size else "ceil"),
            max_pulls=spec.max_pulls,
            solver=spec.solver,
            tolerance=spec.tolerance,
        )
        self.made, self._notes_on_input = None, [*pool.notes, *model_notes(pool, spec.intercept)]
        if spec.existing is not None:
            made, notes = read_pulls(spec.existing, "existing", spec, pool)
            if spec.mixture:
                refuse_other_totals(made, pool, spec.mixture.total)
            self.made, self._notes_on_input = made, self._notes_on_input + notes
            self._problem = replace(
                self._problem,
                existing=made.pulls(pool),
                existing_elsewhere=pulls_elsewhere(made, pool),
            )

    def solve(
        self,
        should_stop: ShouldStop,
        on_progress: Callable[["Plan", Progress[Design]], None] = lambda *_: None,
    ) -> tuple["Plan", Design]:
        return self, self.design(should_stop, partial(on_progress, self))

    def design(
        self,
        should_stop: ShouldStop,
        on_progress: Callable[[Progress[Design]], None] | None = None,
    ) -> Design:
        def report(progress: Progress[DesignResult]) -> None:
            if on_progress is not None:
                on_progress(progress.then(self._describe))

        problem = self._problem
        if self.pool.factorial and problem.rounding == "exact" and problem.runs is None:
            has_few_terms = self.pool.vectors.shape[1] <= _MOST_TERMS_FOR_TIES
            tie_break = (lambda *design: self._aliasing(*design) or 0) if has_few_terms else None
            problem = replace(problem, starts=self._starts(), tie_break=tie_break)
        return self._describe(solve_design(problem, should_stop, report))

    def _starts(self) -> list[Ints]:
        """The classical designs that the grid has all the runs of."""
        factorial, budget = self.pool.need_factors("factors"), self.spec.budget
        if (
            not (isinstance(factorial.candidates, Grid) and factorial.model.is_linear)
            or budget is None
            or self.made is not None
        ):
            return []
        designs = least_aliased(factorial.model, constructions(factorial.model, budget))
        found = map(factorial.candidates.find, designs)
        return [arms for arms in found if (arms != NOT_FOUND).all()]

    def _aliasing(self, arms: Ints, pulls: Ints) -> float | None:
        """Of these pulls, with the existing ones. A blend or a curve has no main effects."""
        model = self.pool.need_factors("factors").model
        if model.components or not model.is_linear:
            return None
        candidates, made = self.pool.need_factors("factors").candidates, self.made
        values, counts = candidates.values(arms[pulls > 0]), pulls[pulls > 0].astype(float)
        if made is not None:
            earlier = candidates.values(made.arms) if made.settings is None else made.settings
            values = np.vstack([values, earlier])
            counts = np.append(counts, made.counts)
        return self._aliases.of(values, counts)

    @cached_property
    def _aliases(self) -> Aliasing:
        return Aliasing(self.pool.need_factors("factors").model)

    def sheet(self, design: Design, with_earlier: bool = False) -> Sheet:
        """The run sheet, or the weights if the design has no size.

        `with_earlier` starts it with the existing runs, if those came with their responses.
        """
        variances = self._problem.variances
        if design.allocation is not None:
            check_sheet_size(design.allocation.total)
            earlier = self.made if with_earlier else None
            return write_run_sheet(self.pool, self.runs_of(design), variances, earlier)
        described = describe_arms(self.pool, self._support(design), variances)
        return Sheet(
            [*described.headings, free_heading("weight", described.headings)],
            [(*row, arm.weight) for row, arm in zip(described.rows, design.support, strict=True)],
        )

    def runs_of(self, design: Design) -> Runs:
        """In the order to run them. The design must have a size."""
        pulls = np.array([arm.pulls for arm in design.support], dtype=np.int64)
        return self._in_order(self._support(design), pulls)

    def _support(self, design: Design) -> Ints:
        return np.array([self._position(arm) for arm in design.support], dtype=np.int64)

    def record(self) -> tuple[dict[str, Any], Sheet | None]:
        """All that a later analysis needs: the request's fields, and a pool that is no grid.

        A larger pool is left out, with the fields that refer to its arms.
        """
        pool, spec = self.pool, self.spec
        left_out = set(_ABOUT_THIS_REQUEST)
        if not isinstance(spec.targets, list | dict):
            left_out.add("targets")
        fields = spec.model_dump(exclude_unset=True, exclude=left_out)
        fields = {name: value for name, value in fields.items() if value is not None}
        if pool.factorial and not pool.factorial.candidates.is_table:
            return fields, None
        if pool.factorial:
            fields.pop("exclude", None)
            fields |= {} if spec.mean else {"model": pool.factorial.model.text}
            factors = pool.factors
            fields["categories"] = [factor.name for factor in factors if not factor.is_numeric]
        if pool.vectors.size > MOST_RECORDED_NUMBERS:
            return {n: v for n, v in fields.items() if n not in ("variances", "constraints")}, None
        return fields, describe_arms(pool, np.arange(len(pool)))

    def _describe(self, result: DesignResult) -> Design:
        pool, spec, whole = self.pool, self.spec, result.allocation
        arms = result.support.tolist()
        pulls = whole.pulls.tolist() if whole else [None] * len(arms)
        rows = zip(arms, result.weights.tolist(), pulls, pool.settings(result.support), strict=True)
        power = self._power(result)
        design = Design(
            criterion=result.criterion,
            status=result.status,
            value=finite(result.value),
            efficiency=result.efficiency,
            rank=result.rank,
            solver=result.solver,
            criteria=result.criteria,
            support=Rows(
                SupportArm(
                    index=self._index(arm),
                    arm=pool.name(arm),
                    row=pool.row(arm),
                    settings=settings,
                    weight=weight,
                    pulls=count,
                )
                for arm, weight, count, settings in rows
            ),
            allocation=Allocation.model_validate(whole, from_attributes=True) if whole else None,
            runs=self._runs(result),
            aliasing=self._aliasing(result.support, whole.pulls)
            if whole and pool.factorial
            else None,
            power=power,
            sigma=spec.sigma,
            delta=spec.delta,
            arm_count=self._arm_count,
            notes=[*self._notes_on_input, *self._notes(result), *power_notes(power)],
            columns=pool.columns,
            read_as=pool.read_as,
            units=pool.units or None,
            seed=spec.seed,
            prediction_variance=self._percentiles(result) if spec.prediction_variance else None,
        )
        design.run_sheet = self.sheet(design).to_csv() if spec.run_sheet else None
        return design

    @property
    def _arm_count(self) -> int:
        return len(self.pool)

    def _index(self, arm: int) -> int:
        return arm

    def _position(self, arm: SupportArm) -> int:
        return arm.index

    def _power(self, result: DesignResult) -> Rows[TermPower] | None:
        if self.spec.effect is None or result.allocation is None:
            return None
        arms, pulls = result.support, result.allocation.pulls
        runs = Runs(arms, self.pool.values(arms), repeats=pulls.astype(float))
        planned = self._in_order(arms, pulls) if self.spec.blocks else runs
        return planned_power(self.spec, self.pool, [self.made, planned])

    def _runs(self, result: DesignResult) -> Rows[Run] | None:
        pool, whole = self.pool, result.allocation
        if (
            whole is None
            or whole.total > MAX_LISTED_RUNS
            or not (pool.factorial or self.spec.blocks)
        ):
            return None
        runs, is_named = self._in_order(result.support, whole.pulls), arm_heading(pool) is not None
        blocks = [None] * len(runs) if runs.blocks is None else (runs.blocks + 1).tolist()
        ordered = zip(runs.arms.tolist(), blocks, pool.settings(runs.arms), strict=True)
        return Rows(
            Run(
                run=number, block=block, arm=pool.name(arm) if is_named else None, settings=settings
            )
            for number, (arm, block, settings) in enumerate(ordered, 1)
        )

    def _in_order(self, arms: Ints, pulls: Ints) -> Runs:
        return Runs.in_random_order(self.pool, arms, pulls, self.spec.seed or 0)

    def _notes(self, result: DesignResult) -> list[str]:
        """What an experimenter would otherwise find out only after the runs."""
        notes, terms, whole = [], self.pool.vectors.shape[1], result.allocation
        if self.pool.factorial and result.rank < terms:
            notes.append(
                f"The combinations that can be run tell apart only {result.rank} of the model's "
                f"{terms} terms, so some coefficients cannot be estimated: drop a term, "
                "add a level, or exclude less."
            )
        if whole and self.spec.existing is None and whole.total == result.rank:
            notes.append(
                f"The model may use up all {result.rank} runs, leaving none to measure the noise: "
                "for intervals, add runs or know sigma."
            )
        if self.spec.blocks and self.spec.hard_to_change and self.spec.existing is None:
            hard = [self.pool.factor_names.index(name) for name in self.spec.hard_to_change]
            model, plots = self.pool.need_factors("factors").model, self.spec.blocks.sizes or []
            if model.is_linear and model.columns_within(hard) == len(plots):
                notes.append(
                    f"The hard factors' terms use up all {len(plots)} plots, leaving none to "
                    "measure the plots' noise: to test those terms, add plots."
                )
        if self.made is not None and self.made.responses is not None:
            notes.append(FURTHER_RUNS)
        return notes

    def _percentiles(self, result: DesignResult) -> list[float | None]:
        problem = self._problem
        pulls = np.zeros(len(problem.arms))
        pulls[result.support] = result.allocation.pulls if result.allocation else result.weights
        if problem.existing is not None:
            pulls += problem.existing
        used, total = np.flatnonzero(pulls), pulls.sum()
        rows = problem.arms[used]
        weights = pulls[used] / (1 if problem.variances is None else problem.variances[used])
        if other := problem.existing_elsewhere:
            rows, total = np.vstack([rows, other.rows]), total + other.pulls.sum()
            weights = np.append(weights, other.pulls / other.variances)
        if problem.prior is not None:
            rows, weights = (
                np.vstack([rows, problem.prior]),
                np.append(weights, np.ones(len(problem.prior))),
            )
        return percentiles(Regressors(rows, weights / total).variances(problem.arms))


def percentiles(variances: Floats) -> list[float | None]:
    picked = np.sort(variances)[np.rint(np.linspace(0, len(variances) - 1, 101)).astype(int)]
    return list(map(finite, picked.tolist()))
