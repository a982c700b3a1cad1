"""Decides whether a test can stop, with which arm, and what stands in the way."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bandit.inference.contrast import Interval
from bandit.inference.evidence import Evidence
from bandit.inference.judge import Judge
from bandit.inference.stability import StabilityChecks, has_dwindled, missing_time
from bandit.inference.verdict import (
    Discrepancy,
    Lead,
    Obstacle,
    Reason,
    Statuses,
    Unsteady,
    Verdict,
    Wait,
)
from bandit.outcomes.guardrails import Guardrails
from bandit.records import Recorded, Stored
from bandit.settings import Settings

_REVIEWS_IN_PERIOD = 60


class _Stop(NamedTuple):
    """An arm that the test could stop with, and any waiting time or stability check in the way."""

    arm: int
    missing: float = 0.0  # seconds of `duration`
    unsteady: Unsteady | None = None
    is_young: bool = False  # the reward itself lacks time, and not only a guardrail

    @property
    def passes_checks(self) -> bool:
        return not (self.missing or self.unsteady)


class Adviser(Recorded):
    """Decides whether an A/B test can stop, and which arm to ship.

    The arm must be the proven winner, or within `margin` of every rival. If the session has a
    minimum `duration`, the test must have run that long and the lead must be stable over time. Once
    given, the advice holds until the evidence speaks against it.
    """

    advised: Stored[int | None]  # the arm that has passed all the checks, if one has
    _reviewed_at: Stored[float]  # the time of the latest decision that was counted by then

    def __init__(self, settings: Settings, guardrails: Guardrails) -> None:
        self._settings, self._guardrails = settings, guardrails
        self.advised, self._reviewed_at = None, 0.0

    @property
    def awaits_stop(self) -> bool:
        """Whether the test has a minimum `duration`, and has not yet been advised to stop."""
        return self._settings.duration > 0 and self.advised is None

    def is_due(self, evidence: Evidence) -> bool:
        """Return whether it is time to recompute the advice on whether the test can stop.

        It is recomputed about once a minute, after the test has run for its minimum `duration`.
        """
        periods, duration = evidence.periods, self._settings.duration
        if not duration or periods.latest - periods.start(None) < duration:
            return False
        return abs(periods.latest - self._reviewed_at) >= periods.length / _REVIEWS_IN_PERIOD

    def review(self, judge: Judge) -> None:
        """Work out which arm, if any, the test can stop with, and store it in `advised`.

        This is done as rewards are counted, since reading a report must change nothing.
        """
        self._reviewed_at = judge.evidence.periods.latest
        stop = self._stop(judge)
        if not (stop and stop.arm == self.advised and stop.passes_checks):
            self.advised = self.arm_to_stop_with(judge)

    def arm_to_stop_with(self, judge: Judge) -> int | None:
        """Return the arm that it is safe to end the test with, or None if there is none yet."""
        if not ((stop := self._stop(judge)) and stop.passes_checks):
            return None
        statuses = self._guardrails.statuses([stop.arm], self.advised).get(stop.arm, {})
        return stop.arm if all(status == "clear" for status in statuses.values()) else None

    def _stop(self, judge: Judge) -> _Stop | None:
        settings = self._settings
        if self.advised is not None and self._still_holds(judge, self.advised):
            return _Stop(self.advised)
        if (arm := _sufficient_arm(judge, settings.margin)) is None:
            return None
        if not (duration := settings.duration):
            return _Stop(arm)
        missing = missing_time(judge.evidence, arm, judge.rivals(arm), duration)
        for_guardrails = self._guardrails.missing_time(arm)
        if missing:
            return _Stop(arm, max(missing, for_guardrails), is_young=True)
        if for_guardrails:
            return _Stop(arm, for_guardrails)
        return _Stop(
            arm, unsteady=self._stability_checks(judge, arm).failure(settings.control, duration)
        )

    def _still_holds(self, judge: Judge, arm: int) -> bool:
        if not judge.arms.active[arm] or self._stability_checks(judge, arm).is_undone():
            return False
        if _sufficient_arm(judge, self._settings.margin) == arm:
            return True
        # A bound that was once proven stands, unless the rewards behind it are now in doubt.
        is_sure = not any(judge.allowance(arm, rival) for rival in judge.rivals(arm))
        has_margin = self._settings.margin is not None and len(judge.arms.live) > 1
        return is_sure and has_margin and judge.winner is None and judge.evidence.compares_pairs

    def _stability_checks(self, judge: Judge, arm: int) -> StabilityChecks:
        margin = (self._settings.margin or 0.0) * judge.family.margin_unit(judge.mean(arm))
        return StabilityChecks(judge.evidence, arm, margin)

    def verdict(self, judge: Judge, arms: list[int], last_decision: float, now: float) -> Verdict:
        """Return the session's findings: the leader, any winner, and whether the test can stop.

        They rest on the reward's statistics, the lead's stability over time, and the guardrail
        metrics of `arms`.
        """
        control, winner, stop = self._settings.control, judge.winner, self._stop(judge)
        leader, objection = stop.arm if stop else judge.leader, judge.objection()
        guardrails = self._guardrails.statuses(arms, self.advised)
        own = set() if leader is None else set(guardrails.get(leader, {}).values())
        reason: Reason
        if "breached" in own or (stop and "open" in own and not (stop.is_young or stop.unsteady)):
            reason = "guardrail"
        elif stop is None:
            reason = "doubt" if winner is not None or objection else "too_early"
        elif stop.passes_checks:
            reason = "within_margin" if winner is None else "winner"
        else:
            reason = "too_short" if stop.missing else "unsteady"
        breaching = [
            arm
            for arm, statuses in guardrails.items()
            if "breached" in statuses.values() and judge.arms.active[arm]
        ]
        featured = leader if winner is None else winner
        is_held_up = winner is None and stop is None
        wait = None
        if stop and reason == "too_short":
            wait = _wait(judge, stop.missing, last_decision, now)
        is_waiting, idle = reason in ("too_short", "unsteady"), now - last_decision
        of_failures = leader is not None and judge.family.counts_failures(judge.mean(leader))
        return Verdict(
            leader=leader,
            is_tied=judge.is_tied,
            winner=winner,
            named_after=judge.named_after(),
            lead=None if featured is None else _lead(judge, featured, control),
            guarantee=judge.guarantee,
            stage=judge.stage,
            reason=reason,
            suffices=stop is not None,
            wait=wait,
            unsteady=stop.unsteady if stop else None,
            has_dwindled=is_waiting and has_dwindled(judge.evidence, self._settings.duration, idle),
            risk=None if leader is None else self._risk(judge, leader, stop is not None),
            risk_is_of_failures=of_failures,
            objection=objection if leader == judge.leader else None,
            obstacle=_obstacle(judge, leader) if is_held_up and leader is not None else None,
            discrepancies=[] if winner is None else list(_discrepancies(judge, winner, control)),
            guardrails=guardrails,
            breaching=breaching,
            substitute=_substitute(judge, control, guardrails) if leader in breaching else None,
        )

    def _risk(self, judge: Judge, arm: int, suffices: bool) -> float | None:
        if judge.has_context:
            return None
        risk = 0.0 if arm == judge.winner else max(judge.risk(arm), 0.0)
        if suffices and (margin := self._settings.margin) is not None:
            risk = min(risk, margin)  # which it has been proven within
        return risk if math.isfinite(risk) else None


def _wait(judge: Judge, missing: float, last_decision: float, now: float) -> Wait:
    # By whole periods, so that a quiet session's report does not change with every reading.
    length = judge.evidence.periods.length
    return Wait(missing, max(last_decision, now // length * length) + missing)


def _sufficient_arm(judge: Judge, margin: float | None) -> int | None:
    """Return an arm that is good enough to ship, or None.

    That is the proven winner, or else a leader that no rival can beat by more than `margin`.
    """
    if judge.winner is not None:
        # Under a policy that forgets, another leader says that the means have changed.
        return judge.winner if judge.leader == judge.winner else None
    if margin is None or judge.has_context or len(judge.arms.live) == 1:
        return None
    leader = judge.leader
    return leader if leader is not None and judge.risk_is_within(leader, margin) else None


def _lead(judge: Judge, arm: int, control: int) -> Lead | None:
    """Return the arm's lead over the control, or else over the runner-up."""
    if judge.has_context:
        return None
    rivals = judge.rivals(arm)
    candidates = [control] if control in rivals or not rivals else []
    for rival in [*candidates, judge.best(np.array(rivals)) if rivals else None]:
        contrast = None if rival is None or rival == arm else judge.contrast(arm, rival)
        if rival is not None and contrast and judge.sign * contrast.difference.estimate > 0:
            return Lead(rival, contrast)
    return None


