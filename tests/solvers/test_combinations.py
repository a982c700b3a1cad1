"""Any options together give a design that obeys them all, or a refusal that names the conflict."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest

import nextarm
from nextarm import InvalidProblem
from tests.solvers.pools import gaussian, quadratic_grid

THREE, FLOURS = [-1, 0, 1], ["rye", "oat", "wheat"]
GRID = {"a": THREE, "b": THREE, "c": [-1, 1], "flour": FLOURS}
SETTINGS = [dict(zip(GRID, levels, strict=True)) for levels in itertools.product(*GRID.values())]
POOLS = {
    "levels": {"factors": GRID},
    "a range": {"factors": GRID | {"b": {"low": -1, "high": 1}}},
    "too many": {"factors": GRID | {f"x{n}": list(range(30)) for n in range(4)}},
    "candidates": {"candidates": SETTINGS},
}
RUNS, CENTRES = 16, 2
OPTIONS = {
    "blocks": {"sizes": [4] * 4},
    "hard_to_change": ["a"],
    "center_points": CENTRES,
    "max_pulls": 1,
    "constraints": [{"where": {"flour": "rye"}, "at_most": 3}, {"where": {"c": 1}, "min": 0.6}],
    "variances": {"0": 4.0},
    "exclude": [{"a": 1, "flour": "oat"}],
    "existing": [{"settings": {"a": -1, "b": -1, "c": -1, "flour": "wheat"}}],
    "ridge": 0.1,
    "prove": True,
}


def drawn(seed):
    random = np.random.default_rng(seed)
    pool = list(POOLS)[random.choice(4, p=[0.55, 0.1, 0.1, 0.25])]
    fields = {name: value for name, value in OPTIONS.items() if random.random() < 0.27}
    if "hard_to_change" in fields or random.random() < 0.25:
        fields["blocks"] = OPTIONS["blocks"]
    if "blocks" in fields and random.random() < 0.8:
        fields.pop("prove", None)  # it would hide the other conflicts
    if pool in ("a range", "too many"):
        fields.pop("existing", None)
    criterion = random.choice(list("DAIGE"), p=[0.4, 0.25, 0.25, 0.04, 0.06])
    return POOLS[pool] | fields | {"criterion": str(criterion), "budget": RUNS, "time_limit": 0.3}


def named_in(message, request):
    """Return the request's fields that a refusal names."""
    words = {"candidates": "list of arms or candidates", "factors": "factors"}
    return [name for name in request if re.search(rf"\b{words.get(name, name)}\b", message)]


def check_obeys(request, design):
    runs = [run.settings for run in design.runs]
    assert len(runs) == RUNS == design.allocation.total
    is_centre = [run["b"] == 0 and ("hard_to_change" in request or run["a"] == 0) for run in runs]
    assert sum(is_centre) >= request.get("center_points", 0)
    if "blocks" in request:
        assert sorted(Counter(run.block for run in design.runs).values()) == [4] * 4
    if "hard_to_change" in request:
        assert len({(run.block, run.settings["a"]) for run in design.runs}) == 4
    if "max_pulls" in request:
        made = [run["settings"] for run in request.get("existing", [])]
        assert len({tuple(run.values()) for run in runs + made}) == RUNS + len(made)
    if "constraints" in request:
        assert sum(run["flour"] == "rye" for run in runs) <= 3
        assert sum(run["c"] == 1 for run in runs) >= 0.6 * RUNS
    if "exclude" in request:
        assert not any((run["a"], run["flour"]) == (1, "oat") for run in runs)
    rows = [
        [1, run["a"], run["b"], run["c"], *(run["flour"] == f for f in FLOURS[:2])] for run in runs
    ]
    assert "ridge" in request or "existing" in request or np.linalg.matrix_rank(rows) == 6


@pytest.mark.parametrize("seeds", [range(first, first + 40) for first in (0, 40, 80)], ids=str)
@pytest.mark.slow
def test_options_are_obeyed_together_or_refused_by_name(seeds):
    solved = 0
    for request in map(drawn, seeds):
        try:
            design = nextarm.design(**request)
        except InvalidProblem as refusal:
            assert "cannot be combined" in str(refusal), request
            assert len(named_in(str(refusal), request)) >= 2, (request, refusal)
        else:
            check_obeys(request, design)
            solved += 1
    assert solved >= len(seeds) / 2


def best_in_blocks(rows, precisions, sizes, ratio, allows=lambda arms: True):
    """Return the highest log det XᵀV⁻¹X/N, by trying every design."""
    marks = np.repeat(np.eye(len(sizes)), sizes, axis=0)
    blocks = [itertools.combinations_with_replacement(range(len(rows)), size) for size in sizes]
    designs = np.array([sum(parts, ()) for parts in itertools.product(*blocks)])
    designs = designs[[allows(arms) for arms in designs]]
    covariances = np.eye(len(marks)) / precisions[designs][:, None] + ratio * marks @ marks.T
    information = rows[designs].swapaxes(1, 2) @ np.linalg.solve(covariances, rows[designs])
    return np.linalg.slogdet(information / len(marks))[1].max()


@pytest.mark.parametrize("seed", range(4))
def test_blocks_with_caps_variances_and_a_budget_of_cost_equal_enumeration(seed):
    random = np.random.default_rng(seed)
    rows, variances, costs = random.normal(size=(7, 3)), random.uniform(0.3, 3, 7), np.arange(7.0)
    design = nextarm.design(
        rows,
        variances=variances,
        max_pulls=2,
        constraints=[{"coefficients": costs, "at_most": 13}],
        blocks={"sizes": [2, 3], "variance_ratio": 2.0},
    )

    def allows(arms):
        return costs[arms].sum() <= 13 and np.bincount(arms).max() <= 2

    best = best_in_blocks(rows, 1 / variances, [2, 3], 2.0, allows)
    assert design.allocation.value == pytest.approx(best)


