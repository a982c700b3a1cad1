"""Made-up experiments, and what statsmodels makes of them. The benchmarks use these too."""

import itertools
import warnings
from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.optimize import curve_fit
from scipy.special import expit

import nextarm

RANGES = {name: {"low": -1, "high": 1, "levels": 3} for name in "xz"}
PLAN = {"factors": RANGES | {"c": list("abc")}, "model": "x * c + z + I(x^2)"}
FORMULA = "y ~ x * C(c, Sum) + z + I(x**2)"
NAMES = {"Intercept": "intercept", "I(x ** 2)": "x^2", "C(c, Sum)": "c", "x:C(c, Sum)": "x:c"}
EMAX = "e0 + emax*dose/(ed50 + dose)"


def our_name(name):
    return NAMES.get(name) or name.replace("C(c, Sum)[S.", "c[")


def random_runs(seed):
    random = np.random.default_rng(seed)
    count = 3 * random.integers(15, 40)
    runs = pd.DataFrame(random.uniform(-1, 1, (count, 2)), columns=["x", "z"])
    runs["c"] = random.permutation(list("abc") * (count // 3))
    signal = random.normal(0, 0.4, 3) @ [runs.x, runs.z, runs.c == "a"]
    return runs, signal, random


def gap(ours, theirs):
    """Return the largest difference between two sets of figures, relative to the figure or to 1."""
    ours, theirs = np.array(ours, float), np.array(theirs, float)
    return float(np.max(np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1)))


def coefficient_gap(found, fit):
    rows = {row.name: row for row in found.coefficients}
    ours = [rows[our_name(name)] for name in fit.params.index]
    figures = [(row.estimate, row.standard_error, row.p_value) for row in ours]
    return gap(figures, np.column_stack([fit.params, fit.bse, fit.pvalues]))


def linear_gap(seed):
    runs, signal, random = random_runs(seed)
    runs["noise_variance"] = random.uniform(0.5, 2, len(runs)) if seed % 2 else 1.0
    runs["y"] = signal + random.normal(size=len(runs))
    found = nextarm.estimate(runs, response="y", **PLAN)
    fit = smf.wls(FORMULA, runs, weights=1 / runs.noise_variance).fit()
    table = sm.stats.anova_lm(fit, typ=3).rename(index=our_name)
    tests = [(term.df, term.f, term.p_value) for term in found.terms]
    return max(
        coefficient_gap(found, fit),
        gap(tests, table.loc[[term.term for term in found.terms], ["df", "F", "PR(>F)"]]),
        gap([found.r_squared, found.sigma], [fit.rsquared, fit.scale**0.5]),
        gap(found.residuals, fit.resid),
    )


def mixture_gap(seed):
    random = np.random.default_rng(seed)
    runs = pd.DataFrame(random.dirichlet([1] * 3, 30), columns=list("abc"))
    runs["y"] = 5 + 2 * runs.a + 6 * runs.b * runs.c + random.normal(0, 0.3, 30)
    mixture = {"components": list("abc")}
    found = nextarm.estimate(runs, response="y", model="quadratic", mixture=mixture)
    fit = smf.ols("y ~ (a + b + c)**2 - 1", runs).fit()
    return max(
        coefficient_gap(found, fit),
        gap([found.r_squared, found.terms[0].f], [fit.rsquared, fit.f_test("a = c, b = c").fvalue]),
    )


def glm_fit(model, found):
    """Fit a GLM by statsmodels, as a quasi-likelihood if our fit found the counts overdispersed."""
    fit = model.fit(tol=1e-13)
    if not any("times as widely" in note for note in found.notes):
        return fit
    return model.fit(tol=1e-13, scale=float(fit.pearson_chi2 / fit.df_resid), use_t=True)


def binomial_gap(seed):
    runs, signal, random = random_runs(seed)
    runs["n"] = random.integers(2, 30, len(runs)) if seed % 2 else 1
    runs["wins"] = random.binomial(runs.n, expit(signal))
    found = nextarm.estimate(runs, response="wins", trials="n", family="binomial", **PLAN)
    shares = runs.assign(y=runs.wins / runs.n)
    model = smf.glm(FORMULA, shares, family=sm.families.Binomial(), var_weights=runs.n)
    fit = glm_fit(model, found)
    return max(coefficient_gap(found, fit), gap(found.fitted, fit.fittedvalues))


def poisson_gap(seed):
    runs, signal, random = random_runs(seed)
    runs["y"] = random.poisson(np.exp(1 + seed % 3 + signal))
    found = nextarm.estimate(runs, response="y", family="poisson", **PLAN)
    fit = glm_fit(smf.glm(FORMULA, runs, family=sm.families.Poisson()), found)
    return max(
        coefficient_gap(found, fit), gap(found.r_squared, 1 - fit.deviance / fit.null_deviance)
    )


def probit_gap(seed):
    runs, signal, random = random_runs(seed)
    runs["y"] = random.binomial(1, expit(2 * signal))
    curve = {"mean": "probit(a + b*x + g*z)", "parameters": {"a": 0, "b": 1, "g": 0}}
    found = nextarm.estimate(runs, response="y", family="binomial", **curve)
    family = sm.families.Binomial(sm.families.links.Probit())
    fit = smf.glm("y ~ x + z", runs, family=family).fit(tol=1e-14)
    ours = [(row.estimate, row.standard_error) for row in found.coefficients]
    return gap(ours, np.column_stack([fit.params, fit.bse]))


def emax(dose, e0, emax, ed50):
    return e0 + emax * dose / (ed50 + dose)


def curve_gap(seed):
    """Return how far our nonlinear fit is from MINPACK's, as statsmodels has no such fit."""
    doses = np.repeat([0.0, 5, 15, 40, 150], 6)
    y = emax(doses, 0.2, 0.7, 18) + np.random.default_rng(seed).normal(0, 0.04, len(doses))
    guesses = {"e0": 0, "emax": 0.5, "ed50": 25}
    found = nextarm.estimate(
        pd.DataFrame({"dose": doses, "reward": y}), mean=EMAX, parameters=guesses
    )
    theta, covariance = curve_fit(emax, doses, y, list(guesses.values()), ftol=1e-15, xtol=1e-15)
    ours = [(row.estimate, row.standard_error) for row in found.coefficients]
    return gap(ours, np.column_stack([theta, np.sqrt(covariance.diagonal())]))


def reml_gap(seed):
    runs, signal, random = random_runs(seed)
    runs["day"] = random.integers(0, 12, len(runs))
    runs["z"] = random.uniform(-1, 1, 12)[runs.day] if seed % 2 else runs.z
    runs["y"] = signal + random.normal(size=12)[runs.day] + random.normal(size=len(runs))
    found = nextarm.estimate(runs, response="y", block="day", **PLAN)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = smf.mixedlm(FORMULA, runs, groups="day")
        fit = model.fit(method="powell", xtol=1e-10, ftol=1e-14)
    ours = {row.name: row.estimate for row in found.coefficients}
    return max(
        gap([ours[our_name(name)] for name in fit.fe_params.index], fit.fe_params),
        gap([found.sigma, found.block_sigma], np.sqrt([fit.scale, fit.cov_re.iloc[0, 0]])),
    )


GAPS = (linear_gap, mixture_gap, binomial_gap, poisson_gap, probit_gap, curve_gap)


def split_plot(plots=8):
    """Return a split plot with two hard factors and two easy ones, in plots of four runs."""
    corners = list(itertools.product([-1, 1], repeat=2))
    rows = [(plot, *corners[plot % 4], *easy) for plot in range(plots) for easy in corners]
    return pd.DataFrame(rows, columns=["block", "h1", "h2", "e1", "e2"])


@cache
def planned(problem):
    """Design one of `PROBLEMS`, and return its fields, its runs and each term's power."""
    plan, more = PROBLEMS[problem]
    design = nextarm.design(**plan, **more)
    return plan, design.to_pandas(), {term.term: term.power for term in design.power}


def p_values(runs, means, ratio, seed, **plan):
    """Simulate results about `means`, with blocks of variance `ratio`, and return each term's p."""
    random = np.random.default_rng(seed)
    noise = random.normal(size=len(runs))
    if "block" in runs:
        noise += ratio**0.5 * random.normal(size=runs.block.max() + 1)[runs.block]
    factors = {
        name: sorted(set(runs[name])) for name in runs if name not in ("run", "block", "reward")
    }
    found = nextarm.estimate(runs.assign(reward=means + noise), **{"factors": factors} | plan)
    return {term.term: term.p_value for term in found.terms}


TWO = [-1, 1]
PROBLEMS = {
    "factorial": (
        {"factors": {"a": TWO, "b": TWO, "c": list("xyz")}},
        {"budget": 12, "effect": 2},
    ),
    "quadratic": (
        {"factors": {name: [-1, 0, 1] for name in "ab"}, "model": "quadratic"},
        {"budget": 14, "effect": 2},
    ),
    "split plot": (
        {"factors": dict.fromkeys(["h1", "h2", "e1", "e2"], TWO), "model": "interactions"},
        {"blocks": {"sizes": [4] * 8}, "hard_to_change": ["h1", "h2"], "effect": 2},
    ),
    "uneven split plot": (
        {"factors": {name: [-1, 0, 1] for name in ("h1", "e1", "e2")}, "model": "quadratic"},
        {"blocks": {"sizes": [2, 3, 3, 4, 4, 4, 5, 5]}, "hard_to_change": ["h1"], "effect": 2},
    ),
    "blocks": (
        {"factors": {name: [-1, 0, 1] for name in "abc"}, "model": "quadratic"},
        {"blocks": {"sizes": [4] * 6}, "effect": 2},
    ),
}
