"""Guesses, arms of several rows, some coefficients, costs and subjects, on random problems."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from solvers.numerics.limits import Constraint
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.general_problems import FEATURES, KINDS, Reference, go_together, made_up

ALONE = [(feature,) for feature in KINDS]
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair[0] in KINDS and go_together(pair)]


def each_of(cases):
    return pytest.mark.parametrize(
        ("seed", "features"), list(enumerate(cases)), ids=["+".join(each) for each in cases]
    )


@each_of([*sorted(ALONE * 3), *PAIRS])
@pytest.mark.slow
def test_the_certificate_holds_when_worked_out_from_the_answer(seed, features):
    problem = made_up(seed, features, arms=20, runs=10)
    reference, result = Reference(problem), solve_design(problem)
    pulls = reference.pulls_of(result)
    assert result.status == "optimal"
    assert reference.allows(pulls)
    assert reference.certificate(pulls, reference.optima_if_needed()) > 1 - 1e-4


@each_of([*ALONE, ("guesses", "rows", "costs", "limit"), ("worst", "named", "existing")])
def test_cvxpy_finds_the_same_value(seed, features):
    problem = made_up(seed + 100, features, arms=12, runs=8)
    ours, conic = solve_design(problem), solve_design(replace(problem, solver="cvxpy"))
    assert conic.solver == "cvxpy"
    assert conic.value == pytest.approx(ours.value, rel=1e-4, abs=1e-4)


@each_of([*ALONE, *PAIRS[::3]])
@pytest.mark.slow
def test_small_exact_designs_equal_enumeration(seed, features):
    problem = made_up(seed + 200, features, arms=7, runs=8, exact=True)
    reference = Reference(problem)
    pulls, optima = reference.whole_pulls_of(solve_design(problem)), reference.optima_if_needed()
    assert reference.allows(pulls)
    best = reference.best_by_enumeration(optima)
    assert reference.score(pulls, optima) == pytest.approx(best, rel=1e-4)


def test_a_tight_spend_is_met_by_arms_that_the_weights_do_not_use():
    arms = np.array([[9, 0], [0, 9], [1, 0.1], [0.1, 1], [0.5, 0.5]])
    limit = Constraint(np.array([1, 1, 0, 0, 0]), max=0.3)
    costs = np.array([2, 2, 1, 1, 1])
    problem = DesignProblem(arms, costs=costs, spend=3, rounding="exact", constraints=[limit])
    reference = Reference(problem)
    pulls = reference.whole_pulls_of(solve_design(problem))
    assert reference.score(pulls) == pytest.approx(reference.best_by_enumeration())