def test_a_blocks_effect_adds_to_the_log_odds():
    doses = np.linspace(-1, 1, 7)
    design = nextarm.design(
        factors={"dose": doses.tolist()},
        family="binomial",
        parameters={"dose": 3.0},
        blocks={"sizes": [2, 3], "variance_ratio": 1.5},
    )
    chances, rows = 1 / (1 + np.exp(-3 * doses)), np.column_stack([np.ones(7), doses])
    best = best_in_blocks(rows, chances * (1 - chances), [2, 3], 1.5)
    assert design.allocation.value == pytest.approx(best)


def test_centre_points_may_repeat_where_no_other_run_does():
    factors = {name: [-1, 1] for name in "abc"}
    design = nextarm.design(factors=factors, budget=11, center_points=3, max_pulls=1)
    counts = Counter(tuple(run.settings.values()) for run in design.runs)
    assert counts == {(0, 0, 0): 3, **dict.fromkeys(itertools.product([-1, 1], repeat=3), 1)}


BREAD = {"factors": {"temp": [150, 200], "flour": ["rye", "wheat"]}, "budget": 12}


def test_a_quota_in_runs_is_kept_and_one_that_is_meant_so_is_refused():
    design = nextarm.design(**BREAD, constraints=[{"where": {"flour": "rye"}, "at_most": 2}])
    assert sum(run.settings["flour"] == "rye" for run in design.runs) == 2
    with pytest.raises(InvalidProblem, match=r"constraints\[0\].max: .* use at_most"):
        nextarm.design(**BREAD, constraints=[{"where": {"flour": "rye"}, "max": 2}])


def test_a_total_cost_is_kept_and_a_limit_that_cannot_bind_is_pointed_out():
    arms, costs = [[1, -1], [1, 0], [1, 1]], [10, 40, 200]
    design = nextarm.design(arms, budget=11, constraints=[{"coefficients": costs, "at_most": 600}])
    assert design.allocation.total == 11 and not design.notes
    assert 400 < sum(costs[arm.index] * arm.pulls for arm in design.support) <= 600
    idle = nextarm.design(arms, budget=11, constraints=[{"coefficients": costs, "max": 600}])
    assert "constraints[0].max can never bind" in idle.notes[0] and "at_most" in idle.notes[0]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"budget": None}, "need a budget"),
        ({"rounding": "ceil"}, "rounding up cannot keep to at_most"),
        ({"constraints": [{"where": {"flour": "rye"}, "at_least": 13}]}, "between 0 and 12"),
    ],
)
def test_a_total_that_cannot_be_kept_is_refused(fields, cause):
    quota = {"constraints": [{"where": {"flour": "rye"}, "at_most": 2}]}
    with pytest.raises(InvalidProblem, match=cause):
        nextarm.design(**BREAD | quota | fields)


def test_wild_rows_that_take_the_runs_are_named():
    arms = np.column_stack([np.ones(500), gaussian(500, 3)])
    assert not nextarm.design(arms, budget=12).notes
    arms[17, 1], arms[230, 2] = 400, -900
    (note,) = nextarm.design(arms, budget=12, rounding="exact").notes
    assert "arm 17" in note and "arm 230" in note


def test_an_exact_design_is_called_optimal_only_once_that_is_proven():
    fields = {"budget": 14, "rounding": "exact"}
    found, proven = (nextarm.design(quadratic_grid(3), **fields, prove=p) for p in (False, True))
    assert (found.status, found.allocation.status) == ("optimal", "best_found")
    assert found.allocation.exact_efficiency == found.allocation.efficiency < 0.98
    assert "optimal" not in str(found) and "best_found" in str(found)
    assert (proven.allocation.status, proven.allocation.exact_efficiency) == ("optimal", 1)
    assert proven.allocation.value + 10 * np.log(14) == pytest.approx(18.6913, abs=1e-4)
    assert nextarm.design(quadratic_grid(3), budget=14).allocation.status is None


@pytest.mark.slow
def test_many_varieties_in_fixed_pairs_can_all_be_compared():
    varieties = {"variety": [f"v{n}" for n in range(160)]}
    design = nextarm.design(factors=varieties, blocks={"sizes": [2] * 160, "variance_ratio": None})
    pairs = np.array([int(run.settings["variety"][1:]) for run in design.runs]).reshape(-1, 2)
    assert np.linalg.matrix_rank(np.eye(160)[pairs[:, 0]] - np.eye(160)[pairs[:, 1]]) == 159


def test_a_quota_on_a_few_arms_of_a_large_pool_is_met_in_blocks():
    middle = dict.fromkeys("abc", 3)
    design = nextarm.design(
        factors={name: list(range(7)) for name in "abcd"},
        blocks={"sizes": [6, 6]},
        max_pulls=1,
        constraints=[{"where": middle, "at_least": 4}],
    )
    assert sum(middle.items() <= run.settings.items() for run in design.runs) == 4


def test_a_cap_that_does_not_bind_costs_nothing():
    fields = {"factors": {f"x{n}": [0, 1] for n in range(11)}, "blocks": {"sizes": [8, 8]}}
    assert nextarm.design(**fields, max_pulls=1).value == nextarm.design(**fields).value


def test_plots_move_in_a_slanting_region():
    design = nextarm.design(
        factors={name: {"low": 0, "high": 10} for name in "abc"},
        model="quadratic",
        region=[{"coefficients": {"a": 1, "b": 1, "c": 1}, "min": 10, "max": 18}],
        hard_to_change=["a"],
        blocks={"sizes": [4] * 4},
    )
    assert design.value > -19.3  # the best that is known is −19.22
