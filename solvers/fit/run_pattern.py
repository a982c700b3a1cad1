"""Detects structure in the runs that the request did not state, and refits to allow for it.

That is a split-plot structure, a drift over time, or a shift between a study's rounds. Each `with_`
function returns a new fit with a note for the user, or the same fit if it finds nothing.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from solvers.errors import InvalidProblem
from solvers.fit.fitted import FTest
from solvers.fit.regression import Regression
from solvers.fit.terms import terms_of
from solvers.numerics.arrays import Floats, Ints, squared_norms
from solvers.numerics.least_squares import Fit
from solvers.quoting import listed, quoted
from solvers.space.blocks import Blocking, combined, lies_within

_PLAIN = 0.01  # a p-value below this is evidence in any case
_SUSPECT = 0.4  # and below this, if a factor's significance depends on it
_SHIFT = 1e-3
_BY_CHANCE = 1e-4
_FEWEST_PLOTS = 4
_MOST_RUNS, _MOST_FACTORS, _MOST_COLUMNS = 5000, 20, 200  # among which plots are looked for
# Of the order's variance. Where the terms explain more, a drift could hardly be told from them.
_MOST_EXPLAINED, _MOST_EXPLAINED_IN_A_LIST = 0.98, 0.85


def with_drift(fit: Regression) -> Regression:
    """Refit with the run order as a covariate, if the table has one and a drift could matter.

    A drift matters if the results are correlated with the order, or if a model term is, as when the
    runs were not randomised.
    """
    order, runs = fit.results.run_order, len(fit.which)
    if order is None or fit.degrees_of_freedom < 2 or fit.width > _MOST_COLUMNS:
        return fit
    times = order.values[fit.which] - order.values[fit.which].mean()
    mimicked = _terms_like(fit, times)
    unexplained = Fit(np.column_stack([np.ones(runs), fit.data.rows]), times).residual ** 2
    stretches = 1 + np.count_nonzero(np.diff(fit.data.groups[np.argsort(times)]))
    is_list = stretches == fit.data.groups.max() + 1 < runs  # all repeats stand together
    most = _MOST_EXPLAINED_IN_A_LIST if is_list else _MOST_EXPLAINED
    names = f"{listed(mimicked)} with the order in {quoted(order.name)}"
    if unexplained < (1 - most) * (times @ times):
        note = (
            f"The runs change {names}, so a drift over time would look like an effect. If they "
            "were really run in that order, check the finding with runs in a random one."
        )
        return _noted(fit, note) if mimicked else fit
    with suppress(InvalidProblem):
        note = (
            f"The runs change {names}." if mimicked else "The results drift with the runs' order."
        )
        drifting = fit.refit(
            covariates=[*fit.results.covariates, order],
            read_as=(fit.results.read_as or {}) | {order.name: "order"},
            notes=[*fit.results.notes, f"{note} If it is no order, leave it out (`ignore`)."],
        )
        test = drifting.test_columns(drifting.columns_of(order.name))
        if test and (mimicked or test.p_value < _PLAIN):
            return drifting
    return fit


def _terms_like(fit: Regression, times: Floats) -> list[str]:
    """Return the names of the model terms that are significantly correlated with the run order."""
    rows = fit.data.rows[:, : fit.width]
    centred = rows - rows.mean(axis=0)
    sizes = np.sqrt(squared_norms(centred.T) * (times @ times))
    is_varied = np.ptp(rows, axis=0) > 0
    correlations = np.minimum(np.abs(times @ centred) / np.where(is_varied, sizes, np.inf), 1)
    degrees = np.full(fit.width, len(times) - 2)
    for plots in fit.random_blocks.values():  # what they hold was put in order plot by plot
        is_held = np.array([lies_within(plots, column) for column in rows.T])
        degrees[is_held] = np.minimum(degrees[is_held], plots.max() - 1)
    scores = correlations * np.sqrt(degrees / np.maximum(1 - correlations**2, 1e-12))
    is_like = 2 * stdtr(degrees, -scores) * is_varied.sum() < _PLAIN
    return [term.name for term in terms_of(fit.pool) if is_like[term.columns].any()]


def with_plots_from_order(fit: Regression) -> Regression:
    """Refit as a split plot if the run order shows factors held fixed for equal stretches of runs.

    The other factors must be shuffled within the stretches.
    """
    results, count = fit.results, len(fit.results.is_kept)
    if not _may_have_plots(fit) or fit.spec.stated_blocks or results.runs.settings is None:
        return fit
    order = next((c for c in results.covariates if c.role == "order"), results.run_order)
    places: Ints = np.flatnonzero(results.is_kept)
    if order is not None:
        places = combined(order.values) if count == len(places) else order.values.astype(int) - 1
    factors = [combined(column) for column in results.runs.settings.T]
    for size in (size for size in range(count // _FEWEST_PLOTS, 1, -1) if count % size == 0):
        plots, turns = combined(places // size), combined(places % size)
        held = [at for at, own in enumerate(factors) if lies_within(plots, own)]
        others = [own for at, own in enumerate(factors) if at not in held]
        if not held:
            continue
        if not others or any(lies_within(turns, own) for own in others):
            break  # the standard order, which says nothing of how they were run
        hard = combined(*(factors[at] for at in held))
        is_sorted = np.count_nonzero(np.diff(hard[np.argsort(places)])) == hard.max()
        alike = np.sum((np.bincount(hard) / len(hard)) ** 2)
        is_known = any(lies_within(own, hard) for own in results.blocks.values())
        if not (is_sorted or is_known) and alike ** (len(hard) - plots.max() - 1) < _BY_CHANCE:
            names = listed([fit.pool.factor_names[at] for at in held])
            note = (
                f"The runs hold {names} for {size} runs at a time, so those are fitted as whole "
                "plots. To say otherwise, name a column of plots (`block`)."
            )
            return fit.refit(blocks=results.blocks | {"plot": plots}, notes=[*results.notes, note])
    return fit


def with_plots_from_results(fit: Regression, is_nested: bool = False) -> Regression:
    """Refit as a split plot if the results suggest that a factor was set once for several runs.

    The evidence is an interaction of that factor with the blocks, which then becomes a random term.
    If the request states the blocks, the fit is kept and only gets a note. `is_nested` marks the
    recursive call, which looks for subplots within the plots just found.
    """
    if not _may_have_plots(fit) or not (fit.fixed_blocks or fit.random_blocks):
        return fit
    found = sorted(_possible_plots(fit), key=lambda each: each[0])
    is_open = fit.results.is_own_pool and (is_nested or not _has_plots(fit))
    for p_value, name, factor, plots in found:
        if p_value > (_SUSPECT if is_open else _PLAIN / len(found)):
            break
        with suppress(InvalidProblem):
            split = fit.refit(blocks=fit.results.blocks | {name: plots})
            before, after = _p_value(fit, factor), _p_value(split, factor)
            is_plain = p_value < (_PLAIN if is_open else _BY_CHANCE) / len(found)
            if not (is_plain or before < fit.spec.delta < after):
                continue
            alike = (
                f"Runs that share a block and a level of {factor} are alike (p = {p_value:.2g}), "
                f"as if {factor} was set once for each plot"
            )
            if fit.spec.stated_blocks:
                effect = f", which gives it p = {after:.2g}" if math.isfinite(after) else ""
                return _noted(fit, f"{alike}. If so, add {name} to the blocks (`block`){effect}.")
            note = f"{alike}, so {name} is fitted as plots. You can name others or none (`block`)."
            return with_plots_from_results(_noted(split, note), is_nested=True)
    return fit


def _has_plots(fit: Regression) -> bool:
    """Whether the fit is already a split plot: some factor is constant within random blocks."""
    settings = fit.results.runs.settings
    assert settings is not None
    columns = settings[fit.which].T
    return any(lies_within(own, c) for own in fit.random_blocks.values() for c in columns)


def _possible_plots(fit: Regression) -> Iterator[tuple[float, str, str, Ints]]:
    """Test each block-by-factor interaction that could be the whole plots of a split plot.

    Yield its p-value, its name (such as `day:temp`), the factor's name, and each run's plot number.
    """
    settings, terms = fit.results.runs.settings, fit.fixed_blocks | fit.random_blocks
    assert settings is not None
    for at in fit.pool.need_factors("factors").model.used:
        factor, levels = fit.pool.factor_names[at], settings[fit.which, at]
        for outer, blocks in terms.items():
            plots, name = combined(blocks, levels), f"{outer}:{factor}"
            is_split = 2 * (blocks.max() + 1) <= plots.max() + 1 <= len(plots) / 2
            if not is_split or any(lies_within(own, plots) for own in terms.values()):
                continue
            # The factor's own effects, and those with what the blocks hold, are no plots.
            held = [own for own in settings[fit.which].T if lies_within(blocks, own)]
            cells = combined(levels, *held)
            if cells.max() >= _MOST_COLUMNS:
                continue
            rows = np.hstack([fit.data.rows, cells[:, None] == np.arange(cells.max() + 1)])
            (more, wider), (left, degrees) = (_within(fit, rows, own) for own in (blocks, plots))
            if 0 < degrees < wider and left > 1e-20 * more:
                ratio = (more - left) / (wider - degrees) / (left / degrees)
                every = combined(fit.results.blocks[outer], settings[:, at])
                yield FTest(max(ratio, 0), wider - degrees, degrees).p_value, name, factor, every


def _within(fit: Regression, rows: Floats, groups: Ints) -> tuple[float, int]:
    """Regress the response on `rows`, with a separate intercept for each of `groups`.

    Return the residual sum of squares and its degrees of freedom.
    """
    scaled = np.column_stack(
        [rows / np.maximum(np.abs(rows).max(axis=0), 1e-300), fit.data.responses]
    )
    within = Blocking(groups, None).whitened(scaled)
    axes, singular, _ = np.linalg.svd(within[:, :-1], full_matrices=False)
    axes, responses = axes[:, singular > 1e-7], within[:, -1]
    left = responses - axes @ (axes.T @ responses)
    return float(left @ left), len(rows) - int(groups.max()) - 1 - axes.shape[1]


def _p_value(fit: Regression, factor: str) -> float:
    term = next((term for term in terms_of(fit.pool) if term.name == factor), None)
    test = term and fit.fitted.test(term.contrasts(fit.width))
    return test.p_value if test else math.nan


def _may_have_plots(fit: Regression) -> bool:
    """Whether to search this fit for a split-plot structure that the request did not state.

    Only small linear fits with factors and no stated variances are searched. A study never is, as
    it planned its own runs.
    """
    is_linear = fit.method != "maximum_likelihood" and fit.results.runs.variances is None
    is_small = len(fit.results.runs) <= _MOST_RUNS and fit.width <= _MOST_COLUMNS
    has_factors = 0 < len(fit.pool.factors) <= _MOST_FACTORS
    return is_linear and is_small and has_factors and fit.results.rounds is None


def with_shift(fit: Regression) -> Regression:
    """Refit with a study's rounds as fixed blocks, if the results clearly shifted between them."""
    rounds = fit.results.rounds
    if rounds is None or fit.results.blocks or not np.ptp(rounds[fit.which]):
        return fit
    spec = fit.spec.model_copy(update={"fixed_blocks": True})
    note = "The results shifted between the rounds, which are fitted as blocks."
    results = replace(fit.results, blocks={"round": rounds}, notes=[note, *fit.results.notes])
    with suppress(InvalidProblem):
        shifted = Regression(spec, results, fit.name, fit.scale)
        test = shifted.test_columns(range(fit.width, fit.width + shifted.block_columns))
        is_whole = shifted.fitted.fit.rank == len(shifted.fitted.fit.theta)
        if is_whole and test and test.p_value < _SHIFT:
            return shifted
    return fit


def _noted(fit: Regression, note: str) -> Regression:
    noted = copy(fit)
    noted.results = replace(fit.results, notes=[*fit.results.notes, note])
    return noted
