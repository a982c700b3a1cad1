"""The records that make up a study: its plan, pool and runs. Their JSON is a stored format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from operator import countOf
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, Field

from solvers.answers.design import POWER, SETTINGS, TermPower
from solvers.fields import optional, optional_list
from solvers.quoting import printable
from solvers.requests.analysis_spec import Aim, applicable
from solvers.requests.pool_spec import PoolSpec
from solvers.space.factors import Factor
from solvers.stopping import Status
from solvers.tables.dataset import Column, Dataset, Level, Places, Role
from solvers.tables.headings import ARM, BLOCK, REWARD, RUN
from solvers.tables.notation import tidy
from solvers.tables.sheet import Cell, Sheet, free_heading
from solvers.validation import validated

MAX_STUDY_RUNS = 20_000
EXPECTED = "expected"

Spec = TypeVar("Spec", bound=PoolSpec)


class Round(BaseModel):
    """One round of a study: how many runs it added, and how good their design is."""

    round: int
    request: dict[str, Any] | None = optional("What was asked for, in a round after the first.")
    runs: int
    status: Status
    efficiency: float | None = Field(
        description="A proven lower bound on the design's efficiency; null if there is none."
    )
    power: list[TermPower] | None = optional(POWER)
    notes: list[str] = optional_list("What to know before running the round.")


class StudyPlan(BaseModel):
    """A study's request fields, and the rounds that were planned so far."""

    fields: dict[str, Any]  # the request's, as later rounds and changes have left them
    rounds: list[Round]


class PoolTable(BaseModel):
    """A study's stored table of candidates or vectors. The first column has the arms' names."""

    headings: list[str]
    rows: list[list[Level]]

    def dataset(self, categories: Collection[str] | None) -> Dataset:
        """Return the stored pool as a typed table, which a request takes as its `arms`.

        `categories` names the categorical columns, and is None for vectors. A column of candidates
        that exclusions have left with one level is ignored.
        """
        names, *others = zip(*self.rows, strict=True)
        columns = [Column.of_levels(self.headings[0], "names", list(map(str, names)))]
        for heading, cells in zip(self.headings[1:], others, strict=True):
            if categories is not None and len(set(cells)) == 1:
                columns.append(Column(heading, "ignored"))
            elif heading in (categories or ()):
                columns.append(Column.of_levels(heading, "category", list(map(_tidied, cells))))
            else:
                columns.append(Column(heading, "number", np.array(cells, dtype=float)))
        return Dataset(columns, Places(np.arange(1, len(names) + 1), "", "arms"))


class Expectation(BaseModel):
    """The prediction interval for a run's result, made when the run was planned.

    The chance that the result falls outside it is `delta`.
    """

    mean: float
    lower: float
    upper: float


class RunRecord(BaseModel):
    """One stored run of a study: its settings, its results, and the values that were corrected."""

    run: int
    round: int = Field(description="0 for runs that were made before the study.")
    block: int | None = optional("In a round that has blocks.")
    arm: str | None = optional("With candidates or vectors: its name.")
    settings: dict[str, Level] | None = optional(SETTINGS)
    # A factory, as copying a default would take longer than reading the run.
    results: dict[str, float | None] = Field(default_factory=dict)  # None where the run failed
    replaced: dict[str, list[Level | None]] = Field(default_factory=dict)  # by column, oldest first
    expected: dict[str, Expectation] | None = None  # by response

    @property
    def is_measured(self) -> bool:
        """Whether the run has a number for at least one result."""
        return countOf(self.results.values(), None) < len(self.results)

    @property
    def has_failed(self) -> bool:
        """Whether results were entered for the run, and all of them are null."""
        return bool(self.results) and not self.is_measured


