"""A comparison's answer."""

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
    pulls: int
    """Its units, with those that have no result."""
    share: float
    p_value: float | None = optional("For one planned look: against the control, for it alone.")
    guardrail: GuardrailStatus | None = optional("If the response has a tolerance.")


class SampleRatio(Described):
    p_value: float
    """Of χ², for the arms' units against `split`."""
    mismatch: bool
    """Below 0.001, units were lost or misassigned, and no winner is named."""


class ComparedResponse(Tabular, Described):
    """What one response says, on its own."""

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
    """The first response's answer, with the others' guardrails applied to its advice."""

    sample_ratio: SampleRatio | None
    """`null` with no `split`."""
    responses: dict[str, ComparedResponse] | None = optional(
        "With a list, or a `metric`: each one."
    )
    notes: list[str] = optional_list("What to know about how it was read.")
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)

    def sections(self) -> list[Section]:
        found: list[Section] = ["\n".join([self.verdict, *self.notes])]
        for name, each in (self.responses or {}).items():
            per = f" per {each.per}" if each.per else ""
            better = "higher" if each.goal == "max" else "lower"
            found += [printable(f"{name}{per}, where {better} is better:"), each.to_sheet()]
        return found if self.responses else [*found, self.to_sheet()]
