"""Computes a report's numbers: results by arm, metric, segment and factor, and for the policy."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bandit.arms.attributes import Attributes
from bandit.arms.combinations import Combinations
from bandit.inference.contrast import Contrast, Interval
from bandit.inference.evidence import Evidence
from bandit.inference.judge import Judge
from bandit.inference.levels import LevelComparison
from bandit.inference.policy_value import EvenSplitEstimate
from bandit.inference.verdict import Statuses
from bandit.outcomes.outcome import Outcome, judge_of
from bandit.report.schema import (
    ArmFigures,
    Effect,
    FactorReport,
    FixedArmComparison,
    Gain,
    LevelReport,
    MetricArm,
    MetricReport,
    Segment,
)
from bandit.rewards.spec import MetricSpec
from solvers.numerics.arrays import Floats, Ints, union


def figures(judge: Judge, among: Ints, control: int) -> list[dict[str, Any]]:
    """Return each of these arms' count, mean, interval and lift, as the fields of `ArmFigures`."""
    arms, tally, indices = judge.arms, judge.evidence.tally, among.tolist()
    counts, means = judge.evidence.means(among)
    lower, upper = judge.own_intervals(among)
    columns = {
        "arm": [arms.names[arm] for arm in indices],
        "observed": [round(count) for count in tally.count[among].tolist()],
        "sum": tally.total[among].tolist(),
        "mean": numbers(np.where(counts > 0, means, np.nan)),
        "lower": numbers(lower),
        "upper": numbers(upper),
    }
    return [
        dict(zip(columns, row, strict=True))
        | effects(None if arm == control else judge.contrast(arm, control))
        for arm, *row in zip(indices, *columns.values(), strict=True)
    ]


def outcome_figures(
    outcome: Outcome, judge: Judge, among: Ints, control: int
) -> list[dict[str, Any]]:
    """Return each arm's report row for the reward or a metric, as a dict of `OutcomeFigures`.

    A row has the count, mean, interval and lift, the sum of all values received, and the number of
    values refused because their decision already had one.
    """
    extras = outcome.received()[among].tolist(), outcome.conflicts[among].tolist()
    return [
        row | {"received": received, "conflicts": conflicts}
        for row, received, conflicts in zip(figures(judge, among, control), *extras, strict=True)
    ]


def effects(contrast: Contrast | None) -> dict[str, Any]:
    """Convert a comparison of two arms to the `difference` and `lift` fields of a report's row."""
    return {
        "difference": contrast and _effect(contrast.difference),
        "lift": contrast and _effect(contrast.lift),
    }


def numbers(values: Floats) -> list[float | None]:
    """Convert an array to a list for JSON, with None for NaN and infinities."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _effect(interval: Interval) -> Effect:
    estimate, lower, upper = (value if math.isfinite(value) else None for value in interval)
    return Effect(estimate=estimate, lower=lower, upper=upper)


def metric_report(
    metric: Outcome, main: Judge, among: Ints, control: int, statuses: Statuses
) -> MetricReport:
    """Return one metric's part of the report: its settings, and the results of the arms `among`.

    `main` is the analysis of the session's reward, and `statuses` has the guardrails' statuses.
    """
    spec = metric.spec
    assert isinstance(spec, MetricSpec)
    metric.catch_up()
    rows = outcome_figures(metric, judge_of(metric.evidence, main.has_context), among, control)
    return MetricReport(
        **spec.model_dump(
            include={"type", "aggregate", "tolerance", "absolute_tolerance", "window"}
        ),
        goal=spec.goal or "max",
        pending=int(main.arms.pulls.sum()) - metric.counted,
        late=metric.late,
        arms=[
            MetricArm(**row, guardrail=statuses.get(arm, {}).get(str(metric.name)))
            for arm, row in zip(among.tolist(), rows, strict=True)
        ],
    )


def segment_reports(
    whole: Judge, attributes: Attributes, attribute: str, control: int
) -> Iterator[tuple[str, Segment]]:
    """Yield each category of a visitor attribute, with each arm's mean and lift within it.

    The error level `alpha` is divided among the categories of all attributes (Bonferroni).
    """
    count = len(whole.evidence.segments or ())
    among, alpha = union(whole.arms.live, np.array([control])), whole.alpha / max(count, 1)
    among = among[whole.arms.first_listed :]
    for segment, (name, category) in enumerate(attributes.segments[:count]):
        if name == attribute and category is not None:
            judge = judge_of(whole.evidence.within(segment, alpha), whole.has_context)
            rows = figures(judge, among, control)
            yield category, Segment(arms=[ArmFigures(**row) for row in rows])


def factor_reports(
    judge: Judge, combinations: Combinations, control: int
) -> dict[str, FactorReport]:
    """Return a report for each factor, which compares its levels with the control's level."""
    reports, leader = {}, judge.leader
    means = judge.estimates.means if judge.estimates else np.full(len(judge.arms), np.nan)
    by_level = LevelComparison(judge.evidence, combinations)
    for at, factor in enumerate(combinations.factors):
        levels, rows = combinations.levels[:, at], []
        for level in np.unique(levels).tolist():
            is_controls = level == levels[control]
            pair = None if is_controls else by_level.pair(at, level, int(levels[control]))
            predicted = float(means[levels == level].mean())
            rows.append(
                LevelReport(
                    level=factor.levels[level],
                    pulls=int(judge.arms.pulls[levels == level].sum()),
                    predicted=predicted if math.isfinite(predicted) else None,
                    **effects(pair.contrast() if pair else None),
                )
            )
        settled = by_level.best_level(at) if judge.evidence.randomised else None
        reports[factor.name] = FactorReport(
            leader=None if leader is None else factor.levels[levels[leader]],
            winner=None if settled is None else factor.levels[settled],
            levels=rows,
        )
    return reports


def fixed_arms(evidence: Evidence) -> list[FixedArmComparison] | None:
    """Compare the personalising policy with serving each active arm to everyone.

    Returns None for a session that keeps no such comparison.
    """
    if (sums := evidence.personalising) is None or not evidence.compares_pairs:
        return None
    live = evidence.arms.live.tolist()
    pairs = (sums.beside(arm, evidence.sign, evidence.alpha / (2 * len(live))) for arm in live)
    return [
        FixedArmComparison(
            arm=evidence.arms.names[arm], beaten=pair.is_ahead(), **effects(pair.contrast())
        )
        for arm, pair in zip(live, pairs, strict=True)
    ]


def gain(sums: EvenSplitEstimate, sign: int) -> Gain | None:
    """Estimate how much more the policy earned than an even split, or return None with no data."""
    if min(sums.decisions, sums.weights, sums.squared_weights) <= 0:
        return None
    mean, even_mean = sums.rewards / sums.decisions, sums.weighted_rewards / sums.weights
    return Gain(
        decisions=sums.decisions,
        mean=mean,
        even_split_mean=even_mean,
        total=sign * (mean - even_mean) * sums.decisions,
        effective_size=sums.weights**2 / sums.squared_weights,
    )
