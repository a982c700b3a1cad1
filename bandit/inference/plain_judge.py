"""The judge of sums that no policy acts on: a metric's, or a segment's."""

from bandit.arms.arm_set import Arms
from bandit.inference.comparison import PairwiseComparison
from bandit.inference.interval_judge import IntervalJudge
from bandit.inference.judge import Judge
from bandit.inference.pair_judge import PairJudge


def plain_judge(
    arms: Arms, comparison: PairwiseComparison, alpha: float, has_context: bool
) -> Judge:
    kind = PairJudge if comparison.randomised else IntervalJudge
    return kind(arms, comparison, alpha, has_context, None, lambda: None)
