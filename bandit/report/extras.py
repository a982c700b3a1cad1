"""The parts of a report that only some sessions have."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bandit.arms.combinations import Combinations
from bandit.arms.payloads import Payloads
from bandit.inference.factor_judge import FactorJudge
from bandit.inference.guardrails import GuardrailStatus
from bandit.inference.judge import Judge
from bandit.metric import Metric
from bandit.report.figures import effects, figures
from bandit.report.shape import FactorReport, FixedArm, LevelReport, MetricArm, MetricReport
from bandit.watch import Watch
from solvers.numerics.arrays import Ints

Statuses = dict[int, dict[str, GuardrailStatus]]


@dataclass(frozen=True)
class Extras:
    metrics: Mapping[str, Metric]
    watch: Watch
    combinations: Combinations | None
    payloads: Payloads | None
    has_attributes: bool  # in its context, whose entries then have no fixed meaning

    def metric_reports(
        self, main: Judge, among: Ints, control: int, statuses: Statuses
    ) -> dict[str, MetricReport]:
        decisions = int(main.arms.pulls.sum())
        return {
            name: MetricReport(
                type=metric.reward.type,
                goal=metric.goal,
                tolerance=metric.tolerance,
                absolute_tolerance=metric.absolute_tolerance,
                window=metric.window,
                pending=decisions - metric.settled,
                late=metric.late,
                arms=[
                    MetricArm(**row, guardrail=statuses.get(arm, {}).get(name))
                    for arm, row in zip(
                        among.tolist(),
                        figures(metric.judge(main.has_context), among, control),
                        strict=True,
                    )
                ],
            )
            for name, metric in self.metrics.items()
        }

    def factor_reports(self, judge: Judge, control: int) -> dict[str, FactorReport] | None:
        if (combinations := self.combinations) is None:
            return None
        reports, leader = {}, judge.leader
        means = judge.estimates.means if judge.estimates else np.full(len(judge.arms), np.nan)
        for at, factor in enumerate(combinations.factors):
            levels, rows, settled = combinations.levels[:, at], [], None
            for level in np.unique(levels).tolist():
                pair = None
                if isinstance(judge, FactorJudge) and level != levels[control]:
                    pair = judge.level_pair(at, level, int(levels[control]))
                predicted = float(means[levels == level].mean())
                rows.append(
                    LevelReport(
                        level=factor.levels[level],
                        pulls=int(judge.arms.pulls[levels == level].sum()),
                        predicted=predicted if math.isfinite(predicted) else None,
                        **effects(pair.contrast() if pair else None),
                    )
                )
            if isinstance(judge, FactorJudge):
                settled = judge.settled_level(at)
            reports[factor.name] = FactorReport(
                leader=None if leader is None else factor.levels[levels[leader]],
                winner=None if settled is None else factor.levels[settled],
                levels=rows,
            )
        return reports


def fixed_arms(judge: Judge) -> list[FixedArm] | None:
    """Personalising beside each active arm."""
    if (sums := judge.comparison.personalising) is None or not judge.comparison.is_on:
        return None
    live = judge.arms.live.tolist()
    pairs = (sums.beside(arm, judge.alpha / (2 * len(live))) for arm in live)
    return [
        FixedArm(arm=judge.arms.names[arm], beaten=pair.is_ahead(), **effects(pair.contrast()))
        for arm, pair in zip(live, pairs, strict=True)
    ]
