"""A design, and the scores of one."""

import numpy as np
from pydantic import Field

from solvers.answers.display import Rows, Section, Tabular, at_least
from solvers.criteria.registry import SPREAD
from solvers.design.result import BrokenConstraint, GuessEfficiencies
from solvers.fields import Lazy, optional, optional_list
from solvers.problem import Rounding
from solvers.space.runs import random_order
from solvers.stopping import ExactStatus, Status
from solvers.tables.dataset import Role
from solvers.tables.headings import ARM, REWARD, RUN
from solvers.tables.sheet import Sheet, show

MAX_LISTED_RUNS = 100_000
_MANY_ARMS = 100

SETTINGS = "With factors or candidates: each factor's level."
ROW = "For a pool in a file: its row there, as a spreadsheet counts."
POWER = "With `effect`: for each term, at `sigma` and the level `delta`."
SUBJECT = "With `subjects`: its name, or else its place among them, from 1."
GUESSES = "With several guesses: the efficiency under each, against that guess's own optimum."
COST = "With `costs`: of all the pulls."
READ_AS = "For a table: how each of its columns was read."
LEAST_DISTANCE = (
    "Between the closest two runs, where each number runs from 0 to 1 and a category's levels are "
    "1 apart."
)
UNITS = "For a table whose cells have units: each such column's."


class SupportArm(Lazy):
    index: int
    arm: str
    row: int | None = optional(ROW)
    subject: str | None = optional(SUBJECT)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    weight: float
    pulls: int | None = optional("With a budget or a precision.")


class Run(Lazy):
    """With its `reward` filled in, it is an observation."""

    run: int
    block: int | None = optional("In a design that has blocks.")
    arm: str | None = optional("With candidates or vectors: its name.")
    subject: str | None = optional(SUBJECT)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    reward: float | None = optional("Never in an answer: it is for the caller to fill in.")


class Allocation(Lazy):
    """Whole pulls. `value` and `efficiency` are those of the pulls, not of the weights."""

    rounding: Rounding
    budget: int = Field(description="As given, or as found for `precision` or `spend`.")
    total: int
    cost: float | None = optional(COST)
    status: ExactStatus | None = optional(
        "For an exact design: `optimal` only if no design of this size is better."
    )
    value: float | None
    efficiency: float | None = Field(description="A proven lower bound, against the best weights.")
    exact_efficiency: float | None = Field(
        None, description="For an exact design: the same, against the best design of this size."
    )
    error_bound: float | None = Field(
        description="With chance 1 − delta, no prediction is further than this from the truth."
    )
    guesses: GuessEfficiencies | None = optional(GUESSES)
    broken_constraints: list[BrokenConstraint] = optional_list(
        "Constraints that the weights obey and the rounded-up pulls do not."
    )


class TermPower(Lazy):
    term: str
    power: float | None = Field(description="The chance that its test finds a change of `effect`.")


NO_POWER = (
    "A term has no power where the runs do not determine it, or leave nothing to measure its "
    "noise with; add runs, or for a hard factor, plots."
)


def power_notes(powers: Rows[TermPower] | None) -> list[str]:
    return [NO_POWER] if any(term.power is None for term in powers or ()) else []


