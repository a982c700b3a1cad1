"""The answers to a design request and to an evaluation request."""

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
MAX_LISTED_VARIANCES = 10_000
_MANY_ARMS = 100

SETTINGS = "With factors or candidates: each factor's level."
ROW = "For a pool in a file: the arm's row number there, as a spreadsheet shows it."
POWER = "With `effect`: the power of each term's test, for noise `sigma` and at the level `delta`."
SUBJECT = "With `subjects`: the subject's name, or else its position in their table, from 1."
GUESSES = "With several guesses: the efficiency under each, against that guess's own optimum."
COST = "With `costs`: the total cost of the pulls."
READ_AS = "For a table: how each of its columns was read."
LEAST_DISTANCE = (
    "The distance between the closest two runs, with each numeric factor scaled from 0 to 1 and a "
    "category's levels 1 apart."
)
UNITS = "For a table whose cells have units: the unit of each such column."


class SupportArm(Lazy):
    """An arm that the design uses, with its share of the runs."""

    index: int = Field(description="The arm's position in the pool, from 0.")
    arm: str = Field(description="The arm's name, or its index as text.")
    row: int | None = optional(ROW)
    subject: str | None = optional(SUBJECT)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    weight: float = Field(description="The share of the runs that the arm should get, from 0 to 1.")
    pulls: int | None = optional(
        "How many times to run the arm. Present once the design has a size."
    )


class Run(Lazy):
    """One run to carry out. Fill in its `reward`, and it can be sent back as an observation."""

    run: int = Field(description="The run's place in the order, from 1.")
    block: int | None = optional("The run's block, if the design has blocks.")
    arm: str | None = optional("The arm's name, if the pool is candidates or vectors.")
    subject: str | None = optional(SUBJECT)
    settings: dict[str, int | float | str] | None = optional(SETTINGS)
    reward: float | None = optional(
        "The measured result. It is never in an answer: you fill it in."
    )


class Allocation(Lazy):
    """A summary of the design in whole runs (pulls): how many there are, and how good they are.

    `value` and `efficiency` describe these whole runs, and not the design's fractional weights.
    """

    rounding: Rounding
    budget: int = Field(description="The budget as given, or as found for `precision` or `spend`.")
    total: int = Field(description="The number of pulls. Rounding up can take it past the budget.")
    cost: float | None = optional(COST)
    status: ExactStatus | None = optional(
        "For an exact design: `optimal` only if no design of this size is better."
    )
    value: float | None = Field(description="The criterion's value for these pulls.")
    efficiency: float | None = Field(
        description="A proven lower bound on the pulls' efficiency, against the best weights."
    )
    exact_efficiency: float | None = Field(
        None,
        description="For an exact design: a proven lower bound on its efficiency, against the "
        "best design with as many runs.",
    )
    error_bound: float | None = Field(
        description="With chance 1 − delta, no prediction is further than this from the truth."
    )
    guesses: GuessEfficiencies | None = optional(GUESSES)
    broken_constraints: list[BrokenConstraint] = optional_list(
        "Constraints that the weights obey and the rounded-up pulls do not."
    )


class ArmVariance(Lazy):
    """One arm's value of the design's sensitivity function.

    Under the D and G criteria, that is the variance of the prediction at the arm.
    """

    index: int
    arm: str
    row: int | None = optional(ROW)
    variance: float = Field(
        description="Under D and G, xᵀM⁻¹x. Under A, xᵀM⁻²x. Under E, the same in the worst "
        "directions."
    )


class Sensitivity(Lazy):
    """The check that a design's weights are optimal, by the general equivalence theorem.

    They are optimal if no arm's `variance` is above `bound`.
    """

    bound: float = Field(description="Under D and G, the rank. Otherwise the design's `value`.")
    arms: Rows[ArmVariance] = Field(
        description=f"In the pool's order. Of a larger pool, the {MAX_LISTED_VARIANCES:,} highest."
    )


class TermPower(Lazy):
    """The statistical power of the test of one term in the model."""

    term: str
    power: float | None = Field(
        description="The chance that the term's test detects a change of size `effect`."
    )


