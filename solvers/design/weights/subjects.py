"""Optimal weights for assigning treatments to subjects, each of whom has an equal share."""

from dataclasses import replace

import numpy as np
import scipy

from solvers.criteria.base import Criterion, SmoothCriterion
from solvers.design.weights.certificate import Certificate, certify_priced
from solvers.design.weights.engines.conic import CVXPY
from solvers.design.weights.engines.newton import NEWTON
from solvers.design.weights.optimum import OnRound, Optimum
from solvers.design.weights.working_set import WorkingSetSearch
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import DesignMeasure, DesignSpace
from solvers.numerics.limits import Limits
from solvers.stopping import ShouldStop, Status

MOST_AS_ROWS = 500  # subjects, for the engines that need an equality for each

_MOST_STEPS = 3000
_MOST_NEWTON_STEPS = 60
_LEAST_LOG = -25.0  # so that a treatment which was all but ruled out can come back


def subjects_weights(
    criterion: Criterion,
    space: DesignSpace,
    solver: str,
    tolerance: float,
    should_stop: ShouldStop,
    on_round: OnRound,
) -> Optimum:
    """Find the optimal weights for assigning treatments to subjects, who all have equal weight.

    A smooth criterion uses multiplicative steps, whose cost grows only in step with the subjects.
    Otherwise, or if those stall, a general engine solves it with an equality for each subject.
    """
    assert space.limits.choices is not None
    is_small = len(space.arms) <= MOST_AS_ROWS * space.limits.choices
    if isinstance(criterion, SmoothCriterion) and solver not in (NEWTON.name, CVXPY.name):
        found = _ascend(criterion, space, tolerance, should_stop)
        if found.status != "inaccurate" or not is_small:
            return found
    if not is_small:
        raise ProblemTooLarge(
            f"subjects: with robust worst, criteria G and E, or a named solver, there may be at "
            f"most {MOST_AS_ROWS}."
        )
    engine = CVXPY if solver == CVXPY.name else NEWTON
    with_rows = replace(space, limits=space.limits.with_subjects_as_rows())

    def restated(optimum: Optimum) -> Optimum:
        proof = optimum.certificate
        own = replace(
            proof.pricing, multipliers=proof.pricing.multipliers[: len(space.limits.rows)]
        )
        return replace(optimum, space=space, certificate=replace(proof, pricing=own))

    search = WorkingSetSearch(criterion, with_rows, engine, tolerance, should_stop)
    return restated(
        search.run(
            lambda at, proven, blocks, best: on_round(at, proven, blocks, lambda: restated(best()))
        )
    )


def _ascend(
    criterion: SmoothCriterion, space: DesignSpace, tolerance: float, should_stop: ShouldStop
) -> Optimum:
    """Optimise each subject's shares of the treatments by mirror ascent (exponentiated gradient).

    Each step multiplies every weight by exp(rate · gradient), and projects back onto the limits.
    """
    arms = np.arange(len(space.arms))
    whole = space.on(arms)
    spanning = whole.completed() if criterion.allows_singular else whole
    is_open = np.isin(arms, space.limits.open_arms).reshape(-1, space.limits.choices or 1)
    barred, count = np.where(is_open, 0, -np.inf), len(is_open)

    def moved(logs: Floats, pull: Floats, worth: float) -> tuple[Floats, Certificate] | None:
        """Add the step `pull` to the log shares, and project them back onto the limits.

        Return the new log shares and their proven efficiency, or None if the projection fails or
        the design scores 0. `worth` is the factor by which the gradient was divided to give `pull`.
        """
        if (projected := _within(whole.limits, barred + logs + pull.reshape(logs.shape))) is None:
            return None
        logs, multipliers = projected
        weights = np.exp(logs).ravel() / count
        design, seen = DesignMeasure(arms, weights), whole.information(weights)
        if criterion.score(seen) == 0:
            return None
        root = spanning.information(weights).root if seen.is_singular else seen.root
        proof = certify_priced(
            criterion, space, design, seen, criterion.gradient(root), worth * multipliers
        )
        return np.maximum(logs, _LEAST_LOG), proof

    start = (
        moved(np.zeros(is_open.shape), np.zeros(len(arms)), 0)
        if is_open.any(axis=1).all()
        else None
    )
    if start is None:
        raise InvalidProblem(
            f"constraints leave no assignment of the subjects that estimates {criterion.estimand}."
        )
    logs, latest = start
    best, rate, steps = latest, 1.0, 0
    status: Status = "inaccurate"
    while (steps := steps + 1) < _MOST_STEPS and rate > 1e-6:
        if 1 - best.efficiency <= tolerance or should_stop():
            status = "optimal" if 1 - best.efficiency <= tolerance else "time_limit"
            break
        worth = latest.score / rate
        step = moved(logs, space.prices(latest.dual) / worth, worth)
        if step is None or step[1].score < latest.score * (1 - 1e-13):
            rate /= 3
            continue
        (logs, latest), rate = step, min(1.5 * rate, 1e6)
        best = max(best, latest, key=lambda proof: proof.efficiency)
    used = best.design.weights > 1e-9 / count
    design = DesignMeasure(arms[used], best.design.weights[used])
    return Optimum(criterion, space, replace(best, design=design), None, steps, status, "gradient")


def _within(limits: Limits, logs: Floats) -> tuple[Floats, Floats] | None:
    """Project each subject's log shares of the treatments onto the linear constraints.

    The projection minimises relative entropy, by Newton's method. Return the new log shares
    (subject × treatment) and the constraints' Lagrange multipliers, or None if it does not
    converge.
    """
    multipliers = np.zeros(len(limits.bounds))
    matrix = limits.matrix.reshape(len(multipliers), *logs.shape)
    for _ in range(_MOST_NEWTON_STEPS):
        moved = scipy.special.log_softmax(logs - np.tensordot(multipliers, matrix, 1), axis=1)
        shares = np.exp(moved)
        means = np.vecdot(matrix, shares)
        excess = means.mean(axis=1) - limits.bounds
        is_active = limits.is_equality | (multipliers > 0) | (excess > 0)
        if np.abs(excess[is_active]).max(initial=0) <= 1e-11:
            return moved, multipliers
        spread = ((matrix - means[..., None]) * np.sqrt(shares / len(logs)))[is_active]
        spread = spread.reshape(len(spread), -1)
        step = np.zeros(len(multipliers))
        curvature = spread @ spread.T + 1e-12 * np.eye(len(spread))
        step[is_active] = np.linalg.solve(curvature, excess[is_active])
        # An inequality's multiplier stops at 0, and so must not lead the others astray.
        is_stuck = ~limits.is_equality & (multipliers == 0) & (step < 0)
        if is_stuck.any():
            kept = ~is_stuck[is_active]
            step[is_stuck], is_active = 0, is_active & ~is_stuck
            step[is_active] = np.linalg.solve(curvature[kept][:, kept], excess[is_active])
        reach = float(np.ptp(np.tensordot(step, matrix, 1), axis=1).max())
        multipliers += step / max(1, reach / 2)
        multipliers[~limits.is_equality & (multipliers < 0)] = 0
    return None
