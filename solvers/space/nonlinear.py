"""Models whose information depends on their parameters: a row is ∇μ/√Var(μ) at a guess."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from scipy.special import expit

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats
from solvers.quoting import listed, quoted
from solvers.space.expressions import Expression
from solvers.space.factors import Factor, Values, settings_of
from solvers.space.model_matrix import Model

Family = Literal["gaussian", "binomial", "poisson"]
FAMILIES = {
    "gaussian": "A measurement",
    "binomial": "Success or failure (1 or 0)",
    "poisson": "A count",
}

_LEAST_VARIANCE = 1e-15  # 1 − μ has no digits left below this


class GeneralisedModel(Model):
    """A formula for the log-odds of a binomial response, or for the log of a Poisson one's mean."""

    is_linear = False

    def __init__(self, plain: Model, family: Family, guesses: Mapping[str, float]) -> None:
        super().__init__(plain.text, plain.factors, None, plain.components)
        for name in guesses:
            if name not in self.names:
                raise InvalidProblem(
                    f"parameters: {quoted(name)} is not one of the columns ({listed(self.names)})."
                )
        self._family = family
        self._guesses = np.array([guesses.get(name, 0.0) for name in self.names])

    def rows(self, values: Values) -> Floats:
        """With the canonical link, ∇μ = Var(μ)·x."""
        columns = self.columns(values)
        return np.asarray(columns * np.sqrt(self._variances(values, columns))[:, None])

    def precisions(self, values: Values) -> Floats:
        """Return one over a run's variance on the link's scale."""
        return np.maximum(self._variances(values, self.columns(values)), 1e-30)

    def _variances(self, values: Values, columns: Floats) -> Floats:
        linear = columns @ self._guesses
        with np.errstate(over="ignore"):
            variances = (
                expit(linear) * expit(-linear) if self._family == "binomial" else np.exp(linear)
            )
        _refuse_where(
            ~np.isfinite(variances), self.factors, values, "parameters: the mean overflows"
        )
        return np.asarray(variances)


class NonlinearModel(Model):
    """A mean in the factors' own units. Its columns are its parameters."""

    is_linear = False

    def __init__(
        self, mean: str, factors: Sequence[Factor], family: Family, guesses: Mapping[str, float]
    ) -> None:
        super().__init__("linear", factors)
        self.expression = Expression(mean, factors, list(guesses))
        for factor in factors:
            if factor.name not in self.expression.names:
                raise InvalidProblem(f"mean: it does not use the factor {quoted(factor.name)}.")
            if not factor.is_numeric:
                raise InvalidProblem(
                    f"mean: {quoted(factor.name)} is a category; give it the levels 0 and 1."
                )
        self.text, self.names, self._family = mean, list(guesses), family
        self._guesses = np.array(list(guesses.values()), dtype=float)

    def rows(self, values: Values) -> Floats:
        means, gradients = self.expression.at(values, self._guesses)
        is_finite = np.isfinite(means) & np.isfinite(gradients).all(axis=1)
        _refuse_where(~is_finite, self.factors, values, "mean: it, or its slope, has no value")
        if self._family == "gaussian":
            return gradients
        variances = means * (1 - means) if self._family == "binomial" else means
        is_chance = self._family == "binomial"
        cause = f"mean: {'a chance is from 0 to 1' if is_chance else 'a count is at least 0'}"
        cause += ", but it is not"
        _refuse_where(variances < -_LEAST_VARIANCE, self.factors, values, cause)
        is_certain = (variances <= 0) & (np.abs(gradients).max(axis=1) > 1e-6)
        _refuse_where(is_certain, self.factors, values, "mean: the response would have no noise")
        return np.asarray(gradients / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[:, None])

    def even_scale(self) -> None:
        return None


def _refuse_where(is_bad: Flags, factors: Sequence[Factor], values: Values, cause: str) -> None:
    if is_bad.any():
        (settings,) = settings_of(factors, values[[is_bad.argmax()]])
        place = listed([f"{name} {level}" for name, level in settings.items()])
        raise InvalidProblem(f"{cause} at {place}; change the range or the parameters.")