NO_POWER = (
    "A term has no power where the runs do not determine it, or leave nothing to measure its "
    "noise with; add runs, or for a hard factor, plots."
)


def power_notes(powers: Rows[TermPower] | None) -> list[str]:
    """Return a note that explains why some term's power is missing, if any is."""
    return [NO_POWER] if any(term.power is None for term in powers or ()) else []


class Design(Tabular, Lazy):
    """An optimal design: which arms or settings to run, how often, and how near the best that is.

    `support` lists the arms in use with their weights. Given a budget, `allocation` sums up the
    whole pulls, and with factors `runs` lists them in the order to run them. `efficiency` is
    proven: 0.99 means that the weights are at least 99% as good as the best. Print the design for a
    summary, or call `to_pandas()` for the run sheet.

    >>> plan = nextarm.design(factors={"temp": [150, 175, 200]}, model="quadratic", budget=6)
    >>> plan.to_pandas()
    """

    criterion: str
    status: Status = Field(
        description="`optimal` if the weights' `efficiency` meets the tolerance; otherwise, why "
        "it may not."
    )
    value: float | None = Field(description="The criterion at the weights; null if it overflows.")
    efficiency: float | None = Field(
        description="A proven lower bound on the weights' efficiency, where 1 is the best "
        "possible; null if there is no proof."
    )
    rank: int = Field(description="How many coefficients the pool's arms can tell apart.")
    solver: str = Field(description="The algorithm that found the design.")
    criteria: dict[str, float | None] = Field(
        description="The weights' value under each criterion; null where the design is singular."
    )
    support: Rows[SupportArm] = Field(description="The arms that the design uses.")
    allocation: Allocation | None = optional(
        "The design in whole pulls. Present once it has a size, such as a `budget`."
    )
    guesses: GuessEfficiencies | None = optional(GUESSES)
    runs: Rows[Run] | None = optional(
        "With factors, candidates or blocks: the runs, in the order to run them."
    )
    aliasing: float | None = optional(
        "With `runs`: the most that a two-factor interaction of size 1, left out of "
        "the model, would bias a main effect."
    )
    least_distance: float | None = optional(
        f"For a spread design. {LEAST_DISTANCE} Pairs of `existing` runs do not count."
    )
    power: Rows[TermPower] | None = optional(POWER)
    sigma: float
    delta: float
    arm_count: int = Field(description="How many arms the pool has.")
    notes: list[str] = optional_list("What to know before running the design.")
    columns: list[str] | None = optional(
        "The names of the model's columns, or the headings of a table of vectors."
    )
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)
    seed: int | None = optional("The request's `seed`.")
    run_sheet: str | None = optional("On request: the CSV that `Accept: text/csv` returns.")
    sensitivity: Sensitivity | None = optional("On request.")
    prediction_variance: list[float | None] | None = optional(
        "On request: percentiles 0 to 100 of the scaled prediction variance xᵀM⁻¹x "
        "over the pool, for the pulls if there are any. null stands for arms that the "
        "design cannot predict."
    )

    def to_sheet(self) -> Sheet:
        """Return the run sheet: a row for each run, and an empty `reward` column to fill in.

        A design with no size, or too many runs to list, gives its arms and weights instead.
        """
        if self.runs or self.allocation is None or self.allocation.total > MAX_LISTED_RUNS:
            return (self.runs or self.support).to_sheet()
        pulls = np.array([arm.pulls for arm in self.support])
        order = random_order(np.arange(len(pulls)), pulls, self.seed or 0).tolist()
        rows = [(run, self.support[at].arm, None) for run, at in enumerate(order, 1)]
        return Sheet([RUN, ARM, REWARD], rows)

    @property
    def shown_status(self) -> Status:
        """The solver status to show the user: the exact design's if any, or else the weights'.

        It is `time_limit` if the solve ran out of time and the exact design is not proven optimal.
        """
        own = self.allocation.status if self.allocation else None
        return (
            self.status
            if own is None or (own, self.status) == ("best_found", "time_limit")
            else own
        )

    @property
    def shown_efficiency(self) -> float | None:
        """The proven lower bound on the design's efficiency, to show the user.

        It is that of the whole runs if the design has them, or else that of the fractional weights.
        """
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
            summary.append(self._pulls_summary(pulls))
            summary += [
                f"Rounding up breaks constraints[{broken.index}]: its sum is {show(broken.value)}."
                for broken in pulls.broken_constraints
            ]
        return summary

    def _pulls_summary(self, pulls: Allocation) -> str:
        parts = [] if pulls.status is None else [str(self.shown_status)]
        parts += [f"value {show(pulls.value)}", at_least(self.shown_efficiency)]
        if pulls.efficiency is not None and "G" in self.criteria:
            parts.append(
                f"error bound {show(pulls.error_bound)} "
                f"at sigma {self.sigma:g} and delta {self.delta:g}"
            )
        if pulls.cost is not None:
            parts.append(f"cost {show(pulls.cost)}")
        if self.aliasing is not None:
            parts.append(f"aliasing {self.aliasing:.3g}")
        return f"{pulls.total:,} pulls ({pulls.rounding}): {', '.join(parts)}"

    def sections(self) -> list[Section]:
        one = self.support[0]
        shown = [
            *identifying_fields(one.arm, one.row, one.settings, self.read_as),
            "weight",
            "pulls",
        ]
        arms = self.support
        if one.subject is not None:
            shown = ["subject", "settings"]
        if self.runs and (len(arms) > _MANY_ARMS or one.subject is not None):
            arms = Rows(arm for arm in arms if arm.pulls)
        summary = "\n".join([*self._summary(), *self.notes])
        sections: list[Section] = [summary, arms.to_sheet(shown), *_shown(self.power)]
        if proof := self.sensitivity:
            sections += [
                f"The weights are optimal if no arm's variance is above {show(proof.bound)}:",
                proof.arms.to_sheet(["arm", "variance"]),
            ]
        return sections


