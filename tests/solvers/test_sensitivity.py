"""Each arm's variance against the bound, checked by the equivalence theorem's own formulas."""

import numpy as np
import pytest

import nextarm


def solved(arms, criterion, **options):
    design = nextarm.design(arms=arms, criterion=criterion, sensitivity=True, **options)
    support = arms[[arm.index for arm in design.support]]
    weights = np.array([arm.weight for arm in design.support])
    variances = np.array([arm.variance for arm in design.sensitivity.arms])
    return design, np.linalg.inv(support.T @ (weights[:, None] * support)), variances


@pytest.mark.parametrize("options", [{}, {"budget": 50}, {"budget": 9, "rounding": "exact"}])
@pytest.mark.parametrize("criterion", "DGAE")
@pytest.mark.slow
def test_the_variances_are_the_textbooks_and_touch_the_bound(criterion, options):
    arms = np.random.default_rng(1).normal(size=(300, 4)) * [1, 10, 0.3, 2]
    design, inverse, variances = solved(arms, criterion, **options)
    bound = {"D": 4, "G": 4, "A": inverse.trace(), "E": np.linalg.eigvalsh(inverse)[-1]}[criterion]
    assert design.sensitivity.bound == pytest.approx(bound)
    assert variances.max() == pytest.approx(bound, rel=1e-4)
    weighted = [arm.index for arm in design.support if arm.weight > 0.01]
    assert variances[weighted] == pytest.approx(bound, rel=1e-3)
    if criterion != "E":
        form = inverse @ inverse if criterion == "A" else inverse
        assert variances == pytest.approx(np.einsum("ij,jk,ik->i", arms, form, arms))


def test_a_large_pool_lists_its_highest():
    arms = np.random.default_rng(2).normal(size=(30_000, 3))
    design, inverse, variances = solved(arms, "D")
    every = np.einsum("ij,jk,ik->i", arms, inverse, arms)
    assert np.sort(variances) == pytest.approx(np.sort(every)[-10_000:])
    assert variances == pytest.approx(every[[arm.index for arm in design.sensitivity.arms]])


@pytest.mark.parametrize(
    "options",
    [
        {"existing": {"0": 2}, "budget": 5},
        {"ridge": 1, "budget": 5},
        {"max_pulls": 1, "budget": 2, "rounding": "exact"},
        {"constraints": [{"coefficients": [1, 0, 0], "max": 0.1}]},
    ],
)
def test_it_is_refused_where_no_single_bound_holds(options):
    with pytest.raises(nextarm.InvalidProblem, match=r"^sensitivity: "):
        nextarm.design(arms=[[1, -1], [1, 0], [1, 1]], sensitivity=True, **options)
