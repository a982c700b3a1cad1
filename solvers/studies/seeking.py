"""Plans the rounds of a study that seeks the best settings, by Bayesian optimisation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.fit.surrogate import Surrogate, coding_of
from solvers.numerics.arrays import Floats, Ints
from solvers.plans.plan import existing_runs
from solvers.requests.analysis_spec import StudySpec
from solvers.requests.blocking import hard_factors, planned_blocking
from solvers.requests.design_spec import DesignSpec
from solvers.requests.pools import pool_to_predict, refuse_if_given
from solvers.requests.regions import read_region
from solvers.seek.acquisition import ExpectedImprovement, VarianceReduction
from solvers.seek.batch import BatchChooser
from solvers.seek.search_space import SearchSpace
from solvers.space.candidates import NOT_FOUND
from solvers.space.pool import Pool
from solvers.space.run_sheet import arm_heading
from solvers.space.runs import Runs
from solvers.stopping import ShouldStop
from solvers.studies import rounds
from solvers.studies.analysis import history_of, planned_runs, surrogates_of
from solvers.studies.records import Expectation, Study
from solvers.studies.requests import RoundSpec

_FEWEST_FIRST_RUNS, _MOST_FIRST_RUNS = 5, 20
_SPREAD_OUT = "There are too few different results to go by, so these runs are spread out."


def first_round(spec: StudySpec, should_stop: ShouldStop) -> Study:
    """Start a study that seeks the best settings, and choose its first runs.

    With no `budget`, there are two runs for each factor and two more, from 5 to 20.
    """
    pool = pool_to_predict(spec.model_copy(update={"family": "gaussian"}))
    if any(factor.is_continuous for factor in pool.factors):
        refuse_if_given(spec, ["variances"], "it needs a list of arms, and a range has none")
    made, notes = (None, []) if spec.existing is None else existing_runs(spec, pool)
    study = rounds.new_study(spec, pool, made)
    if not spec.size:
        budget = min(max(2 * len(coding_of(pool)) + 2, _FEWEST_FIRST_RUNS), _MOST_FIRST_RUNS)
        is_listed = not (pool.is_partial or any(f.is_continuous for f in pool.factors))
        spec = spec.model_copy(update={"budget": min(budget, len(pool)) if is_listed else budget})
    return with_round(study, spec, None, should_stop, [*pool.notes, *notes])


def with_expectations(study: Study, surrogates: Sequence[Surrogate]) -> Study:
    """Return the study with a predicted result and interval on each run of its last round."""
    if not surrogates:
        return study
    pool, runs = planned_runs(study)
    first = len(study.runs) - study.plan.rounds[-1].runs
    forecasts = np.stack([each.forecasts(runs.points(pool)[first:]) for each in surrogates], axis=1)
    records = study.runs[:first]
    for run, rows in zip(study.runs[first:], forecasts.tolist(), strict=True):
        expected = {
            surrogate.name: Expectation(mean=mean, lower=lower, upper=upper)
            for surrogate, (mean, lower, upper) in zip(surrogates, rows, strict=True)
            if np.isfinite([mean, lower, upper]).all()
        }
        records.append(run.model_copy(update={"expected": expected or None}))
    return replace(study, runs=records)


@np.errstate(all="ignore")
def with_round(
    study: Study,
    spec: DesignSpec,
    request: RoundSpec | None,
    should_stop: ShouldStop,
    notes: Sequence[str] = (),
) -> Study:
    """Add a round of the runs with the highest expected improvement on the best so far.

    With too few results for a fit, the runs are spread out. `spec` has the round's size.
    """
    (pool, made), region = planned_runs(study), read_region(spec)
    if region is None and spec.hard_to_change:
        raise InvalidProblem("hard_to_change: it needs factors, and this study has a list.")
    random, surrogates = np.random.default_rng(spec.seed or 0), surrogates_of(study)
    space, blocking = SearchSpace(pool, region, random), planned_blocking(spec)
    history = history_of(study, pool, made)
    acquisition = (
        ExpectedImprovement(surrogates, random)
        if surrogates
        else VarianceReduction(space.coding, space.points)
    )
    sizes = blocking.sizes.tolist() if blocking else [spec.size]
    points = BatchChooser(space, acquisition, history, spec.max_pulls).choose(
        sizes, hard_factors(spec, region) if region else [], should_stop
    )
    blocks = np.repeat(np.arange(len(sizes)), sizes)
    # In the order of their choice, the likeliest would come first, and a drift would favour them.
    points = points[np.lexsort((random.random(len(points)), blocks))]
    arms = _arms_at(points, pool, made) if arm_heading(pool) else np.full(len(points), NOT_FOUND)
    settings = pool.values(arms) if arm_heading(pool) else points
    runs = Runs(arms, settings, blocks if blocking else None)
    if request and not surrogates:
        notes = [*notes, _SPREAD_OUT]
    runs = rounds.with_idle_factors_held(spec, pool, runs)
    return with_expectations(
        rounds.with_round(study, pool, runs, request, notes=list(notes)), surrogates
    )


def _arms_at(points: Floats, pool: Pool, made: Runs) -> Ints:
    """Return the index of the pool's arm at each point.

    Among arms with the same settings, the one that has been run least is chosen.
    """
    coding, pulls, arms = coding_of(pool), Counter(made.arms.tolist()), []
    every = coding.of(pool.points(slice(None)))
    for inputs in coding.of(points):
        alike = np.flatnonzero((every == inputs).all(axis=1)).tolist()
        arms.append(min(alike, key=pulls.__getitem__))
        pulls[arms[-1]] += 1
    return np.array(arms, dtype=np.int64)
