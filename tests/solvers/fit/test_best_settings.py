"""The best settings, against closed forms and a fine grid."""

import itertools

import numpy as np
import pandas as pd
import pytest

import nextarm

SQUARE = pd.DataFrame(itertools.product([0, 5, 10], repeat=2), columns=["a", "b"])
RANGES = {name: {"low": 0, "high": 10} for name in "ab"}


def hill(runs):
    return 9 - (runs.a - 3.21) ** 2 - 2 * (runs.b - 6.54) ** 2


def best(runs, means, **fields):
    return nextarm.estimate(runs.assign(reward=means), **{"model": "quadratic"} | fields).best


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        (None, [3.21, 6.54]),
        (RANGES, [3.21, 6.54]),
        ({"a": {"low": 0, "high": 10, "levels": 3}, "b": [0, 5, 10]}, [3.21, 5]),
        ({"a": {"low": 0, "high": 10, "step": 0.5}, "b": {"low": 0, "high": 10}}, [3, 6.54]),
    ],
)
def test_a_range_may_be_set_anywhere_and_a_list_on_its_levels(factors, expected):
    found = best(SQUARE, hill(SQUARE), factors=factors)
    assert list(found.settings.values()) == pytest.approx(expected, abs=1e-5)


def test_a_minimum_and_a_target():
    assert best(SQUARE, hill(SQUARE), goal="min").settings == {"a": 10, "b": 0}
    assert best(SQUARE, hill(SQUARE), goal=-20).mean == pytest.approx(-20, abs=1e-4)
    beyond = nextarm.estimate(SQUARE.assign(reward=hill(SQUARE)), model="quadratic", goal=50, top=1)
    assert beyond.best.mean == pytest.approx(9) and "nearest to the target" in " ".join(
        beyond.notes
    )
    assert beyond.predictions[0].settings == {"a": 5, "b": 5}


@pytest.mark.parametrize("seed", range(12))
def test_no_allowed_setting_of_a_fine_grid_is_better(seed):
    random = np.random.default_rng(seed)
    runs = pd.DataFrame(itertools.product([0, 5, 10], [0, 5, 10], "xyz"), columns=list("abc"))
    fine = np.linspace(0, 10, 101)
    grid = pd.DataFrame(itertools.product(fine, fine, "xyz"), columns=list("abc"))
    shared, own = random.normal(size=3), random.normal(size=(3, 3))

    def surface(at):
        a, b, c = at.a / 5 - 1, at.b / 5 - 1, at.c.map("xyz".index).to_numpy()
        return shared @ [a * a, b * b, a * b] + (own[c].T * [a**0, a, b]).sum(axis=0) / 2

    limit = [{"coefficients": {"a": 1, "b": 2}, "max": 22}]
    found = best(runs, surface(runs), factors=RANGES | {"c": list("xyz")}, region=limit)
    assert found.settings["a"] + 2 * found.settings["b"] <= 22 + 1e-9
    assert found.mean == pytest.approx(surface(pd.DataFrame([found.settings]))[0])
    assert found.mean >= surface(grid[grid.a + 2 * grid.b <= 22]).max() - 1e-7


@pytest.mark.parametrize(
    "fields",
    [{}, {"model": "(a+b+c)^2 - 1"}, {"mixture": {"components": list("ABC")}}],
    ids=["found", "formula", "stated"],
)
def test_the_best_blend(fields):
    blends = [b for b in itertools.product([0, 0.5, 1], repeat=3) if sum(b) == 1] * 2
    runs = pd.DataFrame(blends, columns=list("abc"))
    found = best(runs, 12 * runs.a + 9 * runs.b + 16 * runs.c + 10 * runs.a * runs.c, **fields)
    assert list(found.settings.values()) == pytest.approx([0.3, 0, 0.7], abs=1e-6)


def test_nothing_is_recommended_past_the_runs_or_where_settings_never_parted():
    inner = SQUARE / 2 + 1
    assert best(inner, inner.a - inner.b, factors=RANGES).settings == {"a": 6, "b": 1}
    together = pd.DataFrame({"a": range(10), "b": np.arange(10) + [0.5, -0.5] * 5})
    found = best(together, together.a - together.b, model="linear").settings
    assert found["a"] - found["b"] < 1


def test_an_exclusion_is_not_got_round():
    factors = {"a": {"low": 0, "high": 10, "levels": 3}, "b": [0, 5, 10]}
    found = best(SQUARE, 2 * SQUARE.a + SQUARE.b, factors=factors, exclude=[{"a": 10, "b": 10}])
    assert found.settings == {"a": 10, "b": 5}


def test_several_responses_get_the_compromise_of_greatest_desirability():
    runs = pd.DataFrame({"x": [0, 2, 5, 8, 10, 10]})
    runs = runs.assign(gain=runs.x, cost=(runs.x**2).where(runs.index < 5))
    found = nextarm.estimate(
        runs, response=["gain", "cost"], goal={"cost": "min"}, model="quadratic"
    )
    # The peak of u·(1 − u²).
    assert found.best.settings["x"] == pytest.approx(10 / 3**0.5, abs=1e-4)
    assert found.best.desirability == pytest.approx((2 / 27**0.5) ** 0.5)
    assert found.best.mean == pytest.approx({"gain": 10 / 3**0.5, "cost": 100 / 3}, abs=1e-3)
    assert [each.best.settings["x"] for each in found.responses.values()] == pytest.approx(
        [10, 0], abs=1e-4
    )
    assert [each.left_out for each in found.responses.values()] == [[], ["run_sheet[5]"]]
    assert "best compromise" in str(found) and len(found.to_pandas()) == 6


def test_the_interval_allows_for_the_settings_having_been_picked():
    runs, misses = pd.concat([SQUARE] * 2, ignore_index=True), 0
    for seed in range(60):
        found = best(runs, np.random.default_rng(seed).normal(size=18))
        misses += not found.lower < 0 < found.upper
    assert misses <= 3
