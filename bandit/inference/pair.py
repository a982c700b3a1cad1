"""The anytime-valid comparison of two arms: their difference, lift, and whether one has won."""

import math
from collections.abc import Callable
from functools import cached_property

from bandit.inference.boundaries import Noise, boundary_for, crossing
from bandit.inference.confidence_sequences import FEWEST_NONZERO
from bandit.inference.contrast import Contrast
from bandit.inference.doubt import Doubt, Omitted, doubts_about
from bandit.inference.pair_sums import Side
from bandit.rewards.families import RewardFamily
from bandit.rewards.totals import FORGOTTEN

# An arm that never sells is compared all the same, once its rival has sold this often beside it.
LONGEST_WAIT = 1000

_RIGHT_ANGLE = math.pi / 2
# A lognormal's mean square is m²·(m/r²)⁴, where r is its mean root. A sample that lacks its large
# amounts understates that too, hence a higher power. A few set prices have no tail, however far
# apart they are, hence a limit in squares of the largest step.
_SKEW_POWER = 5
_MOST_UNSEEN_SQUARES = 50


class Pair:
    """The anytime-valid comparison of two arms, over visitors who could have been given either.

    `sign` is −1 if lower values are better, and `level` is the probability that any one bound ever
    fails. `lead`, `score` and `risk` take that direction into account, and `contrast` does not.
    """

    def __init__(
        self,
        own: Side,
        rival: Side,
        steps: tuple[float, float],
        family: RewardFamily,
        sign: int,
        level: float,
        omitted: Callable[[], Omitted] | None = None,
    ) -> None:
        self._own, self._rival, self._steps, self._omitted = own, rival, steps, omitted
        self._family, self._sign, self._level = family, sign, level
        counts = own.kept + rival.kept, own.nonzero + rival.nonzero
        self._boundary = boundary_for(family, *counts, level)
        # A revision can leave a sum of squares a hair below 0.
        self._squares = max(own.squares, 0.0), max(rival.squares, 0.0)
        self.weight = own.weight
        self.lead = sign * (own.surprise - rival.surprise)
        self.variance = self._squares[0] + self._squares[1]

    @property
    def overlaps(self) -> bool:
        """Whether both arms have rewards from visitors who could have been given either arm."""
        return min(self._own.kept, self._rival.kept, self._own.weight) > FORGOTTEN

    @property
    def is_ready(self) -> bool:
        """Whether the two arms have enough shared data for their bounds to be trusted.

        Unbounded rewards need some non-zero values, since an arm with rare but large rewards at
        first looks worse, and more certain, than it is.
        """
        own, rival = self._own, self._rival
        return self.overlaps and (
            self._family.is_bounded
            or min(own.nonzero, rival.nonzero) >= FEWEST_NONZERO
            or max(own.nonzero_weight, rival.nonzero_weight) >= LONGEST_WAIT
        )

    @property
    def score(self) -> float:
        """The z-score of the arm's lead over the rival: the lead over its standard deviation."""
        return self.lead / math.sqrt(self.variance) if self.variance else 0.0

    def is_ahead(self, allowance: float = 0.0) -> bool:
        """Return whether the arm is provably better, even with `allowance` taken off its lead."""
        if not self.is_ready:
            return False
        return self._boundary.evidence(self.lead - allowance, self._noise(self._sign > 0)) > 0

    @cached_property
    def doubts(self) -> list[Doubt]:
        """The biases from late or missing values that could explain the arm's lead."""
        if self._omitted is None:
            return []
        own = self._own
        centre = own.baseline / own.weight if own.weight > FORGOTTEN else 0.0
        given = self._family, self._sign, self._level, centre, max(self._steps)
        return doubts_about((own, self._rival), self._omitted(), *given)

    @property
    def allowance(self) -> float:
        """The most by which late or missing values could have inflated the arm's lead."""
        return sum(doubt.allowance for doubt in self.doubts)

    def contrast(self) -> Contrast | None:
        """Return the arm's difference and lift over the rival, with confidence intervals.

        The estimate is the difference of the importance-weighted means. The interval is the
        difference of the baseline-subtracted reward sums, plus or minus the boundary's radius,
        divided by the shared traffic. Returns None if the arms shared no traffic.
        """
        if not self.overlaps:
            return None
        if not self.is_ready:
            return Contrast.of(*self._means, (-math.inf, math.inf), (-math.inf, math.inf))
        span, gap = self._family.high - self._family.low, self._sign * self.lead
        below = self._radius(is_own_higher=True)
        above = self._radius(is_own_higher=False) if self._family.has_heavy_tail else below
        lower, upper = (gap - below) / self.weight, (gap + above) / self.weight
        gaps = max(lower, -span), min(upper, span)
        return Contrast.of(*self._means, gaps, self._ratios(*self._totals))

    @property
    def _means(self) -> tuple[float, float]:
        own, rival, family = self._own, self._rival, self._family
        return family.clip(own.mean), family.clip(rival.mean)

    @property
    def _totals(self) -> tuple[float, float]:
        """Unbiased estimates of the arm's and the rival's total rewards on their shared traffic."""
        return self._own.baseline + self._own.surprise, self._own.baseline + self._rival.surprise

    def _radius(self, is_own_higher: bool) -> float:
        return self._boundary.radius(self._noise(is_own_higher))

    def _noise(self, is_own_higher: bool, factors: tuple[float, float] = (1.0, 1.0)) -> Noise:
        """Return the variability of the difference of the two arms' sums, each scaled by a factor.

        For uncapped revenue, the arm that is claimed to be lower (see `is_own_higher`) is given
        extra variance, since it may have large purchases that are not yet seen.
        """
        squares, steps = self._squares, self._steps
        if not self._family.has_heavy_tail:
            variance = factors[0] ** 2 * squares[0] + factors[1] ** 2 * squares[1]
            return Noise(variance, max(factors[0] * steps[0], factors[1] * steps[1]))
        high, low = (0, 1) if is_own_higher else (1, 0)
        tail, scale = self._tails[low], factors[low]
        variance = factors[high] ** 2 * squares[high] + scale**2 * tail.variance
        return Noise(variance, scale * tail.largest_step, scale * tail.mean_order)

    @cached_property
    def _tails(self) -> tuple[Noise, Noise]:
        own, rival, steps = self._own, self._rival, self._steps
        return _with_tail(own, rival, steps[0]), _with_tail(rival, own, steps[1])

    def _ratios(self, own: float, rival: float) -> tuple[float, float]:
        """Bound the ratio of the means by Fieller's method, searching over the ratio's angle."""
        is_signed = self._family.is_signed
        if not is_signed:
            own, rival = max(own, 0.0), max(rival, 0.0)

        def evidence(angle: float) -> float:
            return self._against(own, rival, math.sin(angle), math.cos(angle))

        if is_signed and (rival <= 0 or evidence(_RIGHT_ANGLE) <= 0):
            return -math.inf, math.inf
        centre = math.atan2(own, rival)
        lower = crossing(evidence, centre, -_RIGHT_ANGLE if is_signed else 0.0)
        upper = crossing(evidence, centre, _RIGHT_ANGLE)
        return math.tan(lower), math.inf if upper == _RIGHT_ANGLE else math.tan(upper)

    def _against(self, own: float, rival: float, above: float, below: float) -> float:
        """Return a score that is positive if the data rule out ρ as the ratio of the arms' means.

        Here ρ = above/below, and `own` and `rival` are the arms' total rewards. The ratio is ruled
        out if own − ρ·rival lies outside the confidence boundary.
        """
        scale = max(abs(above), below)
        own_factor, rival_factor = below / scale, above / scale
        gap = own_factor * own - rival_factor * rival
        return self._boundary.evidence(
            abs(gap), self._noise(gap > 0, (own_factor, abs(rival_factor)))
        )

    def risk(self) -> float:
        """Return an upper confidence bound on how much better than the arm the rival could be.

        It is a fraction of the mean, or in the reward's units if rewards can be negative.
        """
        if not self.is_ready:
            return math.inf
        if self._family.is_signed:
            gap = self.allowance - self.lead + self._radius(self._sign > 0)
            return min(gap / self.weight, self._family.high - self._family.low)
        own, rival, sign = self._worst_totals()
        lowest, highest = self._ratios(own, rival)
        if sign < 0:
            return 1 - 1 / highest if highest else 0.0
        return 1 / lowest - 1 if lowest > 0 else math.inf

    def risk_is_within(self, margin: float) -> bool:
        """Return whether the rival is provably no more than `margin` better than the arm.

        It is a faster form of `risk() <= margin`. It is also False if the possible bias from late
        or lost rewards alone exceeds the margin.
        """
        if not self.is_ready:
            return False
        if self._family.is_signed:
            room = margin * self.weight - self.allowance
            return room >= 0 and room + self.lead >= self._radius(self._sign > 0)
        own, rival, sign = self._worst_totals()
        limit = 1 + sign * margin
        is_within = sign * (limit * own - rival) > 0 and self.allowance <= margin * own
        return is_within and self._against(own, rival, 1.0, limit) > 0

    def _worst_totals(self) -> tuple[float, float, int]:
        """Return both arms' total rewards, with any bias credited to the rival, and a sign.

        The bias is the most that late or lost rewards could cause. The sign is 1 if a higher total
        is better. For success rates above 50%, the totals count failures, and the sign is flipped.
        """
        (own, rival), sign = self._totals, self._sign
        rival += sign * self.allowance
        if self._family.counts_failures(self._means[0]):
            return self.weight - own, self.weight - rival, -sign
        return own, rival, sign


def _with_tail(side: Side, other: Side, step: float) -> Noise:
    """Return the variability of one arm's revenue, raised to what its purchases' skew implies.

    A sample that lacks its rare large purchases would otherwise understate the variance.
    """
    squares, ratio = max(side.squares, 0.0), side.kept_squares / max(side.kept, FORGOTTEN)
    if side.nonzero_weight <= FORGOTTEN:  # it has sold nothing, so its orders are as the other's
        return Noise(squares, step, ratio * other.total / max(other.nonzero_weight, FORGOTTEN))
    order, root = side.total / side.nonzero_weight, side.roots / side.nonzero_weight
    skew = min(order / root**2, 1e6) if root > 1e-100 else 1.0
    likely = ratio * side.total * order * skew**_SKEW_POWER
    most = squares + _MOST_UNSEEN_SQUARES * step**2
    return Noise(min(max(likely, squares), most), step, side.total / max(side.nonzero, FORGOTTEN))
