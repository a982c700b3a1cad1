"""What an even split would have earned on the same traffic, by importance weighting."""

from bandit.arms.choice import Choice
from bandit.records import Recorded, Stored


class EvenSplitEstimate(Recorded):
    """Sums over the randomised decisions, each weighted by its even share over its probability."""

    decisions: Stored[int]
    rewards: Stored[float]
    weights: Stored[float]
    squared_weights: Stored[float]
    weighted_rewards: Stored[float]

    def __init__(self) -> None:
        self.decisions = 0
        self.rewards = 0.0
        self.weights = 0.0
        self.squared_weights = 0.0
        self.weighted_rewards = 0.0

    def amend(self, choice: Choice, count: float, total: float) -> None:
        if not choice.even_share:
            return
        weight = choice.even_share / choice.probability
        self.decisions += int(count)
        self.rewards += total
        self.weights += weight * count
        self.squared_weights += weight * weight * count
        self.weighted_rewards += weight * total
