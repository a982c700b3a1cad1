"""Formats numbers, durations and effects for the sentences of a verdict."""

import math

from bandit.inference.contrast import Contrast
from bandit.report.schema import MetricReport
from bandit.rewards.spec import MetricSpec

_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))


def figure(value: float) -> str:
    """Format a number to about three significant digits, with no exponent at everyday sizes."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"
    return f"−{text[1:]}" if value < 0 else text


def percent(part: float) -> str:
    """Format a fraction as a percentage, to a tenth of a point unless that would show 0."""
    tenths = round(100 * part, 1)
    return f"{figure(tenths or float(f'{100 * part:.1g}'))}%"


def duration(seconds: float) -> str:
    """Format seconds in the largest unit that fits, such as `1.5 days`."""
    unit, length = next((unit for unit in _UNITS if seconds >= unit[1]), _UNITS[-1])
    count = figure(seconds / length)
    return f"1 {unit}" if count == "1" else f"{count} {unit}s"


def by_how_much(contrast: Contrast, is_signed: bool, sign: int) -> str:
    """Format an arm's advantage with its interval, such as `12% (3% to 22%)`.

    It is the lift, or the plain difference if rewards can be negative or the lift is undefined.
    """
    is_relative = not is_signed and math.isfinite(contrast.lift.estimate)
    change, show = (contrast.lift, percent) if is_relative else (contrast.difference, figure)
    estimate, lower, upper = change.signed(sign)
    if math.isinf(lower) or (math.isinf(upper) and lower < 0):
        return show(estimate)
    ends = f"{show(lower)} or more" if math.isinf(upper) else f"{show(lower)} to {show(upper)}"
    return f"{show(estimate)} ({ends})"


def tolerated(metric: MetricSpec | MetricReport) -> str:
    """Describe the change that a guardrail allows, such as `rise by 10%`."""
    limits = [] if metric.tolerance is None else [percent(metric.tolerance)]
    limits += [] if metric.absolute_tolerance is None else [figure(metric.absolute_tolerance)]
    return f"{'fall' if metric.goal == 'max' else 'rise'} by {' or '.join(limits)}"
