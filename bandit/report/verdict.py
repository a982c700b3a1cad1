"""What a session has found, in words."""

import math
from collections.abc import Sequence

import numpy as np

from bandit.inference.factor_judge import FactorJudge
from bandit.report.caveats import caveats
from bandit.report.findings import Findings
from bandit.report.obstacles import obstacle
from bandit.report.phrases import by_how_much, duration, figure, percent


def verdict(
    findings: Findings, is_held_back: bool, warnings: Sequence[str], addenda: Sequence[str]
) -> str:
    """One sentence; and another for each figure in the report that seems to contradict it."""
    winner, leader, serving = (
        findings.judge.winner,
        findings.judge.leader,
        findings.settings.serving,
    )
    is_running = serving is None
    if winner is not None:
        finding = "On the reward alone, " * is_held_back + _victory(findings, winner)
    elif leader is None:
        finding = f"No winner{' yet' * is_running}: no reward has been counted for an active arm"
    elif findings.advice.stop:
        finding = _safety(findings, leader, is_held_back)
    else:
        reason, remedy = obstacle(findings, leader)
        beside = None if findings.judge.has_context else _beside(findings, leader)
        finding = f"{findings.name(leader)} leads" + (f" {beside}" if beside else "")
        finding += f", but {reason}{remedy * (is_running and not is_held_back)}"
    if serving is not None:
        finding += f"; the session is concluded, and everyone gets {findings.name(serving)}"
    sentences = [finding, *(() if winner is None else caveats(findings, winner))]
    then = findings.settings.winner_at_conclusion
    if then is not None and then != winner:
        sentences.append(
            f"At the conclusion {findings.name(then)} was the winner; rewards that came since "
            "still count for earlier decisions, also where the visitor has seen another arm"
        )
    return " ".join(f"{sentence}." for sentence in (*warnings, *sentences, *addenda))


def _victory(findings: Findings, winner: int) -> str:
    judge = findings.judge
    named_after, beside = (
        findings.settings.window < math.inf and judge.named_after(),
        _beside(findings, winner),
    )
    chance = f"{'at most' if judge.is_exact else 'about'} {100 * judge.error_level:g}%"
    return (
        f"{findings.name(winner)} is the winner"
        + (f", named after {named_after:,} decisions" if named_after else "")
        + (f": it beats {beside}" if beside else "")
        + _terms(findings, before=", ")
        + f"; the chance of a wrong call is {chance}{_assumption(findings)}"
    )


def _safety(findings: Findings, leader: int, is_held_back: bool) -> str:
    family, objection = findings.judge.arms.family, findings.judge.objection()
    show, risk = figure if family.is_signed else percent, findings.advice.risk
    better = f"is over {show(risk)} better" if risk else "is better"
    if risk and family.counts_failures(findings.mean(leader)):
        better = f"has over {show(risk)} fewer failures"
    name = findings.name(leader)
    outcome = (
        f"on the reward alone {name} would do"
        if is_held_back
        else f"it is safe to stop with {name}"
    )
    return (
        f"No winner, but {outcome}: {_terms(findings, after=', ')}"
        f"no other arm {better}, and the margin is {show(findings.settings.margin or 0.0)}"
        + _assumption(findings)
        + (f"; that allows for how {findings.unevenness(leader, objection)}" if objection else "")
    )


def _beside(findings: Findings, arm: int) -> str | None:
    """By how much it is ahead of the control, or else of the runner-up."""
    judge, control = findings.judge, findings.settings.control
    if isinstance(judge, FactorJudge) and judge.assumption:
        return None  # two combinations share little traffic; their levels' lifts say it
    rivals = judge.rivals(arm)
    candidates = [control] if control in rivals or not rivals else []
    for rival in [*candidates, judge.best(np.array(rivals)) if rivals else None]:
        contrast = None if rival is None or rival == arm else judge.contrast(arm, rival)
        if rival is not None and contrast and contrast.difference.estimate > 0:
            return f"{findings.name(rival)} by {by_how_much(contrast, judge.arms.family.is_signed)}"
    return None


def _terms(findings: Findings, before: str = "", after: str = "") -> str:
    """What the rewards were, as far as that could change the answer."""
    family = findings.judge.arms.family
    window = findings.settings.window
    terms = [f"a reward window of {duration(window)}"] if window < math.inf else []
    terms += [f"revenue capped at {figure(family.high)}"] * (family.adds_up and family.is_bounded)
    return f"{before}with {' and '.join(terms)}{after}" * bool(terms)


def _assumption(findings: Findings) -> str:
    judge, family = findings.judge, findings.judge.arms.family
    if judge.assumption or family.has_light_tails or family.is_bounded:
        return f", if {judge.assumption}" * bool(judge.assumption)
    remedy = " (reward.cap rules that out)" if family.adds_up else ""
    return f", unless rare and very large rewards are still unseen{remedy}"
