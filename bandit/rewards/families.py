"""The reward types (binary, bounded, real, revenue): their valid values and link functions."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bandit.errors import InvalidInput
from bandit.fields import LARGEST_COUNT, LARGEST_VALUE
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Flags, Floats

_SLACK = 1e-9  # totals are added up elsewhere, in floating point


class RewardFamily(ABC):
    """A kind of reward, such as binary or revenue: its allowed values and its noise."""

    name: ClassVar[str]
    is_amount: ClassVar[bool] = False  # mostly 0, and a negative value is a refund
    is_bounded: ClassVar[bool] = False  # if so, its error levels are proven bounds

    def __init__(self, low: float, high: float, sigma: float | None = None) -> None:
        self.low, self.high = low, high  # what one decision can count for
        self.sigma = sigma  # as the user gave it

    @property
    def described(self) -> str:
        """The family's name as error messages give it, with any cap."""
        return self.name

    @property
    def limits(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def fixed_sigma(self) -> float | None:
        """The noise scale σ (a sub-Gaussian constant), or None if it must be estimated."""
        return self.sigma

    @property
    def is_signed(self) -> bool:
        """Whether a mean can be negative, in which case a percentage of it is meaningless."""
        return self.low < 0

    @property
    def has_light_tails(self) -> bool:
        """Whether it is known that no rare and very large reward makes up much of a mean."""
        return self.fixed_sigma is not None and not self.is_amount

    @property
    def has_heavy_tail(self) -> bool:
        """Whether rewards are amounts with no cap, so that rare huge ones may still be unseen."""
        return self.is_amount and not self.is_bounded

    def mirrored(self, means: Floats) -> Floats:
        """Reflect the means, so that the lowest becomes the highest. Bounded ones stay in range."""
        return self.low + self.high - means if self.is_bounded else -means

    @abstractmethod
    def link(self, means: Floats, padding: Floats | float) -> Floats:
        """Apply the reward type's link function (logit, log or identity) to these means.

        On that scale, a change in the mix of visitors is taken to shift all arms equally.
        `padding`, in the rewards' units, keeps the result finite for a mean at the edge of its
        range.
        """

    @abstractmethod
    def slope(self, means: Floats, padding: Floats) -> Floats | float:
        """Return the derivative of the link function at these means."""

    @abstractmethod
    def shifted(self, means: Floats, steps: Floats) -> Floats:
        """Move each mean by a step on the link scale: link⁻¹(link(means) + steps)."""

    def likely_shift(self, spread: float) -> float:
        """Return the typical difference in mean between two groups of visitors, on the link scale.

        `spread` is the rewards' standard deviation.
        """
        return 0.5

    def clip(self, mean: float) -> float:
        return self.low if mean < self.low else self.high if mean > self.high else mean

    def clip_each(self, means: Floats) -> Floats:
        clipped: Floats = np.minimum(np.maximum(means, self.low), self.high)
        return clipped

    def room(self, mean: float, reach: float) -> tuple[float, float]:
        """Return how far below and how far above the mean a single reward can lie.

        `reach` is the distance to assume on a side where the family has no limit.
        """
        return min(mean - self.low, reach), reach

    def counts_failures(self, mean: float) -> bool:
        """Return whether a relative margin applies to the failure rate, 1 − mean, and not the mean.

        It does for success rates above 50%, so that 93% cannot pass as "within 5%" of 95%.
        """
        return False

    def margin_unit(self, mean: float) -> float:
        """Return the factor that converts a margin to reward units, for an arm with this mean."""
        if self.is_signed:
            return 1.0
        return 1 - mean if self.counts_failures(mean) else mean

    def counted(self, reward: float) -> float:
        """Return the value that a reward counts for: capped, and never below 0 after refunds."""
        return self.clip(reward)

    def check(self, reward: float, field: str = "reward") -> None:
        """Raise InvalidInput for a value that this family cannot produce.

        A negative amount of revenue is allowed, since it is a refund.
        """
        if not (self.is_amount or self.low <= reward <= self.high):
            raise InvalidInput(
                f"{field} must be from {self.low:g} to {self.high:g} where reward.type is "
                f"{self.name}, not {reward}."
            )

    def is_possible(self, rewards: Floats) -> Flags:
        """Return a mask of the values that are valid rewards for this family."""
        return np.asarray(self.is_amount | ((self.low <= rewards) & (rewards <= self.high)))

    def totals(self, count: int, total: float, sum_squares: float | None) -> Totals:
        """Convert a user's count, sum and sum of squares to `Totals`.

        Raises InvalidInput if no rewards of this family could have those sums.
        """
        if not 1 <= count <= LARGEST_COUNT:
            raise InvalidInput(f"count must be from 1 to {LARGEST_COUNT:,}, not {count}.")
        scatter = self._scatter(count, total, sum_squares)
        mean = total / count
        nonzero = count if scatter or total else 0.0
        if scatter and self.is_amount:
            # Totals do not say how many rewards were non-zero, but prove that s²/q of them were.
            nonzero = total * total / (scatter + total * mean)
        reach = scatter**0.5
        least, greatest = max(mean - reach, self.low), min(mean + reach, self.high)
        return Totals(count, total, scatter, nonzero, least, greatest)

    def _scatter(self, count: int, total: float, sum_squares: float | None) -> float:
        """Check a user's totals, and return the sum of squared deviations from their mean."""
        low, high, slack = self.low, self.high, _SLACK * count
        if not count * low - slack * abs(low) <= total <= count * high + slack * abs(high):
            raise InvalidInput(
                f"sum must be from {count * low:g} to {count * high:g} for {count} "
                f"{self.described} rewards, not {total}."
            )
        if sum_squares is None:
            raise InvalidInput(f"sum_squares is required with totals of {self.name} rewards.")
        mean = total / count
        least = total * mean
        room = max(mean - low, 0.0) * max(high - mean, 0.0)
        most = least + count * min(room, (count - 1) * min(mean - low, high - mean) ** 2)
        if not least * (1 - _SLACK) <= sum_squares <= most * (1 + _SLACK):
            raise InvalidInput(
                f"sum_squares must be from {least:.12g} to {most:.12g} for {count} "
                f"{self.described} rewards with this sum, not {sum_squares}."
            )
        return max(sum_squares - least, 0.0)


def growth(steps: Floats) -> Floats:
    """Return exp(steps), with the steps clipped to ±50 to avoid overflow."""
    factors: Floats = np.exp(np.minimum(np.maximum(steps, -50.0), 50.0))
    return factors


class Bounded(RewardFamily):
    """Rewards that lie in a known range, for which confidence bounds need no approximation."""

    name = "bounded"
    is_bounded = True

    @property
    def fixed_sigma(self) -> float:
        return (self.high - self.low) / 2

    def room(self, mean: float, reach: float) -> tuple[float, float]:
        return mean - self.low, self.high - mean

    def link(self, means: Floats, padding: Floats | float) -> Floats:
        """Return the log-odds of each mean's relative position in the range."""
        odds: Floats = np.log((means - self.low + padding) / (self.high - means + padding))
        return odds

    def slope(self, means: Floats, padding: Floats) -> Floats:
        return 1 / (means - self.low + padding) + 1 / (self.high - means + padding)

    def shifted(self, means: Floats, steps: Floats) -> Floats:
        above = (means - self.low) * growth(steps)
        moved: Floats = self.low + (self.high - self.low) * above / (above + (self.high - means))
        return moved


class Binary(Bounded):
    """Rewards of 0 or 1, such as clicks."""

    name = "binary"

    def __init__(self) -> None:
        super().__init__(0.0, 1.0)

    def counts_failures(self, mean: float) -> bool:
        return mean > 0.5

    def check(self, reward: float, field: str = "reward") -> None:
        if reward not in (0, 1):
            raise InvalidInput(f"{field} must be 0 or 1 where reward.type is binary, not {reward}.")

    def is_possible(self, rewards: Floats) -> Flags:
        return np.asarray((rewards == 0) | (rewards == 1))

    def _scatter(self, count: int, total: float, sum_squares: float | None) -> float:
        if not (0 <= total <= count and total == int(total)):
            raise InvalidInput(
                f"sum must be a whole number from 0 to count for binary rewards, not {total}."
            )
        if sum_squares not in (None, total):
            raise InvalidInput("sum_squares must equal sum for binary rewards, or be left out.")
        return total * (count - total) / count


class Real(RewardFamily):
    """Rewards that are measurements of any size and sign."""

    name = "real"

    def __init__(self, sigma: float | None) -> None:
        super().__init__(-LARGEST_VALUE, LARGEST_VALUE, sigma)

    def link(self, means: Floats, padding: Floats | float) -> Floats:
        return means

    def slope(self, means: Floats, padding: Floats) -> float:
        return 1.0

    def likely_shift(self, spread: float) -> float:
        return spread

    def shifted(self, means: Floats, steps: Floats) -> Floats:
        return means + steps


class Revenue(RewardFamily):
    """Rewards that are amounts of money: mostly 0, occasionally very large, and summed."""

    name = "revenue"
    is_amount = True

    def __init__(self, sigma: float | None) -> None:
        super().__init__(0.0, LARGEST_VALUE, sigma)

    def link(self, means: Floats, padding: Floats | float) -> Floats:
        return np.log(means + padding)

    def slope(self, means: Floats, padding: Floats) -> Floats:
        return 1 / (means + padding)

    def shifted(self, means: Floats, steps: Floats) -> Floats:
        moved: Floats = means * growth(steps)
        return moved


class CappedRevenue(Bounded):
    """Revenue with a cap: any amount is accepted, but a decision counts for the cap at most."""

    name = "revenue"
    is_amount = True

    def __init__(self, cap: float) -> None:
        super().__init__(0.0, cap)

    @property
    def described(self) -> str:
        return f"revenue (capped at {self.high:g})"
