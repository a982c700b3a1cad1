"""The chance that a term's F test finds an effect of a given size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtri, ncfdtr

from solvers.analysis.least_squares import Regressors
from solvers.analysis.mixed import BlockNoise
from solvers.analysis.noise import Noise
from solvers.analysis.terms import TermHypothesis
from solvers.numerics.arrays import Floats
from solvers.space.blocks import Blocking

_PATTERNS_AT_ONCE = 4096
_SURE = 1e6  # a noncentrality beyond which the distribution function is slow, and all but 0


def term_powers(
    terms: Sequence[TermHypothesis],
    rows: Floats,
    weights: Floats,
    runs: int,
    blocking: Blocking | None,
    effect: float,
    delta: float,
) -> list[float | None]:
    """P(F(q, df, λ) > F(q, df; δ)), with λ = (Lβ)ᵀ·Cov(Lθ̂)⁻¹·Lβ. `effect` is in units of σ.

    None where the runs do not determine the term, or leave nothing to measure its noise with.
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
        noise = BlockNoise.of(noise, design, blocking)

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
    """How far the response moves for coefficients of ±1."""
    if term.coded_span is not None:
        return term.coded_span
    widest = float(np.ptp(rows[:, term.columns], axis=0).max()) or 1.0
    return 2 * widest if term.is_blend else widest


def _least_favourable(term: TermHypothesis, root: Floats) -> float:
    """The least ‖root·β‖², where in each category one level is at 1, one at −1 and the rest 0."""
    patterns: Any = sparse.eye_array(1, format="csr")
    for levels, columns in term.categories:
        high, low = np.triu_indices(levels, 1)
        units: Any = sparse.eye_array(levels, columns, format="csr")
        patterns = sparse.kron(patterns, units[high] - units[low], "csr")
    return min(
        float(np.square(patterns[start : start + _PATTERNS_AT_ONCE] @ root.T).sum(axis=1).min())
        for start in range(0, patterns.shape[0], _PATTERNS_AT_ONCE)
    )
