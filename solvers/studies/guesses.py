"""What a study's results say of a curve's parameters, on which its best further runs depend."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from solvers.errors import InvalidProblem
from solvers.numerics.linalg import semidefinite_root
from solvers.plans.methods import choose
from solvers.plans.plan import Request
from solvers.requests.guesses import sobol_shares
from solvers.requests.spec import DesignSpec
from solvers.space.run_sheet import vector_headings
from solvers.studies.analysis import regression_of
from solvers.studies.records import Study
from solvers.studies.requests import RoundSpec

_DRAWS, _FEWEST_DRAWS = 32, 8

Guess = dict[str, float]


@dataclass(frozen=True)
class FittedGuesses:
    estimate: Guess | None = None
    draws: tuple[Guess, ...] = ()  # from the normal distribution of the estimate's error

    @classmethod
    def of(cls, study: Study, request: RoundSpec) -> "FittedGuesses":
        """There are none for a linear model, before a fit, or if the round changes the model."""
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
        return study if self.estimate is None else study.with_fields(parameters=self.estimate)

    def request(self, spec: DesignSpec) -> Request:
        """Return the request over the draws; or at the estimate, if no method takes the draws."""
        usable = [draw for draw in self.draws if _is_usable(spec, draw)]
        if len(usable) >= _FEWEST_DRAWS:
            with suppress(InvalidProblem):
                choose(request := Request.read(spec.model_copy(update={"parameters": usable})))
                return request
        return Request.read(spec)


def _is_usable(spec: DesignSpec, guess: Guess) -> bool:
    """A normal draw may be one that the curve cannot have, such as a negative ED50."""
    try:
        request = Request.read(spec.model_copy(update={"parameters": guess}))
        if request.space is not None and not request.space.is_listable:
            return False
        request.pool()
    except InvalidProblem:
        return False
    return True
