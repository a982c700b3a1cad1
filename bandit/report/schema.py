"""The fields of a session's report."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from bandit.inference.verdict import GuardrailStatus, Reason
from solvers.tables.dataset import Level


def _if_any() -> Any:
    """A field that only some sessions have."""
    return Field(None, exclude_if=lambda value: value is None)


class Described(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Effect(Described):
    """The intervals of all arms against the control hold together with chance 1 − `alpha`,
    however often they are read. `null` is what the data cannot give yet."""

    estimate: float | None
    lower: float | None
    upper: float | None


class Advice(Described):
    stop: bool
    """Whether it is safe to end the test and serve `arm`."""
    arm: str | None
    """The arm to stop with, or else the leader."""
    reason: Reason
    """`too_early`: the lead could be chance. `too_short`: it is not, but the test has not had its
    `duration`. `unsteady`: it does not hold over whole weeks, or has faded. `doubt`: late or lost
    rewards could explain it. `guardrail`: the arm has breached one, or has only an open one left in
    its way."""
    earliest: float | None = _if_any()
    """With `too_short`: when the test will have had its `duration`, if the traffic goes on."""
    risk: float | None
    """The most by which another arm may beat `arm`, in the units of `margin`."""
    guardrails: dict[str, GuardrailStatus] | None = _if_any()
    """Those of `arm`, unless it is the control."""


class ArmFigures(Described):
    arm: str
    observed: int
    """Rewards counted for it, those from outside included."""
    sum: float
    """Their sum, so that `sum / observed` is the raw mean."""
    mean: float | None
    """The mean, adjusted for when and to whom a randomised policy served the arm."""
    lower: float | None
    """With `upper`, an interval for a constant mean. The intervals of all arms hold together
    with chance 1 − `alpha`, however often they are read. `null` is no bound yet."""
    upper: float | None
    difference: Effect | None
    """Its mean less the control's. `null` for the control, and if the two were never compared."""
    lift: Effect | None
    """The same as a part of the control's mean: 0.335 is +33.5%."""


class OutcomeFigures(ArmFigures):
    received: float
    """The sum of all its values so far, counted or not."""
    conflicts: int
    """Values that were answered `conflict`, as their decision had another already."""


class ArmReport(OutcomeFigures):
    active: bool
    """False once the arm is retired."""
    share: float
    """Its part of the traffic at present."""
    pulls: int
    """Decisions that chose it."""
    value: Any = _if_any()
    """Its payload."""
    settings: dict[str, Level] | None = _if_any()
    """In a session of factors: its levels."""
    predicted: float | None = None
    """The mean under a linear policy's model; with context, at the average context."""
    theta: list[float] | None = None
    """With context: the arm's intercept, then a coefficient for each entry of the context."""


class MetricArm(OutcomeFigures):
    guardrail: GuardrailStatus | None
    """`null` for the control, and for a metric with no tolerance."""


class MetricReport(Described):
    type: str
    goal: str
    aggregate: str
    tolerance: float | None
    absolute_tolerance: float | None
    window: float
    pending: int
    """Decisions that it has not counted yet."""
    late: int
    arms: list[MetricArm]


class Segment(Described):
    arms: list[ArmFigures]


class SegmentsReport(Described):
    """The intervals of all the segments' lifts hold together, with chance 1 − `alpha`."""

    control: str | None
    segments: dict[str, dict[str, Segment]]
    """By attribute, and then by category. `(missing)` and `(other)` are two more."""


class LevelReport(Described):
    level: Level
    pulls: int
    predicted: float | None
    """The model's mean, over the combinations that have it."""
    difference: Effect | None
    """Against the control's level, between combinations that differ in nothing else."""
    lift: Effect | None


class FactorReport(Described):
    leader: Level | None
    winner: Level | None
    """A level that is proven ahead of each other one, on average over the other factors."""
    levels: list[LevelReport]


class FixedArmComparison(Described):
    """The policy as it ran, against serving this arm to everyone."""

    arm: str
    beaten: bool
    difference: Effect | None
    lift: Effect | None


class Gain(Described):
    """The policy beside an even split of the same traffic. An estimate, with no guarantee."""

    decisions: int
    """The counted, randomised decisions that this rests on."""
    mean: float
    """Their mean reward."""
    even_split_mean: float
    """The mean reward that an even split would have had (self-normalised importance weighting)."""
    total: float
    """The reward gained over all these decisions; or if less is better, that saved."""
    effective_size: float
    """The decisions of a real even split that would give an estimate as steady."""


class Report(Described):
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
    """The part of the units that take part."""
    fallback: str | None
    """The arm of the rest."""
    metrics: dict[str, MetricReport]
    factors: dict[str, FactorReport] | None = _if_any()
    personalising: list[FixedArmComparison] | None = _if_any()
    """Under a linear policy that randomises, with context or attributes."""
    gain: Gain | None
    """For the policies that randomise."""
    regret_bound: float | None
    """For `ucb` and `etc` with a `horizon`: a bound on the expected reward lost over it, given
    immediate rewards. With `gap` it takes every other arm to be that far below the best."""
    theta: list[float] | None
    """For arms that are vectors: the least-squares coefficients, in the features' own units."""
