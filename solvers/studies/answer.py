"""The report on a study that the user gets: its plan, rounds, runs and analysis."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from solvers.answers.design import SETTINGS
from solvers.answers.estimate import Estimate, Estimates
from solvers.fields import optional, optional_list
from solvers.studies.analysis import Findings
from solvers.studies.records import EXPECTED, Expectation, Round, Study
from solvers.studies.search_summary import SearchSummary
from solvers.tables.dataset import Level
from solvers.tables.sheet import free_heading


class StudyRun(BaseModel):
    """One run of a study, with its settings and its results so far.

    Each result is a field named after its response, by default `reward`, and is null until it is
    entered. In a search for the best settings (the aim `best`), `expected` has each response's
    prediction from when the run was planned.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | dict[str, Expectation] | None]

    run: int
    round: int = Field(description="0 for runs that were made before the study.")
    block: int | None = optional("The run's block, if its round has blocks.")
    arm: str | None = optional("The arm's name, if the pool is candidates or vectors.")
    settings: dict[str, Level] | None = optional(SETTINGS)
    failed: bool = Field(False, exclude_if=lambda it: not it)
    replaced: dict[str, list[Level | None]] | None = optional(
        "The earlier values of each column that was corrected, oldest first."
    )


class StudyReport(BaseModel):
    """A study as it stands: its plan, rounds and runs, and the analysis of its results so far."""

    name: str
    plan: dict[str, Any] = Field(description="The request, as later changes have left it.")
    rounds: list[Round]
    runs: list[StudyRun]
    analysis: Estimate | Estimates | None = Field(
        description="The analysis of the results so far; null until the model can be fitted."
    )
    search: SearchSummary | None = optional(
        "With the aim `best`, once there is a result: the best run, and what may be left to gain."
    )
    reason: str | None = optional("Why the analysis, or that of some response, is missing.")
    notes: list[str] = optional_list("Remarks on the results that were just sent.")


def report(name: str, study: Study, findings: Findings, notes: list[str]) -> StudyReport:
    """Assemble a study's report from its records and its analysis."""
    columns = study.result_columns
    expected = free_heading(EXPECTED, columns)
    runs: list[Any] = [
        {
            "run": run.run,
            "round": run.round,
            "block": run.block,
            "arm": run.arm,
            "settings": run.settings,
            "failed": run.has_failed,
            "replaced": run.replaced or None,
            **{column: run.results.get(column) for column in columns},
            **({expected: run.expected} if run.expected else {}),
        }
        for run in study.runs
    ]
    return StudyReport(
        name=name,
        plan=study.plan.fields,
        rounds=study.plan.rounds,
        runs=runs,
        **findings._asdict(),
        notes=notes,
    )