class Design(Tabular, Lazy):
    criterion: str
    status: Status = Field(
        description="Of the weights: `optimal` only when `efficiency` meets the tolerance."
    )
    value: float | None = Field(description="The criterion at the weights; null if it overflows.")
    efficiency: float | None = Field(
        description="A proven lower bound, against the best design; null if there is none."
    )
    rank: int
    solver: str
    criteria: dict[str, float | None] = Field(description="null where the design is singular.")
    support: Rows[SupportArm]
    allocation: Allocation | None = optional("With a budget or a precision.")
    guesses: GuessEfficiencies | None = optional(GUESSES)
    runs: Rows[Run] | None = optional(
        "With factors, candidates or blocks: in the order to run them."
    )
    aliasing: float | None = optional(
        "With `runs`: the most that an omitted pair of size 1 would bias a main effect."
    )
    least_distance: float | None = optional(
        f"For a spread design. {LEAST_DISTANCE} Pairs of `existing` runs do not count."
    )
    power: Rows[TermPower] | None = optional(POWER)
    sigma: float
    delta: float
    arm_count: int = Field(description="How many arms the pool has.")
    notes: list[str] = optional_list("What to know before running it.")
    columns: list[str] | None = optional("The model's columns, or the headings of a table's.")
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)
    seed: int | None = optional("As given.")
    run_sheet: str | None = optional("On request: the CSV that `Accept: text/csv` returns.")
    prediction_variance: list[float | None] | None = optional(
        "On request: percentiles 0 to 100 of xᵀM⁻¹x over the pool, for the pulls if there are "
        "any. null stands for arms that the design cannot predict."
    )

    def to_sheet(self) -> Sheet:
        """The runs, with an empty `reward` column; or the support, if there are no such runs."""
        if self.runs or self.allocation is None or self.allocation.total > MAX_LISTED_RUNS:
            return (self.runs or self.support).to_sheet()
        pulls = np.array([arm.pulls for arm in self.support])
        order = random_order(np.arange(len(pulls)), pulls, self.seed or 0).tolist()
        rows = [(run, self.support[at].arm, None) for run, at in enumerate(order, 1)]
        return Sheet([RUN, ARM, REWARD], rows)

    @property
    def shown_status(self) -> Status:
        """Return the status of what will be run: the exact design's, unless the time ran out."""
        own = self.allocation.status if self.allocation else None
        return (
            self.status
            if own is None or (own, self.status) == ("best_found", "time_limit")
            else own
        )

    @property
    def shown_efficiency(self) -> float | None:
        if self.allocation is None:
            return self.efficiency
        return self.allocation.exact_efficiency or self.allocation.efficiency

    def _summary(self) -> list[str]:
        pulls = self.allocation
        if self.criterion == SPREAD and pulls:
            distance = f"least distance {show(self.least_distance)}"
            return [f"{SPREAD} design of {pulls.total:,} runs: {self.shown_status}, {distance}"]
        is_exact = pulls is not None and pulls.status is not None
        first = f"{self.criterion} design on {self.arm_count:,} arms of rank {self.rank}"
        weights = f"value {show(self.value)}, {at_least(self.efficiency)}"
        if not is_exact:
            first += f": {self.status}, {weights}"
        elif self.efficiency is not None:
            first += f": the weights have {weights}"
        summary = [first]
        if pulls:
            bound = f", error bound {show(pulls.error_bound)} "
            bound += f"at sigma {self.sigma:g} and delta {self.delta:g}"
            summary.append(
                f"{pulls.total:,} pulls ({pulls.rounding}): {f'{self.shown_status}, ' * is_exact}"
                f"value {show(pulls.value)}, {at_least(self.shown_efficiency)}"
                f"{bound * (pulls.efficiency is not None and 'G' in self.criteria)}"
                + ("" if pulls.cost is None else f", cost {show(pulls.cost)}")
                + ("" if self.aliasing is None else f", aliasing {self.aliasing:.3g}")
            )
            summary += [
                f"Rounding up breaks constraints[{broken.index}]: its sum is {show(broken.value)}."
                for broken in pulls.broken_constraints
            ]
        return summary

    def sections(self) -> list[Section]:
        one = self.support[0]
        shown = [*naming(one.arm, one.row, one.settings, self.read_as), "weight", "pulls"]
        arms = self.support
        if one.subject is not None:
            shown = ["subject", "settings"]
        if self.runs and (len(arms) > _MANY_ARMS or one.subject is not None):
            arms = Rows(arm for arm in arms if arm.pulls)
        summary = "\n".join([*self._summary(), *self.notes])
        return [summary, arms.to_sheet(shown), *_shown(self.power)]


def _shown(power: Rows[TermPower] | None) -> list[Sheet]:
    return [power.to_sheet()] if power else []


def naming(arm: str, row: int | None, settings: object, read_as: object) -> list[str]:
    """The fields by which a person tells the arms apart."""
    if settings:
        return ["arm", "settings"] if (read_as and not arm.isdecimal()) or row else ["settings"]
    return ["arm", "row"] if arm.isdecimal() else ["arm"]


class Evaluation(Tabular, Lazy):
    status: Status = Field(description="`optimal` if every optimum compared with was proven.")
    rank: int = Field(description="Of the pool.")
    design_rank: int = Field(description="Below `rank`, the design is singular.")
    total: int
    criteria: dict[str, float | None] = Field(description="null where the design is singular.")
    efficiency: dict[str, float] = Field(description="A proven lower bound for each criterion.")
    error_bound: float | None
    least_distance: float | None = optional(LEAST_DISTANCE)
    cost: float | None = optional(COST)
    guesses: dict[str, GuessEfficiencies] | None = optional(f"For each criterion. {GUESSES}")
    power: Rows[TermPower] | None = optional(POWER)
    sigma: float
    delta: float
    notes: list[str] = optional_list("What to know about how it was read.")
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)

    def to_sheet(self) -> Sheet:
        rows = [(name, value, self.efficiency.get(name)) for name, value in self.criteria.items()]
        headings = ["criterion", "value", "efficiency at least"]
        if self.guesses is None:
            return Sheet(headings, rows)
        own = {name: (each.median, each.worst) for name, each in self.guesses.items()}
        wider = [(*row, *own.get(row[0], (0, 0))) for row in rows]
        return Sheet([*headings, "median guess", "worst guess"], wider)

    def sections(self) -> list[Section]:
        summary = (
            f"{self.total} runs, rank {self.design_rank} of {self.rank}, "
            f"error bound {show(self.error_bound)}"
        )
        if self.least_distance is not None:
            summary += f", least distance {show(self.least_distance)}"
        return ["\n".join([summary, *self.notes]), self.to_sheet(), *_shown(self.power)]
