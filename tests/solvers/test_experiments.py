"""Regions, blocks, mixtures and curves. Each value is recomputed here from the runs alone."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from scipy import integrate, special

import nextarm
from tests.solvers.pools import gaussian
from tests.solvers.reference import blocked_information, polynomial_rows

UNIT = {"low": -1, "high": 1}
BLEND = {"components": ["oil", "wax", "resin"]}
OVEN = {"temp": {"low": 150, "high": 230}, "time": {"low": 10, "high": 30}}
SAFE = [{"coefficients": {"temp": 1, "time": 4}, "max": 300}]


def factors(count, levels=(-1, 0, 1)):
    return {f"f{n}": levels if isinstance(levels, dict) else list(levels) for n in range(count)}


def runs_of(design):
    return np.array([list(run.settings.values()) for run in design.runs], dtype=float)


def blocks_of(design):
    return np.array([run.block for run in design.runs])


def coded(oven):
    return (oven - [190, 20]) / [40, 10]


def scheffe(blends):
    a, b, c = blends.T
    return np.column_stack([a, b, c, a * b, a * c, b * c])


def cube_moments(count):
    nodes, weights = np.polynomial.legendre.leggauss(3)
    rows = polynomial_rows(np.array(list(product(nodes, repeat=count))), "quadratic")
    return rows.T * np.prod(list(product(weights / 2, repeat=count)), axis=1) @ rows


def log_det(matrix):
    return np.linalg.slogdet(matrix)[1]


@pytest.mark.parametrize(("ratio", "best"), [(0.1, 9.353205), (1, 5.981414), (10, -0.161664)])
def test_a_small_split_plot_is_the_best_there_is(ratio, best):
    blocks = {"sizes": [3] * 4, "variance_ratio": ratio}
    design = nextarm.design(
        factors=factors(2), model="quadratic", blocks=blocks, hard_to_change=["f0"]
    )
    rows = polynomial_rows(runs_of(design), "quadratic")
    found = log_det(blocked_information(rows, blocks_of(design), ratio))
    plots = [
        blocked_information(
            polynomial_rows(np.array([(hard, e) for e in easy]), "quadratic"), [0] * 3, ratio
        )
        for hard in (-1, 0, 1)
        for easy in combinations_with_replacement((-1, 0, 1), 3)
    ]
    every = np.array(plots)[list(combinations_with_replacement(range(len(plots)), 4))].sum(axis=1)
    assert found == pytest.approx(log_det(every).max()) == pytest.approx(best, abs=1e-6)
    assert design.allocation.value == pytest.approx(found - 6 * np.log(12))
    assert (design.status, design.efficiency) == ("best_found", None)


@pytest.mark.parametrize("ratio", [2, None])
@pytest.mark.parametrize("criterion", "DAI")
def test_unequal_blocks_against_enumeration(criterion, ratio):
    sizes, levels = [2, 3, 2], np.array([-1, -0.5, 0, 0.5, 1])
    plan = {
        "factors": {"x": levels},
        "model": "quadratic",
        "blocks": {"sizes": sizes, "variance_ratio": ratio},
    }
    design = nextarm.design(**plan, criterion=criterion)
    first = int(ratio is None)  # fixed blocks leave only contrasts
    grid = polynomial_rows(levels[:, None], "quadratic")
    grid = (grid - first * grid.mean(axis=0))[:, first:]

    def loss(runs, blocks):
        rows = polynomial_rows(np.array(runs).reshape(-1, 1), "quadratic")[:, first:]
        information = blocked_information(rows, blocks, ratio) / 7
        if np.linalg.det(information) < 1e-9:
            return np.inf
        inverse = np.linalg.inv(information)
        return {
            "D": log_det(inverse),
            "A": inverse.trace(),
            "I": (inverse @ grid.T @ grid).trace() / 5,
        }[criterion]

    found = loss(runs_of(design), blocks_of(design))
    assert design.allocation.value == pytest.approx(-found if criterion == "D" else found)
    assert np.bincount(blocks_of(design))[1:].tolist() == sizes
    choices = product(*(combinations_with_replacement(levels[::2], size) for size in sizes))
    assert found <= min(loss(sum(each, ()), np.repeat([0, 1, 2], sizes)) for each in choices) + 1e-9
    assert nextarm.evaluate(design.to_pandas(), **plan).criteria[criterion] == pytest.approx(
        design.value
    )


def test_a_run_sheet_keeps_each_plot_together_and_repeats():
    plan = {
        "factors": factors(3),
        "model": "quadratic",
        "blocks": {"sizes": [4] * 5},
        "hard_to_change": ["f0"],
    }
    design, again, other = (nextarm.design(**plan, run_sheet=True, seed=seed) for seed in (0, 0, 1))
    assert design == again and design.run_sheet != other.run_sheet
    assert design.run_sheet.startswith("run,block,f0,f1,f2,reward\n1,1,")
    assert blocks_of(design).tolist() == np.repeat(range(1, 6), 4).tolist()
    assert not np.ptp(runs_of(design)[:, 0].reshape(5, 4), axis=1).any()
    assert nextarm.evaluate(other.run_sheet, **plan).criteria["D"] == pytest.approx(design.value)
    sheet = design.to_pandas().assign(f0=np.resize([-1, 1], 20))
    with pytest.raises(nextarm.InvalidProblem, match="'f0' is hard to change"):
        nextarm.evaluate(sheet, **plan)


def test_i_averages_over_the_whole_range():
    one = nextarm.design(factors={"x": UNIT}, model="quadratic", criterion="I", budget=12)
    assert [(arm.settings["x"], arm.pulls) for arm in one.support] == [(-1, 3), (0, 6), (1, 3)]
    three = nextarm.design(factors=factors(3, UNIT), model="quadratic", criterion="I", budget=20)
    rows = polynomial_rows(runs_of(three), "quadratic")
    mean = np.trace(np.linalg.solve(rows.T @ rows, cube_moments(3)))
    assert mean <= 0.266667 and three.allocation.value == pytest.approx(20 * mean)


def test_a_region_is_kept_with_round_settings_and_averaged_over_exactly():
    plan = {"factors": OVEN, "region": SAFE, "model": "quadratic"}
    design = nextarm.design(**plan, criterion="I", budget=10)
    runs = runs_of(design)
    assert (runs @ [1, 4] <= 300 + 1e-9).all() and np.array_equal(runs, runs.round(2))
    rows = polynomial_rows(coded(runs), "quadratic")
    inverse = np.linalg.inv(rows.T @ rows / 10)

    def variance(time, temp):
        row = polynomial_rows(coded(np.array([[temp, time]])), "quadratic")[0]
        return row @ inverse @ row

    parts = ((150, 180, lambda _: 30), (180, 230, lambda temp: (300 - temp) / 4))
    total = sum(integrate.dblquad(variance, low, high, 10, top)[0] for low, high, top in parts)
    assert design.allocation.value == pytest.approx(total / (80 * 20 - 50 * 12.5 / 2))
    assert design.status == "optimal" and 0.9 < design.allocation.efficiency < 1
    assert nextarm.evaluate(design.runs, **plan).criteria["I"] == pytest.approx(
        design.allocation.value
    )


def test_weights_on_a_range_hold_between_the_grids_points_too():
    design = nextarm.design(factors={"x": UNIT}, model="x + I(x^2) + I(x^3)")
    points = [arm.settings["x"] for arm in design.support]
    assert sorted(points) == pytest.approx([-1, -(5**-0.5), 5**-0.5, 1], abs=1e-4)
    assert "10,001 levels" in design.notes[0] and design.status == "optimal"


def test_steps_and_levels_obey_a_region_too():
    stepped = {"temp": OVEN["temp"] | {"step": 5}, "time": [10, 20, 30]}
    for blocks in (None, {"sizes": [4, 4]}):
        runs = runs_of(
            nextarm.design(factors=stepped, region=SAFE, model="quadratic", budget=8, blocks=blocks)
        )
        assert (runs @ [1, 4] <= 300).all() and not (runs % [5, 10]).any()


def test_a_split_plot_in_a_region_with_runs_already_made():
    earlier = "block,temp,time\na,150,10\na,150,30\nb,225,12\nb,225,18\n"
    design = nextarm.design(
        factors=OVEN,
        region=SAFE,
        model="quadratic",
        blocks={"sizes": [3, 3, 2]},
        hard_to_change=["temp"],
        existing=earlier,
    )
    runs, blocks = runs_of(design), blocks_of(design)
    assert (runs @ [1, 4] <= 300 + 1e-9).all() and blocks.tolist() == [3] * 3 + [4] * 3 + [5] * 2
    assert all(np.ptp(runs[blocks == block, 0]) == 0 for block in set(blocks))
    rows = polynomial_rows(
        coded(np.vstack([[(150, 10), (150, 30), (225, 12), (225, 18)], runs])), "quadratic"
    )
    information = blocked_information(rows, [1, 1, 2, 2, *blocks], 1) / 12
    assert design.allocation.value == pytest.approx(log_det(information))


def test_the_known_designs_for_three_components():
    best_d = nextarm.design(mixture=BLEND, model="quadratic")
    assert best_d.value == pytest.approx(-19.068323, abs=1e-6)
    assert [arm.weight for arm in best_d.support] == pytest.approx([1 / 6] * 6, abs=1e-6)
    best_i = nextarm.design(mixture=BLEND, model="quadratic", criterion="I")
    assert best_i.value == pytest.approx(3.240611, abs=1e-6)
    weights = {round(max(arm.settings.values()), 3): arm.weight for arm in best_i.support}
    assert weights == pytest.approx({1: 0.10016, 0.5: 0.20155, 0.333: 0.09485}, abs=1e-5)
    assert best_i.columns == ["oil", "wax", "resin", "oil:wax", "oil:resin", "wax:resin"]


def test_a_blocked_mixture_with_bounds_and_an_inequality():
    bounds = {
        "oil": {"low": 10, "high": 60},
        "wax": {"low": 5, "high": 80},
        "resin": {"low": 0, "high": 50},
    }
    limit = [{"coefficients": {"oil": 1, "resin": 1}, "min": 30}]
    design = nextarm.design(
        factors=bounds,
        mixture=BLEND | {"total": 100},
        region=limit,
        model="quadratic",
        blocks={"sizes": [4, 4, 3]},
    )
    runs = runs_of(design)
    assert runs.sum(axis=1) == pytest.approx(100) and (runs @ [1, 0, 1] >= 30 - 1e-9).all()
    assert (runs >= [10, 5, 0]).all() and (runs <= [60, 80, 50]).all()
    information = blocked_information(scheffe(runs), blocks_of(design), 1) / 11
    assert design.allocation.value == pytest.approx(log_det(information))


@pytest.mark.parametrize("hard", [None, ["temp"], BLEND["components"]])
@pytest.mark.slow
def test_a_mixture_beside_a_process_factor(hard):
    blocks = hard and {"sizes": [2] * 7}
    design = nextarm.design(
        factors={"temp": [150, 200]},
        mixture=BLEND,
        model="quadratic",
        budget=14,
        blocks=blocks,
        hard_to_change=hard,
    )
    blends, temp = runs_of(design)[:, :3], (runs_of(design)[:, 3:] - 175) / 25
    rows = np.hstack([scheffe(blends), blends * temp])
    information = blocked_information(rows, blocks_of(design), 1) if hard else rows.T @ rows
    assert design.allocation.value == pytest.approx(log_det(information / 14))


def test_weights_are_found_on_a_region_thinner_than_the_grid():
    design = nextarm.design(factors={"resin": {"low": 0, "high": 0.002}}, mixture=BLEND)
    assert max(arm.settings["resin"] for arm in design.support) == pytest.approx(0.002)
    assert design.status == "optimal"


def test_blends_in_steps_are_listed():
    tenths = {name: {"low": 0, "high": 1, "step": 0.1} for name in BLEND["components"]}
    design = nextarm.design(factors=tenths, mixture=BLEND, model="quadratic", budget=6)
    assert (design.arm_count, design.allocation.efficiency) == (66, pytest.approx(1))


CURVES = [
    ("logistic(a + b*x)", {"a": 0, "b": 1}, "binomial", (-5, 5), [-1.543405, 1.543405], -2.993365),
    ("exp(a + b*x)", {"a": 0, "b": -1}, "poisson", (0, 10), [0, 2], -2),
    (
        "e0 + emax*x/(ed50 + x)",
        {"e0": 0, "emax": 7 / 15, "ed50": 25},
        "gaussian",
        (0, 150),
        [0, 18.75, 150],
        -14.955361,
    ),
]


@pytest.mark.parametrize(("mean", "guesses", "family", "ends", "support", "value"), CURVES)
def test_the_known_designs_for_curves(mean, guesses, family, ends, support, value):
    plan = {
        "factors": {"x": {"low": ends[0], "high": ends[1]}},
        "mean": mean,
        "parameters": guesses,
        "family": family,
    }
    design = nextarm.design(**plan)
    assert sorted(arm.settings["x"] for arm in design.support) == pytest.approx(support, abs=1e-4)
    assert (design.status, design.value) == ("optimal", pytest.approx(value, abs=1e-6))
    whole = nextarm.design(**plan, budget=6)
    assert whole.allocation.efficiency >= 0.999
    assert nextarm.evaluate(whole.runs, **plan).criteria["D"] == pytest.approx(
        whole.allocation.value
    )


def test_every_functions_slope_agrees_with_differences():
    mean = "a*sqrt(x + b)/-log(c) + probit(b*x - a)^c - `k 2`*x^b + logistic(c/(1 + x))*exp(-a)"
    guesses = {"a": 0.7, "b": 1.3, "c": 2.5, "k 2": 0.2}
    design = nextarm.design(
        factors={"x": np.linspace(0, 3, 13)}, mean=mean, parameters=guesses, budget=5
    )
    x = runs_of(design)[:, 0]

    def curve(a, b, c, k):
        return (
            -a * np.sqrt(x + b) / np.log(c)
            + special.ndtr(b * x - a) ** c
            - k * x**b
            + special.expit(c / (1 + x)) * np.exp(-a)
        )

    theta = np.array(list(guesses.values()))
    rows = np.column_stack(
        [(curve(*theta + h) - curve(*theta - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    )
    assert design.allocation.value == pytest.approx(log_det(rows.T @ rows / 5), abs=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_formula_takes_the_canonical_link(family):
    guesses = {"intercept": -0.5, "x": 2, "sex[f]": 1}
    design = nextarm.design(
        factors={"x": UNIT, "sex": ["f", "m"]}, family=family, parameters=guesses, budget=9
    )
    rows = np.array(
        [(1, run.settings["x"], 1 if run.settings["sex"] == "f" else -1) for run in design.runs]
    )
    linear = rows @ [-0.5, 2, 1]
    weights = np.exp(linear) / (1 + np.exp(linear)) ** 2 if family == "binomial" else np.exp(linear)
    assert design.allocation.value == pytest.approx(log_det(rows.T * weights @ rows / 9))


@pytest.mark.parametrize("sizes", [None, [6, 5]])
def test_centre_points_are_inside_the_budget(sizes):
    blocks = sizes and {"sizes": sizes}
    design = nextarm.design(factors=factors(3, (1, 3)), budget=11, center_points=3, blocks=blocks)
    runs = runs_of(design) - 2
    corners = polynomial_rows(runs[runs.any(axis=1)], "linear")
    assert np.array_equal(corners.T @ corners, 8 * np.eye(4))
    assert not sizes or sorted(blocks_of(design)[~runs.any(axis=1)]) == [1, 1, 2]


def test_a_ridge_allows_fewer_runs_than_terms_on_factors_and_on_vectors():
    plan = {"factors": factors(14, (-1, 1)), "ridge": 0.5}
    design = nextarm.design(**plan, budget=10)
    rows = polynomial_rows(runs_of(design), "linear")
    value = log_det((rows.T @ rows + 0.5 * np.diag(np.arange(15) > 0)) / 10)
    assert design.allocation.value == pytest.approx(value)
    arms = gaussian(9, 6)
    found = nextarm.design(arms, ridge=2, budget=3, rounding="exact")
    every = (arms[list(runs)] for runs in combinations_with_replacement(range(9), 3))
    best = max(log_det((rows.T @ rows + 2 * np.eye(6)) / 3) for rows in every)
    assert found.allocation.value == pytest.approx(best)
    pulls = {arm.arm: arm.pulls for arm in found.support}
    assert nextarm.evaluate(pulls, arms=arms, ridge=2).criteria["D"] == pytest.approx(best)


def test_a_list_of_vectors_goes_into_blocks_too():
    arms = np.column_stack([np.ones(7), gaussian(7, 2)])
    design = nextarm.design(arms, blocks={"sizes": [2, 2]})

    def value(chosen):
        return log_det(blocked_information(arms[list(chosen)], [0, 0, 1, 1], 1) / 4)

    assert design.value == pytest.approx(value(int(run.arm) for run in design.runs))
    assert design.value == pytest.approx(max(map(value, product(range(7), repeat=4))))


def test_many_continuous_factors_need_no_grid():
    design = nextarm.design(
        factors=factors(15, UNIT), criterion="I", budget=18, model=". + I(f0^2)"
    )
    runs = runs_of(design)
    rows = np.column_stack([polynomial_rows(runs, "linear"), runs[:, 0] ** 2])
    moments = np.diag([1, *[1 / 3] * 15, 1 / 5])
    moments[0, -1] = moments[-1, 0] = 1 / 3
    assert design.value == pytest.approx(np.trace(np.linalg.solve(rows.T @ rows / 18, moments)))
    assert (design.status, design.efficiency) == ("best_found", None)


@pytest.mark.parametrize("ed50", [0.01, 1.0])
@pytest.mark.parametrize("size", [{"budget": 3}, {"blocks": {"sizes": [3, 3]}}])
def test_a_dose_range_of_many_decades(ed50, size):
    design = nextarm.design(
        factors={"dose": {"low": 0, "high": 10_000}},
        mean="e0 + emax*dose/(ed50 + dose)",
        parameters={"e0": 0, "emax": 1, "ed50": ed50},
        **size,
    )
    best = [0, ed50 * 10_000 / (2 * ed50 + 10_000), 10_000]
    assert np.sort(runs_of(design)[:3, 0]) == pytest.approx(best, rel=0.1)
    assert sorted(arm.settings["dose"] for arm in design.support if arm.weight > 0.1)[
        1
    ] == pytest.approx(best[1], rel=0.1)


@pytest.mark.parametrize("size", [{"budget": 6}, {"blocks": {"sizes": [3, 3]}}])
def test_a_narrow_peak_gets_its_share_of_the_repeats(size):
    design = nextarm.design(
        factors={"s": {"low": 0, "high": 1000}, "i": {"low": 0, "high": 100}},
        mean="v*s/(km*(1 + i/ki) + s)",
        parameters={"v": 1, "km": 0.5, "ki": 0.1},
        **size,
    )
    # Twice each: the two Michaelis constants, with no inhibitor and with most, and the top.
    best = np.repeat([0.5, 500.5, 1000], 2)
    assert np.sort(runs_of(design)[:, 0]) == pytest.approx(best, rel=0.2)


@pytest.mark.parametrize(("limit", "rank"), [({"max": 4}, 31), ({"min": 4, "max": 4}, 30)])
@pytest.mark.slow
def test_a_few_of_many_switches(limit, rank):
    switches = factors(30, (0, 1))
    region = [{"coefficients": dict.fromkeys(switches, 1), **limit}]
    design = nextarm.design(factors=switches, region=region, budget=36)
    runs = runs_of(design)
    assert runs.sum(axis=1).max() == 4
    assert design.rank == rank == np.linalg.matrix_rank(np.column_stack([np.ones(36), runs]))


def test_a_thin_mixture_is_evaluated_against_its_corners():
    ranges = {"flour": (550, 650), "water": (330, 430), "salt": (8, 14), "yeast": (1, 3)}
    dough = {
        "mixture": {"components": list(ranges), "total": 1000},
        "factors": {name: {"low": low, "high": high} for name, (low, high) in ranges.items()},
        "model": "quadratic",
    }
    design = nextarm.design(**dough, budget=15)
    scores = nextarm.evaluate(**dough, pulls=[{"settings": run.settings} for run in design.runs])
    assert scores.efficiency["D"] == pytest.approx(design.allocation.efficiency, abs=0.003)
    assert scores.efficiency["D"] < 0.99


def test_centre_points_can_be_run():
    eggs = {"eggs": {"low": 1, "high": 4, "step": 1}, "milk": [0, 2]}
    runs = runs_of(nextarm.design(factors=eggs, budget=6, center_points=2))
    assert set(runs[:, 0]) <= {1, 2, 3, 4} and (runs[:, 1] == 1).sum() == 2
    tens = {name: {"low": 0, "high": 100, "step": 10} for name in BLEND["components"]}
    design = nextarm.design(factors=tens, mixture=BLEND | {"total": 100}, budget=4, center_points=1)
    assert [30, 30, 40] in np.sort(runs_of(design)).tolist()
    # This region is a triangle, whose centre is the mean of its corners.
    cool = [SAFE[0] | {"max": 250}]
    runs = runs_of(nextarm.design(factors=OVEN, region=cool, budget=4, center_points=1))
    assert np.abs(coded(runs) - coded(np.array([170, 15]))).max(axis=1).min() < 0.1


def test_each_block_has_a_centre_point_of_each_category():
    design = nextarm.design(
        factors={"a": [0, 2], "c": ["x", "y"]}, blocks={"sizes": [6, 6]}, center_points=4
    )
    centres = [(run.block, run.settings["c"]) for run in design.runs if run.settings["a"] == 1]
    assert sorted(centres) == list(product([1, 2], "xy"))


@pytest.mark.parametrize("plots", [3, 4])
def test_a_note_says_when_no_plot_is_left_to_measure_noise(plots):
    design = nextarm.design(
        factors=factors(2), model="quadratic", blocks={"sizes": [4] * plots}, hard_to_change=["f0"]
    )
    assert any("add plots" in note for note in design.notes) == (plots == 3)


PLOTS = {"factors": factors(3), "model": "quadratic", "hard_to_change": ["f0", "f1"]}
DOSE = {"factors": {"x": {"low": 0, "high": 9}}, "parameters": {"a": 1}}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (
            PLOTS | {"blocks": {"sizes": [4] * 5}},
            r"5 plots are too few for the hard factors \(f0, f1\).* 6",
        ),
        (PLOTS | {"budget": 20}, "hard_to_change: it needs blocks"),
        (
            PLOTS | {"blocks": {"sizes": [4] * 6, "variance_ratio": None}},
            "would swallow the effects",
        ),
        (PLOTS | {"blocks": {"sizes": [4] * 6}, "budget": 20}, "add up to 24, not 20"),
        (
            PLOTS | {"blocks": {"sizes": [4] * 6}, "criterion": "E"},
            "E cannot be combined with blocks",
        ),
        (PLOTS | {"blocks": {"sizes": [4] * 6}, "max_pulls": 1}, "max_pulls: it leaves no room"),
        (
            PLOTS | {"blocks": {"sizes": [4] * 6}, "hard_to_change": ["oven"]},
            "'oven' is not one of",
        ),
        (
            {"factors": factors(3), "blocks": {"sizes": [2, 2], "variance_ratio": None}},
            "at least 5, with one for each",
        ),
        ({"factors": OVEN, "region": [SAFE[0] | {"max": 100}]}, "region: no "),
        (
            {
                "factors": factors(2),
                "region": [{"coefficients": {"f0": 1}, "min": 0.2, "max": 0.8}],
            },
            "region: no combination",
        ),
        (
            {"factors": {"a": ["x", "y"]}, "region": [{"coefficients": {"a": 1}, "max": 0}]},
            "is a category",
        ),
        ({"factors": OVEN, "exclude": [{"temp": 150}]}, "'temp' is continuous"),
        (
            {"factors": factors(2), "exclude": [{"f0": 0}], "budget": 9, "center_points": 1},
            "exclude rules out the middle",
        ),
        ({"factors": OVEN, "blocks": {"sizes": [3]}}, "a single block"),
        ({"factors": {"Oil": {"low": 0.2, "high": 0.7}}, "mixture": BLEND}, "spell them alike"),
        ({"factors": {"oil": {"low": 0, "high": 70}}, "mixture": BLEND}, "up to 70, but the total"),
        (
            {
                "mixture": BLEND,
                "existing": [{"settings": {"oil": 50, "wax": 30, "resin": 20}}],
                "budget": 3,
            },
            "add up to 100, but",
        ),
        (DOSE | {"mean": "a/(x - 3.33377)"}, "jumps at x 3.3337"),
        ({"factors": OVEN, "budget": 4, "center_points": 3}, "with the centre points"),
        (
            {
                "factors": {"oil": {"low": 0.7, "high": 1}, "wax": {"low": 0.4, "high": 1}},
                "mixture": BLEND,
            },
            "totals from 1.1",
        ),
        (
            {"mixture": BLEND, "blocks": {"sizes": [3] * 4}, "hard_to_change": ["oil"]},
            "all of its components",
        ),
        ({"arms": [[1.0]], "region": SAFE}, "region: it needs factors"),
        (DOSE | {"mean": "a*y"}, "'y' is neither"),
        (DOSE | {"mean": "a*log(x)"}, "no value at x 0"),
        (DOSE | {"mean": "a*x", "family": "binomial"}, "from 0 to 1, but it is not at x"),
        (DOSE | {"mean": "2 a x"}, "not a whole expression"),
        (DOSE | {"mean": "__import__(x)*a"}, "not one of the functions"),
        (DOSE | {"mean": "exp(x)(a)"}, "each product needs"),
        (DOSE | {"mean": "(" * 300 + "a*x" + ")" * 300}, "at most 400"),
        (DOSE | {"family": "poisson"}, "'a' is not one of the columns"),
        (DOSE, "does not depend on them"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_means_nothing_is_refused_in_the_users_terms(fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.design(**fields)
