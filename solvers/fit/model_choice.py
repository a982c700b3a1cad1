"""Chooses the model and the response's transform when the request does not, and says so."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np

from solvers.answers.estimate import Transform
from solvers.errors import InvalidProblem
from solvers.fit.regression import Regression
from solvers.fit.run_pattern import (
    with_drift,
    with_plots_from_order,
    with_plots_from_results,
    with_shift,
)
from solvers.fit.scales import PLAIN, Scale, full_scale, nears_full_scale, scale_for
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.least_squares import Regressors
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.parts import MAX_LEVELS
from solvers.requests.pools import pool_of
from solvers.requests.results import Results, with_model
from solvers.space.blocks import Blocking, combined
from solvers.space.candidates import Points
from solvers.space.formulas import FormulaParts, is_named, spelt
from solvers.space.model_matrix import Model

# The p below which a larger model is taken. A needless term costs little, and a missing one moves
# the best settings; but runs that were planned for a model keep it unless they contradict it.
_LEANING, _PLANNED = 0.15, 0.01
_OMITTED = 1e-3
_LENTH_PAIR, _LENTH_HIGHER = 0.05, 0.01
_MOST_TRIED_COLUMNS = 20  # of the linear model, whose pairs then make about 200
_MOST_LENTH_RUNS = 128

_MOST_SCALED_RUNS = 3000  # that are used to choose a transform
_FEWEST_DEGREES = 4
_LEAST_RATIO = 3  # of the largest result to the smallest, below which a scale changes little
_SCALE_NOTES = {
    "log": "scatter in proportion to their size, so their logarithm",
    "sqrt": "scatter more where they are larger, as counts do, so their square root",
    "logit": "level off near 0 and {whole:g}, as shares of {whole:g} do, so their logit",
}


def fit_response(spec: AnalysisSpec, results: Results, name: str) -> Regression:
    """Fit a regression to one response, choosing what the request leaves open.

    That can be the model, the transform, a drift over the runs' order, and whole plots.
    """
    fit = with_drift(with_plots_from_order(Regression(spec, results, name)))
    factorial = results.pool.factorial
    if not (spec.model is None and spec.mean is None and factorial):
        return with_shift(with_plots_from_results(fit))
    larger, scales = list(_larger_models(fit)), _scales(fit)
    chosen = _best_among(fit, scales, larger)
    if _exceeds_full_scale(chosen) and not _exceeds_full_scale(fit):
        chosen = _best_among(fit, scales := _scales(chosen), larger)
    chosen = with_shift(chosen)
    if results.is_own_pool or chosen.pool is not fit.pool or chosen.scale is not fit.scale:
        chosen.alternatives = 1 + len(larger) + len(scales)
    return chosen


def _best_among(
    fit: Regression, scales: list[tuple[Scale, float]], larger: list[Model]
) -> Regression:
    """Return the fit with the best of these response transforms and larger models.

    The transform is chosen first, and then the model. If the results reveal a split-plot structure,
    the model is chosen again with that structure.
    """
    linear = _on_likeliest_scale(fit, scales, larger)
    chosen = with_plots_from_results(_with_more_terms(linear, larger))
    if (found := chosen.results).blocks is linear.results.blocks:
        return chosen
    return _with_more_terms(linear.refit(blocks=found.blocks, notes=found.notes), larger)


def _larger_models(fit: Regression) -> Iterator[Model]:
    """Yield the models to try in place of the linear one, such as with interactions or squares."""
    linear, settings = fit.pool.need_factors("model").model, fit.results.runs.settings
    # A family's guesses, and so a study's further runs, are for the plan's own columns.
    is_open = fit.results.is_own_pool or fit.spec.family == "gaussian"
    if not is_open or len(linear.names) > _MOST_TRIED_COLUMNS or settings is None:
        return
    counts = [len(np.unique(column[:2000])) for column in settings[fit.which].T]
    names = [spelt(factor.name) for factor in linear.factors]
    curved = [
        name
        for name, factor, count in zip(names, linear.factors, counts, strict=True)
        if factor.is_numeric and count > 2
    ]
    texts = ["interactions", "quadratic"]
    if linear.components:
        texts = ["quadratic"]
    elif curved and len(curved) < len(names):  # curvature, without the categories' many pairs
        rest = [name for name in names if name not in curved]
        texts.insert(0, " + ".join([f"quadratic({', '.join(curved)})", *rest]))
    if curved and not linear.components:  # for runs that are too few for all the pairs
        texts.append(" + ".join([*names, *(f"I({name}^2)" for name in curved)]))
    seen = [linear.terms]
    for text in texts:
        with suppress(InvalidProblem):
            model = Model(text, linear.factors, counts, linear.components)
            if model.terms not in seen and len(model.names) < len(fit.which):
                seen.append(model.terms)
                yield model


def _with_more_terms(linear: Regression, larger: list[Model]) -> Regression:
    """Select a model by forward F tests, starting from the linear one, and return its fit.

    Each model in `larger` replaces the current one if it contains it and its added terms are
    significant.
    """
    level, chosen = _LEANING if linear.results.is_own_pool else _PLANNED, linear
    for model in larger:
        known = set(chosen.pool.columns or ())
        if known < set(model.names) and (fit := _if_testable(linear, model)):
            test = fit.test_columns(np.flatnonzero([name not in known for name in model.names]))
            if test and test.p_value < level:
                chosen = fit
    return _with_large_effects(chosen) if linear.results.is_own_pool else chosen


def _if_testable(linear: Regression, model: Model) -> Regression | None:
    """Refit with `model`, or return None if the runs are too few to estimate and test it.

    Every coefficient must be estimable, with a residual degree of freedom to spare, and no more
    variance components may be unknown than in `linear`.
    """
    with suppress(InvalidProblem):
        larger = linear.refit(pool=with_model(linear.pool, model))
        fit, unknown = larger.fitted.fit, list(larger.fitted.components.values()).count(None)
        if fit.rank == len(fit.theta) and fit.degrees_of_freedom > 0:
            return (
                larger if unknown <= list(linear.fitted.components.values()).count(None) else None
            )
    return None


def _with_large_effects(chosen: Regression) -> Regression:
    """Add the interactions that stand out in an unreplicated factorial, by Lenth's method."""
    model, runs = chosen.pool.need_factors("model").model, len(chosen.which)
    factors, spec = model.factors, chosen.spec
    is_plain = chosen.method == "least_squares" and chosen.data.rows.shape[1] == chosen.width
    is_plain &= spec.sigma is None and spec.ridge is None and not model.components
    if not is_plain or runs > _MOST_LENTH_RUNS or any(len(f.levels) > 2 for f in factors):
        return chosen
    sizes = np.cumsum([math.comb(len(factors), order) for order in range(min(len(factors), 7) + 1)])
    if runs not in sizes[2:]:
        return chosen
    full = Model(f".^{sizes.tolist().index(runs)}", factors)
    lenth = chosen.refit(pool=with_model(chosen.pool, full)).fitted
    if lenth.method != "lenth":
        return chosen
    p_values = lenth.contrasts(np.eye(runs)).p_values.tolist()
    large = [
        np.flatnonzero(term).tolist()
        for term, p in zip(full.terms, p_values, strict=True)
        if term not in model.terms and p < (_LENTH_PAIR if sum(term) == 2 else _LENTH_HIGHER)
    ]
    if not large:
        return chosen
    parts = {p for own in large for size in range(2, len(own) + 1) for p in combinations(own, size)}
    parts |= {tuple(np.flatnonzero(term).tolist()) for term in model.terms[1:]}
    names = [spelt(factor.name) for factor in factors]
    terms = (
        ":".join(names[at] for at in part) for part in sorted(parts, key=lambda p: (len(p), p))
    )
    return _if_testable(chosen, Model(" + ".join(terms), factors)) or chosen


