"""The answer to "can I stop?"."""

import math

from bandit.inference.guardrails import GuardrailStatus
from bandit.inference.judge import Judge
from bandit.report.shape import Advice, Reason


def arm_to_stop_with(judge: Judge, margin: float | None) -> int | None:
    """The winner; or else the leader, once no rival can be more than `margin` better."""
    if judge.winner is not None:
        # Under a policy that forgets, another leader says that the means have changed.
        return judge.winner if judge.leader == judge.winner else None
    if margin is None or judge.has_context or len(judge.arms.live) == 1:
        return None
    leader = judge.leader
    return leader if leader is not None and judge.risk_is_within(leader, margin) else None


def guarded(advice: Advice, guardrails: dict[str, GuardrailStatus]) -> Advice:
    """No arm is shipped until its guardrails are all clear."""
    statuses = set(guardrails.values())
    is_held_back = "breached" in statuses or (advice.stop and "open" in statuses)
    held = {"stop": False, "reason": "guardrail"} if is_held_back else {}
    return advice.model_copy(update={"guardrails": guardrails or None, **held})


def advise(judge: Judge, margin: float | None) -> Advice:
    names, leader = judge.arms.names, judge.leader
    if judge.winner is not None and judge.winner == leader:
        return Advice(stop=True, arm=names[judge.winner], reason="winner", risk=0.0)
    if leader is None:
        return Advice(stop=False, arm=None, reason="too_early", risk=None)
    stop = arm_to_stop_with(judge, margin) is not None
    is_doubtful = judge.winner is not None or judge.objection()
    reason: Reason = "within_margin" if stop else "doubt" if is_doubtful else "too_early"
    risk = math.inf if judge.has_context else max(judge.risk(leader), 0.0)
    return Advice(
        stop=stop, arm=names[leader], reason=reason, risk=risk if math.isfinite(risk) else None
    )