def _shown(power: Rows[TermPower] | None) -> list[Sheet]:
    return [power.to_sheet()] if power else []


def identifying_fields(arm: str, row: int | None, settings: object, read_as: object) -> list[str]:
    """Return which of the fields `arm`, `row` and `settings` to print to identify an arm."""
    if settings:
        return ["arm", "settings"] if (read_as and not arm.isdecimal()) or row else ["settings"]
    return ["arm", "row"] if arm.isdecimal() else ["arm"]


class Evaluation(Tabular, Lazy):
    """The scores of a design that you already have, against the best design on the same pool.

    `criteria` has the design's value under each criterion, and `efficiency` a proven lower bound
    for each, where 1 is the best possible. Print the evaluation, or call `to_pandas()`, to see
    both.

    >>> scores = nextarm.evaluate({"0": 3, "1": 1}, arms=[[1, 0], [0, 1]], intercept=False)
    >>> scores.efficiency["D"]
    """

    status: Status = Field(
        description="`optimal` if every optimum that the design is compared with was proven."
    )
    rank: int = Field(description="How many coefficients the pool's arms can tell apart.")
    design_rank: int = Field(
        description="How many of them the design's runs can. Below `rank`, the design is singular."
    )
    total: int = Field(description="The number of runs.")
    criteria: dict[str, float | None] = Field(
        description="The design's value under each criterion; null where it is singular."
    )
    efficiency: dict[str, float] = Field(
        description="For each criterion, a proven lower bound on the efficiency, where 1 is the "
        "best possible."
    )
    error_bound: float | None = Field(
        description="With chance 1 − delta, no prediction is further than this from the truth."
    )
    least_distance: float | None = optional(LEAST_DISTANCE)
    cost: float | None = optional(COST)
    guesses: dict[str, GuessEfficiencies] | None = optional(f"For each criterion. {GUESSES}")
    power: Rows[TermPower] | None = optional(POWER)
    sigma: float
    delta: float
    notes: list[str] = optional_list("What to know about how the design was read and scored.")
    read_as: dict[str, Role] | None = optional(READ_AS)
    units: dict[str, str] | None = optional(UNITS)

    def to_sheet(self) -> Sheet:
        """Return a table with a row for each criterion: its value and the design's efficiency."""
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
