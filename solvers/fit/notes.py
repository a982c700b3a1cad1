"""Writes the warnings and advice that come with a fit, in words that need no statistics."""

import math

import numpy as np

from solvers.answers.estimate import Estimate
from solvers.fit.best import Best
from solvers.fit.desirability import merit
from solvers.fit.regression import Regression
from solvers.fit.scales import full_scale, nears_full_scale
from solvers.fit.surface import Surface
from solvers.quoting import listed, printable
from solvers.space.factors import settings_of
from solvers.space.formulas import is_named
from solvers.space.model_matrix import Model

_FEW_BLOCKS = 4
_FEW_LABELS = 12


def reason(response: Regression) -> str | None:
    """Explain why some intervals, tests or coefficients are missing, or return None if none is."""
    fitted, fixed, reasons = response.fitted, response.block_columns, []
    if math.isnan(fitted.noise.sigma):
        reasons.append(
            "There are no intervals: the model uses up every observation, so the noise cannot be "
            "estimated; add runs, or say how large the noise is (`sigma`)."
        )
    if fitted.method == "lenth":
        reasons.append(
            "The model uses up every observation, so the noise is judged by the smaller effects "
            "(Lenth's method). That holds only if most of the terms do nothing."
        )
    if None in fitted.components.values():
        reasons.append(
            "The runs cannot tell the blocks' noise from the rest, so whatever depends on that has "
            "no test and no interval; add blocks, or drop a term."
        )
    if fitted.fit.rank < (wanted := len(fitted.fit.theta)):
        among = ", the blocks' among them" if fixed else ""
        reasons.append(
            f"The runs tell apart only {fitted.fit.rank} of the {wanted} coefficients{among}, "
            "so those that are mixed up with others have no value."
        )
        if fixed:
            reasons.append("That includes any factor that was changed only between blocks.")
    return " ".join(reasons) or None


def chosen_model_notes(response: Regression) -> list[str]:
    """Say which model was fitted, where that may not be the one that the user has in mind."""
    spec, factorial = response.spec, response.pool.factorial
    if factorial is None or spec.mean is not None or not is_named(spec.model or "linear"):
        return []
    text = factorial.model.text
    is_chosen = spec.model is None and text != "linear"
    if not (is_chosen or response.results.is_own_pool):
        return []
    names = f" in {listed(response.pool.factor_names, 30)}" if is_named(text) else ""
    why = ", chosen because it fits better than linear" if is_chosen else ""
    return [
        f"The model is {printable(text)}{names}{why}. You can choose another (`model`), or leave "
        "out a column that is no factor (`ignore`)."
    ]


def fit_notes(response: Regression, answer: Estimate) -> list[str]:
    """Return warnings about a regression, such as on lack of fit, outliers or no clear effect."""
    spec, notes = response.spec, [*response.fitted.notes, *_block_notes(response)]
    if names := listed(list(response.covariates)):
        notes.append(f"The fit is adjusted for {names}, and predicts at the runs' average of that.")
    if spec.family == "gaussian" and set(np.unique(response.responses)[:3].tolist()) == {0, 1}:
        notes.append(
            "The response is only ever 0 or 1. If it marks success, fit it as yes or no "
            "(`family=binomial`), so "
            "that the predictions are chances."
        )
    if spec.ridge is not None:
        notes.append(
            "ridge counts as knowledge that the effects are small. Where they are not, sigma, the "
            "intervals and the p-values are off."
        )
    misfit = answer.lack_of_fit.p_value if answer.lack_of_fit else 1
    if misfit < spec.delta:
        notes += [_misfit_note(response, misfit), *_better_runs(response, answer)]
    notes += outlier_notes(answer)
    whole = full_scale(response.responses)
    is_share = nears_full_scale(response.responses) and response.responses.max() < whole
    if is_share and answer.best and (answer.best.mean or 0) > whole and spec.mean is None:
        notes.append(
            f"The best is predicted above {whole:g}. If the results cannot pass that, fit them as "
            "shares (`transform=logit`)."
        )
    chances = [term.p_value for term in answer.terms if term.p_value is not None]
    if chances and min(*chances, misfit) > spec.delta and spec.mean is None:
        notes.append("No term has a clear effect, so which settings come out best may be chance.")
    return notes


def outlier_notes(answer: Estimate) -> list[str]:
    """Return a note that names the outlying runs, if there are any."""
    runs = listed([outlier.run for outlier in answer.outliers])
    return [f"Far from the fit, so check for a slip: {runs}."] if runs else []