@dataclass(frozen=True)
class Study:
    """An experiment in progress: its plan, its pool if that is a table, and all its runs."""

    plan: StudyPlan
    pool: PoolTable | None
    runs: list[RunRecord]

    @property
    def responses(self) -> list[str]:
        named = self.plan.fields.get("response", REWARD)
        return named if isinstance(named, list) else [named]

    @property
    def aim(self) -> Aim:
        aim: Aim = self.plan.fields.get("aim", "model")
        return aim

    @property
    def result_columns(self) -> list[str]:
        """The columns that the user fills in: the responses, and any column of trials."""
        return [*self.responses, *filter(None, [self.plan.fields.get("trials")])]

    @property
    def has_blocks(self) -> bool:
        return any(run.block is not None for run in self.runs)

    def with_fields(self, **changes: Any) -> "Study":
        """Return a copy of the study with these fields of its plan changed."""
        plan = self.plan.model_copy(update={"fields": self.plan.fields | changes})
        return replace(self, plan=plan)

    def request(self, kind: type[Spec], without: tuple[str, ...] = (), **more: Any) -> Spec:
        """Build a request of type `kind` from the fields of the study's plan.

        The fields named in `without` are left out, and those in `more` are added.
        """
        fields = {n: v for n, v in applicable(self.plan.fields, kind).items() if n not in without}
        if self.pool is not None:
            fields["arms"] = self.pool.dataset(fields.get("categories"))
        return validated(kind.model_validate, fields | more)

    def own_heading(self, wanted: str) -> str:
        """Return the heading of a built-in column such as `run`, altered if a factor has it."""
        settings = self.runs[0].settings
        return free_heading(wanted, settings or (self.pool.headings[1:] if self.pool else ()))

    def sheet(self) -> Sheet:
        """Return the study's run sheet, with the results entered so far.

        Runs that were planned with no blocks are in block 0, and a failed run's result is NA.
        """
        runs, first = self.runs, self.runs[0]
        columns: dict[str, list[Cell]] = {self.own_heading(RUN): [run.run for run in runs]}
        if self.has_blocks:
            columns[self.own_heading(BLOCK)] = [run.block or 0 for run in runs]
        if self.pool is not None:
            columns[self.own_heading(ARM)] = [run.arm for run in runs]
        if self.pool is not None and first.settings is None:
            vectors = {row[0]: row for row in self.pool.rows}
            for at, heading in enumerate(self.pool.headings[1:], 1):
                columns[heading] = [vectors[run.arm or ""][at] for run in runs]
        for name in first.settings or ():
            columns[name] = [(run.settings or {})[name] for run in runs]
        for name in self.result_columns:
            columns[name] = [_shown(run.results, name) for run in runs]
        return Sheet(list(columns), list(zip(*columns.values(), strict=True)))

    def dataset(self, runs: Sequence[RunRecord], factors: Sequence[Factor]) -> Dataset:
        """Return some of the study's runs as a typed table, ready for analysis."""
        columns = [Column(self.own_heading(RUN), "names")]

        def add_levels(name: str, role: Role, levels: Sequence[Level]) -> None:
            columns.append(Column.of_levels(name, role, levels, f".{printable(name)}"))

        if self.has_blocks:
            add_levels(self.own_heading(BLOCK), "block", [run.block or 0 for run in runs])
        if self.pool is not None:
            add_levels(self.own_heading(ARM), "names", [run.arm or "" for run in runs])
        for factor in factors:
            levels = [(run.settings or {})[factor.name] for run in runs]
            if factor.is_numeric:
                for level in dict.fromkeys(levels):
                    factor.value(level, "factors")  # which refuses what the factor cannot take
                columns.append(Column(factor.name, "number", np.array(levels, dtype=float)))
            else:
                add_levels(factor.name, "category", levels)
        for name in self.result_columns:
            values = np.array([run.results.get(name) for run in runs], dtype=float)
            role: Role = "response" if name in self.responses else "trials"
            columns.append(Column(name, role, values, place=f".{printable(name)}"))
        places = Places(np.array([run.run for run in runs]), RUN, "runs")
        return Dataset(columns, places, blocks=[c for c in columns if c.role == "block"])


def _tidied(level: Level) -> Level:
    return level if isinstance(level, str) else tidy(level)


def _shown(results: dict[str, float | None], name: str) -> Cell:
    if name not in results:
        return None
    return "NA" if (value := results[name]) is None else tidy(value)
