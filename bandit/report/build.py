"""Builds a session's report from its state, which it leaves as it is."""

import math
from typing import Any

import numpy as np

from bandit.arms.split import Split
from bandit.inference.gain import EvenSplitEstimate
from bandit.inference.judge import Judge
from bandit.policies.common.base import AnyPolicy
from bandit.report.addenda import on_breaches, on_factors, on_guardrails, on_personalising
from bandit.report.advice import advise, guarded
from bandit.report.extras import Extras, fixed_arms
from bandit.report.figures import figures, numbers
from bandit.report.findings import Findings
from bandit.report.settings import Settings
from bandit.report.shape import ArmReport, Gain, Report
from bandit.report.verdict import verdict
from solvers.numerics.arrays import Floats, Ints

# Every arm is listed up to here, and past it the active ones and those that retired last.
MOST_LISTED_NAMES = 1_000
MOST_LISTED_VECTORS = 10_000


class Reporter:
    def __init__(
        self,
        rng: np.random.Generator,
        policy: AnyPolicy,
        judge: Judge,
        settings: Settings,
        extras: Extras,
    ) -> None:
        self._policy, self._arms, self._judge = policy, policy.arms, judge
        self._settings, self._extras = settings, extras
        serving = settings.serving
        self._split = policy.shares(rng) if serving is None else Split.of_served([serving])

    def report(self, even_split: EvenSplitEstimate) -> Report:
        policy, judge, settings = self._policy, self._judge, self._settings
        listed = self._listed()
        rows = self.rows(listed)
        intervals = {
            arm: (_or(row.lower, -math.inf), _or(row.upper, math.inf))
            for arm, row in zip(listed.tolist(), rows, strict=True)
        }
        findings = Findings(judge, settings, advise(judge, settings.margin), intervals)
        statuses = self._extras.watch.statuses(listed.tolist(), settings.control)
        metrics = self._extras.metric_reports(judge, listed, settings.control, statuses)
        factors, fixed = self._extras.factor_reports(judge, settings.control), fixed_arms(judge)
        advice = guarded(
            findings.advice, {} if judge.leader is None else statuses.get(judge.leader, {})
        )
        more = [*on_guardrails(findings, statuses, metrics), *on_factors(factors or {})]
        more += on_personalising(fixed) if fixed else ()
        breaches = list(on_breaches(findings, statuses, metrics))
        return Report(
            leader=self._name(judge.leader),
            winner=self._name(judge.winner),
            verdict=verdict(findings, advice.reason == "guardrail", breaches, more),
            advice=advice,
            control=self._arms.names[settings.control],
            margin=settings.margin,
            serve=self._name(settings.serving),
            policy=policy.options.model_dump(mode="json", exclude_none=True),
            arms=rows,
            unlisted_arms=len(self._arms) - len(rows),
            traffic=settings.traffic,
            metrics=metrics,
            factors=factors,
            personalising=fixed,
            gain=_gain(even_split) if policy.randomised else None,
            regret_bound=policy.regret_bound(),
            theta=_vector(judge.estimates.theta) if judge.estimates else None,
        )

    def rows(self, among: Ints) -> list[ArmReport]:
        arms, judge, indices = self._arms, self._judge, among.tolist()
        columns: dict[str, list[Any]] = {
            "active": arms.active[among].tolist(),
            "share": [self._split.probabilities.get(arm, 0.0) for arm in indices],
            "pulls": arms.pulls[among].tolist(),
            # With none pending, what is left there is rounding.
            "received": (arms.tally.total + arms.pending_sum * (arms.pending > 0))[among].tolist(),
        }
        if payloads := self._extras.payloads:
            columns["value"] = [payloads.values[arm] for arm in indices]
        if combinations := self._extras.combinations:
            columns["settings"] = [combinations.settings[arm] for arm in indices]
        if estimates := judge.estimates:
            columns["predicted"] = numbers(estimates.means[among])
            if estimates.arm_thetas is not None and not self._extras.has_attributes:
                columns["theta"] = [_vector(theta) for theta in estimates.arm_thetas[among]]
        return [
            ArmReport(**own, **dict(zip(columns, row, strict=True)))
            for own, *row in zip(
                figures(judge, among, self._settings.control), *columns.values(), strict=True
            )
        ]

    def _listed(self) -> Ints:
        arms = self._arms
        most = MOST_LISTED_VECTORS if arms.vectors.size else MOST_LISTED_NAMES
        if len(arms) <= most:
            return np.arange(len(arms))
        room = most - len(arms.live)
        latest = np.argpartition(-arms.retired, room)[:room]
        return np.unique([*arms.live, *latest, self._settings.control])

    def _name(self, arm: int | None) -> str | None:
        return None if arm is None else self._arms.names[arm]


def _or(value: float | None, missing: float) -> float:
    return missing if value is None else value


def _gain(sums: EvenSplitEstimate) -> Gain | None:
    if min(sums.decisions, sums.weights, sums.squared_weights) <= 0:
        return None
    mean, even_mean = sums.rewards / sums.decisions, sums.weighted_rewards / sums.weights
    return Gain(
        decisions=sums.decisions,
        mean=mean,
        even_split_mean=even_mean,
        total=(mean - even_mean) * sums.decisions,
        effective_size=sums.weights**2 / sums.squared_weights,
    )


def _vector(values: Floats | None) -> list[float] | None:
    return None if values is None or not np.isfinite(values).all() else values.tolist()
