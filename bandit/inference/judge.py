"""Who leads and who has won, as a session stands at one look."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.inference.comparison import PairwiseComparison
from bandit.inference.contrast import Contrast
from bandit.inference.doubt import Doubt
from bandit.inference.progress import ModelEstimates, Phases, Progress, Rotation
from bandit.inference.sequences import Bounds, Samples, intervals
from solvers.numerics.arrays import Ints

_ENOUGH_TO_LEAD = 10


class Objection(NamedTuple):
    """A doubt that keeps the leader from beating this rival."""

    rival: int
    doubt: Doubt


@dataclass
class Judge(ABC):
    arms: Arms
    comparison: PairwiseComparison
    alpha: float
    has_context: bool  # so the best arm depends on the visitor, and there is no winner
    progress: Progress
    estimate: Callable[[], ModelEstimates | None]  # by the policy's model, if it has one

    @abstractmethod
    def contrast(self, arm: int, rival: int) -> Contrast | None:
        """None if the two cannot be compared."""

    @abstractmethod
    def objection(self) -> Objection | None: ...

    @abstractmethod
    def risk(self, arm: int) -> float:
        """The most by which an active rival may beat the arm, in the units of a margin."""

    @abstractmethod
    def risk_is_within(self, arm: int, margin: float) -> bool: ...

    @abstractmethod
    def allowance(self, arm: int, rival: int) -> float:
        """The most that late or lost rewards could take from the arm's lead, as a mean."""

    @abstractmethod
    def _find_winner(self) -> int | None: ...

    @property
    def error_level(self) -> float:
        """The chance of ever naming a wrong winner."""
        return self.alpha

    @property
    def is_exact(self) -> bool:
        """Whether that chance is a proven bound."""
        return self.arms.family.fixed_sigma is not None

    @property
    def assumption(self) -> str:
        """What its findings rest on, to follow "if"."""
        return "the arms' means are constant"

    def named_after(self) -> int | None:
        """The decisions that had been counted when the winner was named, if that is kept."""
        return None

    @cached_property
    def estimates(self) -> ModelEstimates | None:
        return self.estimate()

    @cached_property
    def winner(self) -> int | None:
        return None if self.has_context else self._find_winner()

    @cached_property
    def leader(self) -> int | None:
        # A policy that forgets moves on, so its leader may be another arm than the winner.
        if self.winner is not None and not self.arms.recent:
            return self.winner
        if isinstance(self.progress, Rotation) and self.progress.committed is not None:
            return self.progress.committed
        progress = self.progress
        best = self.best(progress.survivors if isinstance(progress, Phases) else self.arms.live)
        return self.winner if best is None else best

    def best(self, among: Ints) -> int | None:
        """The highest estimate, but not of a lucky reward or two beside well-tried arms."""
        counts, means = self.comparison.means(among, remembered=True)
        fewest = min(_ENOUGH_TO_LEAD, counts.max() / _ENOUGH_TO_LEAD)
        known = counts >= fewest if fewest else counts > 0
        if self.estimates:
            means = self.estimates.means[among]
            # Vectors share their rewards, so an untried one may lead.
            known = ~np.isnan(means) & (known | bool(self.arms.vectors.size))
        return int(among[np.where(known, means, -np.inf).argmax()]) if known.any() else None

    def mean(self, arm: int) -> float:
        return float(self.comparison.means(np.array([arm]))[1][0])

    def rivals(self, arm: int) -> list[int]:
        return [rival for rival in self.arms.live.tolist() if rival != arm]

    def own_intervals(self, among: Ints) -> Bounds:
        """About each adjusted mean, on its effective count, and widened to hold the raw one's."""
        raw, family = Samples.of(self.arms.tally, among), self.arms.family
        level = self.alpha / len(self.arms)
        lower, upper = intervals(raw, family, level)
        if not self.comparison.is_on:
            return lower, upper
        adjusted = intervals(raw.reweighted(*self.comparison.means(among)), family, level)
        return np.minimum(lower, adjusted[0]), np.maximum(upper, adjusted[1])