def _obstacle(judge: Judge, leader: int) -> Obstacle:
    if judge.has_context:
        if judge.arms.are_candidates:
            return Obstacle("candidates")
        is_confounded = judge.arms.have_slots and not judge.evidence.randomised
        return Obstacle("slots" if is_confounded else "context")
    if len(judge.arms.live) == 1:
        return Obstacle("lone_arm")
    if objection := judge.objection():
        return Obstacle("doubt", objection.rival)
    return Obstacle("stage") if judge.stage else judge.obstacle(leader)


def _discrepancies(judge: Judge, winner: int, control: int) -> Iterator[Discrepancy]:
    """Yield the results that seem to contradict the winner, such as a rival's better mean."""
    rivals = judge.rivals(winner)
    if judge.leader is not None and judge.leader != winner:
        yield Discrepancy("overtaken", judge.leader)
    gain = None if control in (winner, *rivals) else _gain(judge, winner, control)
    if gain and gain.lower <= 0:
        yield Discrepancy("better_control" if gain.upper < 0 else "unbeaten_control", control)
    better = [each for each in rivals if judge.sign * (judge.mean(each) - judge.mean(winner)) > 0]
    if better:
        yield Discrepancy("better_mean", better[0])
    if judge.guarantee.basis != "model":
        for rival in rivals:
            if (gain := _gain(judge, winner, rival)) and gain.lower <= 0:
                yield Discrepancy("reaches_zero", rival)
                return
    if not better and not all(judge.is_apart(winner, rival) for rival in rivals):
        yield Discrepancy("overlap")


def _substitute(judge: Judge, control: int, guardrails: Statuses) -> int | None:
    """Return an arm to ship in place of a leader that has breached a guardrail, or None.

    It is the control if every other active arm has breached one. Otherwise it is an arm that has
    cleared its guardrails and beaten the control.
    """
    live: list[int] = judge.arms.live.tolist()
    rest = [a for a in live if "breached" not in guardrails.get(a, {}).values()]
    if rest == [control]:
        return control
    for arm in rest:
        gain = _gain(judge, arm, control) if arm != control else None
        is_ahead = gain and gain.lower > judge.allowance(arm, control)
        if is_ahead and "open" not in guardrails[arm].values():
            return arm
    return None


def _gain(judge: Judge, arm: int, rival: int) -> Interval | None:
    """Return the arm's advantage in mean over a rival, as an interval; positive is better."""
    contrast = judge.contrast(arm, rival)
    return contrast and contrast.difference.signed(judge.sign)
