"""Turns a solved plan into the `Design` that the user gets, with its notes."""

from collections.abc import Callable

import numpy as np

from solvers.answers.design import (
    MAX_LISTED_RUNS,
    MAX_LISTED_VARIANCES,
    Allocation,
    ArmVariance,
    Design,
    Run,
    Sensitivity,
    SupportArm,
    TermPower,
    power_notes,
)
from solvers.answers.display import Rows, finite
from solvers.design.result import GuessEfficiencies
from solvers.numerics.arrays import Ints, largest
from solvers.numerics.least_squares import Regressors
from solvers.plans.plan import Plan, Task
from solvers.plans.sheets import sheet_of
from solvers.quoting import listed
from solvers.requests.blocking import rows_and_precisions
from solvers.requests.costs import read_costs
from solvers.space.aliasing import Aliasing
from solvers.space.blocks import Blocking
from solvers.space.run_sheet import arm_heading
from solvers.space.runs import Runs

FURTHER_RUNS = (
    "These are only the further runs, so analyse them together with the earlier ones. "
    "A workbook has both."
)
_WILD = 20  # times as far from a column's median as nine in ten of its values lie
_FEW_ROWS, _SAMPLED_ROWS = 20, 500


def describe(plan: Plan) -> Design:
    """Turn a solved plan into the answer: its arms, runs, efficiency, power and notes."""
    pool, spec, result, whole = plan.pool, plan.spec, plan.result, plan.result.allocation
    arms = result.support.tolist()
    pulls = whole.pulls.tolist() if whole else [None] * len(arms)
    rows = zip(arms, result.weights.tolist(), pulls, pool.settings(result.support), strict=True)
    has_aliasing = whole and pool.factorial and not spec.is_spread
    power, aliasing = power_of(plan), aliasing_of(plan) if has_aliasing else None
    return Design(
        criterion=result.criterion,
        status=result.status,
        value=finite(result.value),
        efficiency=result.efficiency,
        rank=result.rank,
        solver=result.solver,
        criteria=result.criteria,
        support=Rows(
            SupportArm(
                index=_index(plan, arm),
                arm=pool.name(arm),
                row=pool.row(arm),
                subject=pool.subject(arm),
                settings=settings,
                weight=weight,
                pulls=count,
            )
            for arm, weight, count, settings in rows
        ),
        allocation=_allocation(plan),
        guesses=result.guesses,
        runs=_runs(plan),
        aliasing=aliasing(result.support, whole.pulls) if aliasing and whole else None,
        least_distance=finite(result.value) if spec.is_spread else None,
        power=power,
        sigma=spec.sigma,
        delta=spec.delta,
        arm_count=plan.offered or len(pool),
        notes=[*plan.notes, *_notes(plan), *_outlying_row_notes(plan), *power_notes(power)],
        columns=pool.columns,
        read_as=pool.read_as,
        units=pool.units or None,
        seed=spec.seed,
        run_sheet=sheet_of(plan).to_csv() if spec.run_sheet else None,
        sensitivity=_sensitivity(plan),
        prediction_variance=_percentiles(plan) if spec.prediction_variance else None,
    )


def _index(plan: Plan, arm: int) -> int:
    """Return an arm's index in the whole pool or grid, of which the plan may hold only a part."""
    if plan.pool.indices is not None:
        return int(plan.pool.indices[arm])
    return int(plan.pool.name(arm)) if plan.offered else arm


def _sensitivity(plan: Plan) -> Sensitivity | None:
    if (found := plan.result.sensitivities) is None:
        return None
    pool, arms = plan.pool, np.sort(largest(found.values, MAX_LISTED_VARIANCES))
    rows = (
        ArmVariance(index=_index(plan, arm), arm=pool.name(arm), row=pool.row(arm), variance=value)
        for arm, value in zip(arms.tolist(), found.values[arms].tolist(), strict=True)
    )
    return Sensitivity(bound=found.bound, arms=Rows(rows))


