"""Traffic for the leader's rivals. Sampling alone starves them, before a verdict can be reached."""

import math
from collections.abc import Mapping

import numpy as np

from bandit.inference.evidence import Evidence
from bandit.rewards.families import Binary
from solvers.numerics.arrays import Floats, Ints

_EVENTS_TO_CHALLENGE = 100  # with far fewer for each arm, no lead of a likely size can be proven
_TIE = 1e-9


def readiness(evidence: Evidence, arms: Ints, groups: int) -> float:
    """Return a part from 0 to 1, which grows as so many groups of the arms gather their events."""
    events, counts = (
        sum(sums[arms].tolist()) for sums in (evidence.tally.nonzero, evidence.tally.count)
    )
    if isinstance(evidence.family, Binary):
        events = min(events, counts - events)
    return float(min(events / groups / _EVENTS_TO_CHALLENGE, 1.0))


def by_closeness(arms: list[int], scores: Mapping[int, float]) -> Floats | None:
    """Share traffic among the rivals that a leader is z ahead of, in proportion to exp(−z²/2)."""
    logs = [-(max(scores[arm], 0.0) ** 2) / 2 if arm in scores else -math.inf for arm in arms]
    if (closest := max(logs)) == -math.inf:
        return None
    closeness = [math.exp(log - closest) for log in logs]
    shares: Floats = np.array(closeness) / sum(closeness)
    return shares


def challengers(
    evidence: Evidence, arms: Ints, weights: Floats, awaits_stop: bool
) -> Floats | None:
    """Return each arm's share of the challenge to the arm with the most weight, if there is one.

    It is aimed at the closest rivals that the leader has not beaten. While a stop is awaited, half
    of it is split evenly over all rivals, or all of it once they are beaten.
    """
    if len(arms) == 1 or not evidence.has_pairs:
        return None  # totals from outside prove nothing, however the traffic is split
    listed, is_leader = arms.tolist(), weights >= weights.max() * (1 - _TIE)
    leaders, scores = arms[is_leader].tolist(), dict[int, float]()
    for leader in leaders:
        for rival in listed:
            is_closest = scores.get(rival, math.inf) <= 0
            if not (is_closest or rival == leader or evidence.remembers_beating(leader, rival)):
                pair = evidence.pair(leader, rival, remembered=True)
                scores[rival] = min(pair.score if pair else 0.0, scores.get(rival, math.inf))
    aimed = by_closeness(listed, scores)
    if not awaits_stop:
        return aimed
    is_rival = ~is_leader | (len(leaders) > 1)
    even: Floats = is_rival / np.count_nonzero(is_rival)
    return even if aimed is None else (even + aimed) / 2
