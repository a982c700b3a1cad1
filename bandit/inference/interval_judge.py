"""Finds the winner under a deterministic policy, from each arm's own confidence interval."""

import math
from functools import cached_property

import numpy as np

from bandit.inference.confidence_sequences import ArmStatistics, intervals
from bandit.inference.contrast import Contrast
from bandit.inference.doubt import Doubt, doubts_about
from bandit.inference.judge import Judge
from bandit.inference.verdict import Assumption, Guarantee, Objection, Obstacle, Phases, Rotation
from bandit.rewards.totals import Tally

_REACH = 3.0  # σ: how far a reward that was lost is taken to lie from its mean, without a range


class IntervalJudge(Judge):
    """Names an arm the winner while its confidence interval is wholly better than all others'.

    The intervals use the rewards since the last detected shift in the means. Under
    explore-then-commit, they use the rewards of the exploration phase.
    """

    @property
    def guarantee(self) -> Guarantee:
        is_exact = self.family.fixed_sigma is not None and not self.family.has_heavy_tail
        if not isinstance(self.stage, Rotation):
            return Guarantee("intervals", self.alpha, is_exact, None)
        assumption: Assumption = "no_change_since_rotation" if self.arms.has_grown else None
        return Guarantee("rotation", self.alpha, is_exact, assumption)

    def obstacle(self, leader: int) -> Obstacle:
        return Obstacle("moving_means" if self.evidence.drift.restarts else "overlap")

    @property
    def _rewards(self) -> Tally:
        return (
            self.stage.rewards if isinstance(self.stage, Rotation) else self.evidence.drift.steady
        )

    @cached_property
    def _samples(self) -> ArmStatistics:
        return ArmStatistics.of(self._rewards, np.arange(len(self.arms)))

    @cached_property
    def _ends(self) -> tuple[list[float], list[float]]:
        lower, upper = intervals(self._samples, self.family, self.alpha / len(self.arms))
        return lower.tolist(), upper.tolist()

    @cached_property
    def _merits(self) -> tuple[list[float], list[float]]:
        """The lower and upper confidence bounds on the arms' means, signed so higher is better."""
        lower, upper = self._ends
        if self.sign > 0:
            return lower, upper
        return [-end for end in upper], [-end for end in lower]

    def _find_winner(self) -> int | None:
        lower, upper = self._merits
        best: int = max(self.arms.live.tolist(), key=lower.__getitem__)
        if rivals := self.rivals(best):
            return best if all(self._has_beaten(best, rival) for rival in rivals) else None
        # The last arm left must have beaten one that is retired.
        return best if self._has_beaten(best, upper.index(min(upper))) else None

    def _has_beaten(self, arm: int, rival: int) -> bool:
        gap = self._merits[0][arm] - self._merits[1][rival]
        return gap > 0 and gap > self.allowance(arm, rival)

    def contrast(self, arm: int, rival: int) -> Contrast | None:
        """Bound the difference and the lift by their extremes over the two arms' intervals."""
        counts, means = self._samples[:2]
        if self.has_context or not (counts[arm] and counts[rival]):
            return None
        lower, upper = self._ends
        own, other = (lower[arm], upper[arm]), (lower[rival], upper[rival])
        ratios = -math.inf, math.inf
        if other[0] > 0:
            ratios = own[0] / other[own[0] > 0], own[1] / other[own[1] < 0]
        elif not self.family.is_signed:
            ratios = own[0] / other[1], math.inf
        gaps = own[0] - other[1], own[1] - other[0]
        return Contrast.of(means.item(arm), means.item(rival), gaps, ratios)

    def risk(self, arm: int) -> float:
        lower, upper = self._merits
        highest = (upper[rival] + self.allowance(arm, rival) for rival in self.rivals(arm))
        gap = max(highest, default=math.inf) - lower[arm]
        if self.family.is_signed:
            return gap
        worst, is_high = self.sign * lower[arm], self.family.counts_failures(self.mean(arm))
        base = 1 - worst if is_high else worst
        return gap / base if 0 < base < math.inf else math.inf

    def risk_is_within(self, arm: int, margin: float) -> bool:
        return self.risk(arm) <= margin

    def objection(self) -> Objection | None:
        leader = self.leader
        if leader is None or self.evidence.arrivals.is_tidy or self.has_context:
            return None
        for rival in self.rivals(leader):
            doubts = self._doubts(leader, rival)
            if doubts and not self._has_beaten(leader, rival):
                return self._objecting(rival, doubts[0])
        return None

    def allowance(self, arm: int, rival: int) -> float:
        if not (doubts := self._doubts(arm, rival)):
            return 0.0
        arrivals = self.evidence.arrivals
        shared = min(arrivals.decisions(arm), arrivals.decisions(rival))
        return sum(doubt.allowance for doubt in doubts) / shared

    def _doubts(self, arm: int, rival: int) -> list[Doubt]:
        """Return the biases from late or missing rewards that could explain the arm's lead.

        It assumes that the two arms' shares of the traffic never changed.
        """
        arrivals, family = self.evidence.arrivals, self.family
        if arrivals.is_tidy or not (
            shared := min(arrivals.decisions(arm), arrivals.decisions(rival))
        ):
            return []
        weights = [shared / arrivals.decisions(one) for one in (arm, rival)]
        sides = arrivals.side(arm, weights[0]), arrivals.side(rival, weights[1])
        level = self.alpha / (2 * max(len(self.arms.live) - 1, 1))
        reach = _REACH * float(self._samples.sigmas[[arm, rival]].max())
        omitted, mean = self.evidence.omitted_overall(arm, rival, weights), self.mean(arm)
        found = doubts_about(sides, omitted, family, self.sign, level, mean, reach)
        return [doubt for doubt in found if doubt.allowance]


class SurvivorJudge(IntervalJudge):
    """Names as winner the last arm that a phased elimination policy has not ruled out."""

    stage: Phases

    @property
    def guarantee(self) -> Guarantee:
        return super().guarantee._replace(
            basis="model", error_level=self.stage.delta, assumption="linear_means"
        )

    def _find_winner(self) -> int | None:
        if len(self.stage.survivors) > 1 or self.stage.phase == 1:
            return None
        last = int(self.stage.survivors[0])
        if self.evidence.arrivals.is_tidy:
            return last
        return last if all(self._has_beaten(last, rival) for rival in self.rivals(last)) else None

    def _has_beaten(self, arm: int, rival: int) -> bool:
        """Return whether any bias from late or lost rewards is under half of the arm's lead."""
        allowance = self.allowance(arm, rival)
        return not allowance or allowance < self.sign * (self.mean(arm) - self.mean(rival)) / 2