def _allocation(plan: Plan) -> Allocation | None:
    if (whole := plan.result.allocation) is None:
        return None
    described = Allocation.model_validate(whole, from_attributes=True)
    if (costs := read_costs(plan.spec, plan.pool)) is not None:
        described.cost = float(f"{costs[plan.result.support] @ whole.pulls:.12g}")
    return described


def aliasing_of(task: Task) -> Callable[[Ints, Ints], float | None] | None:
    """Return a function of arms and their pulls that gives the design's worst aliasing.

    Existing runs count too. It is None for mixtures, nonlinear models and subjects, where the
    measure does not apply.
    """
    factorial, made = task.pool.need_factors("factors"), task.made
    if factorial.model.components or not factorial.model.is_linear or task.pool.subjects:
        return None
    aliasing, candidates = Aliasing(factorial.model), factorial.candidates

    def rate(arms: Ints, pulls: Ints) -> float | None:
        values, counts = candidates.values(arms[pulls > 0]), pulls[pulls > 0].astype(float)
        if made is not None:
            earlier = candidates.values(made.arms) if made.settings is None else made.settings
            values, counts = np.vstack([values, earlier]), np.append(counts, made.counts)
        return aliasing.of(values, counts)

    return rate


def power_of(plan: Plan) -> Rows[TermPower] | None:
    """Return the power of each term's test, or None if the plan has no `effect` or no size."""
    if plan.spec.effect is None or plan.result.allocation is None:
        return None
    from solvers.fit.power import planned_power  # it loads all of the analysis

    return planned_power(plan.spec, plan.pool, [plan.made, _planned(plan)])


def _planned(plan: Plan) -> Runs:
    """Return the design as `Runs`: one entry per run if it has blocks, and else one per arm.

    An arm's entry carries its number of pulls or, if the design has no size, its weight.
    """
    if plan.spec.blocks:
        return plan.runs
    arms, whole = plan.result.support, plan.result.allocation
    repeats = whole.pulls.astype(float) if whole else plan.result.weights
    return Runs(arms, plan.pool.values(arms), repeats=repeats)


def _runs(plan: Plan) -> Rows[Run] | None:
    pool, whole = plan.pool, plan.result.allocation
    if whole is None or whole.total > MAX_LISTED_RUNS or not (pool.factorial or plan.spec.blocks):
        return None
    runs, is_named = plan.runs, arm_heading(pool) is not None
    blocks = [None] * len(runs) if runs.blocks is None else (runs.blocks + 1).tolist()
    ordered = zip(runs.arms.tolist(), blocks, pool.settings(runs.arms), strict=True)
    return Rows(
        Run(
            run=number,
            block=block,
            arm=pool.name(arm) if is_named else None,
            subject=pool.subject(arm),
            settings=settings,
        )
        for number, (arm, block, settings) in enumerate(ordered, 1)
    )


def _notes(plan: Plan) -> list[str]:
    """Return advice for the user about a design, such as that it cannot estimate every term."""
    notes = [] if plan.spec.is_spread else _model_notes(plan)
    if plan.made is not None and plan.made.responses is not None:
        notes.append(FURTHER_RUNS)
    return notes


def _model_notes(plan: Plan) -> list[str]:
    result = plan.result
    notes, terms, whole = [], max(plan.problem.widths), result.allocation
    if plan.spec.costs is not None and plan.spec.spend is None and whole:
        notes.append("The costs are only added up; to let them shape the design, give spend.")
    if result.guesses is not None:
        notes.append(_on_guesses((whole and whole.guesses) or result.guesses))
    if plan.pool.factorial and result.rank < terms:
        notes.append(
            f"The combinations that can be run tell apart only {result.rank} of the model's "
            f"{terms} terms, so some coefficients cannot be estimated: drop a term, "
            "add a level, or exclude less."
        )
    if (
        whole
        and plan.spec.existing is None
        and whole.total == result.rank
        and plan.pool.vectors.ndim == 2
    ):
        notes.append(
            f"The model may use up all {result.rank} runs, leaving none to measure the noise: "
            "for intervals, add runs or know sigma."
        )
    if plan.spec.blocks and plan.spec.hard_to_change and plan.spec.existing is None:
        hard = [plan.pool.factor_names.index(name) for name in plan.spec.hard_to_change]
        model, plots = plan.pool.need_factors("factors").model, plan.spec.blocks.sizes or []
        if model.is_linear and model.columns_within(hard) == len(plots):
            notes.append(
                f"The hard factors' terms use up all {len(plots)} plots, leaving none to "
                "measure the plots' noise: to test those terms, add plots."
            )
    return notes


