"""The checks over time: whether a lead is likely to last, despite weekly cycles and novelty.

The constants were tuned on simulated weekends, ramps, pauses and novelties that fade.
"""

import math
from dataclasses import dataclass

import numpy as np

from bandit.fields import DAY, WEEK
from bandit.inference.evidence import Evidence
from bandit.inference.periods import Difference
from bandit.inference.verdict import Unsteady

_TO_PASS = 1.645  # standard errors by which a check must be passed
_TO_UNDO = 2.0  # and by which the later half must speak against advice that was given
_NOVELTY_WEEKS = 3  # a lead may be a novelty for this many weeks, or durations if shorter
_MOST_FADING = 0.5  # standard errors
# A lead is safe if it would outlast this many more falls of the largest likely size.
_HALVES_AHEAD = 4
_LEAST_DAY = 0.5  # of the mean day's decisions, for a day to count
_DWINDLED = 0.1  # the same part, below which the latest day says that the test may be over
_MOST_DAYS = 1000  # among more, each stretch that is counted is several days long
_ROUNDING = 1e-6  # seconds


def counted_time(evidence: Evidence, pair: tuple[int, int] | None, duration: float) -> float:
    """Return for how many seconds a pair of arms, or the whole test if None, had normal traffic.

    A day counts if it has over half the mean daily decisions, where the mean is over all days or
    over the days from then on, whichever is lower. That leaves out pauses and the start of a
    ramp-up. If `duration` is under a day, it is used as the length of a day.
    """
    periods = evidence.periods
    start = periods.start(pair)
    if (elapsed := periods.latest - start) <= 0:
        return 0.0
    day = min(duration, DAY)
    day *= math.ceil(elapsed / day / _MOST_DAYS)
    starts = np.arange(start, periods.latest, day)
    lengths = np.minimum(periods.latest - starts, day)
    after = periods.decisions(pair, starts)
    decisions = after - np.append(after[1:], 0)
    usual = np.minimum(after[0] / elapsed, after / np.maximum(periods.latest - starts, _ROUNDING))
    return float(lengths[decisions > _LEAST_DAY * usual * lengths].sum())


def has_dwindled(evidence: Evidence, duration: float, idle: float) -> bool:
    """Return whether traffic has all but stopped. `idle` is the seconds since the last decision."""
    periods, day = evidence.periods, min(duration, DAY)
    start = periods.start(None)
    whole, latest = periods.decisions(None, np.array([start, periods.latest - day])).tolist()
    return bool(idle > day or latest * max(periods.latest - start, day) < _DWINDLED * whole * day)


def novelty_period(duration: float) -> float:
    """Return for how many seconds from a test's start a lead may be a novelty effect."""
    return _NOVELTY_WEEKS * min(duration, WEEK)


def missing_time(evidence: Evidence, arm: int, rivals: list[int], duration: float) -> float:
    """Return how many more seconds of traffic the arm needs to have run for `duration`.

    Only time in which it ran beside a rival counts, and the rival with the least decides.
    """
    if rivals and evidence.compares_pairs:
        missing = duration - min(counted_time(evidence, (arm, each), duration) for each in rivals)
    else:
        missing = duration - counted_time(evidence, None, duration)
    return missing if missing > _ROUNDING else 0.0


def over_whole_weeks(evidence: Evidence, arm: int, rival: int) -> float | None:
    """Return a lower confidence bound on the arm's lead over a rival in the latest whole weeks.

    Returns None if the two have not been compared for a week.
    """
    periods = evidence.periods
    weeks = (periods.latest - periods.start((arm, rival)) + _ROUNDING) // WEEK
    if not (weeks and evidence.compares_pairs):
        return None
    gain, error = _gain(evidence, arm, rival, periods.latest - weeks * WEEK)
    return gain - _TO_PASS * error


@dataclass(frozen=True)
class StabilityChecks:
    """Checks that an arm's lead over the other active arms holds over time.

    It must hold over whole weeks and in the later half of the test, and must not be fading.
    """

    evidence: Evidence
    arm: int
    margin: float  # in the outcome's own units

    def failure(self, control: int, duration: float) -> Unsteady | None:
        """Return the first check over time that the arm fails, or None if it passes them all.

        Call this only once the test has run for its `duration`.
        """
        evidence, arm = self.evidence, self.arm
        is_winner = all(evidence.standings.has_beaten(arm, rival) for rival in self._rivals())
        falls: dict[int, Difference] = {}
        for rival in self._rivals():
            (start, middle), later = self._halves(rival), self._later_half(rival)
            if later.difference + _TO_UNDO * later.error < 0 and is_winner:
                return Unsteady("reversed", rival)
            least = over_whole_weeks(evidence, arm, rival) if duration >= WEEK else None
            if least is not None and least <= -self.margin:
                return Unsteady("weeks", rival)
            is_young = evidence.periods.latest - start < novelty_period(duration)
            is_beaten = evidence.standings.has_beaten(arm, rival)
            must_lead = is_winner or (is_young and (is_beaten or rival == control))
            if later.difference - _TO_PASS * later.error <= (0 if must_lead else -self.margin):
                return Unsteady("unproven" if must_lead and not is_winner else "later_half", rival)
            if is_young:
                earlier = _gain(evidence, arm, rival, start, middle)
                fall = earlier.difference - later.difference
                error = math.hypot(earlier.error, later.error)
                if later.difference < _HALVES_AHEAD * (fall + _TO_PASS * error):
                    falls[rival] = Difference(fall, error)
        if sum(fall - _MOST_FADING * error for fall, error in falls.values()) > 0:
            return Unsteady("fading", max(falls, key=lambda rival: falls[rival].difference))
        return None

    def is_undone(self) -> bool:
        """Return whether later data contradict the advice to stop with this arm.

        Keeping advice takes far less evidence than giving it, or the advice would come and go.
        """
        standings = self.evidence.standings
        for rival in self._rivals():
            later, is_beaten = self._later_half(rival), standings.has_beaten(self.arm, rival)
            is_behind = later.difference + _TO_UNDO * later.error < (
                0 if is_beaten else -self.margin
            )
            if is_behind or standings.has_beaten(rival, self.arm):
                return True
        return False

    def _rivals(self) -> list[int]:
        """Return the other active arms, or an empty list if arms are not compared pair by pair."""
        live = self.evidence.arms.live.tolist() if self.evidence.compares_pairs else []
        return [rival for rival in live if rival != self.arm]

    def _halves(self, rival: int) -> tuple[float, float]:
        """Return the start time and the midpoint of the arm's comparison with this rival."""
        start = self.evidence.periods.start((self.arm, rival))
        return start, (start + self.evidence.periods.latest) / 2

    def _later_half(self, rival: int) -> Difference:
        return _gain(self.evidence, self.arm, rival, self._halves(rival)[1])


def _gain(
    evidence: Evidence, arm: int, rival: int, start: float, end: float = math.inf
) -> Difference:
    """Return by how much the arm was better than its rival over a stretch of time."""
    difference, error = evidence.periods.stretch(arm, rival, start, end)
    return Difference(evidence.sign * difference, error)
