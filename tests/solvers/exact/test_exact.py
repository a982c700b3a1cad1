"""Exact designs, against enumeration and against known optima."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from sklearn.datasets import load_digits

from solvers.criteria.registry import CRITERIA
from solvers.design.exact import exchange
from solvers.numerics.limits import Constraint
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers import reference
from tests.solvers.pools import AWKWARD, gaussian, main_effects, polynomial, quadratic_grid

TINY = gaussian(7, 3)
COSTS = np.array([5.0, 1, 4, 2, 6, 3, 7])
OPTIONS = {
    "as few as the rank": {"budget": 3},
    "repeats": {"budget": 8},
    "a subset": {"budget": 5, "max_pulls": 1},
    "a cost": {"budget": 6, "constraints": [Constraint(COSTS, max=2.5)]},
    "an exact cost": {"budget": 5, "constraints": [Constraint(COSTS, 4.2, 4.2)]},
    "fewer than the rank": {"budget": 1, "existing": np.array([2, 0, 0, 1, 0, 0, 0])},
    "everything": {
        "budget": 4,
        "max_pulls": 2,
        "existing": np.array([0, 1, 0, 0, 3, 0, 1]),
        "variances": COSTS[::-1],
        "constraints": [Constraint(COSTS, min=3.5)],
    },
}


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(exchange.Exchange, "_work", exchange._WORK / 25)


def exact(arms, criterion="D", **options):
    result = solve_design(DesignProblem(arms, criterion, rounding="exact", **options))
    pulls = reference.dense(result, arms, result.allocation.pulls)
    assert result.allocation.total == pulls.sum() == options["budget"]
    return result, pulls


def allowed_designs(problem):
    room = np.inf if problem.max_pulls is None else problem.max_pulls
    room = room if problem.existing is None else np.maximum(room - problem.existing, 0)
    for runs in combinations_with_replacement(range(len(problem.arms)), problem.budget):
        pulls = np.bincount(runs, minlength=len(problem.arms))
        totals = [(c, c.coefficients @ pulls / problem.budget) for c in problem.constraints]
        obeys = all((c.min or 0) - 1e-9 <= total <= (c.max or 99) + 1e-9 for c, total in totals)
        if obeys and (pulls <= room).all():
            yield tuple(pulls)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.slow
def test_finds_the_best_design_of_a_tiny_pool(option, criterion, short_search):
    options = OPTIONS[option] | ({"targets": TINY[:1] + TINY[3]} if criterion == "c" else {})
    problem = DesignProblem(TINY, criterion, **options)
    values = {
        pulls: reference.value(
            problem, reference.information(problem, np.divide(pulls, sum(pulls)))
        )
        for pulls in allowed_designs(problem)
    }
    best = (max if criterion == "D" else min)(values.values())
    result, pulls = exact(TINY, criterion, **options)
    assert values[tuple(pulls)] == pytest.approx(best) == result.allocation.value
    relaxed = reference.best_value(problem)
    assert result.value == pytest.approx(relaxed, rel=1e-5, abs=1e-5)
    expected = reference.efficiency(problem, best, relaxed)
    assert result.allocation.efficiency == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("criterion", "DGAEI")
def test_finds_a_hadamard_matrix(criterion):
    arms = main_effects(7)
    result, pulls = exact(arms, criterion, budget=8)
    assert arms.T * pulls @ arms == pytest.approx(8 * np.eye(8))
    assert result.allocation.efficiency >= 1 - 1e-6


@pytest.mark.parametrize("seed", range(2))
def test_finds_the_face_centred_composite_design_in_any_order(seed):
    arms = np.random.default_rng(seed).permutation(quadratic_grid(3))
    assert exact(arms, "A", budget=14)[0].allocation.value == pytest.approx(32.2)


@pytest.mark.parametrize("criterion", "DGAEI")
@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.slow
def test_is_never_singular_with_as_few_runs_as_the_rank(kind, criterion, monkeypatch):
    monkeypatch.setattr(exchange.Exchange, "_work", 5000)
    arms = AWKWARD[kind](0)
    rank = solve_design(DesignProblem(arms, tolerance=0.5)).rank
    _, pulls = exact(arms, criterion, budget=rank)
    assert solve_design(DesignProblem(arms[pulls > 0])).rank == rank


def test_no_swap_with_any_arm_of_a_large_tied_pool_helps():
    arms = main_effects(14)
    _, pulls = exact(arms, budget=15)
    runs = np.repeat(arms, pulls.astype(int), axis=0)
    # Replacing a row of a square matrix multiplies its determinant by these coefficients.
    assert np.abs(arms @ np.linalg.inv(runs)).max() <= 1 + 1e-9


def test_eighty_distinct_digits_keep_their_rank(short_search):
    arms = load_digits().data
    _, pulls = exact(arms, budget=80, max_pulls=1)
    assert pulls.max() == 1
    assert np.linalg.matrix_rank(arms[pulls > 0]) == 61


def test_a_large_subset_meets_the_optimality_condition(short_search):
    arms = gaussian(8000, 4)
    result, pulls = exact(arms, budget=2000, max_pulls=1)
    inverse = np.linalg.inv(arms.T * reference.dense(result, arms) @ arms)
    variances = np.einsum("ij,jk,ik->i", arms, inverse, arms)
    assert result.status == "optimal"
    assert 4 / np.sort(variances)[-2000:].mean() >= 1 - 1e-6
    assert pulls.max() == 1 and result.allocation.efficiency > 0.9999


@pytest.mark.slow
def test_a_subset_of_a_fine_grid_moves_every_cluster(short_search):
    arms = polynomial(np.linspace(-1, 1, 8001), 4)
    result, _ = exact(arms, "A", budget=400, max_pulls=1)
    inverse = np.linalg.inv(arms.T * reference.dense(result, arms) @ arms)
    prices = np.square(arms @ inverse).sum(axis=1)
    assert result.iterations < 15 and result.weights.max() <= (1 + 1e-8) / 400
    assert np.trace(inverse) / np.sort(prices)[-400:].mean() >= 1 - 1e-6


def test_the_whole_pool_can_be_the_subset():
    result, pulls = exact(gaussian(300, 3), "A", budget=300, max_pulls=1)
    assert result.status == "optimal" and (pulls == 1).all()


def test_a_huge_budget_follows_the_weights():
    _, pulls = exact(polynomial([-1, -0.5, 0, 0.5, 1], 2), "A", budget=4 * 10**9)
    assert pulls == pytest.approx([1e9, 0, 2e9, 0, 1e9], rel=1e-6)


@pytest.mark.parametrize("unit", [1e-310, 1, 1e80])
def test_a_few_huge_coefficients_do_not_loosen_a_constraint(unit, short_search):
    costs = np.array([0, 1, 1e9, 0, 1, 0, 1]) * unit
    _, pulls = exact(TINY, budget=10**9, constraints=[Constraint(costs, max=2.5 * unit)])
    assert costs / unit @ pulls <= 2.5e9 * (1 + 1e-8)


def test_the_same_request_gives_the_same_answer(short_search):
    problem = DesignProblem(quadratic_grid(4), "A", budget=17, rounding="exact")
    first, second = solve_design(problem), solve_design(replace(problem))
    assert np.array_equal(first.support, second.support)
    assert np.array_equal(first.allocation.pulls, second.allocation.pulls)


@pytest.mark.parametrize("name", "DAE")
def test_the_search_needs_only_rough_weights(name):
    result = solve_design(DesignProblem(TINY, name, budget=5, rounding="exact", tolerance=0.3))
    found = np.repeat(result.support, result.allocation.pulls)

    def loss(runs):
        eigenvalues = np.maximum(np.linalg.eigvalsh(TINY[runs].T @ TINY[runs]), 1e-30)
        return {"D": 1 / eigenvalues.prod(), "A": (1 / eigenvalues).sum(), "E": 1 / eigenvalues[0]}[
            name
        ]

    every = combinations_with_replacement(range(len(TINY)), 5)
    assert loss(found) == pytest.approx(min(loss(list(runs)) for runs in every))
