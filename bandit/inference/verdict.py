"""Plain data types for a session's findings and its policy's progress, used to write reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from bandit.inference.contrast import Contrast
from bandit.inference.doubt import Doubt
from bandit.rewards.totals import Tally
from solvers.numerics.arrays import Floats, Ints

Reason = Literal[
    "winner", "within_margin", "guardrail", "doubt", "too_early", "too_short", "unsteady"
]
GuardrailStatus = Literal["clear", "breached", "open"]
Statuses = dict[int, dict[str, GuardrailStatus]]
"""Each guardrail's status by its metric's name, for each arm but the control."""
Basis = Literal["pairs", "intervals", "rotation", "model"]
"""The method by which two arms are compared."""
Assumption = Literal["linear_means", "no_change_since_rotation"] | None


class ModelEstimates(NamedTuple):
    """A linear model's predicted mean for each arm, and its coefficients."""

    means: Floats  # one for each arm; NaN where there is no estimate
    theta: Floats | None = None
    arm_thetas: Floats | None = None


@dataclass(frozen=True)
class WarmUp:
    """The stage in which a policy's linear model has too few rewards to predict from."""


@dataclass(frozen=True)
class Rotation:
    """The progress of explore-then-commit: its rewards while exploring, and any chosen arm."""

    rewards: Tally  # of the time when all arms took turns
    pulls_each: int
    committed: int | None


@dataclass(frozen=True)
class Phases:
    """The progress of a phased elimination policy: its phase, and the arms not yet ruled out."""

    survivors: Ints
    phase: int
    missing: float | None  # rewards that the phase needs, once it has a design
    delta: float  # the chance of dropping the best arm


Stage = WarmUp | Rotation | Phases | None


class Lead(NamedTuple):
    """An arm's advantage over one rival: which rival, and the difference and lift."""

    rival: int
    contrast: Contrast


class Objection(NamedTuple):
    """A possible bias, from late or lost rewards, that keeps the leader from beating a rival."""

    rival: int
    doubt: Doubt
    longest_delay: float  # the seconds that a late reward has taken so far
    is_window_on_trial: bool  # the window was raised, and late rewards may have stopped


class Obstacle(NamedTuple):
    """The reason why the leading arm is not yet the winner, and the rival that it concerns."""

    kind: Literal[
        "context",  # the best arm depends on the visitor
        "candidates",
        "slots",  # under a policy with no randomness
        "lone_arm",
        "doubt",  # see the verdict's `objection`
        "stage",  # the policy's plan has not got that far
        "overlap",  # of the arms' own intervals
        "too_many_arms",
        "moving_means",  # which set the arms' own intervals back
        "only_outside",  # no decision of the session's own has been counted
        "no_rewards",  # the rival has none yet
        "never_together",
        "too_few_amounts",
        "trails_of_old",  # it leads only in the rewards that the policy remembers
        "trails",  # it leads only with rewards that the two arms do not share
        "chance",
        "chance_though_apart",  # as above, though the arms' own intervals do not overlap
    ]
    rival: int | None = None


class Unsteady(NamedTuple):
    """A check of stability over time that the leader fails, and against which rival."""

    check: Literal[
        "reversed",  # it has done worse in the later half
        "weeks",
        "later_half",
        "unproven",  # with no winner, it must still lead in the later half while the test is young
        "fading",
    ]
    rival: int


class Wait(NamedTuple):
    """How much longer a test must run to reach its minimum `duration`."""

    missing: float  # seconds of counted traffic
    earliest: float  # the time by which it could have had them


class Discrepancy(NamedTuple):
    """A result that seems to contradict the winner, such as a rival with a better mean."""

    kind: Literal[
        "overtaken", "better_control", "unbeaten_control", "better_mean", "reaches_zero", "overlap"
    ]
    arm: int | None = None


class Guarantee(NamedTuple):
    """The statistical guarantee behind a winner: its method, error level and assumptions."""

    basis: Basis
    error_level: float  # the chance of ever naming a wrong winner
    is_exact: bool  # whether that chance is a proven bound
    assumption: Assumption


@dataclass(frozen=True)
class Verdict:
    """A session's findings: the leader, any winner, whether to stop, and if not, why not.

    Arms are given by index.
    """

    leader: int | None
    is_tied: bool  # there is no leader because all rewards so far are the same
    winner: int | None
    named_after: int | None  # the decisions that had been counted when the winner was named
    lead: Lead | None  # the winner's, or else the leader's
    guarantee: Guarantee
    stage: Stage

    reason: Reason
    suffices: bool  # by the rewards so far, the leader is the winner or within the margin
    wait: Wait | None
    unsteady: Unsteady | None
    has_dwindled: bool  # the traffic has all but ceased, so waiting may tell no more
    risk: float | None  # the most by which a rival may beat the leader, in the units of a margin
    risk_is_of_failures: bool
    objection: Objection | None
    obstacle: Obstacle | None
    discrepancies: list[Discrepancy]

    guardrails: Statuses
    breaching: list[int]  # the active arms that have breached a guardrail
    substitute: int | None  # an arm to ship in place of a leader that has breached one

    @property
    def stop(self) -> bool:
        """Whether it is safe to end the test and serve the leader."""
        return self.reason in ("winner", "within_margin")
