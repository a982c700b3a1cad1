"""Mixtures whose runs have only some of the components."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest

import nextarm
from nextarm import InvalidProblem
from solvers.requests.pool_spec import PoolSpec
from solvers.requests.regions import read_region
from tests.solvers.seek.processes import extended, measured, started

NAMES = list("abcd")
PAIRS = {"components": NAMES, "at_most": 2}
CAPPED = {name: {"low": 0, "high": 0.7} for name in NAMES}


def blends(entries, names=NAMES):
    return np.array([[entry.settings[name] for name in names] for entry in entries])


def scheffe(x):
    return np.column_stack([x, *(a * b for a, b in combinations(x.T, 2))])


def edges(shares):
    axes = np.eye(4)
    return np.vstack(
        [np.outer(shares, a) + np.outer(1 - shares, b) for a, b in combinations(axes, 2)]
    )


def check_allowed(x, at_most):
    assert x.min() >= 0 and np.count_nonzero(x, axis=1).max() <= at_most
    assert x.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("criterion", ["D", "I"])
def test_the_weights_meet_the_equivalence_theorem_on_every_edge(criterion):
    design = nextarm.design(mixture=PAIRS, factors=CAPPED, model="quadratic", criterion=criterion)
    check_allowed(x := blends(design.support), 2)
    rows, every = scheffe(x), scheffe(edges(0.3 + 0.4 * (np.arange(2000) + 0.5) / 2000))
    inverse = np.linalg.inv(rows.T * [arm.weight for arm in design.support] @ rows)
    wanted = np.linalg.inv(inverse) if criterion == "D" else every.T @ every / len(every)
    prices = np.sum(every @ inverse @ wanted @ inverse * every, axis=1)
    assert design.status == "optimal"
    assert np.trace(wanted @ inverse) / prices.max() > 1 - 1e-4


def test_an_exact_design_on_levels_is_as_good_as_enumeration():
    levels = [0, 0.25, 0.5, 0.75]
    x = np.array([run for run in product(levels, repeat=3) if sum(run) == 1 and 0 in run])
    rows = scheffe(x)[list(combinations_with_replacement(range(len(x)), 7))]
    best = np.linalg.det(rows.mT @ rows / 7).max()
    mixture = {"components": NAMES[:3], "at_most": 2}
    design = nextarm.design(
        mixture=mixture, factors=dict.fromkeys("abc", levels), model="quadratic", budget=7
    )
    check_allowed(blends(design.runs, "abc"), 2)
    assert design.allocation.value == pytest.approx(np.log(best))


def test_runs_in_blocks_keep_to_it_beside_a_component_that_is_always_in():
    factors = CAPPED | {"a": {"low": 0.1, "high": 0.5}}
    mixture = PAIRS | {"at_most": 3}
    x = blends(nextarm.design(mixture=mixture, factors=factors, blocks={"sizes": [3, 3]}).runs)
    check_allowed(x, 3)
    assert x[:, 0].min() >= 0.1 and x.max() <= 0.7 and np.linalg.matrix_rank(x) == 4


def test_candidates_with_more_components_are_left_out():
    table = pd.DataFrame([[0.4, 0.3, 0.3, 0], *edges(np.array([0.5]))], columns=NAMES)
    design = nextarm.design(table, mixture=PAIRS, budget=6, max_pulls=1)
    check_allowed(blends(design.runs), 2)
    assert design.arm_count == 6


def test_an_evaluation_names_the_runs_with_more():
    runs = pd.DataFrame([*np.eye(4), [0.4, 0.3, 0.3, 0]], columns=NAMES)
    halves = {key: [0, 0.5, 1] for key in NAMES}
    notes = nextarm.evaluate(runs, mixture=PAIRS, factors=halves).notes
    assert "These lie outside the region: run_sheet[4]." in notes


@pytest.mark.parametrize("factors", [None, {key: {"low": 0, "high": 1} for key in NAMES}])
def test_the_best_blend_is_the_best_on_any_edge(factors):
    theta = np.array([1, 2, 1.5, 0.5, 6, 7, 9.5, 5, 7, 8])
    x = np.vstack([np.eye(4), edges(np.array([0.3, 0.6])), np.full(4, 0.25)])
    sheet = pd.DataFrame(x, columns=NAMES).assign(reward=scheffe(x) @ theta)
    best = nextarm.estimate(sheet, mixture=PAIRS, factors=factors, model="quadratic").best
    every = edges(np.linspace(0, 1, 10_001))
    assert blends([best])[0] == pytest.approx(every[(scheffe(every) @ theta).argmax()], abs=1e-4)
    assert best.mean < sheet.reward.iloc[-1]  # the whole blend is better, and is not allowed


def test_a_search_keeps_to_it():
    def taste(run):
        return {"reward": run["a"] * run["c"] + run["b"] * run["c"] / 2}

    study = extended(measured(started(mixture=PAIRS), taste), budget=3)
    check_allowed(blends(study.runs), 2)


@pytest.mark.parametrize("count", [5, 9])
def test_a_region_too_thin_to_hit_by_chance_is_still_sampled(count):
    mixture = {"components": [f"x{at}" for at in range(count)], "at_most": 3}
    exactly = {"coefficients": {"x0": 1, "x1": 2}, "min": 0.5, "max": 0.5}
    region = read_region(PoolSpec(mixture=mixture, region=[exactly]))
    x = region.sample(300, np.random.default_rng(0))
    check_allowed(x, 3)
    assert x[:, 0] + 2 * x[:, 1] == pytest.approx(0.5)
    assert len(np.unique(x, axis=0)) > 200


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"factors": {key: {"low": 0.1, "high": 1} for key in "abc"}}, "at_most: 3 components"),
        ({"factors": {key: {"low": 0, "high": 0.4} for key in NAMES}}, "at_most: .* only 0.8"),
        ({"center_points": 1}, "center_points: .*mixture.at_most"),
        ({"region": [{"coefficients": {n: 1}, "min": 0.1} for n in "abc"]}, "mixture.at_most: no"),
        ({"mixture": PAIRS | {"at_most": 0}}, "mixture.at_most"),
    ],
)
def test_what_leaves_no_blend_is_refused(fields, message):
    with pytest.raises(InvalidProblem, match=message):
        nextarm.design(**{"mixture": PAIRS, "budget": 6} | fields)
