"""A study as it is shown."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from solvers.answers.design import SETTINGS
from solvers.answers.estimate import Estimate, Estimates
from solvers.fields import optional, optional_list
from solvers.studies.records import Round, Study
from solvers.tables.dataset import Level


class StudyRun(BaseModel):
    """Its results stand under their names, by default `reward`, and are null until entered."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float | None]

    run: int
    round: int = Field(description="0 for runs that were made before the study.")
    block: int | None = optional("In a round that has blocks.")
    arm: str | None = optional("With candidates or vectors: its name.")
    settings: dict[str, Level] | None = optional(SETTINGS)
    failed: bool = Field(False, exclude_if=lambda it: not it)
    replaced: dict[str, list[Level | None]] | None = optional("What corrections have replaced.")


class StudyReport(BaseModel):
    name: str
    plan: dict[str, Any] = Field(description="The request, as later changes have left it.")
    rounds: list[Round]
    runs: list[StudyRun]
    analysis: Estimate | Estimates | None = Field(description="null until the model can be fitted.")
    reason: str | None = optional("Why the analysis, or a response's, is lacking.")
    notes: list[str] = optional_list("About the results that were just sent.")


def report(
    name: str,
    study: Study,
    analysis: Estimate | Estimates | None,
    reason: str | None,
    notes: list[str],
) -> StudyReport:
    columns = study.result_columns
    runs: list[Any] = [
        {
            **{"run": run.run, "round": run.round, "block": run.block, "arm": run.arm},
            **{
                "settings": run.settings,
                "failed": run.has_failed,
                "replaced": run.replaced or None,
            },
            **{column: run.results.get(column) for column in columns},
        }
        for run in study.runs
    ]
    return StudyReport(
        name=name,
        plan=study.plan.fields,
        rounds=study.plan.rounds,
        runs=runs,
        analysis=analysis,
        reason=reason,
        notes=notes,
    )
