"""Reads a request's blocks and hard-to-change factors, and sets up the scoring of blocked runs."""

from dataclasses import replace

import numpy as np

from solvers.criteria.registry import find_criterion
from solvers.design.run_scores import RunScores
from solvers.errors import InvalidProblem, TooFewRuns
from solvers.numerics.arrays import Floats, Ints, Numbers
from solvers.numerics.linalg import semidefinite_root
from solvers.problem import DesignProblem, OtherPulls
from solvers.quoting import listed, quoted
from solvers.requests.design_spec import DesignGoalSpec
from solvers.sizes import check_size
from solvers.space.blocks import Blocking
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import Values
from solvers.space.model_matrix import Model
from solvers.space.moments import region_moments
from solvers.space.nonlinear import GeneralisedModel
from solvers.space.pool import Pool
from solvers.space.region import Region
from solvers.space.runs import Runs

_SAMPLED = 1000


def planned_blocking(spec: DesignGoalSpec) -> Blocking | None:
    """Return the block of each run that the request plans, or None if it has no blocks."""
    if spec.blocks is None:
        return None
    if spec.blocks.sizes is None:
        raise InvalidProblem("blocks.sizes: give the number of runs in each block.")
    return Blocking.in_turn(spec.blocks.sizes, spec.blocks.variance_ratio)


def hard_factors(spec: DesignGoalSpec, region: Region) -> list[int]:
    """Return the positions of the `hard_to_change` factors among the region's factors."""
    names = [factor.name for factor in region.factors]
    for name in spec.hard_to_change or ():
        if name not in names:
            raise InvalidProblem(f"hard_to_change: {quoted(name)} is not one of the factors.")
    hard = sorted({names.index(name) for name in spec.hard_to_change or ()})
    if 0 < len(set(hard) & set(region.components)) < len(region.components):
        raise InvalidProblem(
            "hard_to_change: a blend is mixed as a whole, so list all of its components or none."
        )
    return hard


def check_enough_plots(model: Model, hard: list[int], plots: int) -> None:
    """Refuse a split plot with fewer whole plots than its hard-to-change factors' terms need."""
    if hard and model.is_linear and (needed := model.columns_within(hard)) > plots:
        raise TooFewRuns(
            f"blocks: {plots} plots are too few for the hard factors "
            f"({listed([model.factors[at].name for at in hard])}), whose terms need {needed}; add "
            "plots, or drop a term."
        )


def earlier_blocks(spec: DesignGoalSpec, made: Runs, which: Ints) -> Ints:
    """Return the block of each existing run in `which`, numbered from 0.

    If the runs have no block labels, they all form one block; but with hard-to-change factors, each
    run is a block of its own.
    """
    if made.blocks is None:
        return np.arange(len(which)) if spec.hard_to_change else np.zeros(len(which), np.int64)
    return np.unique(made.blocks[which], return_inverse=True)[1]


def scores_on_region(
    spec: DesignGoalSpec,
    problem: DesignProblem,
    pool: Pool,
    region: Region,
    blocking: Blocking | None,
    made: Runs | None,
) -> RunScores:
    """Return a `RunScores`, which evaluates the criterion for runs anywhere in the region.

    The problem's arms are replaced by a random sample of the region.
    """
    model, middle, root = pool.need_factors("factors").model, None, None
    sample = region.sample(4 * len(model.names) + _SAMPLED, np.random.default_rng(0))
    if find_criterion(problem.criterion).takes_targets and problem.targets is None:
        middle, moments = region_moments(model, region)
        root = semidefinite_root(moments)
    problem = replace(problem, arms=model.rows(sample), arm_names=None, region_root=root)
    problem = _after(spec, problem, pool, made)
    if blocking is not None and isinstance(model, GeneralisedModel):
        return RunScores(problem, model.columns, model.precisions, blocking, middle)
    return RunScores(problem, model.rows, None, blocking, middle)


def scores_on_list(
    spec: DesignGoalSpec,
    problem: DesignProblem,
    pool: Pool,
    blocking: Blocking | None,
    made: Runs | None,
) -> RunScores:
    """Return a `RunScores`, which evaluates the criterion for runs chosen from a pool's arms.

    It takes each run as a row with one number, the index of its arm.
    """

    def parts(runs: Values) -> tuple[Floats, Floats]:
        arms = runs[:, 0].astype(np.int64)
        return rows_and_precisions(problem, pool, Runs(arms, pool.values(arms)))

    is_even = problem.variances is None and spec.family == "gaussian"
    precisions = None if is_even or blocking is None else lambda runs: parts(runs)[1]

    def rows(runs: Values) -> Floats:
        if precisions is not None:
            return parts(runs)[0]
        return np.asarray(pool.vectors[runs[:, 0].astype(np.int64)], dtype=float)

    after = _after(spec, problem, pool, made)
    return RunScores(after, rows, precisions, blocking)


def run_variances(runs: Runs, of_arms: Numbers | None) -> Floats:
    """Return each run's relative noise variance: its arm's, or else its own, or else 1."""
    own = np.ones(len(runs)) if runs.variances is None else runs.variances
    return own if of_arms is None else np.where(runs.arms == NOT_FOUND, own, of_arms[runs.arms])


def rows_and_precisions(problem: DesignProblem, pool: Pool, runs: Runs) -> tuple[Floats, Floats]:
    """Return each run's model vector x and its precision w, so that its information is w·xxᵀ.

    The vector is not scaled by √w, because a block's effect adds to the unscaled linear predictor.
    """
    variances = run_variances(runs, problem.variances)
    if pool.factorial and isinstance(model := pool.factorial.model, GeneralisedModel):
        assert runs.settings is not None
        return model.columns(runs.settings), model.precisions(runs.settings) / variances
    if pool.factorial is None:  # the problem's are weighted by any family
        return np.asarray(problem.arms[runs.arms], dtype=float), 1 / variances
    return runs.vectors(pool), 1 / variances


def _after(
    spec: DesignGoalSpec, problem: DesignProblem, pool: Pool, made: Runs | None
) -> DesignProblem:
    """Return the design problem with the runs already `made` included as fixed information.

    If the design has blocks, those runs are first decorrelated within their own blocks.
    """
    earlier = None
    if made is not None and len(made):
        (rows, precisions), counts = rows_and_precisions(problem, pool, made), made.counts
        earlier = OtherPulls(rows, counts, 1 / precisions)
        if spec.blocks is not None:
            check_size(int(counts.sum()), rows.shape[1], "existing")
            which = made.each_repeat()
            blocking = Blocking(earlier_blocks(spec, made, which), spec.blocks.variance_ratio)
            ones = np.ones(len(which))
            whitened = blocking.whitened(rows[which], precisions[which]) if len(which) else rows[:0]
            earlier = OtherPulls(whitened, ones, ones) if len(which) else None
    return replace(problem, existing=None, existing_elsewhere=earlier)
