"""Experiments on which a naive analysis misleads. The benchmarks use these too."""

import itertools
import warnings

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit

import nextarm
from tests.solvers.fit.made_up import gap


def crossed(**levels):
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))


def cube(factors, repeats=1):
    """Return a two-level full factorial in standard order: the first factor changes fastest."""
    runs = crossed(**dict.fromkeys(reversed(factors), (-1, 1)))[list(factors)]
    return pd.concat([runs] * repeats, ignore_index=True)


# Each true mean, and its highest value on the square.
SURFACES = {
    "dome": (lambda a, b: a + b - 3 * a**2 - 3 * b**2, 1 / 6),
    "plane": (lambda a, b: a + b, 2),
}


def loss_on_a_grid(surface, seed):
    """Return what is lost at the best settings of a 3 × 3 grid with two more centre runs, in σ."""
    mean, highest = SURFACES[surface]
    runs = crossed(a=(-1, 0, 1), b=(-1, 0, 1)).iloc[[*range(9), 4, 4]]
    noise = np.random.default_rng(seed).normal(size=len(runs))
    best = nextarm.estimate(runs.assign(reward=mean(runs.a, runs.b) + noise)).best
    return highest - mean(**best.settings)


# Each kind's mean at a linear predictor, and results that scatter about that mean.
RESULTS = {
    "normal": (lambda x: 10 + 2 * x, lambda random, means: random.normal(means, 1)),
    "lognormal": (
        lambda x: np.exp(2 + x),
        lambda random, means: means * random.lognormal(-(0.5**2) / 2, 0.5, len(means)),
    ),
    "Poisson": (lambda x: np.exp(2 + x), lambda random, means: random.poisson(means)),
    "percent": (
        lambda x: 100 * expit(1.5 + 1.5 * x),
        lambda random, means: 100 * random.beta(0.6 * means, 0.6 * (100 - means)),
    ),
}


def best_of_a_cube(kind, seed):
    """Return the best settings of a 2³ that is run three times, and the true mean there."""
    (mean, scattered), random, runs = RESULTS[kind], np.random.default_rng(seed), cube("abc", 3)
    effects = random.uniform(0.2, 0.8, 3) * [1, -1, seed % 2]
    best = nextarm.estimate(runs.assign(reward=scattered(random, mean(runs @ effects)))).best
    return best, mean(effects @ list(best.settings.values()))


def interval_misses(kind, seed):
    best, truth = best_of_a_cube(kind, seed)
    return not best.lower <= truth <= best.upper


def is_called(found, term):
    """Whether the analysis finds the term significant at the 5% level."""
    return next(row.p_value or 1 for row in found.terms if row.term == term) < 0.05


def field_trial(seed, plot_sigma=1.0):
    """Return a split plot: six blocks of three plots, each with one variety and four doses.

    The varieties have no effect.
    """
    random = np.random.default_rng(seed)
    runs = crossed(block=[f"B{n}" for n in range(6)], variety=list("xyz"), dose=(0, 2, 4, 6))
    noise = np.repeat(random.normal(size=6), 12) + np.repeat(random.normal(0, plot_sigma, 18), 4)
    return runs.assign(reward=20 + runs.dose / 2 + noise + random.normal(size=72))


def drifting(seed, drift=3.0):
    """Return sixteen runs with a drift, sorted by a factor that has no effect."""
    random = np.random.default_rng(seed)
    runs = cube("abc", 2).iloc[random.permutation(16)].sort_values("c", kind="stable")
    noise = np.linspace(0, drift, 16) + random.normal(size=16)
    return runs.assign(run=range(1, 17), reward=20 + 2 * runs.a + noise)


def random_terms_gap(layout, seed):
    """Return how far an unbalanced fit with two random terms is from statsmodels'.

    Theirs may fail where a variance is 0, and then it is NaN.
    """
    random = np.random.default_rng(seed)
    runs = crossed(outer=range(8), inner=range(5), repeat=range(3)).sample(90, random_state=seed)
    plots = 5 * runs.outer + runs.inner if layout == "nested" else runs.inner
    runs = runs.assign(x=random.uniform(-1, 1, 90), z=random.uniform(-1, 1, 40)[plots], plot=plots)
    noise = random.normal(0, 1.5, 8)[runs.outer] + random.normal(0, 1.2, 40)[plots]
    runs["y"] = runs.x + noise + random.normal(size=90)
    terms = "(1 | outer/inner)" if layout == "nested" else "(1 | outer) + (1 | inner)"
    found = nextarm.estimate(runs[["outer", "inner", "x", "z", "y"]], model=f"y ~ x + z + {terms}")
    coded = {
        name: np.interp(runs[name], (runs[name].min(), runs[name].max()), (-1, 1)) for name in "xz"
    }
    variances = {"outer": "0 + C(outer)", "plot": "0 + C(plot)"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = smf.mixedlm(
            "y ~ x + z", runs.assign(**coded), groups=np.ones(90), vc_formula=variances
        )
        try:
            fit = model.fit(method="powell", xtol=1e-10, ftol=1e-14)
        except np.linalg.LinAlgError:
            return np.nan
    ours = [*found.theta, found.sigma, *found.variance_components.values()]
    return gap(ours, [*fit.fe_params, *np.sqrt([fit.scale, *fit.vcomp])])
