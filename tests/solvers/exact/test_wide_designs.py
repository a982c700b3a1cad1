"""Exact designs of many terms."""

import numpy as np
import pytest

import nextarm
from solvers.design.exact.annealing import DeterminantTracker, TraceTracker
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from solvers.stopping import Deadline
from tests.solvers.pools import SEVEN_CATEGORIES, gaussian
from tests.solvers.reference import dense, greedy_subset


def log_det(rows):
    return np.linalg.slogdet(rows.T @ rows / len(rows))[1]


def chosen_rows(arms, result):
    return np.repeat(arms, dense(result, arms, result.allocation.pulls).astype(int), axis=0)


@pytest.mark.slow
def test_a_subset_of_a_wide_pool_is_proven_and_beats_greedy():
    arms = gaussian(20_000, 384)
    result = solve_design(DesignProblem(arms, budget=500, rounding="exact", max_pulls=1))
    assert (result.status, result.allocation.pulls.max()) == ("optimal", 1)
    assert result.allocation.value == pytest.approx(log_det(chosen_rows(arms, result)))
    assert result.allocation.value > log_det(arms[greedy_subset(arms, 500)])


def test_seven_categories_and_their_pairs_in_400_runs():
    design = nextarm.design(**SEVEN_CATEGORIES, budget=400)
    assert design.status == "optimal" and design.allocation.efficiency >= 0.90


@pytest.mark.parametrize("criterion", "DAIEG")
def test_as_few_runs_as_terms_still_estimate_them_all(criterion):
    arms = 1.0 * (np.random.default_rng(0).random((400, 110)) < 0.03)
    asks = iter(range(10**9))
    problem = DesignProblem(arms, criterion, budget=110, rounding="exact")
    result = solve_design(problem, lambda: next(asks) > (2 if criterion in "EG" else 10**6))
    assert np.linalg.matrix_rank(chosen_rows(arms, result)) == result.allocation.total == 110


def test_a_few_further_runs_fill_what_the_existing_ones_lack():
    arms = gaussian(600, 110)
    existing = np.arange(600) < 105
    result = solve_design(DesignProblem(arms, budget=5, rounding="exact", existing=existing))
    assert np.linalg.matrix_rank(np.vstack([arms[existing], chosen_rows(arms, result)])) == 110


def test_slow_weights_leave_half_of_the_time_to_the_runs():
    ticks, stopped_at = iter(range(10**9)), []
    problem = DesignProblem(gaussian(3000, 30), "E", budget=40, rounding="exact")
    deadline = Deadline(lambda: next(ticks), 0, 60)
    result = solve_design(problem, deadline, lambda _: stopped_at.append(next(ticks)))
    assert result.status == "time_limit" and 30 <= stopped_at[-1] < 40 and next(ticks) >= 60


@pytest.mark.parametrize("is_trace", [False, True])
def test_tracked_gains_are_those_of_a_fresh_inverse(is_trace):
    arms, spread = gaussian(40, 6), gaussian(6, 4, 1)
    root = np.linalg.inv(np.linalg.cholesky(arms[:12].T @ arms[:12])).T
    rows = arms @ root
    singles = rows.astype(np.float32)
    tracker = TraceTracker(singles, spread) if is_trace else DeterminantTracker(singles)
    tracker.pull(20, 1)
    tracker.pull(3, -1)
    runs = [*range(3), *range(4, 12), 20]

    def gain(into):
        before, after = (rows[each].T @ rows[each] for each in (runs, [into, *runs[1:]]))
        if not is_trace:
            return np.linalg.det(after) / np.linalg.det(before) - 1
        fall = np.trace(spread.T @ (np.linalg.inv(before) - np.linalg.inv(after)) @ spread)
        return 6 * fall / np.vdot(spread, spread)

    assert tracker.gains(np.array([0]))[0] == pytest.approx(list(map(gain, range(40))), abs=1e-4)
