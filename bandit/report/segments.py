"""The lift in each segment."""

import numpy as np

from bandit.arms.attributes import Attributes
from bandit.inference.judge import Judge
from bandit.inference.plain_judge import plain_judge
from bandit.report.figures import figures
from bandit.report.shape import ArmFigures, Segment, SegmentsReport
from solvers.numerics.arrays import union


def segments_report(whole: Judge, attributes: Attributes, control: int) -> SegmentsReport:
    """Of the active arms and the control. `alpha` is divided among the segments."""
    found: dict[str, dict[str, Segment]] = {name: {} for name in attributes.categorical}
    if (segments := whole.comparison.segments) is not None:
        segments.catch_up()
    count = len(segments or ())
    among, alpha = union(whole.arms.live, np.array([control])), whole.alpha / max(count, 1)
    for segment, (name, category) in enumerate(attributes.segments[:count]):
        if category is None:
            continue
        judge = plain_judge(*whole.comparison.within(segment, alpha), alpha, whole.has_context)
        found[name][category] = Segment(
            arms=[ArmFigures(**row) for row in figures(judge, among, control)]
        )
    return SegmentsReport(control=whole.arms.names[control], segments=found)
