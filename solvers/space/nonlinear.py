"""Nonlinear and generalised linear models, whose information depends on their parameters.

A run's row is ∇μ/√Var at a guess at the parameters: the mean's gradient over the response's
standard deviation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints, Numbers
from solvers.quoting import listed, quoted
from solvers.space.expressions import Expression
from solvers.space.factors import Factor, Values, settings_of
from solvers.space.guess_table import GuessTable, advice
from solvers.space.model_matrix import Model

Family = Literal["gaussian", "binomial", "poisson"]
FAMILIES = {
    "gaussian": "A measurement",
    "binomial": "Success or failure (1 or 0)",
    "poisson": "A count",
}

_LEAST_VARIANCE = 1e-15  # 1 − μ has no digits left below this
_CELLS_AT_ONCE = 100_000
_OVERFLOWS = "parameters: the mean overflows"


@dataclass(frozen=True)
class Link:
    """Guesses at the coefficients of a logistic or Poisson regression, with its family.

    The model is linear in the log-odds of a probability, or in the logarithm of a count's mean.
    """

    family: Family
    guesses: GuessTable

    def variances(self, columns: Numbers) -> Floats:
        """Return the response's variance at each model row, with a last axis for the guesses."""
        linear = columns @ self.guesses.values.T
        with np.errstate(over="ignore"):
            is_chance = self.family == "binomial"
            return np.asarray(
                scipy.special.expit(linear) * scipy.special.expit(-linear)
                if is_chance
                else np.exp(linear)
            )

    def rows(self, columns: Numbers) -> Floats:
        """Weight model rows by the response's standard deviation, with each guess's side by side.

        The results are the runs' design vectors, since with the canonical link the mean's gradient
        is the variance times the model row.
        """
        with np.errstate(invalid="ignore"):
            rows = np.sqrt(self.variances(columns))[..., None] * columns[..., None, :]
        return np.asarray(rows.reshape(*columns.shape[:-1], self.guesses.values.size))


class GeneralisedModel(Model):
    """A logistic or Poisson regression on factors, under guesses at its coefficients.

    Its formula is for the log-odds of a binomial response, or for the log of a Poisson one's mean.
    """

    is_linear = False

    def __init__(self, plain: Model, link: Link) -> None:
        super().__init__(plain.text, plain.factors, None, plain.components)
        self._link, self.guess_tables = link, [link.guesses]

    def rows(self, values: Values) -> Floats:
        rows = self._link.rows(self.columns(values))
        _refuse_where(
            ~np.isfinite(rows.sum(axis=1)), self.factors, values, _OVERFLOWS, self._link.guesses
        )
        return rows

    def precisions(self, values: Values) -> Floats:
        """Return each run's weight in the regression: one over its variance on the link's scale.

        The model must have a single guess at its coefficients.
        """
        variances = self._link.variances(self.columns(values))[:, 0]
        _refuse_where(~np.isfinite(variances), self.factors, values, _OVERFLOWS, self._link.guesses)
        return np.maximum(variances, 1e-30)


class NonlinearModel(Model):
    """A model whose mean is a nonlinear formula in the factors and in guessed parameters.

    The factors are in their own units, and the model's columns are the parameters. There may be
    several means, each with its own guesses, but usually there is one.
    """

    is_linear = False

    def __init__(
        self, means: Sequence[tuple[str, GuessTable]], factors: Sequence[Factor], family: Family
    ) -> None:
        super().__init__("linear", factors)
        self.guess_tables = [table for _, table in means]
        self.expressions = [Expression(mean, factors, table.names) for mean, table in means]
        for factor in factors:
            if not any(factor.name in expression.names for expression in self.expressions):
                raise InvalidProblem(f"mean: it does not use the factor {quoted(factor.name)}.")
            if not factor.is_numeric:
                raise InvalidProblem(
                    f"mean: {quoted(factor.name)} is a category; give it the levels 0 and 1."
                )
        self.text, self._family = means[0][0], family
        self.names = list(dict.fromkeys(n for table in self.guess_tables for n in table.names))

    def rows(self, values: Values) -> Floats:
        parts = []
        for expression, table in zip(self.expressions, self.guess_tables, strict=True):
            step = max(_CELLS_AT_ONCE // (len(values) * len(table.names) + 1), 1)
            for first in range(0, len(table.values), step):
                guesses = np.arange(first, min(first + step, len(table.values)))
                parts.append(self._rows_under(expression, table, guesses, values))
        return np.hstack(parts)

    def _rows_under(
        self, expression: Expression, table: GuessTable, guesses: Ints, values: Values
    ) -> Floats:
        """Return each run's design vectors under the chosen parameter guesses, side by side.

        A design vector is the mean's gradient in the parameters over the response's standard
        deviation.
        """
        each, shape = np.tile(guesses, len(values)), (len(values), table.values[guesses].size)
        values = np.repeat(values, len(guesses), axis=0)
        means, gradients = expression.at(
            values, table.values[each if len(guesses) > 1 else guesses]
        )

        def refuse_where(is_bad: Flags, cause: str) -> None:
            if is_bad.any():
                under = table.described(each[is_bad.argmax()])
                _refuse_where(is_bad, self.factors, values, f"mean: {cause}", table, under)

        is_finite = np.isfinite(means) & np.isfinite(gradients).all(axis=1)
        refuse_where(~is_finite, "it, or its slope, has no value")
        if self._family != "gaussian":
            is_chance = self._family == "binomial"
            variances = means * (1 - means) if is_chance else means
            rule = "a chance is from 0 to 1" if is_chance else "a count is at least 0"
            refuse_where(variances < -_LEAST_VARIANCE, f"{rule}, but it is not")
            is_certain = (variances <= 0) & (np.abs(gradients).max(axis=1) > 1e-6)
            refuse_where(is_certain, "the response would have no noise")
            gradients = gradients / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[:, None]
        return gradients.reshape(shape)

    def even_scale(self) -> None:
        return None


def _refuse_where(
    is_bad: Flags,
    factors: Sequence[Factor],
    values: Values,
    cause: str,
    table: GuessTable,
    under: str = "",
) -> None:
    """Raise InvalidProblem if `is_bad` marks any run, naming the first such run's settings."""
    if is_bad.any():
        (settings,) = settings_of(factors, values[[is_bad.argmax()]])
        place = listed([f"{name} {level}" for name, level in settings.items()])
        raise InvalidProblem(f"{cause} at {place}{under}; {advice([table])}.")
