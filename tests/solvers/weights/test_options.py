"""Targets, constraints, earlier runs and variances, alone and together, against a direct model."""

from dataclasses import replace

import numpy as np
import pytest

from solvers.criteria.registry import CRITERIA
from solvers.numerics.limits import Constraint
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers import reference
from tests.solvers.pools import gaussian, polynomial

ARMS = gaussian(24, 3)
RANDOM = np.random.default_rng(1)
GROUP = (ARMS[:, 0] > 0).astype(float)
OPTIONS = {
    "variances": {"variances": RANDOM.uniform(0.5, 5, 24)},
    "existing": {"existing": RANDOM.poisson(0.7, 24), "budget": 9},
    "limits": {
        "constraints": [
            Constraint(RANDOM.random(24), max=0.35),
            Constraint(GROUP, min=0.7, max=0.9),
        ]
    },
    "repeated equalities": {
        "constraints": [Constraint(GROUP, 0.25, 0.25), Constraint(1 - GROUP, 0.75, 0.75)]
    },
    "banned arms": {"constraints": [Constraint(GROUP, max=0)]},
    "no interior": {"constraints": [Constraint(GROUP, max=0.3), Constraint(2 * GROUP, min=0.6)]},
}
OPTIONS["all"] = OPTIONS["variances"] | OPTIONS["existing"] | OPTIONS["limits"]


def check(problem):
    result = solve_design(problem)
    weights = reference.dense(result, problem.arms)
    best = reference.best_value(problem)
    assert result.status == "optimal"
    assert result.value == pytest.approx(best, rel=1e-5, abs=1e-5)
    recomputed = reference.value(problem, reference.information(problem, weights))
    assert result.value == pytest.approx(recomputed)
    for constraint in problem.constraints:
        total = constraint.coefficients @ weights
        assert constraint.min is None or total >= constraint.min - 1e-8
        assert constraint.max is None or total <= constraint.max + 1e-8
    return result


@pytest.mark.parametrize("solver", ["newton", "cvxpy"])
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.slow
def test_options_agree_with_a_direct_model(option, criterion, solver):
    targets = ARMS[:1] - ARMS[1:2] if criterion == "c" else None
    check(DesignProblem(ARMS, criterion, targets, solver=solver, **OPTIONS[option]))


@pytest.mark.parametrize("solver", ["newton", "cvxpy"])
@pytest.mark.parametrize("criterion", "GI")
@pytest.mark.parametrize("count", [2, 7])
@pytest.mark.parametrize("options", [{}, OPTIONS["all"]])
def test_targets_agree_with_a_direct_model(options, count, criterion, solver):
    check(DesignProblem(ARMS, criterion, gaussian(count, 3, 5), solver=solver, **options))


@pytest.mark.parametrize("criterion", "DAEI")
def test_constraints_on_a_pool_larger_than_the_working_set(criterion):
    arms = gaussian(600, 4)
    # The arms that meet the first constraint are the last that leverage would suggest.
    short = (np.linalg.norm(arms, axis=1) < 0.8).astype(float)
    constraints = [Constraint(short, min=0.4), Constraint(arms[:, 0], max=-0.5)]
    check(DesignProblem(arms, criterion, constraints=constraints))


def test_many_targets_give_the_same_worst_case_as_those_that_matter():
    arms = gaussian(60, 4)
    differences = (arms[:, None] - arms[None]).reshape(-1, 4)
    result = solve_design(DesignProblem(arms, "G", differences))
    inverse = np.linalg.inv(arms.T * reference.dense(result, arms) @ arms)
    variances = np.einsum("ij,jk,ik->i", differences, inverse, differences)
    assert result.value == pytest.approx(variances.max())
    # Fewer targets can only lower the optimum, so meeting theirs proves this one.
    worst = differences[variances > 0.95 * variances.max()]
    assert result.value == pytest.approx(
        reference.best_value(DesignProblem(arms, "G", worst)), 1e-5
    )


def test_a_tiny_target_is_still_estimated():
    result = solve_design(DesignProblem(np.eye(3), "I", np.array([[1, 0, 0], [0, 1e-14, 0]])))
    assert result.status == "optimal" and {0, 1} <= set(result.support)


def test_equal_variances_only_scale_the_information():
    plain = solve_design(DesignProblem(ARMS, "G", budget=50))
    noisy = solve_design(DesignProblem(ARMS, "G", budget=50, variances=np.full(24, 4.0)))
    assert noisy.value == pytest.approx(4 * plain.value)
    assert noisy.allocation.error_bound == pytest.approx(2 * plain.allocation.error_bound)


def test_further_pulls_fill_the_gaps_in_earlier_ones():
    arms = polynomial([-1, 0, 1], 2)
    result = solve_design(DesignProblem(arms, existing=np.array([10, 4, 0]), budget=16))
    assert list(reference.dense(result, arms, result.allocation.pulls)) == [0, 6, 10]


def test_a_target_may_be_estimable_where_constraints_ban_the_rest():
    problem = DesignProblem(np.eye(3), "c", np.array([[1, -3, 0]]))
    result = solve_design(replace(problem, constraints=[Constraint([0, 0, 1], max=0)]))
    assert (result.status, result.value) == ("optimal", pytest.approx(16))


def test_the_answer_names_the_constraints_that_rounding_up_breaks():
    arms = polynomial([-1, 0, 1], 2)
    constraints = [Constraint([1, 0, 0], max=0.9), Constraint([0, 1, 0], max=0.11)]
    result = solve_design(DesignProblem(arms, constraints=constraints, budget=10))
    (broken,) = result.allocation.broken_constraints
    assert list(result.allocation.pulls) == [5, 2, 5]
    assert (broken.index, broken.value, broken.max) == (1, pytest.approx(2 / 12), 0.11)


@pytest.mark.parametrize("pairs", [50, 51, 100])
def test_caps_that_add_up_to_one_give_an_even_split(pairs):
    """Each pair must have 1/n. By Fischer's inequality, det M is then at most i/n's variance."""
    arms = np.array([[1, i / pairs, sign] for i in range(pairs) for sign in (-1, 1)])
    caps = [Constraint(np.arange(2 * pairs) // 2 == i, max=1 / pairs) for i in range(pairs)]
    result = solve_design(DesignProblem(arms, constraints=caps))
    assert result.status == "optimal"
    assert result.value == pytest.approx(np.log((1 - pairs**-2) / 12), abs=3e-6)


@pytest.mark.parametrize("criterion", "DAEG")
@pytest.mark.parametrize("side", ["max", "min"])
def test_inequalities_that_must_be_tight_give_what_the_equalities_do(side, criterion):
    arms, shares = gaussian(140, 4), np.random.default_rng(0).dirichlet(np.full(70, 3))
    groups = [(np.arange(140) % 70 == group, share) for group, share in enumerate(shares)]
    hidden, stated = (
        solve_design(DesignProblem(arms, criterion, constraints=constraints))
        for constraints in (
            [Constraint(group, **{side: share}) for group, share in groups],
            [Constraint(group, share, share) for group, share in groups],
        )
    )
    assert hidden.status == stated.status == "optimal"
    assert hidden.value == pytest.approx(stated.value, rel=2e-6, abs=5e-6)
