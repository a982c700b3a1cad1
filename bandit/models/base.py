"""The interface of a policy's model: the events that it learns from, and what it provides."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Cohort, Propensities, Revision
from bandit.arms.offer import HistoryTable, Setting
from bandit.inference.evidence import Evidence
from bandit.inference.verdict import ModelEstimates, Stage
from bandit.models.plans import PlanRequest, PullPlan
from bandit.records import Recorded
from bandit.rewards.totals import Totals
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.least_squares import Fit


class Draw(NamedTuple):
    """A policy's answer for `size` decisions: a list of arms, or probabilities to sample from."""

    source: list[int] | Propensities
    size: int
    mark: int = 0  # comes back to the model with each decision's reward

    @classmethod
    def of(cls, arms: list[int], mark: int = 0) -> "Draw":
        """Return a draw that serves exactly these arms, in order."""
        return cls(arms, len(arms), mark)


class Model(Recorded):
    """The base class of what a policy learns from rewards. By itself it learns nothing.

    A subclass with state of its own overrides the event methods, such as `count` and `revise`. Each
    is called after the session's shared reward statistics have been updated.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.arms, self.family = evidence, evidence.arms, evidence.family

    def prepare(self) -> None:
        """Refresh any stored state that is stale, such as a fit, before a decision is made.

        Such changes must be made here and not while choosing, since recovery from the journal calls
        this method but does not choose again.
        """

    def decided(self, pulls: Mapping[int, int], mark: int) -> None:
        """Record how many decisions each arm has just been given.

        It is called for every decision of a session with context. Otherwise it is called only for
        the model's own planned pulls, whose plan `mark` identifies.
        """

    def count(self, cohorts: Sequence[Cohort]) -> None:
        """Update the model with newly counted rewards, and with decisions that were left out."""

    def revise(self, revision: Revision) -> None:
        """Update the model for a corrected reward, such as one that came late."""

    def add_outside(self, arm: int, rewards: Totals, setting: Setting) -> None:
        """Update the model with an arm's rewards that were collected outside the session."""

    def add_history(self, history: HistoryTable, weights: Floats) -> None:
        """Update the model with a table of rewards that were collected outside the session.

        `weights` has each row's weight after any discounting.
        """
        for (arm, _), rows in zip(history.items, history.rows_of_items(), strict=True):
            self.add_outside(arm, history.totals(rows), Setting())

    def fade(self, factor: float) -> None:
        """Discount all rewards so far by this factor, as the policy's `half_life` asks."""

    def forget(self, context: Floats, freed: Sequence[int]) -> None:
        """Erase any exact copy of a visitor's context, for a request to delete their data.

        `freed` has the positions of the one-hot features of categories that only this visitor had.
        """

    def arms_changed(self, arm: int) -> None:
        """Update the model after this arm was added, retired or brought back."""

    def plan_request(self) -> PlanRequest | None:
        """Return the optimal-design problem to be solved before the next decision, or None."""
        return None

    def install_plan(self, plan: PullPlan) -> None:
        """Accept the solved design that `plan_request` asked for."""

    def planned_pulls(self, count: int, allowed: Ints) -> Draw | None:
        """Return up to `count` pulls that the model has planned, to be served before any others."""
        return None

    def estimates(self) -> ModelEstimates | None:
        """Return each arm's predicted mean and the coefficients, or None with no regression."""
        return None

    def stage(self) -> Stage:
        """Return the progress of any planned exploration, such as elimination phases, or None."""
        return None


def least_squares(evidence: Evidence) -> ModelEstimates:
    """Regress the rewards on the arms' vectors, and return the predictions and coefficients.

    The coefficients are in the features' own units. A mean that the data do not determine is NaN.
    """
    arms, (counts, means) = evidence.arms, evidence.raw_means()
    seen = counts > 0
    if seen.any():
        try:
            fit = Fit(arms.vectors[seen], means[seen], 1 / counts[seen])
        except InvalidProblem:  # only zero vectors have rewards
            pass
        else:
            return ModelEstimates(fit.means(arms.vectors), fit.theta)
    return ModelEstimates(np.where(seen, 0.0, np.nan))