def _on_guesses(found: GuessEfficiencies) -> str:
    return (
        f"Against each guess's own best design, this is {found.median:.1%} efficient at the median "
        f"and {found.worst:.1%} at the worst. The proof is for these {found.count:,} guesses."
    )


def _outlying_row_notes(plan: Plan) -> list[str]:
    """Return a warning if 5% or more of the design goes to outlying rows of a table of candidates.

    An optimal design favours extreme values, so it tends to pick any row with a typing error.
    """
    pool, planned = plan.pool, _planned(plan)
    is_grid = pool.factorial and not pool.factorial.candidates.is_table
    if len(pool) < _FEW_ROWS or is_grid or pool.indices is not None:  # a shortlist is all extremes
        return []
    sample = np.random.default_rng(0).permutation(_SAMPLED_ROWS) * len(pool) // _SAMPLED_ROWS
    usual, chosen = (pool.points(arms) for arms in (sample, planned.arms))
    middles = np.median(usual, axis=0)
    spreads = np.quantile(np.abs(usual - middles), 0.9, axis=0)
    is_number = np.array([factor.is_numeric for factor in pool.factors] or True) & (spreads > 0)
    is_wild = ((np.abs(chosen - middles) > _WILD * spreads) & is_number).any(axis=1)
    if (share := planned.counts[is_wild].sum() / planned.counts.sum()) < 0.05:
        return []
    arms = np.unique(planned.arms[is_wild]).tolist()
    names = [f"row {pool.row(arm)}" if pool.row(arm) else f"arm {pool.name(arm)}" for arm in arms]
    return [
        f"{share:.0%} of the design goes to values that lie far outside the rest of their column: "
        f"{listed(names)}. Remove any that is a mistake, or where the model may not hold."
    ]


def _percentiles(plan: Plan) -> list[float | None]:
    """Return percentiles 0 to 100 of the scaled prediction variance over the pool."""
    problem, runs, blocks = plan.problem, _planned(plan), plan.spec.blocks
    variances = np.ones(len(problem.arms)) if problem.variances is None else problem.variances
    rows, precisions = rows_and_precisions(problem, plan.pool, runs)
    if blocks and blocks.variance_ratio is not None and runs.blocks is not None:
        blocking = Blocking(runs.blocks - runs.blocks.min(), blocks.variance_ratio)
        rows, precisions = blocking.whitened(rows, precisions), np.ones(len(rows))
    parts, total = [(rows, runs.counts * precisions)], runs.counts.sum()
    if problem.existing is not None:
        used = np.flatnonzero(problem.existing)
        parts.append((problem.arms[used], problem.existing[used] / variances[used]))
        total += problem.existing.sum()
    if other := problem.existing_elsewhere:
        parts.append((other.rows, other.pulls / other.variances))
        total += other.pulls.sum()
    if problem.prior is not None:
        parts.append((problem.prior, np.ones(len(problem.prior))))
    rows, weights = map(np.concatenate, zip(*parts, strict=True))
    found = np.sort(Regressors(rows, weights / total).variances(problem.arms))
    return list(
        map(finite, found[np.rint(np.linspace(0, len(found) - 1, 101)).astype(int)].tolist())
    )
