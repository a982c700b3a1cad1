"""Space-filling designs, with their distances worked out anew from the answers."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import qmc

import nextarm
from nextarm import InvalidProblem
from tests.solvers.seek.processes import ranges


def spread(pool=None, **fields):
    return nextarm.design(pool, criterion="spread", **fields)


def settings(design):
    return np.array([list(run.settings.values()) for run in design.runs], dtype=float)


def least_gap(column):
    return np.diff(np.sort(column)).min()


@pytest.mark.parametrize(("runs", "factors"), [(20, 2), (30, 4)])
def test_it_is_a_latin_hypercube_and_farther_apart_than_scipys(runs, factors):
    x = settings(design := spread(factors=ranges(factors), budget=runs))
    assert design.least_distance == pytest.approx(pdist(x).min())
    assert np.abs(np.sort(x, axis=0).T - np.linspace(0, 1, runs)).max() < 0.15 / runs
    assert x == pytest.approx(x.round(3), abs=1e-15)
    for method in ("random-cd", "lloyd"):
        theirs = qmc.LatinHypercube(factors, optimization=method, seed=0).random(runs)
        stretched = (theirs - theirs.min(axis=0)) / np.ptp(theirs, axis=0)
        assert design.least_distance > pdist(stretched).min()


def test_levels_and_allowed_pairs_come_equally_often_and_a_log_factor_in_equal_ratios():
    factors = {"oven": ["old", "new"], "flour": ["rye", "wheat"], "hours": [1, 2, 5]}
    factors["salt"] = {"low": 0.01, "high": 1000, "scale": "log"}
    design = spread(factors=factors, exclude=[{"oven": "old", "flour": "rye"}], budget=6)
    runs = design.to_pandas()
    pairs = Counter(runs.oven + " " + runs.flour)
    assert pairs == {"old wheat": 2, "new wheat": 2, "new rye": 2}
    assert Counter(runs.hours) == {1: 2, 2: 2, 5: 2}
    assert sorted(runs.salt) == [0.01, 0.1, 1, 10, 100, 1000]
    x = np.c_[runs.oven == "old", runs.flour == "rye", runs.hours / 4, np.log10(runs.salt) / 5]
    assert design.least_distance == pytest.approx(pdist(x).min())


@pytest.mark.parametrize("at_most", [None, 2])
@pytest.mark.slow
def test_blends_keep_to_their_region_and_beat_the_best_of_many_random_designs(at_most):
    mixture = {"components": list("abc"), "at_most": at_most}
    x = settings(spread(mixture=mixture, region=[{"coefficients": {"a": 1}, "max": 0.7}], budget=9))
    assert x.sum(axis=1) == pytest.approx(1)
    assert x.min() >= 0 and x[:, 0].max() <= 0.7
    assert np.count_nonzero(x, axis=1).max() == (at_most or 3)
    assert min(least_gap(column[column > 0]) for column in x.T) > 0.01
    drawn = np.random.default_rng(0).dirichlet([1, 1, 1], 5000)
    if at_most:
        drawn[np.arange(5000), np.arange(5000) % 3] = 0
        drawn /= drawn.sum(axis=1, keepdims=True)
    designs = drawn[drawn[:, 0] <= 0.7][:2700].reshape(300, 9, 3)
    assert pdist(x).min() > max(pdist(design).min() for design in designs)


def test_further_runs_go_between_the_existing_ones():
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [1, 1], [0.5, 0.5]])
    existing = [{"settings": {"x0": a, "x1": b}} for a, b in corners.tolist()]
    x = settings(design := spread(factors=ranges(2), existing=existing, budget=4))
    assert design.least_distance == pytest.approx(min(pdist(x).min(), cdist(x, corners).min()))
    # The middles of the sides would be 0.5 away, but would repeat settings of each factor.
    assert design.least_distance > 0.4
    assert min(least_gap(np.append(column, [0, 0.5, 1])) for column in x.T) > 0.01


def test_a_grid_has_no_repeats_until_it_is_used_up():
    factors = {"a": [1, 2, 3], "b": ["x", "y"]}
    design = spread(factors=factors, existing={"0": 1, "3": 1}, budget=4)
    assert [arm.index for arm in design.support] == [1, 2, 4, 5]
    design = spread(factors=factors, budget=8)
    assert sorted(arm.pulls for arm in design.support) == [1, 1, 1, 1, 2, 2]
    assert design.least_distance == 0 and "some are repeats" in design.notes[0]


def test_a_subset_of_vectors_is_nearly_always_the_best_of_all():
    ratios = []
    for seed in range(10):
        vectors = np.random.default_rng(seed).normal(size=(12, 3)) * [1, 100, 0.01]
        x = vectors / np.ptp(vectors, axis=0)
        best = max(pdist(x[list(some)]).min() for some in combinations(range(12), 4))
        chosen = [arm.index for arm in spread(vectors, budget=4).support]
        ratios.append(pdist(x[chosen]).min() / best)
    assert min(ratios) > 0.9 and np.median(ratios) == pytest.approx(1)


def test_candidates_are_chosen_beside_existing_ones():
    table = pd.DataFrame({"lot": list("ABCDEFG"), "temp": [0, 1, 4, 5, 6, 9, 10]})
    design = spread(table, model="linear", existing={"A": 2}, budget=2)
    assert sorted(run.arm for run in design.runs) == ["D", "G"]
    assert design.least_distance == pytest.approx(0.5)


def test_an_evaluation_gives_the_least_distance():
    factors = {"temp": [100, 200], "flour": ["rye", "oat", "wheat"]}
    runs = pd.DataFrame({"temp": [100, 130, 200, 140], "flour": ["rye", "oat", "rye", "wheat"]})
    assert nextarm.evaluate(runs, factors=factors).least_distance == pytest.approx(1)
    arms = [[1, 0, 0], [1, 4, 0], [1, 0, 10], [1, 1, 5]]
    for pulls, distance in (({"0": 1, "3": 1, "1": 0}, np.hypot(0.25, 0.5)), ({"0": 2}, 0)):
        assert nextarm.evaluate(pulls=pulls, arms=arms).least_distance == pytest.approx(distance)
    assert nextarm.evaluate(pulls={"0": 1}, arms=arms).least_distance is None


@pytest.mark.parametrize(
    "fields",
    [
        {"blocks": {"sizes": [2, 2]}},
        {"center_points": 1},
        {"constraints": [{"where": {"a": 1}, "max": 0.5}]},
        {"variances": {"0": 2}},
        {"targets": [{"a": 1}]},
        {"prove": True},
        {"solver": "newton"},
        {"prediction_variance": True},
        {"power": 0.8, "effect": 1, "budget": None},
        {"precision": 0.1, "budget": None},
        {"budget": None},
        {"budget": 5001},
    ],
    ids=str,
)
def test_what_it_cannot_do_is_refused_by_name(fields):
    message = f"^{next(iter(fields))}: .* cannot be combined with criterion spread"
    with pytest.raises(InvalidProblem, match=message):
        spread(**{"factors": {"a": [1, 2]}, "budget": 4} | fields)


def test_a_cap_that_leaves_too_few_runs_and_a_misspelling_are_refused():
    with pytest.raises(InvalidProblem, match="budget: with max_pulls at 1"):
        spread([[0], [1], [2]], existing={"1": 1}, budget=3, max_pulls=1)
    with pytest.raises(InvalidProblem, match="or spread"):
        nextarm.design([[0], [1]], criterion="spred")
