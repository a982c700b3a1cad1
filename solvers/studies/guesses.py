"""Updates a nonlinear model's parameter guesses from a study's results, for its next round."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from solvers.errors import InvalidProblem
from solvers.numerics.linalg import semidefinite_root
from solvers.plans.methods import choose
from solvers.plans.plan import DesignRequest
from solvers.requests.design_spec import DesignSpec
from solvers.requests.guesses import sobol_shares
from solvers.space.run_sheet import vector_headings
from solvers.studies.analysis import regression_of
from solvers.studies.records import Study
from solvers.studies.requests import RoundSpec

_DRAWS, _FEWEST_DRAWS = 32, 8

Guess = dict[str, float]


@dataclass(frozen=True)
class FittedGuesses:
    """A nonlinear model's fitted parameters, and draws around them, for planning a new round."""

    estimate: Guess | None = None
    draws: tuple[Guess, ...] = ()  # from the normal distribution of the estimate's error

    @classmethod
    def of(cls, study: Study, request: RoundSpec) -> "FittedGuesses":
        """Fit the study's results so far, and draw parameter values that reflect their uncertainty.

        The result is empty if the model is linear, the results cannot be fitted yet, or the round
        does not need guesses or changes the model.
        """
        fields = study.plan.fields
        is_curved = "mean" in fields or fields.get("family", "gaussian") != "gaussian"
        is_needed = is_curved and study.aim == "model" and request.aim != "best"
        if not is_needed or request.stated.keys() & {"parameters", "model", "factors", "settings"}:
            return cls()
        if (regression := regression_of(study)) is None:
            return cls()
        pool, fitted = regression.pool, regression.fitted
        names = pool.columns or vector_headings(pool)
        theta = fitted.fit.theta[: len(names)]
        whitened = fitted.fit.whiten(np.eye(len(fitted.fit.theta))[: len(names)])
        covariance = fitted.noise.sigma**2 * fitted.noise.relative_covariance(whitened)
        draws = []
        if np.isfinite(covariance).all() and (errors := np.sqrt(covariance.diagonal())).all():
            root = errors[:, None] * semidefinite_root(covariance / np.outer(errors, errors))
            draws = (theta + ndtri(sobol_shares(len(names), _DRAWS)) @ root.T).tolist()
        return cls(
            dict(zip(names, theta.tolist(), strict=True)),
            tuple(dict(zip(names, draw, strict=True)) for draw in draws),
        )

    def in_plan(self, study: Study) -> Study:
        """Return the study with the estimate, if there is one, as its plan's `parameters`."""
        return study if self.estimate is None else study.with_fields(parameters=self.estimate)

    def request(self, spec: DesignSpec) -> DesignRequest:
        """Return a design request whose criterion averages over the drawn parameter values.

        If too few draws are valid, or no design method supports them, `spec` keeps its own
        parameters.
        """
        usable = [draw for draw in self.draws if _is_usable(spec, draw)]
        if len(usable) >= _FEWEST_DRAWS:
            with suppress(InvalidProblem):
                choose(
                    request := DesignRequest.read(spec.model_copy(update={"parameters": usable}))
                )
                return request
        return DesignRequest.read(spec)


def _is_usable(spec: DesignSpec, guess: Guess) -> bool:
    """Whether the model can be evaluated at these parameter values.

    A random draw may be impossible, such as a negative ED50 in a dose-response curve.
    """
    try:
        request = DesignRequest.read(spec.model_copy(update={"parameters": guess}))
        if request.space is not None and not request.space.is_listable:
            return False
        request.pool()
    except InvalidProblem:
        return False
    return True
