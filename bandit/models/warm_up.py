"""A linear policy's warm-up: first pulls that follow a G-optimal design, and replace a prior."""

import math

import numpy as np

from bandit.arms.choice import Propensities
from bandit.inference.evidence import Evidence
from bandit.models.base import Draw
from bandit.models.fitting import WarmUpPrior
from bandit.models.item_sums import ItemSums
from bandit.models.plans import PlanRequest, PullPlan, serve_plan
from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.span import Span, find_span

_PATIENCE = 10  # times the warm-up's size, after which arms that are never eligible hold nothing up


class DesignedWarmUp(Recorded):
    """A linear policy's first pulls, which follow a small G-optimal design over the arms.

    They replace a prior, so the fit is plain least squares, and the features' units do not matter.
    """

    design: Stored[Floats | None]
    pulls: Stored[Floats]  # each arm's planned ones

    def __init__(self, evidence: Evidence, is_exact: bool) -> None:
        """Create a warm-up that has no design yet.

        With `is_exact`, the arms' means are taken to be exactly linear in their vectors.
        """
        self._evidence, self._arms, self._is_exact = evidence, evidence.arms, is_exact
        self.design, self.pulls = None, np.zeros(len(self._arms))
        self._request: PlanRequest | None = None
        self._span: Span | None = None

    def plan_request(self) -> PlanRequest | None:
        """Return the G-optimal design problem for the active arms, unless it is solved."""
        if self.design is not None:
            return None
        if self._request is None and (vectors := self._arms.vectors[self._arms.live]).any():
            self._request = PlanRequest(vectors)
        return self._request

    def install_plan(self, plan: PullPlan) -> None:
        """Accept the solved design, and plan about twice as many pulls as it has dimensions."""
        self.design = np.zeros(len(self._arms))
        self.design[self._arms.live] = plan.weights
        rank = find_span(self._arms.vectors[self.design > 0]).rank
        # A weight of 1/d found as a hair more must not earn a third pull.
        self.pulls = np.ceil(2 * rank * self.design * (1 - 1e-3))
        self._request = self._span = None

    def arms_changed(self, arm: int) -> None:
        """Update the warm-up after an arm was added or retired, dropping its design if outdated."""
        arms, grown = self._arms, (0, len(self._arms) - len(self.pulls))
        self.pulls, self._request, self._span = np.pad(self.pulls, grown), None, None
        if self.design is None:
            return
        self.design = np.pad(self.design, grown)
        if arms.active[arm]:
            still_serves = find_span(arms.vectors[self.design > 0]).contains(arms.vectors[[arm]])[0]
            self.pulls[arm] = max(self.pulls[arm], 1)
        else:
            still_serves = self._evidence.tally.count[arm] >= self.pulls[arm]
        if not still_serves:
            self.design = None

    def planned_pulls(self, count: int, allowed: Ints) -> Draw:
        """Return up to `count` of the warm-up's pulls that have not yet been made."""
        made = self._evidence.tally.count + self._arms.pending
        return Draw.of(serve_plan(self.pulls, made, allowed, count))

    def split(self, allowed: Ints) -> Propensities:
        """Return the traffic split to use while the warm-up's pulls wait for their rewards."""
        weights = None if self.design is None else self.design[allowed]
        usable = weights is not None and allowed is self._arms.live and weights.any()
        return Propensities.over(allowed, weights if usable else None)

    @property
    def is_done(self) -> bool:
        """Whether the warm-up has all its rewards, or has waited too long for some of them."""
        counts = self._evidence.tally.count
        return self.design is not None and (
            not np.count_nonzero((counts < self.pulls) & self._arms.active)
            or bool(counts.sum() >= _PATIENCE * self.pulls.sum())
        )

    def as_prior(self, sums: ItemSums) -> WarmUpPrior:
        """Return the warm-up's pulls in the form that the linear fit uses in place of a prior.

        Planned pulls that are missing, or whose weight has been discounted, are filled in with
        their arm's all-time mean.
        """
        arms, tally, basis = self._arms, self._evidence.tally, self._basis()
        assert self._span is not None
        is_inside = self._span.contains(sums.vectors[: len(sums), 1:])
        is_inside |= [bool(name) and arms.active[arms.index[name]] for name in sums.names]
        shortfalls = self.pulls - self._evidence.raw_means()[0]
        short = np.flatnonzero(shortfalls > 0)
        means = tally.means(tally.total.sum() / max(tally.count.sum(), 1))
        lacking = arms.vectors[short] @ basis, shortfalls[short], means[short]
        with_one = np.vstack([np.zeros(basis.shape[1]), basis])
        return WarmUpPrior(with_one, np.flatnonzero(is_inside), *lacking, self._is_exact)

    def log_growth(self) -> float:
        """Return the information gained since the warm-up, for LinUCB's confidence radius.

        It is log(det V / det V₀), for the Gram matrices V of the counted pulls and V₀ of the
        warm-up.
        """
        counts = np.maximum(self._evidence.tally.count, self.pulls)
        rows = self._arms.vectors[pulled := counts.nonzero()[0]] @ self._basis()
        return max(float(np.linalg.slogdet((rows.T * counts[pulled]) @ rows)[1]), 0.0)

    def _basis(self) -> Floats:
        """Return the map to coordinates in which the warm-up's Gram matrix is the identity."""
        planned = self.pulls > 0
        if self._span is None:
            self._span = find_span(self._arms.vectors[planned] * np.sqrt(self.pulls[planned, None]))
        return np.asarray(self._span.transform / math.sqrt(planned.sum()), np.float64)
