"""The base class of the rules that find a session's leading arm and its winner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandit.inference.confidence_sequences import ArmStatistics, Bounds, intervals
from bandit.inference.contrast import Contrast
from bandit.inference.doubt import Doubt
from bandit.inference.evidence import Evidence
from bandit.inference.verdict import (
    Guarantee,
    ModelEstimates,
    Objection,
    Obstacle,
    Phases,
    Rotation,
    Stage,
)
from solvers.numerics.arrays import Ints

_ENOUGH_TO_LEAD = 10


def fewest_to_lead(most: float) -> float:
    """Return the minimum sample size for an arm to lead, given the largest arm's size `most`."""
    return min(_ENOUGH_TO_LEAD, most / _ENOUGH_TO_LEAD)


@dataclass
class Judge(ABC):
    """Reads one outcome's statistics, and says which arm leads and whether it has won.

    It caches its answers, so make a new one after any change to the evidence.
    """

    evidence: Evidence
    has_context: bool = False  # so the best arm depends on the visitor, and there is no winner
    stage: Stage = None
    estimate: Callable[[], ModelEstimates | None] = lambda: None  # by the policy's model

    def __post_init__(self) -> None:
        evidence = self.evidence
        self.arms, self.family, self.alpha = evidence.arms, evidence.family, evidence.alpha
        self.sign = evidence.sign

    @property
    @abstractmethod
    def guarantee(self) -> Guarantee:
        """The statistical guarantee behind a winner: its method, error level and assumptions."""

    @abstractmethod
    def obstacle(self, leader: int) -> Obstacle:
        """Return the reason why the leading arm is not yet the winner.

        It does not cover bias from late or lost rewards, or a policy that is still exploring.
        """

    @abstractmethod
    def contrast(self, arm: int, rival: int) -> Contrast | None:
        """Return an arm's difference and lift over a rival, or None if they cannot be compared."""

    @abstractmethod
    def objection(self) -> Objection | None:
        """Return any bias from late or lost rewards that keeps the leader from winning."""

    @abstractmethod
    def risk(self, arm: int) -> float:
        """Return an upper confidence bound on how much better than this arm a rival could be.

        It is a fraction of the mean, or in the reward's units if rewards can be negative.
        """

    @abstractmethod
    def risk_is_within(self, arm: int, margin: float) -> bool:
        """Return whether it is proven that no active rival beats the arm by more than `margin`."""

    @abstractmethod
    def allowance(self, arm: int, rival: int) -> float:
        """Return the most by which late or lost rewards could have inflated the arm's lead."""

    @abstractmethod
    def _find_winner(self) -> int | None: ...

    def named_after(self) -> int | None:
        """Return how many decisions had been counted when the winner was named, if known."""
        return None

    @cached_property
    def estimates(self) -> ModelEstimates | None:
        """The predictions of the policy's model, if it has one."""
        return self.estimate()

    @cached_property
    def winner(self) -> int | None:
        """The arm that is proven to be the best, or None."""
        return None if self.has_context else self._find_winner()

    @cached_property
    def leader(self) -> int | None:
        """The best guess at the best arm, or None while the rewards favour no arm."""
        # A policy that forgets moves on, so its leader may be another arm than the winner.
        if self.winner is not None and not self.evidence.recent:
            return self.winner
        if isinstance(self.stage, Rotation) and self.stage.committed is not None:
            return self.stage.committed
        stage = self.stage
        if self.is_tied:
            return self.winner
        best = self.best(stage.survivors if isinstance(stage, Phases) else self.arms.live)
        if best is not None and self.estimates and not self.evidence.recent:
            return self.evidence.unbeaten_from(best, self.arms.live.tolist())
        return self.winner if best is None else best

    @cached_property
    def is_tied(self) -> bool:
        """Whether the rewards so far cannot tell the arms apart, as all are 0 or all are equal."""
        tally = self.evidence.tally
        tried = np.count_nonzero(tally.count)
        return bool(tried and (not tally.nonzero.any() or (tried > 1 and not tally.spread())))

    def best(self, among: Ints) -> int | None:
        """Return the arm with the best estimated mean, ignoring arms with very few rewards."""
        counts, means = self.evidence.means(among, remembered=True)
        fewest = fewest_to_lead(counts.max())
        known = counts >= fewest if fewest else counts > 0
        if self.estimates:
            means = self.estimates.means[among]
            # Vectors share their rewards, so an untried one may lead.
            known = ~np.isnan(means) & (known | bool(self.arms.vectors.size))
        return (
            int(among[np.where(known, self.sign * means, -np.inf).argmax()])
            if known.any()
            else None
        )

    def _objecting(self, rival: int, doubt: Doubt) -> Objection:
        arrivals = self.evidence.arrivals
        return Objection(rival, doubt, arrivals.longest_delay, arrivals.trial is not None)

    def mean(self, arm: int) -> float:
        """Return an arm's mean, adjusted for unequal traffic where that is possible."""
        return float(self.evidence.means(np.array([arm]))[1][0])

    def rivals(self, arm: int) -> list[int]:
        """Return the active arms other than this one."""
        return [rival for rival in self.arms.live.tolist() if rival != arm]

    def is_apart(self, arm: int, rival: int) -> bool:
        """Return whether an active arm's confidence interval is wholly better than a rival's."""
        lower, upper = self._live_intervals
        own, other = self.arms.live.searchsorted([arm, rival])
        return bool(lower[own] > upper[other] if self.sign > 0 else upper[own] < lower[other])

    @cached_property
    def _live_intervals(self) -> Bounds:
        return self._own_intervals(self.arms.live)

    def own_intervals(self, among: Ints) -> Bounds:
        """Return the lower and upper ends of the confidence sequences of these arms' means."""
        is_live = np.array_equal(among, self.arms.live)
        return self._live_intervals if is_live else self._own_intervals(among)

    def _own_intervals(self, among: Ints) -> Bounds:
        """Return the confidence intervals of these arms' means, as lower and upper ends.

        Each is widened to contain the reported mean. Where arms are compared pair by pair, it spans
        the intervals of both the raw and the adjusted mean.
        """
        evidence, family, level = self.evidence, self.family, self.alpha / len(self.arms)
        counts, means = evidence.means(among)
        if evidence.compares_pairs:
            raw = ArmStatistics.of(evidence.tally, among)
            lower, upper = intervals(raw, family, level)
            adjusted = intervals(raw.reweighted(counts, means), family, level)
            return np.minimum(lower, adjusted[0]), np.maximum(upper, adjusted[1])
        lower, upper = intervals(ArmStatistics.of(evidence.drift.steady, among), family, level)
        is_tried = counts > 0
        np.minimum(lower, means, out=lower, where=is_tried)
        np.maximum(upper, means, out=upper, where=is_tried)
        return lower, upper
