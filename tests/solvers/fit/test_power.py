"""Power before the runs, and the fewest runs that reach it."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import TTestIndPower

import nextarm
from tests.solvers.fit.made_up import PROBLEMS, p_values, planned

GROUPS = {"factors": {"group": ["a", "b"]}, "effect": 1}


def powers(answer):
    return {term.term: term.power for term in answer.power}


def noncentral(df, denominator, noncentrality, delta=0.05):
    return stats.ncf.sf(stats.f.isf(delta, df, denominator), df, denominator, noncentrality)


def test_known_powers():
    assert planned("factorial")[2] == pytest.approx(
        {"a": 0.8424665, "b": 0.8424665, "c": 0.5165386}
    )
    split = planned("split plot")[2]
    assert (split["h1"], split["e1"]) == pytest.approx((0.485897, 0.999604), abs=1e-6)
    for budget, power in ((32, 0.781398), (34, 0.807037)):
        assert powers(nextarm.design(**GROUPS, budget=budget))["group"] == pytest.approx(power)


@pytest.mark.parametrize(("effect", "power"), [(1, 0.8), (3, 0.9), (0.1, 0.8), (0.45, 0.99)])
def test_the_fewest_runs_for_two_groups(effect, power):
    def reached(runs):
        return TTestIndPower().power(effect, runs // 2, 0.05, (runs - runs // 2) / (runs // 2))

    runs = len(nextarm.design(**GROUPS | {"effect": 2 * effect}, sigma=2, power=power).runs)
    assert reached(runs - 1) < power <= reached(runs)


def test_the_fewest_plots():
    plan, more = PROBLEMS["split plot"]
    found = nextarm.design(**plan, **more | {"blocks": {"sizes": [4]}}, power=0.8)
    plots = found.runs[-1].block
    fewer = nextarm.design(**plan, **more | {"blocks": {"sizes": [4] * (plots - 1)}})
    assert min(powers(fewer).values()) < 0.8 <= min(powers(found).values())


def test_earlier_runs_count_and_an_evaluation_agrees():
    made = [{"settings": {"group": name}, "pulls": 10} for name in "ab"]
    found = nextarm.design(**GROUPS, existing=made, power=0.8)
    assert len(found.runs) == 14
    assert powers(nextarm.evaluate(made + found.runs, **GROUPS)) == pytest.approx(powers(found))
    plan, runs, expected = planned("uneven split plot")
    scored = nextarm.evaluate(runs, **plan, blocks={}, effect=2)
    assert powers(scored) == pytest.approx(expected)


def test_a_category_takes_its_least_favourable_pair():
    pulls = [
        {"settings": {"c": level}, "pulls": n} for level, n in zip("abc", (9, 2, 2), strict=True)
    ]
    found = nextarm.evaluate(pulls, factors={"c": list("abc")}, effect=2, delta=0.1)
    assert powers(found)["c"] == pytest.approx(noncentral(2, 10, 4, 0.1))


def test_a_square_is_tested_for_a_bend_of_the_whole_effect():
    pulls = [{"settings": {"x": level}, "pulls": 3} for level in (10, 20, 30)]
    found = nextarm.evaluate(pulls, factors={"x": [10, 20, 30]}, model="quadratic", effect=3)
    # The bend is the mean of the six runs at the ends, less that of the three in the middle.
    assert powers(found)["x^2"] == pytest.approx(noncentral(1, 6, 3**2 / (1 / 6 + 1 / 3)))


def test_every_term_moves_the_response_by_the_effect():
    x, z, c = (grid.ravel() for grid in np.meshgrid([-1, -0.5, 0, 0.5, 1], [-1, 0, 1], [1, -1]))
    columns = {"x": x, "z": z, "c": c, "x^2": x**2, "z^2": z**2, "x^3": x**3, "x:z": x * z}
    columns |= {"x^2:z": x**2 * z, "x^2:c": x**2 * c, "x^2:z^2": x**2 * z**2}
    found = nextarm.evaluate(
        [
            {"settings": {"x": 5 + a, "z": b, "c": "ab"[int(d < 0)]}}
            for a, b, d in zip(x.tolist(), z.tolist(), c, strict=True)
        ],
        factors={"x": [4, 4.5, 5, 5.5, 6], "z": [-1, 0, 1], "c": ["a", "b"]},
        model="x*z + c + I(x^2)*(z + c + I(z^2)) + I(x^3)",
        effect=1.5,
    )
    matrix = np.column_stack([np.ones(30), *columns.values()])
    variances = np.linalg.inv(matrix.T @ matrix).diagonal()[1:]
    expected = noncentral(1, 19, (1.5 / np.ptp(matrix[:, 1:], axis=0)) ** 2 / variances)
    assert powers(found) == pytest.approx(dict(zip(columns, expected, strict=True)))


def test_fixed_blocks_vectors_and_blends():
    blocks = {"sizes": [2] * 6, "variance_ratio": None}
    assert powers(nextarm.design(**GROUPS, blocks=blocks))["group"] == pytest.approx(
        noncentral(1, 5, 3)
    )
    vectors = nextarm.design([[1, 10], [1, 50]], budget=12, effect=1)
    assert powers(vectors) == {"x1": pytest.approx(noncentral(1, 10, 3))}
    blend = nextarm.design(mixture={"components": ["a", "b"]}, budget=12, effect=1)
    assert powers(blend) == {"a + b": pytest.approx(noncentral(1, 10, 3))}


def test_with_nothing_left_to_measure_the_noise_there_is_no_power():
    found = nextarm.design(**GROUPS, budget=2)
    assert powers(found) == {"group": None} and "no power" in " ".join(found.notes)


@pytest.mark.slow
def test_the_analysis_finds_a_hard_factor_as_often_as_promised():
    plan, runs, expected = planned("split plot")
    found = [p_values(runs, runs.h1, 1, seed, **plan)["h1"] < 0.05 for seed in range(300)]
    assert np.mean(found) == pytest.approx(expected["h1"], abs=0.07)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"effect": None, "power": 0.8}, "power: it needs effect"),
        ({"power": 0.8, "budget": 9}, "power: it finds the budget"),
        ({}, "effect: it needs a budget"),
        ({"effect": 1e-4, "power": 0.8}, "100,000 runs reach only"),
        ({"budget": 9, "family": "poisson"}, "effect: power is for linear"),
        ({"power": 0.8, "exclude": [{"group": "a"}]}, "however many runs"),
        ({"power": 0.8, "max_pulls": 3}, "6 runs reach only"),
    ],
)
@pytest.mark.slow
def test_refusals(fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.design(**GROUPS | fields)
