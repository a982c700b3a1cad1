"""A solve that is cut short still tells the truth."""

import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from solvers.criteria.registry import CRITERIA
from solvers.numerics.limits import Constraint
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers import reference
from tests.solvers.pools import gaussian

ARMS = gaussian(2000, 6)
HALF = (ARMS[:, 0] > 0).astype(float)


def stop_after(asks):
    asked = count()
    return lambda: next(asked) >= asks


def check_truthful(problem, result, best):
    weights = reference.dense(result, ARMS)
    value = reference.value(problem, reference.information(problem, weights))
    assert weights.sum() == pytest.approx(1)
    assert result.value == pytest.approx(value)
    assert 0 < result.efficiency <= reference.efficiency(problem, value, best.value) + 1e-9
    assert len(result.support) <= 21 + 2 * len(problem.constraints)
    assert result.allocation.total >= problem.budget


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("constraints", [(), [Constraint(HALF, min=0.8)]])
def test_the_best_design_so_far_comes_with_a_true_bound(criterion, constraints):
    targets = np.ones((1, 6)) if criterion == "c" else None
    problem = DesignProblem(ARMS, criterion, targets, budget=40, constraints=constraints)
    best = solve_design(problem)
    for asks in (0, 2, 5, 8):
        result = solve_design(problem, stop_after(asks))
        assert result.status == "time_limit"
        check_truthful(problem, result, best)


def test_a_whole_answer_is_on_offer_before_every_call_to_cvxpy():
    problem = DesignProblem(ARMS, "E", budget=40, solver="cvxpy")
    seen = []
    best = solve_design(problem, on_progress=lambda report: seen.append((report, report.result())))
    assert [report.round for report, _ in seen] == list(range(best.iterations))
    for report, checkpoint in seen:
        assert report.blocking and checkpoint.status == "time_limit"
        assert checkpoint.efficiency >= report.efficiency - 1e-9
        check_truthful(problem, checkpoint, best)


@pytest.mark.parametrize("asks", [0, 10])
def test_an_exact_design_cut_short_still_obeys_its_constraints(asks):
    constraints = [Constraint(HALF, 0.8, 0.8)]
    problem = DesignProblem(ARMS, budget=10, rounding="exact", max_pulls=1, constraints=constraints)
    result = solve_design(problem, stop_after(asks))
    pulls = reference.dense(result, ARMS, result.allocation.pulls)
    assert (result.status, pulls.sum(), pulls.max(), HALF @ pulls) == ("time_limit", 10, 1, 8)
    assert np.linalg.matrix_rank(ARMS[pulls > 0]) == 6


def test_the_status_is_optimal_only_if_the_bound_proves_it():
    problem = DesignProblem(ARMS, "E")
    unreachable = solve_design(replace(problem, tolerance=1e-17))
    assert unreachable.status == "inaccurate" and 1 - 1e-6 < unreachable.efficiency < 1
    loose = solve_design(replace(problem, tolerance=0.05))
    assert loose.status == "optimal" and loose.efficiency >= 0.95


def test_cvxpy_is_loaded_only_on_request():
    script = (
        "import sys, numpy; from solvers.solve import solve_design, DesignProblem;"
        "solve_design(DesignProblem(numpy.eye(3), 'E', budget=5));"
        "sys.exit('cvxpy' in sys.modules or 'scipy.optimize' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
