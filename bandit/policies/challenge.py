"""Gives the leader's rivals extra traffic: Thompson sampling gives too little to prove a winner."""

import math
from collections.abc import Mapping

import numpy as np

from bandit.inference.evidence import Evidence
from bandit.rewards.families import Binary
from solvers.numerics.arrays import Floats, Ints

_EVENTS_TO_CHALLENGE = 100  # with far fewer for each arm, no lead of a likely size can be proven
_TIE = 1e-9


def readiness(evidence: Evidence, arms: Ints, groups: int) -> float:
    """Return a factor from 0 to 1 that phases in the extra traffic for the leader's rivals.

    It grows with the arms' events, and reaches 1 at 100 times `groups`. An event is a non-zero
    reward, or for binary rewards, the rarer of the two outcomes.
    """
    events, counts = (
        sum(sums[arms].tolist()) for sums in (evidence.tally.nonzero, evidence.tally.count)
    )
    if isinstance(evidence.family, Binary):
        events = min(events, counts - events)
    return float(min(events / groups / _EVENTS_TO_CHALLENGE, 1.0))


def by_closeness(arms: list[int], scores: Mapping[int, float]) -> Floats | None:
    """Return shares of traffic that favour the rivals closest to the leader.

    A rival that trails by the z-score in `scores` gets a share in proportion to exp(−z²/2). Returns
    None if none of the arms has a score.
    """
    logs = [-(max(scores[arm], 0.0) ** 2) / 2 if arm in scores else -math.inf for arm in arms]
    if (closest := max(logs)) == -math.inf:
        return None
    closeness = [math.exp(log - closest) for log in logs]
    shares: Floats = np.array(closeness) / sum(closeness)
    return shares


def challengers(
    evidence: Evidence, arms: Ints, weights: Floats, awaits_stop: bool
) -> Floats | None:
    """Return each arm's share of the extra traffic that tests the leader against its rivals.

    The leader is the arm with the most weight, and the traffic favours its closest unbeaten rivals.
    With `awaits_stop`, half is spread evenly over all rivals instead, and all of it once every
    rival is beaten. Returns None if there is no rival to test.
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