def _scales(fit: Regression) -> list[tuple[Scale, float]]:
    """Return the response transforms to try, among log, square root and logit.

    Each comes with the margin by which its log-likelihood must beat that of no transform.
    """
    spec, results = fit.spec, fit.responses
    is_open = spec.transform is None and spec.family == "gaussian" and spec.sigma is None
    is_open &= fit.results.runs.variances is None
    if not is_open or results.min() < 0 or len(np.unique(results[:2000])) < 4:
        return []
    margins: dict[Transform, float] = {}
    if results.max() >= _LEAST_RATIO * results.min():
        is_counts = not (results % 1).any()
        if results.min() > 0:
            margins["log"] = 1.0
        if is_counts or results.min() == 0:
            margins["sqrt"] = 1.0
    whole, highest = full_scale(results), results.max()
    if _exceeds_full_scale(fit):
        margins["logit"] = -math.inf if fit.is_percent else -3.0
    elif nears_full_scale(results) and (whole - results).max() >= _LEAST_RATIO * (whole - highest):
        margins["logit"] = 2.0
    return [(scale_for(name, results), margin) for name, margin in margins.items()]


def _exceeds_full_scale(fit: Regression) -> bool:
    """Whether the results could be percentages or shares, and the fit predicts above 100%."""
    whole = full_scale(fit.responses)
    return nears_full_scale(fit.responses) and bool((fit.arm_means() > whole).any())


