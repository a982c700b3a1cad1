"""Finds the winner under a randomised policy. The rule holds however the traffic drifts."""

import math

from bandit.inference.contrast import Contrast
from bandit.inference.judge import Judge
from bandit.inference.verdict import Guarantee, Objection, Obstacle

_MATERIAL = 0.5  # standard deviations of a lead; late rewards that could move it less are let be


class PairJudge(Judge):
    """Names as winner the arm that has beaten every active rival in a direct comparison.

    If only one arm is active, it must have beaten at least one retired arm.
    """

    @property
    def guarantee(self) -> Guarantee:
        return Guarantee("pairs", self.alpha, self.family.is_bounded, None)

    def obstacle(self, leader: int) -> Obstacle:
        evidence, scores = self.evidence, {}
        if not evidence.compares_pairs:
            return Obstacle("too_many_arms")
        if not (self.arms.pulls - self.arms.pending).any():
            return Obstacle("only_outside")
        for rival in self.rivals(leader):
            if evidence.standings.has_beaten(leader, rival):
                continue
            pair = evidence.pair(leader, rival)
            if not (pair and pair.overlaps):
                has_rewards = evidence.tally.count[rival] > 0
                return Obstacle("never_together" if has_rewards else "no_rewards", rival)
            if not pair.is_ready:
                return Obstacle("too_few_amounts", rival)
            scores[rival] = pair.score
        closest = min(scores, key=scores.__getitem__)
        contrast = evidence.contrast(leader, closest)
        if contrast and self.sign * contrast.difference.estimate < 0:
            return Obstacle("trails_of_old" if evidence.recent else "trails", closest)
        is_apart = self.is_apart(leader, closest)
        return Obstacle("chance_though_apart" if is_apart else "chance", closest)

    def _find_winner(self) -> int | None:
        evidence = self.evidence
        if not evidence.compares_pairs:
            return None
        for arm in evidence.standings.arms_with_wins():
            if not self.arms.active[arm]:
                continue
            if rivals := self.rivals(arm):
                if all(evidence.standings.has_beaten(arm, rival) for rival in rivals):
                    return arm
            elif any(
                evidence.standings.has_beaten(arm, retired) for retired in evidence.slots.arms
            ):
                return arm
        return None

    def named_after(self) -> int | None:
        if self.winner is None:
            return None
        rivals = self.rivals(self.winner) or self.evidence.slots.arms
        return max(self.evidence.standings.beaten_at(self.winner, rival) for rival in rivals)

    def contrast(self, arm: int, rival: int) -> Contrast | None:
        return self.evidence.contrast(arm, rival) if self.evidence.compares_pairs else None

    def objection(self) -> Objection | None:
        evidence, leader = self.evidence, self.leader
        if leader is None or evidence.arrivals.is_tidy or not evidence.compares_pairs:
            return None
        for rival in self.rivals(leader):
            pair = evidence.pair(leader, rival)
            if pair is None or evidence.standings.has_beaten(leader, rival):
                continue
            for doubt in pair.doubts:
                is_material = doubt.allowance > _MATERIAL * math.sqrt(pair.variance)
                if (
                    is_material
                    or doubt.cause != "late"
                    or evidence.standings.beaten_at(leader, rival)
                ):
                    return self._objecting(rival, doubt)
        return None

    def allowance(self, arm: int, rival: int) -> float:
        pair = self.evidence.pair(arm, rival)
        return pair.allowance / pair.weight if pair and pair.overlaps else 0.0

    def risk(self, arm: int) -> float:
        if not self.evidence.compares_pairs:
            return math.inf
        pairs = (self.evidence.pair(arm, rival) for rival in self.rivals(arm))
        return max((pair.risk() if pair else math.inf for pair in pairs), default=math.inf)

    def risk_is_within(self, arm: int, margin: float) -> bool:
        pairs = (self.evidence.pair(arm, rival) for rival in self.rivals(arm))
        return self.evidence.compares_pairs and all(
            pair and pair.risk_is_within(margin) for pair in pairs
        )
