"""A finished test's results on each response, and the advice that follows, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bandit.compare.judge import SampleJudge
from bandit.compare.sample import Sample
from bandit.inference.judge import Judge
from bandit.inference.verdict import GuardrailStatus, Reason
from bandit.outcomes.guardrails import status_by_contrast
from bandit.report.figures import effects
from bandit.rewards.spec import MetricSpec
from bandit.spec import DEFAULT_MARGIN
from solvers.answers.display import finite


@dataclass(frozen=True)
class ResponseResult:
    """The analysis of one response column of a finished A/B test.

    `figures` has each arm's counts, mean and lift, and `judge` gives the leader and the winner.
    Arms are given by index.
    """

    name: str
    spec: MetricSpec
    judge: SampleJudge | Judge
    figures: list[dict[str, Any]]  # each arm's fields of `ComparedArm`, but for its guardrail
    control: int
    per: str | None = None
    stated_margin: float | None = None

    @property
    def margin(self) -> float | None:
        """The difference too small to matter: as stated, or by default 5% of a positive mean."""
        is_open = self.stated_margin is None and not self.spec.family.is_signed
        return DEFAULT_MARGIN if is_open else self.stated_margin

    @property
    def has_context(self) -> bool:
        return isinstance(self.judge, Judge) and self.judge.has_context

    def guardrail(self, arm: int) -> GuardrailStatus | None:
        """Return an arm's guardrail status, or None for the control or if there is no tolerance."""
        if arm == self.control or not self.spec.is_guardrail:
            return None
        judge, control = self.judge, self.control
        contrast, hidden = judge.contrast(arm, control), judge.allowance(arm, control)
        return status_by_contrast(self.spec, contrast, judge.mean(control), hidden)

    def risk(self) -> float | None:
        """Return an upper confidence bound on how much better than the leader a rival could be.

        It is a fraction of the mean, or in the reward's units if rewards can be negative. Returns
        None if there is no leader or no bound.
        """
        if (leader := self.judge.leader) is None or self.has_context:
            return None
        risk = 0.0 if leader == self.judge.winner else max(self.judge.risk(leader), 0.0)
        return risk if math.isfinite(risk) else None


@dataclass(frozen=True)
class Finding:
    """The advice from a finished test: whether to ship one response's leader, given guardrails."""

    score: ResponseResult
    guardrails: Sequence[ResponseResult]
    statuses: dict[str, GuardrailStatus]  # the leader's
    risk: float | None
    suffices: bool  # by this response alone, the leader is the winner or within the margin
    reason: Reason

    @classmethod
    def of(cls, score: ResponseResult, others: Sequence[ResponseResult]) -> "Finding":
        """Decide whether to ship the leader of the response `score`, and return that advice.

        Any guardrail among `score` and the `others` can block it.
        """
        judge, risk, margin = score.judge, score.risk(), score.margin
        guardrails = [each for each in (score, *others) if each.spec.is_guardrail]
        statuses = {
            each.name: status
            for each in guardrails
            if judge.leader is not None and (status := each.guardrail(judge.leader))
        }
        is_within = risk is not None and margin is not None and risk <= margin
        objection = judge.objection()
        suffices = judge.winner is not None or (is_within and not objection)
        reason: Reason = "doubt" if objection else "too_early"
        if "breached" in statuses.values() or (suffices and "open" in statuses.values()):
            reason = "guardrail"
        elif suffices:
            reason = "within_margin" if judge.winner is None else "winner"
        return cls(score, guardrails, statuses, risk, suffices, reason)

    @property
    def stop(self) -> bool:
        return self.reason in ("winner", "within_margin")


def sample_figures(
    sample: Sample, judge: SampleJudge, names: Sequence[str], control: int
) -> list[dict[str, Any]]:
    """Return each arm's counts, mean, interval, lift and p-value, as fields of `ComparedArm`."""
    rows = []
    for arm, name in enumerate(names):
        ends = judge.mean(arm), *judge.own_interval(arm)
        mean, lower, upper = map(finite, ends)
        counts = {"pulls": sample.pulls[arm], "observed": sample.observed[arm]}
        rows.append(
            {"arm": name, **counts, "sum": sample.totals[arm]}
            | {"mean": mean, "lower": lower, "upper": upper}
            | effects(None if arm == control else judge.contrast(arm, control))
            | {"p_value": None if arm == control else judge.p_value(arm, control)}
        )
    return rows
