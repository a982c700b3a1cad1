"""The one interface of every fit: a response's mean, and how sure that is, at any settings."""

import re
from abc import ABC, abstractmethod

import numpy as np

from solvers.answers.estimate import Method
from solvers.errors import InvalidProblem
from solvers.fit.fitted import Explained
from solvers.fit.scales import Scale, scale_for
from solvers.numerics.arrays import Floats, Ints
from solvers.requests.results import Results
from solvers.requests.spec import AnalysisSpec

_DOMAINS = {
    "log": "above 0; where some are 0, use sqrt",
    "sqrt": "from 0 up",
    "logit": "that are shares from 0 to 1, or percentages from 0 to 100",
}


class Surface(ABC):
    """One response, fitted. `points` are rows of settings, or vectors if there are no factors.

    Means and intervals are in the response's own units, and NaN where the runs do not give them.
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
        """Of the results' runs, those that have this response."""
        runs, ones = results.runs, np.ones(len(self.which))
        trials = results.trials[self.which] if spec.family == "binomial" else ones
        self.responses: Floats = results.responses[name][self.which] / trials
        self.weights = trials if runs.variances is None else trials / runs.variances[self.which]

    @abstractmethod
    def means(self, points: Floats) -> Floats: ...

    @abstractmethod
    def intervals(self, points: Floats, count: float) -> Floats:
        """Return a row of mean, lower and upper for each. They were picked from `count` in all."""

    @abstractmethod
    def outliers(self) -> tuple[Ints, Floats]:
        """Return the measured runs that are too far from the fit for chance, and how far, as t."""

    def arm_means(self) -> Floats:
        return self.means(self.pool.points(slice(None)))

    @property
    def has_one_peak(self) -> bool:
        """Whether a climb from anywhere ends at the best settings."""
        return False

    @property
    def is_percent(self) -> bool:
        """Whether the response's heading says that it is a percentage."""
        heading = f"{self.name} {self.results.units.get(self.name)}"
        return re.search("%|percent|pct", heading, re.IGNORECASE) is not None

    def stated_scale(self) -> Scale:
        """Return the scale that the request names, unless it cannot take some result."""
        scale = scale_for(self.spec.stated_transform or "none", self.responses)
        if (is_wrong := ~np.isfinite(scale.forward(self.responses))).any():
            run = int(is_wrong.argmax())
            raise InvalidProblem(
                f"{self.results.runs.place(int(self.which[run]))}: {self.name} is "
                f"{self.responses[run]:g}, but the transform {scale.name} needs results "
                f"{_DOMAINS[scale.name]}."
            )
        return scale
