"""Sensitivity checks: whether late, missing or refused values could explain an arm's lead."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bandit.inference.boundaries import BernsteinMixture, Noise
from bandit.inference.pair_sums import Side
from bandit.rewards.families import RewardFamily

Omission = Literal["late", "moved", "conflict"]
"""Why a value is or was absent from the sums: it came after its window (`late`), `eligible` moved
its unit to another arm (`moved`), or its decision already had a value (`conflict`)."""


class Terms(NamedTuple):
    """The sum of some weighted values, and the sum of their squares."""

    total: float = 0.0
    squares: float = 0.0


@dataclass(frozen=True)
class Doubt:
    """A possible bias in an arm's lead over a rival: its cause, and how large it could be."""

    cause: Omission | Literal["left_out"]
    allowance: float  # the most that it could take from the lead, in the units of `Side.surprise`
    shares: tuple[float, float] = (0.0, 0.0)  # of the arm's and the rival's decisions that it hit


class Omitted(NamedTuple):
    """The late, refused and lost values of an arm and of its rival, by cause."""

    terms: Mapping[Omission, tuple[Terms, Terms]]
    # What the arm and the rival are still owed, for each late value that they have had.
    to_come: Callable[[], tuple[float, float]]
    default: float | None  # what a decision with no value counts for


def doubts_about(
    sides: tuple[Side, Side],
    omitted: Omitted,
    family: RewardFamily,
    sign: int,
    level: float,
    mean: float,
    reach: float,
) -> list[Doubt]:
    """Return the biases from late or missing values that could explain an arm's lead.

    Where the reward family sets no limit, a missing value is taken to lie within `reach` of `mean`.
    """
    terms, found = omitted.terms, [_uneven_loss(*sides, level, family.room(mean, reach)[::sign])]
    if "late" in terms:
        found.append(_slower_rival(*terms["late"], omitted.to_come, sign))
    if "moved" in terms and omitted.default is not None:
        room = family.room(omitted.default, reach)[::sign]
        found.append(_uneven_moves(*terms["moved"], sides, level, room))
    if "conflict" in terms:
        excess, error = _excess(*terms["conflict"], sign)
        found.append(Doubt("conflict", excess + error) if excess > error else None)
    return [doubt for doubt in found if doubt]


def _uneven_loss(own: Side, rival: Side, level: float, room: tuple[float, ...]) -> Doubt | None:
    """Return the worst-case bias if two arms' decisions are left out unevenly, or else None.

    The worst case is that the arm lost its worst rewards, or the rival its best. `room` is how much
    worse and how much better than the mean a reward can be.
    """
    lost, kept = own.left_out + rival.left_out, own.kept + rival.kept
    if lost <= 0 or min(own.left_out + own.kept, rival.left_out + rival.kept) <= 0:
        return None
    # Treat "was left out" as a binary reward, centred on its rate in the pair.
    rate = lost / (lost + kept)
    excess = (1 - rate) * (own.left_out - rival.left_out) - rate * (own.kept - rival.kept)
    variance = (1 - rate) ** 2 * (own.left_out_squares + rival.left_out_squares)
    variance += rate**2 * (own.kept_squares + rival.kept_squares)
    if not _is_beyond_chance(excess, variance, level):
        return None
    shares = (
        own.left_out / (own.left_out + own.kept),
        rival.left_out / (rival.left_out + rival.kept),
    )
    return Doubt("left_out", abs(excess) * room[excess < 0], shares)


def _uneven_moves(
    own: Terms, rival: Terms, sides: tuple[Side, Side], level: float, room: tuple[float, ...]
) -> Doubt | None:
    """Return the worst-case bias if two arms lose visitors to other arms unequally, or None.

    A visitor who is reassigned takes any later reward along. The imbalance must be beyond chance.
    `room` is how much worse and how much better than the default such a reward can be.
    """
    excess, counts = own.total - rival.total, [side.kept + side.left_out for side in sides]
    if not (room[excess < 0] and _is_beyond_chance(excess, own.squares + rival.squares, level)):
        return None
    shares = own.total / max(counts[0], own.total, 1), rival.total / max(counts[1], rival.total, 1)
    return Doubt("moved", abs(excess) * room[excess < 0], shares)


def _is_beyond_chance(excess: float, variance: float, level: float) -> bool:
    return BernsteinMixture(1.0, level).evidence(abs(excess), Noise(max(variance, 0.0))) > 0


def _slower_rival(
    own: Terms, rival: Terms, to_come: Callable[[], tuple[float, float]], sign: int
) -> Doubt | None:
    """Return the possible bias from late rewards if they favour the rival, or else None.

    They favour it if those that came, or those expected, do so by two standard errors. The bias is
    the rival's expected advantage from rewards still to come, plus two standard errors.
    """
    if not (own.squares or rival.squares):
        return None
    arrived, arrived_error = _excess(own, rival, sign)
    coming, coming_error = _excess(own, rival, sign, to_come())
    if arrived > arrived_error or coming > coming_error:
        return Doubt("late", max(coming + coming_error, 0.0))
    return None


def _excess(
    own: Terms, rival: Terms, sign: int, scales: tuple[float, float] = (1.0, 1.0)
) -> tuple[float, float]:
    """Return the rival's advantage in these sums of missed rewards, and twice its standard error.

    The arm's sum and the rival's are first multiplied by their `scales`.
    """
    variance = scales[0] ** 2 * own.squares + scales[1] ** 2 * rival.squares
    return sign * (scales[1] * rival.total - scales[0] * own.total), 2 * math.sqrt(variance)
