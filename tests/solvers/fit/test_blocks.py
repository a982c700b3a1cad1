"""Random blocks and split plots."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import nextarm
from tests.solvers.fit.made_up import p_values, planned, reml_gap, split_plot


def measured(runs, ratio, seed=0):
    random = np.random.default_rng(seed)
    plots = ratio**0.5 * random.normal(size=runs.block.max() + 1)[runs.block]
    return runs.assign(reward=runs.h1 + plots + random.normal(size=len(runs)))


def test_reml_agrees_with_statsmodels():
    assert max(map(reml_gap, range(3))) < 1e-3


def test_a_balanced_split_plot_gets_the_exact_tests_whatever_the_plots_variance():
    block_sigmas = []
    for seed in range(12):
        runs = measured(split_plot(), [0, 1, 1e4][seed % 3], seed)
        found = nextarm.estimate(runs, model="interactions")
        terms = {term.term: (term.denominator_df, term.p_value) for term in found.terms}
        between = smf.ols("reward ~ h1 * h2", runs.groupby("block").mean()).fit()
        within = smf.ols("reward ~ C(block) + e1 * e2 + (h1 + h2):(e1 + e2)", runs).fit()
        assert terms["h1"] == pytest.approx((4, between.pvalues["h1"]), rel=1e-4)
        assert terms["e1"] == pytest.approx((17, within.pvalues["e1"]), rel=1e-4)
        block_sigmas.append(found.block_sigma)
    assert min(block_sigmas) == 0 < max(block_sigmas)


@pytest.mark.slow
def test_an_uneven_split_plot_rarely_names_a_false_effect():
    plan, runs, _ = planned("uneven split plot")
    called = [(p_values(runs, 0, 1, seed, **plan)["h1"] or 1) < 0.05 for seed in range(300)]
    assert 0.02 < np.mean(called) < 0.085


def test_hard_factors_that_use_up_the_plots_get_no_test_but_the_others_do():
    runs = measured(split_plot(4), 1)
    found = nextarm.estimate(runs, model="h1 * h2 + e1")
    within = smf.ols("reward ~ C(block) + e1", runs).fit()
    assert {term.term: term.p_value for term in found.terms} == {
        **dict.fromkeys(["h1", "h2", "h1:h2"]),
        "e1": pytest.approx(within.pvalues["e1"]),
    }
    assert (found.block_sigma, found.best.lower) == (None, None) and "add blocks" in found.reason


def test_a_known_sigma_leaves_only_the_plots_noise_to_estimate():
    found = nextarm.estimate(measured(split_plot(), 4), model="interactions", sigma=1)
    degrees = {term.term: term.denominator_df for term in found.terms}
    assert degrees["h1"] == pytest.approx(4) and (degrees["e1"] or np.inf) > 1e6


def test_two_blocks_are_fixed_unless_they_are_named():
    runs = measured(split_plot(2), 4)[["block", "e1", "e2", "reward"]]
    assert nextarm.estimate(runs).method == "least_squares"
    assert nextarm.estimate(runs.rename(columns={"block": "day"}), block="day").method == "reml"
    assert nextarm.estimate(runs.rename(columns={"block": "Batch"})).read_as["Batch"] == "block"


@pytest.mark.parametrize("heading", ["Whole Plots", "Blocks", "WP", "Date", "Day", "batch"])
def test_plots_are_found_under_the_headings_that_people_use(heading):
    runs = measured(split_plot(), 4)
    found = nextarm.estimate(runs.rename(columns={"block": heading}).assign(CenterPt=[0, 1] * 16))
    assert found.terms == nextarm.estimate(runs).terms and found.read_as[heading] == "block"


def test_a_slip_in_a_plot_is_named_and_a_high_plot_is_not():
    runs = measured(split_plot(), 400)
    assert not nextarm.estimate(runs, model="linear").outliers
    runs.loc[5, "reward"] += 9
    assert [each.run for each in nextarm.estimate(runs, model="linear").outliers] == [
        "run_sheet[5]"
    ]
