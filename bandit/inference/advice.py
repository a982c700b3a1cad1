"""Reaches a verdict: whether the test can stop, with which arm, and what stands in the way."""

import math
from collections.abc import Iterator

import numpy as np

from bandit.inference.judge import Judge
from bandit.inference.verdict import Lead, Obstacle, Puzzle, Reason, Statuses, Verdict


def arm_to_stop_with(judge: Judge, margin: float | None) -> int | None:
    """Return the winner; or else the leader, once no rival can be more than `margin` better."""
    if judge.winner is not None:
        # Under a policy that forgets, another leader says that the means have changed.
        return judge.winner if judge.leader == judge.winner else None
    if margin is None or judge.has_context or len(judge.arms.live) == 1:
        return None
    leader = judge.leader
    return leader if leader is not None and judge.risk_is_within(leader, margin) else None


def reach_verdict(
    judge: Judge, control: int, margin: float | None, guardrails: Statuses
) -> Verdict:
    """Weigh the reward's evidence and the guardrails' statuses."""
    leader, winner = judge.leader, judge.winner
    suffices, objection = arm_to_stop_with(judge, margin) is not None, judge.objection()
    own = set(guardrails.get(leader, {}).values()) if leader is not None else set()
    reason: Reason
    if "breached" in own or (suffices and "open" in own):
        reason = "guardrail"
    elif suffices:
        reason = "within_margin" if winner is None else "winner"
    else:
        reason = "doubt" if winner is not None or objection else "too_early"
    breaching = [
        arm
        for arm, statuses in guardrails.items()
        if "breached" in statuses.values() and judge.arms.active[arm]
    ]
    featured = leader if winner is None else winner
    is_held_up = winner is None and not suffices
    return Verdict(
        leader=leader,
        winner=winner,
        named_after=judge.named_after(),
        lead=None if featured is None else _lead(judge, featured, control),
        guarantee=judge.guarantee,
        stage=judge.stage,
        reason=reason,
        suffices=suffices,
        risk=_risk(judge),
        risk_is_of_failures=leader is not None and judge.family.counts_failures(judge.mean(leader)),
        objection=objection,
        obstacle=_obstacle(judge, leader) if is_held_up and leader is not None else None,
        puzzles=[] if winner is None else list(_puzzles(judge, winner, control)),
        guardrails=guardrails,
        breaching=breaching,
        substitute=_substitute(judge, control, guardrails) if leader in breaching else None,
    )


def _risk(judge: Judge) -> float | None:
    if judge.leader is None or judge.has_context:
        return None
    risk = 0.0 if judge.leader == judge.winner else max(judge.risk(judge.leader), 0.0)
    return risk if math.isfinite(risk) else None


def _lead(judge: Judge, arm: int, control: int) -> Lead | None:
    """Return the arm's lead over the control, or else over the runner-up."""
    # Two combinations share little traffic, and their levels' lifts say it better.
    if judge.has_context or judge.guarantee.assumption == "additive":
        return None
    rivals = judge.rivals(arm)
    candidates = [control] if control in rivals or not rivals else []
    for rival in [*candidates, judge.best(np.array(rivals)) if rivals else None]:
        contrast = None if rival is None or rival == arm else judge.contrast(arm, rival)
        if rival is not None and contrast and contrast.difference.estimate > 0:
            return Lead(rival, contrast)
    return None


def _obstacle(judge: Judge, leader: int) -> Obstacle:
    if judge.has_context:
        return Obstacle("context")
    if len(judge.arms.live) == 1:
        return Obstacle("lone_arm")
    if objection := judge.objection():
        return Obstacle("doubt", objection.rival)
    return Obstacle("stage") if judge.stage else judge.obstacle(leader)


def _puzzles(judge: Judge, winner: int, control: int) -> Iterator[Puzzle]:
    rivals = judge.rivals(winner)
    if judge.leader is not None and judge.leader != winner:
        yield Puzzle("overtaken", judge.leader)
    against_control = None if control == winner else judge.contrast(winner, control)
    if control not in rivals and against_control and against_control.difference.lower <= 0:
        is_better = against_control.difference.upper < 0
        yield Puzzle("better_control" if is_better else "unbeaten_control", control)
    higher = [rival for rival in rivals if judge.mean(rival) > judge.mean(winner)]
    if higher:
        yield Puzzle("higher_mean", higher[0])
    for rival in rivals if judge.guarantee.basis != "model" else ():
        contrast = judge.contrast(winner, rival)
        if contrast and contrast.difference.lower <= 0:
            yield Puzzle("reaches_zero", rival)
            return
    if not higher and not all(judge.is_apart(winner, rival) for rival in rivals):
        yield Puzzle("overlap")


def _substitute(judge: Judge, control: int, guardrails: Statuses) -> int | None:
    """Return the control if no other arm is left, or an arm that is safe and has beaten it."""
    live: list[int] = judge.arms.live.tolist()
    rest = [a for a in live if "breached" not in guardrails.get(a, {}).values()]
    if rest == [control]:
        return control
    for arm in rest:
        contrast = judge.contrast(arm, control) if arm != control else None
        is_ahead = contrast and contrast.difference.lower > judge.allowance(arm, control)
        if is_ahead and "open" not in guardrails[arm].values():
            return arm
    return None
