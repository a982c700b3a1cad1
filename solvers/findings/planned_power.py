"""Each term's power, for runs that are yet to be made."""

from collections.abc import Sequence

import numpy as np

from solvers.analysis.power import term_powers
from solvers.analysis.terms import terms_of
from solvers.answers.design import TermPower
from solvers.answers.display import Rows
from solvers.requests.spec import GoalSpec
from solvers.requests.strata import earlier_blocks
from solvers.sizes import check_size
from solvers.space.blocks import Blocking
from solvers.space.candidates import NOT_FOUND
from solvers.space.pool import Pool
from solvers.space.runs import Runs

NO_POWER = (
    "A term has no power where the runs do not determine it, or leave nothing to measure its "
    "noise with; add runs, or for a hard factor, plots."
)


def planned_power(spec: GoalSpec, pool: Pool, parts: Sequence[Runs | None]) -> Rows[TermPower]:
    """Of all these runs together. No block has runs of two parts."""
    assert spec.effect is not None
    variances = None if spec.variances is None else pool.per_arm(spec.variances, 1, "variances")
    rows, weights, blocks, total = [], [], [np.full(1, -1)], 0
    for runs in filter(None, parts):
        repeats = runs.counts
        which, total = np.flatnonzero(repeats), total + int(repeats.sum())
        if spec.blocks is not None:
            check_size(total, pool.vectors.shape[1], "blocks")
            which, repeats = runs.each_repeat(), np.ones(len(runs))
            blocks.append(earlier_blocks(spec, runs, which) + blocks[-1].max(initial=-1) + 1)
        own = np.ones(len(runs)) if runs.variances is None else runs.variances
        if variances is not None:
            own = np.where(runs.arms == NOT_FOUND, own, variances[runs.arms])
        rows.append(runs.vectors(pool, which))
        weights.append((repeats / own)[which])
    blocking = None
    if spec.blocks is not None:
        blocking = Blocking(np.concatenate(blocks[1:]), spec.blocks.variance_ratio)
    terms = terms_of(pool)
    with np.errstate(all="ignore"):
        powers = term_powers(
            terms,
            np.vstack(rows),
            np.concatenate(weights),
            total,
            blocking,
            spec.effect / spec.sigma,
            spec.delta,
        )
    return Rows(TermPower(term=t.name, power=power) for t, power in zip(terms, powers, strict=True))


def power_notes(powers: Rows[TermPower] | None) -> list[str]:
    return [NO_POWER] * any(term.power is None for term in powers or ())
