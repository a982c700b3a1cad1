"""Statistical power: the chance that a term's F test detects an effect of a given size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtri, ncfdtr

from solvers.answers.design import TermPower
from solvers.answers.display import Rows
from solvers.fit.fitted import Noise
from solvers.fit.mixed import BlockNoise, Whitener
from solvers.fit.reml import Groupings, RestrictedLikelihood
from solvers.fit.terms import TermHypothesis, terms_of
from solvers.numerics.arrays import Floats
from solvers.numerics.least_squares import Regressors
from solvers.requests.blocking import earlier_blocks, run_variances
from solvers.requests.design_spec import DesignGoalSpec
from solvers.sizes import check_size
from solvers.space.blocks import Blocking
from solvers.space.pool import Pool
from solvers.space.runs import Runs

_PATTERNS_AT_ONCE = 4096
_SURE = 1e6  # a noncentrality beyond which the distribution function is slow, and all but 0


def planned_power(
    spec: DesignGoalSpec, pool: Pool, parts: Sequence[Runs | None]
) -> Rows[TermPower]:
    """Return the power of each term's F test, for the runs of all `parts` together.

    The parts, such as existing and new runs, are taken to share no block.
    """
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
        rows.append(runs.vectors(pool, which))
        weights.append((repeats / run_variances(runs, variances))[which])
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


def term_powers(
    terms: Sequence[TermHypothesis],
    rows: Floats,
    weights: Floats,
    runs: int,
    blocking: Blocking | None,
    effect: float,
    delta: float,
) -> list[float | None]:
    """Return the power of each term's F test at level `delta`, for an `effect` in units of σ.

    It is P(F(q, df, λ) > F(q, df; δ)), with the noncentrality λ = (Lβ)ᵀ·Cov(Lθ̂)⁻¹·Lβ for the
    term's q contrasts L. It is None where the runs do not determine the term, or leave nothing to
    measure its noise with.
    """
    columns = rows
    if blocking is not None:
        is_fixed = blocking.ratio is None
        whitened = blocking.whitened(rows, weights) / np.sqrt(weights)[:, None]
        columns = np.hstack([rows, blocking.contrasts()]) if is_fixed else whitened
    design = Regressors(columns, weights)
    noise = Noise(1.0, runs - design.rank)
    if noise.degrees <= 0:
        return [None] * len(terms)
    if blocking is not None and blocking.ratio is not None:
        groupings, ratios = Groupings([blocking.blocks], weights), np.array([blocking.ratio])
        plain = Regressors(rows, weights).basis
        likelihood = RestrictedLikelihood(groupings, plain, np.zeros(len(rows)), noise.degrees)
        whitener, point = Whitener(groupings, ratios), likelihood.at(ratios)
        noise = BlockNoise.of(noise, design.basis, whitener, point, likelihood.is_separable)

    def power(term: TermHypothesis) -> float | None:
        whitened = design.whiten(term.contrasts(columns.shape[1]))
        parts = None if np.isnan(whitened).any() else noise.independent_parts(whitened)
        if parts is None:
            return None
        root, degrees = parts[0] @ term.own_contrasts, parts[1]
        size = effect / _span(term, rows)
        noncentrality = min(size**2 * _least_favourable(term, root), _SURE)
        limit = float(fdtri(len(root), degrees, 1 - delta))
        missed = float(ncfdtr(len(root), degrees, noncentrality, limit))
        return 1.0 if math.isnan(missed) else 1 - missed

    return list(map(power, terms))


def _span(term: TermHypothesis, rows: Floats) -> float:
    """Return the range of a term's effect on the response when its coefficients are ±1.

    It converts an effect, stated as a change in the response, into the size of a coefficient.
    """
    if term.coded_span is not None:
        return term.coded_span
    widest = float(np.ptp(rows[:, term.columns], axis=0).max()) or 1.0
    return 2 * widest if term.is_blend else widest


def _least_favourable(term: TermHypothesis, root: Floats) -> float:
    """Return the smallest noncentrality of a term's F test, over effects of unit size.

    In such an effect β, each categorical factor has one level at 1, one at −1 and the rest at 0.
    Its noncentrality is ‖root·β‖².
    """
    patterns: Any = sparse.eye_array(1, format="csr")
    for levels, columns in term.categories:
        high, low = np.triu_indices(levels, 1)
        units: Any = sparse.eye_array(levels, columns, format="csr")
        patterns = sparse.kron(patterns, units[high] - units[low], "csr")
    return min(
        float(np.square(patterns[start : start + _PATTERNS_AT_ONCE] @ root.T).sum(axis=1).min())
        for start in range(0, patterns.shape[0], _PATTERNS_AT_ONCE)
    )
