"""Each kind of fit, against statsmodels or a closed form."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.optimize import linprog

import nextarm
from solvers.numerics.arrays import distinct_rows
from tests.solvers.fit.made_up import EMAX, GAPS, emax, random_runs

GUESSES = {"mean": EMAX, "parameters": {"e0": 0, "emax": 0.5, "ed50": 25}}


def noise(count, sigma=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, count)


def cube(factors):
    return pd.DataFrame(itertools.product([-1, 1], repeat=len(factors)), columns=list(factors))


@pytest.mark.parametrize("gap", GAPS, ids=lambda gap: gap.__name__)
@pytest.mark.slow
def test_random_fits_agree(gap):
    assert max(map(gap, range(4))) < 1e-6


def test_lack_of_fit_compares_the_model_with_a_mean_for_each_setting():
    runs = pd.DataFrame({"x": [0, 0, 1, 1, 1, 2, 3, 3, 5]})
    runs["reward"] = runs.x**2 + noise(9)
    found = nextarm.estimate(runs, model="x")
    f, p, df = (
        smf.ols("reward ~ C(x)", runs).fit().compare_f_test(smf.ols("reward ~ x", runs).fit())
    )
    assert (found.lack_of_fit.f, found.lack_of_fit.p_value) == pytest.approx((f, p))
    assert (found.lack_of_fit.df, found.lack_of_fit.denominator_df) == (df, 4)
    assert "lack of fit" in " ".join(found.notes)


def test_a_slip_is_named_by_its_row():
    runs, signal, random = random_runs(0)
    runs["reward"] = signal + random.normal(0, 0.1, len(runs))
    runs.loc[2, "reward"], runs.loc[7, "reward"] = np.nan, runs.reward[7] + 2
    found = nextarm.estimate(runs.to_csv(index=False))
    fit = smf.ols("reward ~ x + z + c", runs).fit()
    (outlier,) = found.outliers
    assert (outlier.run, outlier.t) == ("row 9", pytest.approx(fit.outlier_test().student_resid[7]))
    assert found.residuals[2] is None and found.residuals[7] == pytest.approx(fit.resid[7])


def test_lenths_method_needs_no_degrees_of_freedom():
    runs = cube("abcd")
    runs["reward"] = 5 * runs.a + 4 * runs.a * runs.b + noise(16)
    found = nextarm.estimate(runs, model="a*b*c*d")
    sizes = np.abs(found.theta[1:])
    error = 1.5 * np.median(sizes[sizes < 2.5 * 1.5 * np.median(sizes)])
    assert (found.method, found.sigma) == ("lenth", None)
    assert [row.p_value for row in found.coefficients[1:]] == pytest.approx(
        2 * stats.t.sf(sizes / error, 5)
    )
    assert {term.term for term in found.terms if term.p_value < 0.01} == {"a", "a:b"}


def test_lenths_method_is_not_for_correlated_effects():
    runs = pd.DataFrame(np.tri(9, 8, -1)).add_prefix("x").assign(reward=noise(9))
    found = nextarm.estimate(runs, model="linear")
    assert {term.p_value for term in found.terms} == {None} and "no intervals" in found.reason


def test_an_exact_fit_finds_no_effect_in_its_rounding():
    runs = cube("abcd") * 0.1
    found = nextarm.estimate(runs.assign(reward=0.3 + 7 * runs.a))
    assert [term.p_value < 0.05 for term in found.terms] == [True, False, False, False]
    assert not found.outliers


def test_a_term_with_a_missing_level_is_tested_on_the_others():
    runs = pd.DataFrame({"c": list("aabbcc"), "reward": noise(6)})
    (term,) = nextarm.estimate(runs, factors={"c": list("abcd")}).terms
    assert (term.df, term.f) == (2, pytest.approx(smf.ols("reward ~ c", runs).fit().fvalue))


def test_a_table_alone_gets_the_model_that_it_plainly_needs():
    runs = pd.DataFrame(itertools.product([1, 2, 3], repeat=2), columns=["a", "b"])
    runs = pd.concat([runs] * 2, ignore_index=True)
    scatter = np.concatenate([noise(9, 0.1), -noise(9, 0.1)])  # which leaves each mean exact
    shapes = {"linear": runs.a, "interactions": runs.a * runs.b, "quadratic": runs.a**2}
    for model, means in shapes.items():
        found = nextarm.estimate(runs.assign(Yield=10 + means + scatter), response="yield")
        assert found.model == model and f"The model is {model} in a, b" in found.notes[0]
        assert found.read_as == {"a": "number", "b": "number", "Yield": "response"}


@pytest.mark.parametrize(("total", "digits"), [(1, 2), (1, 9), (100, 1)])
def test_amounts_with_one_sum_are_a_mixture(total, digits):
    blends = [b for b in itertools.product(range(7), repeat=3) if sum(b) == 6]
    runs = (pd.DataFrame(blends, columns=list("abc")) * total / 6).round(digits)
    runs["temp"] = np.resize([60, 80], len(runs))
    runs["reward"] = (runs.a + 2 * runs.b + 4 * runs.c) / total + noise(len(runs), 0.01)
    found = nextarm.estimate(runs)
    assert np.array(found.theta[:3]) * total == pytest.approx([1, 2, 4], abs=0.03)
    assert [found.best.settings[name] for name in "abc"] == [0, 0, total]


def test_curvature_is_found_beside_categories_that_do_nothing():
    runs = pd.DataFrame(itertools.product([1, 2, 3], [1, 2, 3], "uv"), columns=["a", "b b", "by"])
    runs["lot"] = np.random.default_rng(0).permutation(list("xyz") * 6)
    found = nextarm.estimate(runs.assign(reward=noise(18, 0.1) - (runs.a - 2.2) ** 2))
    assert found.model == "quadratic(a, `b b`) + by + lot"
    assert found.best.settings["a"] == pytest.approx(2.2, abs=0.1)


def test_a_factor_that_matters_is_not_dropped_in_silence():
    runs = cube("abcd")
    runs["reward"] = runs.a + runs.b + noise(16, 0.1)
    notes = nextarm.estimate(runs, factors=dict.fromkeys("abcd", (-1, 1)), model="a").notes
    assert "leaves out b, though" in notes[-2] and "leaves out c, d, so" in notes[-1]


def test_notes_point_to_categories_and_to_a_family():
    people = pd.DataFrame({"operator": [1, 2, 3] * 3, "reward": [5, 9, 4] * 3 + noise(9, 0.1)})
    assert "labels, say so (`categories`)" in " ".join(
        nextarm.estimate(people, model="linear").notes
    )
    doses = pd.DataFrame({"dose": range(8), "reward": [0, 0, 1, 0, 1, 0, 1, 1]})
    words = doses.assign(reward=doses.reward.map({0: "No", 1: "yes"}))
    assert nextarm.estimate(words).theta == nextarm.estimate(doses).theta
    assert "(`family=binomial`)" in " ".join(nextarm.estimate(doses).notes)
    best = nextarm.estimate(doses, family="binomial").best
    assert 0 < best.lower < best.mean < best.upper < 1


@pytest.mark.slow
def test_a_fit_is_refused_exactly_where_the_results_separate():
    refused = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        runs = pd.DataFrame(random.integers(0, 4, (12, 2)), columns=["a", "b"])
        runs["reward"] = (runs.a + random.logistic(size=12) > 1.5) * 1
        signed = sm.add_constant(runs[["a", "b"]]).to_numpy() * (2 * runs[["reward"]].values - 1)
        separates = linprog(-signed.sum(axis=0), -signed, np.zeros(12), bounds=(-1, 1)).fun < -1e-9
        refused.append(separates)
        curve = {"mean": "logistic(c + d*a + e*b)", "parameters": {"c": 0, "d": 0, "e": 0}}
        for model in ({"model": "linear"}, curve):
            if separates:
                with pytest.raises(nextarm.CannotFit, match="separate"):
                    nextarm.estimate(runs, family="binomial", **model)
            else:
                assert max(map(abs, nextarm.estimate(runs, family="binomial", **model).theta)) < 30
    assert 5 < sum(refused) < 35


def test_a_group_with_no_counts_separates():
    runs = pd.DataFrame({"c": list("aabb"), "reward": [0, 0, 3, 5]})
    with pytest.raises(nextarm.CannotFit, match="separate"):
        nextarm.estimate(runs, family="poisson")


@pytest.mark.parametrize("power", [1, 2])
def test_a_curve_with_no_plateau_does_not_converge(power):
    doses = np.repeat([0.0, 10, 20, 40], 2)
    runs = pd.DataFrame({"dose": doses, "reward": (doses / 40) ** power + [0.01, -0.01] * 4})
    with pytest.raises(nextarm.CannotFit, match="does not converge"):
        nextarm.estimate(runs, **GUESSES)


def test_a_curve_is_found_without_noise_and_across_blocks():
    runs = pd.DataFrame({"dose": [0, 5, 20, 150] * 3, "block": np.repeat([1, 2, 3], 4)})
    runs["reward"] = emax(runs.dose, 3e-6, 8e-6, 7) + 1e-6 * (runs.block - 2)
    found = nextarm.estimate(runs, **GUESSES, goal=7e-6)
    assert found.theta == pytest.approx([3e-6, 8e-6, 7], rel=1e-6)
    assert found.best.settings["dose"] == pytest.approx(7, rel=1e-4)


def test_counts_that_scatter_widely_get_errors_to_match():
    runs, signal, random = random_runs(1)
    runs["reward"] = random.poisson(20 * np.exp(signal) * random.gamma(3, 1 / 3, len(runs)))
    found = nextarm.estimate(runs, model="x + z", family="poisson")
    fit = smf.glm("reward ~ x + z", runs, family=sm.families.Poisson()).fit(scale="X2", use_t=True)
    assert [row.p_value for row in found.coefficients[1:]] == pytest.approx(list(fit.pvalues[1:]))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"family": "binomial"}, "row 3: reward is 2, but must be 0 or 1, unless you give trials"),
        ({"family": "binomial", "trials": "n"}, "row 4: reward is 7, but must be the successes"),
        ({"family": "poisson", "response": "x"}, "row 2: x is 0.5, but must be a whole number"),
        ({"family": "binomial", "trials": "x"}, "trials are a whole number"),
        ({"trials": "n"}, "trials: it needs the family binomial"),
        ({"family": "poisson", "sigma": 1}, "sigma: the noise of poisson counts"),
        ({"goal": "best"}, "a goal is max, min or a target number"),
        ({"goal": {"cost": "min"}}, "goal: 'cost' is not one of the responses"),
        ({"response": ["x", "X"]}, "named twice"),
        ({"block": "day"}, "block: 'day' is not one of the columns"),
        ({"block": "reward"}, "is a column of results"),
        ({"block": "x", "factors": {"x": [0, 3], "n": [3, 5]}}, "block: 'x' is a factor too"),
        ({"response": "x", "factors": {"x": [0, 3], "n": [3, 5]}}, "response: 'x' is a factor too"),
        ({"model": "quadratic(n)"}, "needs at least 3 levels, and n has 2"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.estimate("x,n,reward\n0.5,3,1\n1,5,2\n2,5,7\n3,3,0\n", **fields)


def test_odd_results_get_an_answer_or_a_refusal():
    flat = pd.DataFrame({"a": [0, 0.3, 1], "b": [1, 0.7, 0], "reward": 0})
    assert nextarm.estimate(flat, mean="p*a", parameters={"p": 1}).theta == pytest.approx([0])
    beyond = [{"coefficients": {"a": 1}, "max": -5}]
    assert nextarm.estimate(flat, model="a", region=beyond).best is None
    with pytest.raises(nextarm.InvalidProblem, match="needs its components"):
        nextarm.design(mixture={"components": ["a", "b"]}, model="1")


def test_rows_are_grouped_as_numpy_groups_them():
    rows = np.random.default_rng(0).choice([-1.0, -0.0, 0.0, 1.0], (20_000, 9))
    firsts, groups = distinct_rows(rows)
    assert sorted(np.unique(rows + 0.0, axis=0, return_index=True)[1]) == firsts.tolist()
    assert (rows[firsts][groups] == rows).all()