def _better_runs(response: Regression, answer: Estimate) -> list[str]:
    """Return a note if repeated runs at some settings average better than the predicted best.

    The centre points of a factorial design can do so, if the model lacks curvature.
    """
    settings, best, groups = response.results.runs.settings, answer.best, response.data.groups
    if settings is None or best is None or best.mean is None:
        return []
    means = response.data.group_means(response.responses)[0]
    merits = np.where(np.bincount(groups) > 1, merit(means, response.goal), -np.inf)
    margin = (response.sigma or 0) / 10
    if merits.max() <= merit(np.array([best.mean]), response.goal)[0] + margin:
        return []
    run = response.which[np.argmax(groups == merits.argmax())]
    (levels,) = settings_of(response.pool.factors, settings[[run]])
    place = listed([f"{name} {level}" for name, level in levels.items()])
    return [
        f"The runs at {place} averaged {means[merits.argmax()]:.4g}, which is better than the "
        "model's best. Trust those runs, and add more near them."
    ]


def best_notes(response: Surface, best: Best | None, omitted: list[str]) -> list[str]:
    """Return caveats about the best settings, such as that they lie at the edge of the runs."""
    if best is None:
        return []
    notes, mean = [], best.intervals[0][0]
    factorial, goal = response.pool.factorial, response.goal
    # Beyond the end of what was measured, a search may have runs that failed.
    is_open = isinstance(response, Regression) or not response.results.left_out
    if isinstance(goal, str) and best.at_an_end and is_open:
        is_alone = len(response.results.responses) == 1
        whose = "The best settings" if is_alone else f"For {response.name} alone, the best settings"
        notes.append(
            f"{whose} are at an end of what was run for {listed(best.at_an_end)}; going further "
            "may be better still."
        )
    if not isinstance(goal, str) and abs(mean - goal) > 1e-3 * np.ptp(response.responses):
        notes.append(f"The nearest to the target of {goal:g}, within what was run, is {mean:.6g}.")
    if omitted:
        notes.append(
            f"The model leaves out {listed(omitted)}, though the runs show a clear effect. That "
            "hides other effects, and the best settings ignore it; add it to model."
        )
    if factorial is None or factorial.candidates.is_table:
        return notes
    model = factorial.model
    others = (
        f.name for at, f in enumerate(model.factors) if at not in (*model.used, *model.components)
    )
    if idle := [name for name in others if name not in omitted]:
        notes.append(f"The model leaves out {listed(idle)}, so any setting will do there.")
    powers = zip(model.factors, np.max(model.terms, axis=0), strict=True)
    if stuck := [f.name for f, power in powers if power > 1 and not (f.is_range or f.is_stepped)]:
        notes.append(
            f"The best settings keep to the listed levels of {listed(stuck)}. To find a peak "
            "between them, give a range (`factors`)."
        )
    return notes


def _block_notes(response: Regression) -> list[str]:
    notes = [
        f"Each of the {groups.max() + 1} blocks has a level of its own in the fit, and predictions "
        "are for their average."
        for groups in response.fixed_blocks.values()
    ]
    known = (name for name, sigma in response.fitted.components.items() if sigma is not None)
    counts = [response.random_blocks[name].max() + 1 for name in known]
    if counts and (count := min(counts)) <= _FEW_BLOCKS and not response.fixed_blocks:
        notes.append(
            f"{count} blocks say little of how blocks vary, which widens the intervals of the "
            "intercept and the predictions. For the average of only these blocks, set fixed_blocks."
        )
    return notes


def _misfit_note(response: Regression, p_value: float) -> str:
    note = f"The model misses something that repeated runs show (lack of fit, p = {p_value:.2g})"
    if not (response.pool.factorial and (model := response.pool.factorial.model).is_linear):
        return f"{note}; try another."
    if lacking := _lacking_terms(model):
        note += f"; try {lacking}, as in quadratic, with more runs if need be."
    else:
        note += "; try a transform, terms of a higher degree, or narrower ranges."
    numbered = [
        factor.name
        for factor in (model.factors[at] for at in model.used)
        if factor.is_numeric and 2 < len(factor.levels) <= _FEW_LABELS
        if np.array_equal(np.diff(np.sort(factor.level_values)), [1] * (len(factor.levels) - 1))
    ]
    labels = f" If the numbers of {listed(numbered)} are only labels, say so (`categories`)."
    return note + labels if numbered else note


def _lacking_terms(model: Model) -> str:
    """Name the kinds of term, pairs or squares, that the model lacks of a full quadratic."""
    powers = np.array(model.terms)[:, model.used]
    together = (powers > 0).T @ (powers > 0)
    is_curved = [
        factor.is_numeric and factor.level_count > 2 and at not in model.components
        for at, factor in enumerate(model.factors)
        if at in model.used
    ]
    lacks = {"pairs": not together.all(), "squares": (powers.max(axis=0)[is_curved] < 2).any()}
    return " and ".join(kind for kind, is_lacking in lacks.items() if is_lacking)