def _on_likeliest_scale(
    fit: Regression, scales: list[tuple[Scale, float]], larger: list[Model]
) -> Regression:
    """Refit under the response transform of highest likelihood, as in the Box–Cox method.

    Each transform's margin in `scales` is subtracted from its restricted log-likelihood. They are
    compared under the largest model, so that an interaction is not mistaken for a need to
    transform.
    """
    runs = np.arange(0, len(fit.which), 1 + len(fit.which) // _MOST_SCALED_RUNS)
    if not scales or (noise := _noise_space(fit, larger, runs)) is None:
        return fit
    (basis, blocking, degrees), results = noise, fit.responses[runs]

    def likelihood(scale: Scale) -> float:
        scaled = blocking.whitened(scale.forward(results)[:, None])[:, 0]
        left = scaled - basis @ (basis.T @ scaled)
        size = max(float(np.linalg.norm(left)), 1e-9 * float(np.linalg.norm(scaled)), 1e-300)
        return degrees * (float(scale.log_slope(results).mean()) - math.log(size))

    scale, _ = max([(PLAIN, 0.0), *scales], key=lambda pair: likelihood(pair[0]) - pair[1])
    if scale is PLAIN:
        return fit
    how = _SCALE_NOTES[scale.name].format(whole=full_scale(fit.responses))
    note = (
        f"The results for {fit.name} {how} is fitted. Predictions are in their own units. They "
        "can also be fitted as they are (`transform=none`)."
    )
    return fit.refit(scale, notes=[*fit.results.notes, note])


def _noise_space(
    fit: Regression, larger: list[Model], runs: Ints
) -> tuple[Floats, Blocking, int] | None:
    """Return what is needed to compute residuals under the largest model that the runs can test.

    That is an orthonormal basis of the model's columns with block means removed, the finest
    blocking, and the residual degrees of freedom. Return None if every model leaves too few.
    """
    blocks = [*fit.fixed_blocks.values(), *fit.random_blocks.values(), 0 * fit.which]
    blocking = Blocking(combined(max(blocks, key=np.max)[runs]), None)
    settings, others = fit.results.runs.settings, fit.data.rows[runs, fit.width :]
    assert settings is not None
    models = sorted(larger, key=lambda model: -len(model.names))
    for model in (*models, fit.pool.need_factors("model").model):
        rows = np.hstack([model.rows(settings[fit.which[runs]]), others])
        within = blocking.whitened(rows)
        within = within[:, np.abs(within).max(axis=0) > 1e-9 * np.abs(rows).max(axis=0)]
        basis = Regressors(within, np.ones(len(runs))).basis if within.size else within
        degrees = len(runs) - len(blocking.sizes) - basis.shape[1]
        if degrees >= _FEWEST_DEGREES:
            return basis, blocking, degrees
    return None


def omitted_factors(fit: Regression) -> list[str]:
    """Return the factors that the formula leaves out, though the runs show that they matter."""
    factorial, settings = fit.pool.factorial, fit.results.runs.settings
    if factorial is None or settings is None or not factorial.model.is_linear:
        return []
    model, found = factorial.model, []
    omitted = sorted(set(range(len(model.factors))) - {*model.used, *model.components})
    for at in omitted[:_MOST_TRIED_COLUMNS] if not is_named(model.text) else ():
        name, counts = model.factors[at].name, [MAX_LEVELS] * len(model.factors)
        text = f"{FormulaParts.of(model.text).fixed} + `{name}`"
        with suppress(InvalidProblem):
            larger = Model(text, model.factors, counts, model.components)
            is_new = [c.startswith(name) and c not in model.names for c in larger.names]
            pool = pool_of(Points(model.factors, settings[:1]), larger)
            test = fit.refit(pool=pool).test_columns(np.flatnonzero(is_new))
            if test and test.p_value < _OMITTED:
                found.append(name)
    return found
