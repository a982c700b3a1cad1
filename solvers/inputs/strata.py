"""A request's blocks and hard factors, and what is known before its runs."""

import numpy as np

from solvers.errors import InvalidProblem, TooFewRuns
from solvers.exact.sampled import Knowledge
from solvers.inputs.goals import prior_rows
from solvers.models.blocks import Blocking
from solvers.models.model_matrix import Model
from solvers.models.pool import Pool
from solvers.models.region import Region
from solvers.models.runs import Runs
from solvers.numerics.arrays import Ints
from solvers.quoting import listed, quoted
from solvers.sizes import check_size
from solvers.spec import GoalSpec


def planned_blocking(spec: GoalSpec) -> Blocking | None:
    if spec.blocks is None:
        return None
    if spec.blocks.sizes is None:
        raise InvalidProblem("blocks.sizes: give the number of runs in each block.")
    return Blocking.in_turn(spec.blocks.sizes, spec.blocks.variance_ratio)


def hard_factors(spec: GoalSpec, region: Region) -> list[int]:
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
    """Each column that only the hard factors make takes a plot of its own."""
    if hard and model.is_linear and (needed := model.columns_within(hard)) > plots:
        raise TooFewRuns(
            f"blocks: {plots} plots are too few for the hard factors "
            f"({listed([model.factors[at].name for at in hard])}), whose terms need {needed}; add "
            "plots, or drop a term."
        )


def earlier_blocks(spec: GoalSpec, made: Runs, which: Ints) -> Ints:
    """Runs with no blocks of their own are one block, or in a split plot each a plot."""
    if made.blocks is None:
        return np.arange(len(which)) * bool(spec.hard_to_change)
    return np.unique(made.blocks[which], return_inverse=True)[1]


def knowledge(spec: GoalSpec, pool: Pool, made: Runs | None) -> Knowledge:
    prior = prior_rows(spec, pool)
    if made is None or not len(made):
        return Knowledge(np.zeros((0, pool.vectors.shape[1])), 0, prior)
    repeats = made.counts
    if spec.blocks is None:
        return Knowledge(made.vectors(pool) * np.sqrt(repeats)[:, None], repeats.sum(), prior)
    check_size(int(repeats.sum()), pool.vectors.shape[1], "existing")
    which = made.each_repeat()
    blocks = earlier_blocks(spec, made, which)
    rows = made.vectors(pool, which)
    whitened = Blocking(blocks, spec.blocks.variance_ratio).whitened(rows) if len(rows) else rows
    return Knowledge(whitened, len(rows), prior)
