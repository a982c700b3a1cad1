"""What the default analysis chooses, and what it finds in the runs' own pattern."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import tukey_hsd

import nextarm
from tests.solvers.fit import hard_cases
from tests.solvers.fit.hard_cases import crossed, cube, drifting, field_trial, is_called

COMPOSITE = pd.DataFrame(
    {
        "a": [-1, 1, -1, 1, -1.414, 1.414, 0, 0, 0, 0, 0],
        "b": [-1, -1, 1, 1, 0, 0, -1.414, 1.414, 0, 0, 0],
        "reward": [70, 76, 76, 92, 69, 85, 70, 85, 78, 77, 79],
    }
)


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def terms(found):
    return {row.term: row for row in found.terms}


def test_an_unreplicated_factorial_gets_its_interactions():
    results = [45, 71, 48, 65, 68, 60, 80, 65, 43, 100, 45, 104, 75, 86, 70, 96]
    found = nextarm.estimate(cube("ABCD").assign(reward=results))
    assert {row.term for row in found.terms if row.p_value < 0.05} == {"A", "C", "D", "A:C", "A:D"}
    assert found.best.settings["C"] == -1


def test_little_is_lost_at_the_best_settings_of_a_dome():
    assert np.mean([hard_cases.loss_on_a_grid("dome", seed) for seed in range(25)]) < 0.2


def test_a_model_that_is_given_is_fitted_as_given():
    runs = cube("ab", 3)
    runs["reward"] = np.exp(2 + runs.a + runs.b + runs.a * runs.b + 0.3 * noise(12))
    found = nextarm.estimate(runs, model="linear")
    assert found.theta == pytest.approx(smf.ols("reward ~ a + b", runs).fit().params)
    assert (found.transform, nextarm.estimate(runs).transform) == ("none", "log")


def test_the_best_settings_are_no_farther_out_than_the_runs():
    found = nextarm.estimate(COMPOSITE, model="quadratic")
    assert found.best.settings == pytest.approx({"a": 1, "b": 1}, abs=0.05)
    box = dict.fromkeys("ab", {"low": -1.414, "high": 1.414})  # noqa: RUF024
    stated = nextarm.estimate(COMPOSITE, model="quadratic", factors=box)
    assert stated.best.settings == {"a": 1.414, "b": 1.414}


@pytest.mark.parametrize("kind", ["lognormal", "Poisson"])
@pytest.mark.slow
def test_the_best_settings_interval_holds_for_skewed_results(kind):
    assert np.mean([hard_cases.interval_misses(kind, seed) for seed in range(45)]) < 0.07


def test_a_percentage_is_not_predicted_above_100():
    runs = cube("abc", 2).assign(**{"purity %": lambda r: 88 + 6 * r.a + 6 * r.b + noise(16)})
    runs["purity %"] = runs["purity %"].clip(upper=99.5) - noise(16, 1) ** 2 / 10
    runs = runs[(runs.a < 1) | (runs.b < 1)].assign(c=lambda r: r.c * 1.0)
    runs.loc[runs.a + runs.b == 0, "purity %"] += 9
    found = nextarm.estimate(runs, response="purity %", factors=dict.fromkeys("abc", (-1, 1)))
    assert found.transform == "logit" and max(row.upper for row in found.predictions) <= 100


def test_a_transform_predicts_the_mean_in_the_responses_own_units():
    runs = crossed(x=[1, 2, 4, 8, 16], repeat=range(4))[["x"]]
    runs["y"] = runs.x**1.5 * np.exp(0.5 * noise(20))
    found = nextarm.estimate(runs, model="log(y) ~ log(x)")
    fit = smf.ols("np.log(y) ~ np.log(x)", runs).fit()
    assert found.best.mean == pytest.approx(np.exp(fit.fittedvalues.max() + fit.scale / 2))
    assert terms(found)["log(x)"].f == pytest.approx(fit.fvalue)
    with pytest.raises(nextarm.InvalidProblem, match="y is 0, but the transform log needs"):
        nextarm.estimate(runs.assign(y=runs.y * (runs.index > 0)), response="y", transform="log")


def test_a_drift_is_not_taken_for_a_factor_that_the_runs_are_sorted_by():
    found = [nextarm.estimate(drifting(seed), model="linear") for seed in range(60)]
    assert np.mean([is_called(each, "c") for each in found]) < 0.12
    runs = drifting(0)
    assert terms(found[0])["c"].p_value == pytest.approx(
        smf.ols("reward ~ a + b + c + run", runs).fit().pvalues["c"]
    )


def test_the_standard_order_is_not_fitted_as_a_drift():
    runs = cube("abcd").assign(run=range(1, 17), reward=lambda r: 3 * r.d + noise(16))
    found = nextarm.estimate(runs, model="linear")
    assert is_called(found, "d") and "run" not in terms(found)
    assert "a drift over time would look like an effect" in " ".join(found.notes)


def test_plots_within_blocks_get_the_classical_tests_whether_stated_or_not():
    runs = field_trial(seed=3, plot_sigma=2)
    plots = runs.groupby(["block", "variety"]).reward.mean().reset_index()
    classical = sm.stats.anova_lm(smf.ols("reward ~ block + variety", plots).fit())
    for fields in (
        {},
        {"block": "block/variety"},
        {"model": "dose + variety + (1 | block/variety)"},
    ):
        variety = terms(nextarm.estimate(runs, **fields))["variety"]
        assert (variety.denominator_df, variety.f) == pytest.approx((10, classical.F["variety"]))
    assert "add block:variety to the blocks" in nextarm.estimate(runs, block="block").notes[1]


def test_a_split_split_plot_gets_the_classical_tests():
    runs = crossed(rep=list("pqr"), water=list("abc"), seed=list("xy"), cut=list("uv"))
    runs["reward"] = np.repeat(3 * noise(9), 4) + np.repeat(2 * noise(18, 1), 2) + noise(36, 2)
    found = terms(nextarm.estimate(runs, model="water * seed * cut", block="rep/water/seed"))
    errors = "rep + rep:water + rep:water:seed"
    squares = sm.stats.anova_lm(smf.ols(f"reward ~ water * seed * cut + {errors}", runs).fit())
    plots = runs.groupby(["rep", "water"]).reward.mean().reset_index()
    whole = sm.stats.anova_lm(smf.ols("reward ~ rep + water", plots).fit())
    assert found["water"].f == pytest.approx(whole.F["water"])
    assert found["cut"].f == pytest.approx(squares.F["cut"])
    assert [round(found[name].denominator_df) for name in ("water", "seed", "cut")] == [4, 6, 12]


@pytest.mark.parametrize(("outer", "inner"), [("rep", "block"), ("block", "plot")])
def test_plots_whose_names_recur_in_each_replicate_are_kept_apart(outer, inner):
    runs = field_trial(seed=3, plot_sigma=2).rename(columns={"block": outer})
    random = np.random.default_rng(0)
    runs[inner] = np.repeat([random.permutation(list("KLM")) for _ in range(6)], 4)
    assert terms(nextarm.estimate(runs))["variety"].denominator_df == pytest.approx(10)


def test_plots_are_found_in_an_order_that_holds_a_factor():
    random = np.random.default_rng(0)
    runs = pd.concat(
        cube("ab").sample(4, random_state=random).assign(oven=oven)
        for oven in (150, 200, 200, 150, 200, 150, 150, 200)
    )
    runs["reward"] = np.repeat(3 * noise(8), 4) + noise(32, 1)
    assert terms(nextarm.estimate(runs, model="linear"))["oven"].denominator_df == pytest.approx(6)


@pytest.mark.parametrize("layout", ["nested", "crossed"])
def test_two_random_terms_agree_with_statsmodels(layout):
    assert all(hard_cases.random_terms_gap(layout, seed) < 1e-3 for seed in range(2))


def test_a_gauge_study_gets_its_variance_components():
    runs = crossed(operator=list("pqr"), part=list("abcdef"), repeat=range(2))[["operator", "part"]]
    runs["y"] = (
        np.repeat(3 * noise(3), 12) + np.tile(np.repeat(5 * noise(6, 1), 2), 3) + noise(36, 2)
    )
    squares = sm.stats.anova_lm(smf.ols("y ~ operator + part", runs).fit()).mean_sq
    found = nextarm.estimate(runs, response="y", block=["operator", "part"])
    expected = np.sqrt((squares[["operator", "part"]] - squares["Residual"]) / [12, 6])
    assert found.variance_components == pytest.approx(expected.to_dict(), rel=1e-5)


def test_counts_that_scatter_a_little_too_much_get_wider_errors():
    runs = cube("ab", 4)
    runs["reward"] = np.round(40 + 4 * runs.a + 9.5 * noise(16, 3) / noise(16, 3).std())
    plain = smf.glm("reward ~ a + b", runs, family=sm.families.Poisson())
    assert 23 < plain.fit().pearson_chi2 < 40  # on 13 degrees, so p is from 0.0001 to 0.05
    found = nextarm.estimate(runs, family="poisson", model="linear")
    errors = [row.standard_error for row in found.coefficients]
    assert errors == pytest.approx(plain.fit(scale="X2").bse, rel=1e-5)
    assert "scatter" in " ".join(found.notes)


def test_lack_of_fit_advises_only_what_is_not_fitted_yet():
    runs = crossed(a=[-2, -1, 0, 1, 2], b=[-1, 0, 1], repeat=range(2))[["a", "b"]]
    runs["reward"] = runs.a**3 + 0.1 * noise(30)
    for model, advice in [
        ("linear", "pairs and squares"),
        ("a * b", "try squares"),
        ("quadratic", "try a transform"),
    ]:
        assert advice in " ".join(nextarm.estimate(runs, model=model).notes)


def test_an_end_of_a_range_is_said_of_its_own_response():
    runs = crossed(a=[-1, -0.5, 0, 0.5, 1], repeat=range(2))[["a"]]
    runs = runs.assign(gloss=runs.a + 0.01 * noise(10), cost=runs.a + 0.01 * noise(10, 1))
    found = nextarm.estimate(runs, response=["gloss", "cost"], goal={"cost": "min"})
    assert abs(found.best.settings["a"]) < 0.2
    assert all(note.startswith("For ") for note in found.notes if "at an end" in note)


def test_sums_of_squares_shares_explained_and_pairs_agree_with_the_textbook():
    runs = pd.DataFrame({"c": list("aaabbbbccccc"), "reward": noise(12) + np.arange(12) / 3})
    found, fit = nextarm.estimate(runs, model="c"), smf.ols("reward ~ c", runs).fit()
    press = np.sum(fit.get_influence().resid_press ** 2)
    assert found.terms[0].sum_of_squares == pytest.approx(fit.ess)
    assert found.adjusted_r_squared == pytest.approx(fit.rsquared_adj)
    assert found.predicted_r_squared == pytest.approx(1 - press / fit.centered_tss)
    tukey, above = tukey_hsd(*(own for _, own in runs.groupby("c").reward)), np.triu_indices(3, 1)
    ours = np.array([(pair.lower, pair.p_value) for pair in found.pairs["c"]])
    assert ours[:, 0] == pytest.approx(tukey.confidence_interval().low[above], rel=1e-4)
    assert ours[:, 1] == pytest.approx(tukey.pvalue[above], rel=1e-3)


def test_a_ridge_fits_more_terms_than_runs():
    runs = cube("abc").iloc[[0, 3, 5, 6, 7]].assign(reward=noise(5))
    found = nextarm.estimate(runs, model="interactions", ridge=2)
    rows = smf.ols("reward ~ (a + b + c)**2", runs).exog
    expected = np.linalg.solve(rows.T @ rows + np.diag([0] + [2] * 6), rows.T @ runs.reward)
    assert found.theta == pytest.approx(expected)


def test_tanks_that_are_numbered_within_each_diet_are_no_crossed_blocks():
    runs = crossed(diet=["old", "new"], tank=[1, 2, 3], fish=range(8))[["diet", "tank"]]
    runs["reward"] = np.repeat(5 * noise(6, 3), 8) + noise(48)
    assert "add tank:diet to the blocks" in " ".join(nextarm.estimate(runs, block="tank").notes)
    (diet,) = nextarm.estimate(runs, block="diet:tank").terms
    assert diet.denominator_df == pytest.approx(4)


def test_a_latin_square_is_asked_about_under_any_headings():
    runs = crossed(row=[1, 2, 3, 4], col=[1, 2, 3, 4])
    runs = runs.assign(trt=np.array(list("abcd"))[(runs.row + runs.col) % 4], reward=noise(16))
    with pytest.raises(nextarm.UnclearRoles, match="row"):
        nextarm.estimate(runs)


def test_a_centre_that_beats_every_corner_is_pointed_out():
    runs = pd.concat([cube("ab", 2), pd.DataFrame({"a": [0] * 4, "b": [0] * 4})])
    runs["reward"] = 50 - 5 * runs.a**2 + 0.3 * noise(12)
    notes = " ".join(nextarm.estimate(runs).notes)
    assert f"a 0, b 0 averaged {runs.reward[-4:].mean():.4g}" in notes
