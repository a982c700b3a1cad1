"""The interface of every fitted model: a response's mean and its interval at any settings."""

import re
from abc import ABC, abstractmethod

import numpy as np

from solvers.answers.estimate import Method
from solvers.errors import InvalidProblem
from solvers.fit.fitted import Explained
from solvers.fit.scales import Scale, scale_for
from solvers.numerics.arrays import Floats, Ints
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.results import Results

_DOMAINS = {
    "log": "above 0; where some are 0, use sqrt",
    "sqrt": "from 0 up",
    "logit": "that are shares from 0 to 1, or percentages from 0 to 100",
}


class Surface(ABC):
    """A response surface: the base of fitted models, which predict one response at any settings.

    `points` are rows of settings, or vectors if there are no factors. Means and intervals are in
    the response's own units, and NaN where the runs do not determine them.
    """

    method: Method
    scale: Scale
    sigma: float | None  # of one run, on the scale
    block_sigma: float | None  # of all the random terms together
    degrees_of_freedom: int
    explained: Explained
    residuals: Floats  # of each measured run, in the response's own units

    def __init__(self, spec: AnalysisSpec, results: Results, name: str) -> None:
        self.spec, self.results, self.pool = spec, results, results.pool
        self.name, self.goal = name, spec.goal_of(name)
        self.is_measured = ~np.isnan(results.responses[name])
        self.which: Ints = np.flatnonzero(self.is_measured)
        """The indices of the runs that have this response."""
        runs, ones = results.runs, np.ones(len(self.which))
        trials = results.trials[self.which] if spec.family == "binomial" else ones
        self.responses: Floats = results.responses[name][self.which] / trials
        self.weights = trials if runs.variances is None else trials / runs.variances[self.which]

    @abstractmethod
    def means(self, points: Floats) -> Floats:
        """Return the predicted mean response at each point."""

    @abstractmethod
    def intervals(self, points: Floats, count: float) -> Floats:
        """Return the predicted mean and its interval at each point, as rows of mean, lower, upper.

        `count` is the number of candidate points for which the intervals should hold at once.
        """

    @abstractmethod
    def outliers(self) -> tuple[Ints, Floats]:
        """Return the positions of the outliers among the measured runs, and their t statistics."""

    def arm_means(self) -> Floats:
        """Return the predicted mean response at each of the pool's arms."""
        return self.means(self.pool.points(slice(None)))

    @property
    def has_one_peak(self) -> bool:
        """Whether every local optimum of the surface is global, so that one start is enough."""
        return False

    @property
    def is_percent(self) -> bool:
        """Whether the response's heading says that it is a percentage."""
        heading = f"{self.name} {self.results.units.get(self.name)}"
        return re.search("%|percent|pct", heading, re.IGNORECASE) is not None

    def stated_scale(self) -> Scale:
        """Return the transform that the request names, refusing a result outside its domain."""
        scale = scale_for(self.spec.stated_transform or "none", self.responses)
        if (is_wrong := ~np.isfinite(scale.forward(self.responses))).any():
            run = int(is_wrong.argmax())
            raise InvalidProblem(
                f"{self.results.runs.place(int(self.which[run]))}: {self.name} is "
                f"{self.responses[run]:g}, but the transform {scale.name} needs results "
                f"{_DOMAINS[scale.name]}."
            )
        return scale
