"""Builds a session's report from its state, without changing that state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bandit.advice import Adviser
from bandit.arms.choice import Propensities
from bandit.arms.inputs import Payloads
from bandit.errors import InvalidInput
from bandit.inference.judge import Judge
from bandit.inference.policy_value import EvenSplitEstimate
from bandit.outcomes.outcome import REWARD, Outcome
from bandit.policies.base import AnyPolicy
from bandit.report.figures import (
    factor_reports,
    fixed_arms,
    gain,
    metric_report,
    numbers,
    outcome_figures,
)
from bandit.report.schema import Advice, ArmReport, Report
from bandit.report.sentences import Wording
from bandit.settings import Settings
from solvers.numerics.arrays import Floats, Ints

# Every arm is listed up to here, and past it the active ones and those that retired last.
MOST_LISTED_NAMES = 1_000
MOST_LISTED_VECTORS = 10_000
MOST_ROWS = 30_000  # of a report: one for each arm under the reward, and under each metric


def check_report_size(active: int, metrics: int, field: str) -> None:
    """Raise InvalidInput if a report of this many active arms and metrics would be too large."""
    if active * (1 + metrics) > MOST_ROWS:
        raise InvalidInput(
            f"{field}: {active:,} active arms are too many for {metrics} metrics, as arms × "
            f"(1 + metrics) may be {MOST_ROWS:,} at most."
        )


@dataclass(frozen=True)
class Reporter:
    """Builds a session's report from its statistics, policy and settings."""

    judge: Judge  # of the reward
    outcomes: Sequence[Outcome]
    adviser: Adviser
    settings: Settings
    policy: AnyPolicy
    shares: Propensities
    even_split: EvenSplitEstimate
    payloads: Payloads | None
    shows_slopes: bool  # not where attributes are in the context, whose entries then change

    def report(self, last_decision: float, now: float) -> Report:
        """Return the whole report. The arguments are the times of the last decision and of now."""
        judge, policy, settings = self.judge, self.policy, self.settings
        names = judge.arms.names
        listed, control, (reward, *metrics) = self._listed(), settings.control, self.outcomes
        verdict = self.adviser.verdict(judge, listed.tolist(), last_decision, now)
        statuses = verdict.guardrails
        combinations = policy.traits.combinations

        def name(arm: int | None) -> str | None:
            return None if arm is None else names[arm]

        report = Report(
            leader=name(verdict.leader),
            winner=name(verdict.winner),
            verdict="",
            advice=Advice(
                stop=verdict.stop,
                arm=name(verdict.leader),
                reason=verdict.reason,
                earliest=verdict.wait.earliest
                if verdict.wait and verdict.reason == "too_short"
                else None,
                risk=verdict.risk,
                guardrails=None if verdict.leader is None else statuses.get(verdict.leader) or None,
            ),
            control=None if judge.arms.are_candidates else names[control],
            margin=settings.margin,
            duration=settings.duration,
            serve=name(settings.serving),
            policy=policy.options.model_dump(mode="json", exclude_none=True),
            arms=self.rows(listed),
            unlisted_arms=0 if judge.arms.are_candidates else len(names) - len(listed),
            traffic=settings.traffic,
            fallback=None if judge.arms.are_candidates else names[settings.fallback],
            metrics={
                str(metric.name): metric_report(metric, judge, listed, control, statuses)
                for metric in metrics
            },
            factors=factor_reports(judge, combinations, control) if combinations else None,
            personalising=fixed_arms(judge.evidence),
            gain=gain(self.even_split, judge.sign) if policy.randomised else None,
            regret_bound=policy.regret_bound(),
            theta=_vector(judge.estimates.theta) if judge.estimates else None,
        )
        report.verdict = Wording(verdict, report, names, reward.spec, settings).text()
        return report

    def rows(self, among: Ints) -> list[ArmReport]:
        """Return the report's row for each of these arms."""
        arms, judge, indices = self.judge.arms, self.judge, among.tolist()
        columns: dict[str, list[Any]] = {
            "active": arms.active[among].tolist(),
            "share": [self.shares.probabilities.get(arm, 0.0) for arm in indices],
            "pulls": arms.pulls[among].tolist(),
        }
        if self.payloads:
            columns["value"] = [self.payloads.values[arm] for arm in indices]
        if combinations := self.policy.traits.combinations:
            columns["settings"] = [combinations.settings[arm] for arm in indices]
        if estimates := judge.estimates:
            columns["predicted"] = numbers(estimates.means[among])
            if estimates.arm_thetas is not None and self.shows_slopes:
                columns["theta"] = [_vector(theta) for theta in estimates.arm_thetas[among]]
        shared = outcome_figures(self.outcomes[REWARD], judge, among, self.settings.control)
        return [
            ArmReport(**own, **dict(zip(columns, row, strict=True)))
            for own, *row in zip(shared, *columns.values(), strict=True)
        ]

    def _listed(self) -> Ints:
        arms = self.judge.arms
        if arms.are_candidates:
            return arms.live[arms.first_listed :]
        most = MOST_LISTED_VECTORS if arms.vectors.size else MOST_LISTED_NAMES
        most = max(min(most, MOST_ROWS // len(self.outcomes)), len(arms.live))
        if len(arms) <= most:
            return np.arange(len(arms))
        room = most - len(arms.live)
        latest = np.argpartition(-arms.retired, room)[:room]
        return np.unique([*arms.live, *latest, self.settings.control])


def _vector(values: Floats | None) -> list[float] | None:
    return None if values is None or not np.isfinite(values).all() else values.tolist()
