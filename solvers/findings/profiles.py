"""The response along each factor, with the others at their best."""

import math

import numpy as np

from solvers.analysis.explored import Explored
from solvers.answers.display import finite
from solvers.answers.estimate import ProfilePoint
from solvers.findings.fitting import FittedResponse
from solvers.requests.results import Results
from solvers.space.factors import Values

_POINTS = 21
_MOST_FACTORS = _MOST_LEVELS = 50


def profiles(
    response: FittedResponse, results: Results, best: Values
) -> dict[str, list[ProfilePoint]]:
    """Only where runs were made and may be made. The intervals hold for all settings at once."""
    factorial, settings = response.pool.need_factors("profiles"), results.runs.settings
    assert settings is not None
    model, explored = factorial.model, Explored(factorial, settings[response.is_measured])
    found = {}
    for at in sorted(model.used)[:_MOST_FACTORS]:
        factor = model.factors[at]
        steps = factor.level_values[:_MOST_LEVELS]
        if factor.is_numeric:
            steps = np.linspace(explored.lows[at], explored.highs[at], _POINTS)
        values = _along(best[0], at, np.union1d(steps, best[0, at]), list(model.components))
        is_shown = ~explored.excludes(values)
        values = values[is_shown & results.region.allows(values) if results.region else is_shown]
        found[factor.name] = [
            ProfilePoint(level=factor.level(value), mean=mean, lower=low, upper=high)
            for value, figures in zip(
                values[:, at].tolist(),
                response.predictor.intervals(values, math.inf).tolist(),
                strict=True,
            )
            for mean, low, high in [map(finite, figures)]
        ]
    return found


def _along(start: Values, at: int, steps: Values, components: list[int]) -> Values:
    """A mixture's other components share the rest, in their own proportions."""
    values = np.tile(start, (len(steps), 1))
    values[:, at] = steps
    if at in components:
        others = [each for each in components if each != at]
        shares = start[others] if start[others].any() else np.ones(len(others))
        values[:, others] = np.outer(start[components].sum() - steps, shares / shares.sum())
    return values
