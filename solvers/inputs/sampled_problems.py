"""The problem that a request states, where no optimal weights will be sought."""

import numpy as np

from solvers.exact.sampled import SampledProblem
from solvers.inputs.goals import read_targets
from solvers.inputs.pools import pool_of_points
from solvers.inputs.strata import knowledge
from solvers.models.blocks import Blocking
from solvers.models.factors import Values
from solvers.models.model_matrix import Model
from solvers.models.moments import region_moments
from solvers.models.pool import Pool
from solvers.models.region import Region
from solvers.models.runs import Runs
from solvers.numerics.arrays import Floats
from solvers.spec import GoalSpec


def problem_on_region(
    spec: GoalSpec,
    model: Model,
    region: Region,
    blocking: Blocking | None,
    made: Runs | None,
    needs_moments: bool,
) -> SampledProblem:
    pool = pool_of_points(model, region)
    sample = region.sample(4 * len(model.names) + 1000, np.random.default_rng(0))
    targets = read_targets(spec, pool)
    moments = region_moments(model, region) if needs_moments and not targets else None
    known = knowledge(spec, pool, made)
    return SampledProblem(
        model.rows,
        sample,
        blocking,
        known,
        model.even_scale(),
        moments,
        targets.vectors if targets else None,
    )


def problem_on_list(
    spec: GoalSpec, pool: Pool, blocking: Blocking | None, made: Runs | None
) -> SampledProblem:
    def rows(indices: Values) -> Floats:
        return np.asarray(pool.vectors[indices[:, 0].astype(np.int64)], dtype=float)

    everything, targets = np.arange(float(len(pool)))[:, None], read_targets(spec, pool)
    scale = pool.factorial.model.even_scale() if pool.factorial else None
    known = knowledge(spec, pool, made)
    return SampledProblem(
        rows, everything, blocking, known, scale, None, targets.vectors if targets else None
    )
