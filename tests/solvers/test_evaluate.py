"""Scoring a design that the user already has."""

from dataclasses import replace

import numpy as np
import pytest

from solvers.design.evaluation import evaluate_design
from solvers.errors import InvalidProblem
from solvers.numerics.limits import Constraint
from solvers.problem import DesignProblem
from tests.solvers import reference
from tests.solvers.pools import gaussian, polynomial

QUADRATIC = DesignProblem(polynomial(np.linspace(-1, 1, 5), 2))


def test_efficiencies_of_the_d_optimal_design():
    evaluation = evaluate_design(QUADRATIC, [4, 0, 4, 0, 4])
    expected = {"D": 1, "G": 1, "A": 8 / 9, "E": 20 / (15 + 3 * np.sqrt(17))}
    assert (evaluation.status, evaluation.total, evaluation.design_rank) == ("optimal", 12, 3)
    assert {name: evaluation.efficiency[name] for name in expected} == pytest.approx(expected)
    assert evaluation.error_bound == pytest.approx(np.sqrt(2 * 3 / 12 * np.log(200)))


def test_agrees_with_a_direct_model_under_options():
    random = np.random.default_rng(0)
    pulls, targets = random.poisson(2, 12), gaussian(1, 3, 1)
    problem = DesignProblem(
        gaussian(12, 3),
        targets=targets,
        variances=random.uniform(1, 3, 12),
        constraints=[Constraint(np.arange(12) < 8, min=0.5)],
    )
    evaluation = evaluate_design(problem, pulls)
    assert list(evaluation.criteria) == list("DGAEIc")
    for name, value in evaluation.criteria.items():
        one = replace(problem, criterion=name, targets=targets if name in "GIc" else None)
        assert value == pytest.approx(
            reference.value(one, reference.information(one, pulls / pulls.sum()))
        )
        expected = reference.efficiency(one, value, reference.best_value(one))
        assert evaluation.efficiency[name] == pytest.approx(expected, rel=1e-5)


def test_a_singular_design_is_worth_only_what_it_can_estimate():
    evaluation = evaluate_design(QUADRATIC, [3, 0, 0, 0, 3])
    assert set(evaluation.criteria.values()) == {None}
    assert set(evaluation.efficiency.values()) == {0}
    assert (evaluation.design_rank, evaluation.error_bound) == (2, None)
    slope = evaluate_design(replace(QUADRATIC, targets=np.array([[0, 1, 0]])), [3, 0, 0, 0, 3])
    assert (slope.criteria["D"], slope.efficiency["c"]) == (None, pytest.approx(1))


@pytest.mark.parametrize(
    ("fields", "pulls", "message"),
    [
        ({}, [0] * 5, "pulls must give at least one arm"),
        ({}, [1, 2], "pulls must have one number for each"),
        ({}, [1, 0.5, 1, 1, 1], "pulls must be whole numbers"),
        ({"budget": 5}, [1] * 5, "budget has no part in an evaluation"),
        ({"constraints": [Constraint(np.eye(5)[0], max=0.1)]}, [1] * 5, "pulls break constraints"),
    ],
)
def test_refuses(fields, pulls, message):
    with pytest.raises(InvalidProblem, match=message):
        evaluate_design(replace(QUADRATIC, **fields), pulls)
