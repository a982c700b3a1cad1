"""The fields of the answer to a comparison of a finished test's arms."""

from bandit.inference.verdict import GuardrailStatus
from bandit.report.schema import Advice, ArmFigures, Described, Effect
from bandit.rewards.spec import Goal
from solvers.answers.design import READ_AS, UNITS
from solvers.answers.display import Rows, Section, Tabular
from solvers.fields import optional, optional_list
from solvers.quoting import printable
from solvers.tables.dataset import Role
from solvers.tables.sheet import Cell, Sheet

_NO_EFFECT = Effect(estimate=None, lower=None, upper=None)


class ComparedArm(ArmFigures):
    """One arm's results in a finished test: its units, mean, and lift over the control."""

    pulls: int
    """The number of the arm's units, including those that have no result."""
    share: float
    p_value: float | None = optional(
        "With `peeked` false: the two-sided p-value against the control, with no "
        "correction for the number of arms."
    )
    guardrail: GuardrailStatus | None = optional("If the response has a tolerance.")


class SampleRatio(Described):
    """The check for a sample ratio mismatch: whether the arms' sizes fit the intended split."""

    p_value: float
    """The p-value of a χ² test of the arms' numbers of units against `split`."""
    mismatch: bool
    """True if the p-value is below 0.001. Units were then lost or misassigned, so no winner is
    named."""


class ComparedResponse(Tabular, Described):
    """A finished test's results on one response: the verdict, the winner and each arm's lift."""

    response: str
    per: str | None = optional("For a ratio: the column that it is divided by.")
    goal: Goal
    tolerance: float | None = optional("For a guardrail.")
    verdict: str
    advice: Advice
    control: str
    leader: str | None
    winner: str | None
    arms: Rows[ComparedArm]
    reward_type: str
    peeked: bool

    def to_sheet(self) -> Sheet:
        lifts = [arm.lift or _NO_EFFECT for arm in self.arms]
        columns: dict[str, list[Cell]] = {
            **{
                name: [getattr(arm, name) for arm in self.arms]
                for name in ("arm", "observed", "mean")
            },
            "lift": [lift.estimate for lift in lifts],
            "lower": [lift.lower for lift in lifts],
            "upper": [lift.upper for lift in lifts],
        }
        if not self.peeked:
            columns["p_value"] = [arm.p_value for arm in self.arms]
        if self.tolerance is not None:
            columns["guardrail"] = [arm.guardrail for arm in self.arms]
        return Sheet(list(columns), list(zip(*columns.values(), strict=True)))


class Comparison(ComparedResponse):
    """The analysis of a finished A/B test: the verdict, the winner, and each arm's lift.

    The top-level fields are about the first response. Its `advice` also takes account of the other
    responses that are guardrails.
    """

    sample_ratio: SampleRatio | None
    """The check for a sample ratio mismatch. `null` if no `split` was given."""
    responses: dict[str, ComparedResponse] | None = optional(
        "Each response's own results, if `response` is a list or there is a `metric` column."
    )
    notes: list[str] = optional_list("Remarks on how the data were read and analysed.")
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)

    def sections(self) -> list[Section]:
        found: list[Section] = ["\n".join([self.verdict, *self.notes])]
        for name, each in (self.responses or {}).items():
            per = f" per {each.per}" if each.per else ""
            better = "higher" if each.goal == "max" else "lower"
            found += [printable(f"{name}{per}, where {better} is better:"), each.to_sheet()]
        return found if self.responses else [*found, self.to_sheet()]
