"""The fields of a session's report."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from bandit.inference.verdict import GuardrailStatus, Reason
from solvers.tables.dataset import Level


def _if_any() -> Any:
    """Declare a field that is left out of the answer when it is None."""
    return Field(None, exclude_if=lambda value: value is None)


class Described(BaseModel):
    """The base of answer models whose attribute docstrings become their fields' descriptions."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Effect(Described):
    """An estimated difference or lift against the control, with its confidence interval.

    With probability 1 − `alpha`, all arms' intervals contain their true values, however often they
    are read. A value is `null` if the data cannot give it yet.
    """

    estimate: float | None
    lower: float | None
    upper: float | None


class Advice(Described):
    """Whether the test can be stopped, with which arm, and why or why not."""

    stop: bool
    """Whether it is safe to end the test and serve `arm`."""
    arm: str | None
    """The arm to stop with, or else the leader."""
    reason: Reason
    """`winner`: the arm is proven the best. `within_margin`: no other is better by more than
    `margin`. `too_early`: the lead could be chance. `too_short`: it is not, but the test has not
    run for its `duration`. `unsteady`: it does not hold over whole weeks, or has faded. `doubt`:
    late or lost rewards could explain it. `guardrail`: the arm has breached a guardrail, or has yet
    to clear one."""
    earliest: float | None = _if_any()
    """With `too_short`: when the test will have had its `duration`, if the traffic goes on."""
    risk: float | None
    """The most by which another arm may beat `arm`, in the units of `margin`."""
    guardrails: dict[str, GuardrailStatus] | None = _if_any()
    """Each guardrail's status for `arm`. It is left out if `arm` is the control."""


class ArmFigures(Described):
    """One arm's results: its count, mean and interval, and how it compares with the control."""

    arm: str
    observed: int
    """The number of rewards counted for the arm, including those from outside the session."""
    sum: float
    """The sum of the counted rewards, so that `sum / observed` is the raw mean."""
    mean: float | None
    """The mean, adjusted for when and to whom a randomised policy served the arm."""
    lower: float | None
    """With `upper`, an interval for a constant mean. The intervals of all arms hold together
    with chance 1 − `alpha`, however often they are read. `null` is no bound yet."""
    upper: float | None
    difference: Effect | None
    """The arm's mean less the control's. `null` for the control, and if the two were never
    compared."""
    lift: Effect | None
    """The difference as a fraction of the control's mean: 0.335 is +33.5%."""


class OutcomeFigures(ArmFigures):
    """One arm's results on the reward or a metric, plus how much was received and refused."""

    received: float
    """The sum of all the arm's values so far, whether or not they are counted yet."""
    conflicts: int
    """The number of values refused with `conflict`, as their decision already had another."""


class ArmReport(OutcomeFigures):
    """One arm's row in a session's report: its results on the reward, and its traffic."""

    active: bool
    """False once the arm is retired."""
    share: float
    """The fraction of the traffic that the arm gets at present."""
    pulls: int
    """The number of decisions that chose the arm."""
    value: Any = _if_any()
    """The arm's payload, in a session with `values`."""
    settings: dict[str, Level] | None = _if_any()
    """In a session of factors: its levels."""
    predicted: float | None = None
    """The mean under a linear policy's model; with context, at the average context."""
    theta: list[float] | None = None
    """With context: the arm's intercept, then a coefficient for each entry of the context."""


class MetricArm(OutcomeFigures):
    """One arm's results on a metric, with its guardrail's status."""

    guardrail: GuardrailStatus | None
    """`null` for the control, and for a metric with no tolerance."""


class MetricReport(Described):
    """One metric's settings, and each arm's results on it."""

    type: str
    goal: str
    aggregate: str
    tolerance: float | None
    absolute_tolerance: float | None
    window: float
    pending: int
    """The number of decisions that are not yet counted for this metric."""
    late: int
    arms: list[MetricArm]


class Segment(Described):
    """The arms' results among the visitors of one category, such as one country."""

    arms: list[ArmFigures]


class SegmentsReport(Described):
    """The arms' results within each category of each visitor attribute.

    With probability 1 − `alpha`, the intervals of all the segments' lifts contain their true
    values.
    """

    control: str | None
    segments: dict[str, dict[str, Segment]]
    """By attribute, and then by category. `(missing)` and `(other)` are two more."""


class LevelReport(Described):
    """The results of one level of a factor, in a multivariate test."""

    level: Level
    pulls: int
    predicted: float | None
    """The model's predicted mean, averaged over the combinations that have this level."""
    difference: Effect | None
    """Against the control's level, between combinations that differ in nothing else."""
    lift: Effect | None


class FactorReport(Described):
    """The results of one factor in a multivariate test: its best level, and each level's lift."""

    leader: Level | None
    winner: Level | None
    """A level that is proven ahead of each other one, on average over the other factors."""
    levels: list[LevelReport]


class FixedArmComparison(Described):
    """A comparison of the personalising policy, as it ran, with serving one arm to everyone."""

    arm: str
    beaten: bool
    """Whether personalising is proven better than serving this arm to everyone."""
    difference: Effect | None
    lift: Effect | None


class Gain(Described):
    """An estimate of what the policy earned over an even split of the same traffic.

    It has no interval, and so no guarantee.
    """

    decisions: int
    """The counted, randomised decisions that this rests on."""
    mean: float
    """Their mean reward."""
    even_split_mean: float
    """The mean reward that an even split would have had (self-normalised importance weighting)."""
    total: float
    """The reward gained over all these decisions; or if less is better, that saved."""
    effective_size: float
    """The effective sample size: how many decisions of a real even split would be as precise."""


class Report(Described):
    """A session's findings: the leader and winner, the advice, and each arm's results."""

    leader: str | None
    """The best guess now, or `null` while the rewards favour no arm."""
    winner: str | None
    """`null` until the evidence holds at the session's `alpha`, however often this is read. It is
    about the traffic so far: act on `advice`."""
    verdict: str
    """What to do; and who has won and by how much, or why nobody has yet."""
    advice: Advice
    control: str | None
    """`null` in a session of candidates, as is `fallback`."""
    margin: float | None
    """A difference too small to matter: a part of the advised arm's mean, or in the reward's own
    units if rewards can be negative."""
    duration: float
    """The seconds of counted traffic that are needed before `advice.stop` can be true."""
    serve: str | None
    """The arm that everyone gets, once the session is concluded."""
    policy: dict[str, Any]
    """The policy's type and its present options."""
    arms: list[ArmReport]
    unlisted_arms: int
    """Arms that were retired too long ago to be in `arms`. The session's `/arms` has them all."""
    traffic: float
    """The fraction of the units (visitors) that take part in the test."""
    fallback: str | None
    """The arm that is served to the units that do not take part."""
    metrics: dict[str, MetricReport]
    factors: dict[str, FactorReport] | None = _if_any()
    personalising: list[FixedArmComparison] | None = _if_any()
    """How personalising compares with serving each arm to everyone. It is given under a linear
    policy that randomises, with context or attributes."""
    gain: Gain | None
    """What the policy earned over an even split. `null` for a deterministic policy."""
    regret_bound: float | None
    """For `ucb` and `etc` with a `horizon`: a bound on the expected reward lost over it, given
    immediate rewards. With `gap` it takes every other arm to be that far below the best."""
    theta: list[float] | None
    """For arms that are vectors: the least-squares coefficients, in the features' own units."""
