"""How well a model fits: R², lack of fit and outliers."""

import math

import numpy as np
from scipy.special import stdtrit

from solvers.fit.fitted import Explained, Fitted, FTest, Measurements
from solvers.numerics.arrays import Floats, Ints

# Of the largest response. Below it, residuals and effects are only rounding.
_ROUNDING = 1e-12
_LEAST_ROOM = 1e-9  # 1 − leverage


def least_sigma(data: Measurements) -> float:
    """Return a floor for the noise's standard deviation, at the size of rounding errors.

    Without it, an exact fit would find effects of 1e-16 significant beside noise of 0.
    """
    return _ROUNDING * float(np.abs(data.responses * np.sqrt(data.weights)).max())


def explained(
    data: Measurements, residuals: Floats, room: Floats, sigma: float | None, has_constant: bool
) -> Explained:
    """Return a fit's R², adjusted R² and predicted (leave-one-out) R².

    `room` is 1 − leverage for each run. The total sum of squares is taken about the mean, or about
    0 if the model has no constant.
    """
    middle = np.average(data.responses, weights=data.weights) if has_constant else 0
    total = float(data.weights @ (data.responses - middle) ** 2)
    if total <= len(residuals) * least_sigma(data) ** 2:
        return Explained(math.nan)
    left_out = residuals / np.where(room > _LEAST_ROOM, room, np.nan)
    return Explained(
        1 - float(data.weights @ residuals**2) / total,
        math.nan if sigma is None else 1 - sigma * sigma * (len(room) - has_constant) / total,
        1 - float(data.weights @ left_out**2) / total,
    )


def lack_of_fit(data: Measurements, residual: float, degrees: int) -> FTest | None:
    """Return the lack-of-fit F test, or None if repeated runs give no pure error to test against.

    F = ((RSS − pure error)/its df)/(pure error/its df). `residual` is √RSS, on `degrees` df.
    """
    means, _ = data.group_means(data.responses)
    pure = float(data.weights @ (data.responses - means[data.groups]) ** 2)
    repeats = len(data.responses) - len(means)
    is_exact = pure <= repeats * least_sigma(data) ** 2
    if is_exact or not 0 < repeats < degrees or data.prior is not None:
        return None
    lacking = degrees - repeats
    return FTest(max(residual**2 - pure, 0) / lacking / (pure / repeats), lacking, repeats)


def studentized(residuals: Floats, room: Floats, sigma: float) -> Floats:
    """Return the studentized residuals: each divided by its own standard error, σ·√room.

    `room` is a residual's variance over σ², which is 1 − leverage in least squares.
    """
    return np.asarray(residuals / (sigma * np.sqrt(np.where(room > _LEAST_ROOM, room, np.nan))))


def outliers(fitted: Fitted, delta: float) -> tuple[Ints, Floats]:
    """Return the outlying runs, the furthest first, and their externally studentized residuals.

    A run is an outlier if its t passes the Bonferroni limit at level `delta`. From a studentized
    residual r on ν degrees of freedom, t = r·√((ν − 1)/(ν − r²)) uses the σ of the other runs.
    """
    scores, degrees = fitted.studentized, fitted.fit.degrees_of_freedom
    others = math.inf if fitted.noise.degrees == math.inf else degrees - 1
    if others < math.inf:
        scores = scores * np.sqrt(max(others, 0) / np.maximum(degrees - scores**2, 1e-12))
    found = np.flatnonzero(np.abs(scores) > -stdtrit(others, delta / (2 * len(scores))))
    found = found[np.argsort(-np.abs(scores[found]), kind="stable")]
    return found, scores[found]
