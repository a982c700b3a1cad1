"""What a session tells a policy's model, and what it may ask of one."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Cohort, Propensities, Revision
from bandit.arms.offer import History, Setting
from bandit.inference.evidence import Evidence
from bandit.inference.verdict import ModelEstimates, Stage
from bandit.models.plans import PlanRequest, PullPlan
from bandit.records import Recorded
from bandit.rewards.totals import Totals
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.least_squares import Fit


class Draw(NamedTuple):
    """Consecutive decisions of one kind: these arms in turn, or so many samples of a split."""

    source: list[int] | Propensities
    size: int
    mark: int = 0  # comes back to the model with each decision's reward

    @classmethod
    def of(cls, arms: list[int], mark: int = 0) -> "Draw":
        return cls(arms, len(arms), mark)


class Model(Recorded):
    """A model that believes no more than the reward's evidence says.

    Those with sums of their own override the methods that tell them of events. Each is called
    once the evidence has had the same event.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.arms, self.family = evidence, evidence.arms, evidence.family

    def prepare(self) -> None:
        """Renew whatever is stored and has gone stale, before a decision.

        Choosing itself must change nothing that is stored, since a replay does not choose again.
        """

    def decided(self, pulls: Mapping[int, int], mark: int) -> None:
        """Note that the arms got so many decisions, which have a mark or a split of their own."""

    def count(self, cohorts: Sequence[Cohort]) -> None:
        """Learn from decisions that were counted or left out."""

    def revise(self, revision: Revision) -> None:
        """Replace what was counted for a decision."""

    def add_outside(self, arm: int, rewards: Totals, setting: Setting) -> None:
        """Learn from pulls that were made outside the session."""

    def add_history(self, history: History, weights: Floats) -> None:
        """Learn from many such pulls. `weights` are what is left of each row after fading."""
        for (arm, _), rows in zip(history.items, history.rows_of_items(), strict=True):
            self.add_outside(arm, history.totals(rows), Setting())

    def fade(self, factor: float) -> None:
        """Multiply the weight of all rewards so far, as the policy's `half_life` asks."""

    def forget(self, context: Floats, freed: Sequence[int]) -> None:
        """Keep no copy of this context, and unlearn the marks at these places, which are free."""

    def arms_changed(self, arm: int) -> None:
        """Note that this arm was added, retired or brought back."""

    def plan_request(self) -> PlanRequest | None:
        """Return the design that must be installed before the next decision, if any."""
        return None

    def install_plan(self, plan: PullPlan) -> None:
        """Take the answer to the present `plan_request`."""

    def planned_pulls(self, count: int, allowed: Ints) -> Draw | None:
        """Return up to `count` pulls that the model needs before the policy has its say."""
        return None

    def estimates(self) -> ModelEstimates | None:
        """Return the predictions, if there is a model of the arms' vectors or of the context."""
        return None

    def stage(self) -> Stage:
        """Say how far the model's plan has got, if it has one."""
        return None


def least_squares(evidence: Evidence) -> ModelEstimates:
    """θ̂ in the features' own units, and the means of the arms that the rewards so far determine."""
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
