"""The errors that the solvers raise. Running out of time is a status, not an error."""

from collections.abc import Sequence
from dataclasses import dataclass


class SolverError(Exception):
    """The base class of this package's errors."""


class InvalidProblem(SolverError):
    """The request is wrong, or cannot be solved.

    The message is one sentence that names the field and the cause.
    """


class TooFewRuns(InvalidProblem):
    """No design with this number of runs can estimate the model, though a larger one may."""


class CannotFit(InvalidProblem):
    """The model cannot be fitted: the fit does not converge, or an estimate is infinite."""


class ProblemTooLarge(InvalidProblem):
    """The input exceeds one of the documented limits of size."""


@dataclass(frozen=True)
class Question:
    """A table's column whose role is ambiguous, with the request fields that could settle it.

    To answer, name the column in one of the fields in `roles`. A few fields, such as `decimal` and
    `missing`, take a setting instead. `column` is empty if the question is about the whole file.
    """

    column: str
    roles: list[str]


class UnclearRoles(InvalidProblem):
    """A table's columns can be read in ways that give different answers.

    The request must say which is meant; `questions` lists the columns in doubt.
    """

    def __init__(self, message: str, questions: Sequence[Question]) -> None:
        super().__init__(message, questions)
        self.questions = list(questions)

    def __str__(self) -> str:
        return str(self.args[0])
