"""What two arms' pair sums prove. The lift, the winner and the risk all ask one boundary."""

import math
from functools import cached_property

from bandit.inference.boundaries import boundary_for, crossing
from bandit.inference.contrast import Contrast
from bandit.inference.doubt import Doubt, ToCome, slower_rival, uneven_loss
from bandit.inference.pair_sums import Side
from bandit.inference.sequences import FEWEST_NONZERO
from bandit.rewards.families import RewardFamily
from bandit.rewards.totals import FORGOTTEN

# An arm that never sells is compared all the same, once its rival has sold this often beside it.
LONGEST_WAIT = 1000

_RIGHT_ANGLE = math.pi / 2


class Pair:
    """`level` is the chance ε that any one bound ever fails."""

    def __init__(
        self,
        own: Side,
        rival: Side,
        steps: tuple[float, float],
        to_come: ToCome,
        family: RewardFamily,
        level: float,
    ) -> None:
        self._own, self._rival, self._steps, self._to_come = own, rival, steps, to_come
        self._family, self._level = family, level
        self._boundary = boundary_for(family, own.kept + rival.kept, level)
        # A revision can leave a sum of squares a hair below 0.
        self._squares = max(own.squares, 0.0), max(rival.squares, 0.0)
        self.weight = own.weight
        self.lead = own.surprise - rival.surprise
        self.variance = self._squares[0] + self._squares[1]

    @property
    def overlaps(self) -> bool:
        return min(self._own.kept, self._rival.kept, self._own.weight) > FORGOTTEN

    @property
    def is_ready(self) -> bool:
        """An arm with rare but large rewards looks worse and surer than it is at first."""
        own, rival = self._own, self._rival
        return self.overlaps and (
            self._family.is_bounded
            or min(own.nonzero, rival.nonzero) >= FEWEST_NONZERO
            or max(own.nonzero_weight, rival.nonzero_weight) >= LONGEST_WAIT
        )

    @property
    def score(self) -> float:
        """z = (Sᵢⱼ − Sⱼᵢ)/√(Qᵢⱼ + Qⱼᵢ)."""
        return self.lead / math.sqrt(self.variance) if self.variance else 0.0

    def is_ahead(self, allowance: float = 0.0) -> bool:
        """Whether the difference's lower bound is above 0, with so much taken from the lead."""
        lead, step = self.lead - allowance, max(self._steps)
        return self.is_ready and self._boundary.evidence(lead, self.variance, step) > 0

    @cached_property
    def doubts(self) -> list[Doubt]:
        own, rival, family, step = self._own, self._rival, self._family, max(self._steps)
        centre = own.baseline / own.weight if own.weight > FORGOTTEN else 0.0
        room = family.room(centre, step)
        found = (
            uneven_loss(own, rival, self._level, room),
            slower_rival(own, rival, self._to_come),
        )
        return [doubt for doubt in found if doubt]

    @property
    def allowance(self) -> float:
        return sum(doubt.allowance for doubt in self.doubts)

    def contrast(self) -> Contrast | None:
        """The difference is (Sᵢⱼ − Sⱼᵢ ± u(Qᵢⱼ + Qⱼᵢ))/W, about Yᵢⱼ/Nᵢⱼ − Yⱼᵢ/Nⱼᵢ."""
        if not self.overlaps:
            return None
        if not self.is_ready:
            return Contrast.of(*self._means, (-math.inf, math.inf), (-math.inf, math.inf))
        span, radius = self._family.high - self._family.low, self._radius()
        lower, upper = ((self.lead + side * radius) / self._own.weight for side in (-1, 1))
        gaps = max(lower, -span), min(upper, span)
        return Contrast.of(*self._means, gaps, self._ratios(*self._totals))

    @property
    def _means(self) -> tuple[float, float]:
        own, rival, family = self._own, self._rival, self._family
        return family.clip(own.total / own.kept), family.clip(rival.total / rival.kept)

    @property
    def _totals(self) -> tuple[float, float]:
        """C + S of each arm: unbiased for Σm·μ."""
        return self._own.baseline + self._own.surprise, self._own.baseline + self._rival.surprise

    def _radius(self) -> float:
        return self._boundary.radius(self.variance, max(self._steps))

    def _ratios(self, own: float, rival: float) -> tuple[float, float]:
        """Fieller's method: the ρ that `_against` does not rule out, sought as angles."""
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
        """Above 0 if ρ = above/below is ruled out: |own − ρ·rival| > k·u((Qᵢⱼ + ρ²Qⱼᵢ)/k²)."""
        scale = max(abs(above), below)
        own_factor, rival_factor = below / scale, above / scale
        return self._boundary.evidence(
            abs(own_factor * own - rival_factor * rival),
            own_factor**2 * self._squares[0] + rival_factor**2 * self._squares[1],
            max(own_factor * self._steps[0], abs(rival_factor) * self._steps[1]),
        )

    def risk(self) -> float:
        """The most by which the rival may be better, in the units of a margin."""
        if not self.is_ready:
            return math.inf
        own, rival = self._worst_totals()
        if self._family.is_signed:
            gap = (rival - own + self._radius()) / self._own.weight
            return min(gap, self._family.high - self._family.low)
        if self._counts_failures:
            least = 1 / highest if (highest := self._ratios(*self._failures(own, rival))[1]) else 1
            return 1 - least
        lowest = self._ratios(own, rival)[0]
        return 1 / lowest - 1 if lowest > 0 else math.inf

    def risk_is_within(self, margin: float) -> bool:
        """`risk() <= margin`, at the cost of one test. Doubts alone must not fill the margin."""
        if not self.is_ready:
            return False
        own, rival = self._worst_totals()
        if self._family.is_signed:
            room = margin * self._own.weight
            return self.allowance <= room and own + room - rival >= self._radius()
        if self._counts_failures:
            own, rival = self._failures(own, rival)
            is_below, ratio = (1 - margin) * own < rival, (1.0, 1 - margin)
        else:
            is_below, ratio = rival < (1 + margin) * own, (1.0, 1 + margin)
        return is_below and self.allowance <= margin * own and self._against(own, rival, *ratio) > 0

    def _worst_totals(self) -> tuple[float, float]:
        own, rival = self._totals
        return own, rival + self.allowance

    @property
    def _counts_failures(self) -> bool:
        return self._family.counts_failures(self._means[0])

    def _failures(self, own: float, rival: float) -> tuple[float, float]:
        return self._own.weight - own, self._own.weight - rival
