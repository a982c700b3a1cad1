"""Designs whose optimum is known in closed form, by both engines."""

from itertools import product

import numpy as np
import pytest
from numpy.polynomial import Chebyshev, Legendre, Polynomial

from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.pools import main_effects, polynomial
from tests.solvers.reference import dense

QUADRATIC = polynomial(np.linspace(-1, 1, 5), 2)
GRID = np.linspace(-1, 1, 21)

pytestmark = pytest.mark.parametrize("solver", ["newton", "cvxpy"])


def solve(arms, criterion, solver, **options):
    result = solve_design(DesignProblem(arms, criterion, solver=solver, **options))
    assert (result.status, result.solver) == ("optimal", solver)
    return result


def chebyshev(degree):
    """The pool that holds the polynomial's extrema, and the polynomial in powers of t."""
    extrema = np.cos(np.arange(degree + 1) * np.pi / degree)
    return polynomial([*GRID, *extrema], degree), Chebyshev.basis(degree).convert(kind=Polynomial)


@pytest.mark.parametrize(
    ("criterion", "weights", "value", "pulls"),
    [
        ("D", [1 / 3] * 3, np.log(4 / 27), [34, 34, 34]),
        ("G", [1 / 3] * 3, 3, [34, 34, 34]),
        ("A", [0.25, 0.5, 0.25], 8, [25, 50, 25]),
        ("E", [0.2, 0.6, 0.2], 5, [20, 60, 20]),
    ],
)
def test_quadratic_regression(solver, criterion, weights, value, pulls):
    result = solve(QUADRATIC, criterion, solver, budget=100)
    assert list(result.support) == [0, 2, 4]
    assert result.weights == pytest.approx(weights, abs=1e-6)
    assert result.value == pytest.approx(value) == result.criteria[criterion]
    assert list(result.allocation.pulls) == pulls


def test_an_answer_has_its_value_under_every_criterion(solver):
    criteria = solve(QUADRATIC, "d", solver).criteria
    largest = 3 * (5 + np.sqrt(17)) / 4
    assert criteria == pytest.approx({"D": np.log(4 / 27), "G": 3, "A": 9, "E": largest})


@pytest.mark.parametrize("degree", [3, 5])
def test_d_optimal_polynomials_sit_on_the_lobatto_points(solver, degree):
    points = np.array([-1, *Legendre.basis(degree).deriv().roots(), 1])
    best = polynomial(points, degree)
    result = solve(polynomial([*GRID, *points], degree), "D", solver)
    assert result.value == pytest.approx(np.linalg.slogdet(best.T @ best / len(best))[1])


@pytest.mark.parametrize("degree", [3, 4, 6])
def test_e_optimal_value_is_the_norm_of_the_chebyshev_coefficients(solver, degree):
    arms, curve = chebyshev(degree)
    assert solve(arms, "E", solver).value == pytest.approx(curve.coef @ curve.coef)


@pytest.mark.parametrize(("degree", "point"), [(2, 2.0), (3, 1.5), (5, 1.1)])
def test_extrapolation_variance_is_the_squared_chebyshev_polynomial(solver, degree, point):
    arms, curve = chebyshev(degree)
    result = solve(arms, "c", solver, targets=polynomial([point], degree))
    assert result.value == pytest.approx(curve(point) ** 2)


def test_a_slope_is_best_measured_by_a_singular_design(solver):
    arms = polynomial(GRID, 2)
    result = solve(arms, "c", solver, targets=np.array([[0, 1, 0]]), budget=10)
    assert dense(result, arms) == pytest.approx([0.5, *[0] * 19, 0.5])
    assert result.criteria == pytest.approx({"c": 1, "G": 1, "D": None, "A": None, "E": None})
    assert list(result.allocation.pulls) == [5, 5]


def test_trigonometric_regression(solver):
    angles = np.outer(np.arange(24) * np.pi / 12, [1, 2, 3])
    arms = np.column_stack([np.ones(24), np.cos(angles), np.sin(angles)])
    assert solve(arms, "A", solver).value == pytest.approx(13)
    assert solve(arms, "I", solver).value == pytest.approx(7)


def test_spring_balance(solver):
    arms = np.array(list(product((0, 1), repeat=5))[1:])
    triples = arms[arms.sum(axis=1) == 3]
    best = np.linalg.slogdet(triples.T @ triples / len(triples))[1]
    assert solve(arms, "D", solver).value == pytest.approx(best)


def test_axes_and_orthogonal_arrays(solver):
    lengths = np.array([1, 2, 5, 10])
    assert solve(np.diag(lengths), "E", solver).value == pytest.approx((1 / lengths**2).sum())
    assert solve(np.diag(lengths), "A", solver).value == pytest.approx((1 / lengths).sum() ** 2)
    assert solve(main_effects(5), "E", solver).value == pytest.approx(1)
