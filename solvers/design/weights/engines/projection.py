"""Project a gradient step onto the allowed weights."""

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.numerics.limits import Limits

_MET = 1e-12  # how far a row may be off
_MOST_STEPS, _MOST_HALVINGS = 100, 30


def project(weights: Floats, prices: Floats, reach: Floats, caps: Floats | None) -> Floats:
    """Take a gradient step from the weights, and project it onto the simplex with caps.

    `prices` is the gradient, and `reach` has each arm's step length. The result is clip(weights +
    reach·(prices − τ), 0, caps), with the τ at which it sums to 1.
    """
    prices = prices - float(weights @ prices)
    ceilings = np.inf if caps is None else caps
    low = float((prices - (1 - weights) / reach).min())
    high, level = float((prices + weights / reach).max()), 0.0
    for _ in range(200):
        moved: Floats = np.clip(weights + reach * (prices - level), 0, ceilings)
        excess = float(moved.sum()) - 1
        if abs(excess) < 1e-14:
            break
        low, high = (level, high) if excess > 0 else (low, level)
        # The sum is linear in τ between kinks, so Newton's step ends it, if it stays in range.
        slope = float(reach[(moved > 0) & (moved < ceilings)].sum())
        level += excess / slope if slope else np.inf
        level = level if low < level < high else (low + high) / 2
    return moved / float(moved.sum())


def project_within(
    weights: Floats, prices: Floats, reach: Floats, limits: Limits, multipliers: Floats
) -> tuple[Floats, Floats] | None:
    """Take a gradient step from the weights, and project it onto the weights that obey the limits.

    `prices` is the gradient, and `reach` has each arm's step length. Return the new weights and the
    linear constraints' Lagrange multipliers, which Newton's method finds from the given
    `multipliers`. Return None if it does not converge, as when no weights meet the constraints.
    """
    if not limits.has_rows:
        return project(weights, prices, reach, limits.caps), multipliers

    def at(multipliers: Floats) -> tuple[Floats, Floats]:
        moved = project(weights, prices - multipliers @ limits.matrix, reach, limits.caps)
        return moved, limits.matrix @ moved - limits.bounds

    moved, excess = at(multipliers)
    sizes = np.square(limits.matrix) @ reach + 1e-300
    for _ in range(_MOST_STEPS):
        is_active = limits.is_equality | (multipliers > 0) | (excess > _MET)
        error = float(np.abs(excess[is_active]).max(initial=0))
        if error <= _MET:
            return moved, multipliers
        is_free = (moved > 0) & (moved < (np.inf if limits.caps is None else limits.caps))
        rows, mobility = limits.matrix[:, is_free], reach[is_free]
        rows -= (rows @ mobility / (mobility.sum() + 1e-300))[:, None]
        # Rows may depend on each other, or have no free arm, so the step is damped.
        hessian = (rows * mobility) @ rows.T + np.diag(np.clip(error, 1e-9, 1) / 100 * sizes)
        step = _dual_step(hessian, excess, np.where(limits.is_equality, np.inf, multipliers))
        slope = float(step @ excess)
        for _ in range(_MOST_HALVINGS):
            moved, excess = at(multipliers + step)
            if step @ excess >= -slope / 2:
                break
            step, slope = step / 2, slope / 2
        else:
            break
        multipliers = multipliers + step
    return None


def _dual_step(hessian: Floats, slope: Floats, room: Floats) -> Floats:
    """Return a step s that roughly maximises slopeᵀs − sᵀ·hessian·s/2, subject to s ≥ −room.

    This is an active-set method in which an entry that reaches its limit stays there.
    """
    step, is_free = np.zeros(len(slope)), (room > 0) | (slope > 0)
    while is_free.any():
        free = np.flatnonzero(is_free)
        change = np.linalg.solve(hessian[np.ix_(free, free)], (slope - hessian @ step)[free])
        overshoots = (room + step)[free] + change < 0
        if not overshoots.any():
            step[free] += change
            break
        lengths = (room + step)[free[overshoots]] / -change[overshoots]
        held = free[overshoots][lengths.argmin()]
        step[free] += lengths.min() * change
        step[held], is_free[held] = -room[held], False
        step = np.maximum(step, -room)
    return step
