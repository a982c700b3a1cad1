"""What the solvers raise. Running out of time is a status, not an error."""

from collections.abc import Sequence
from dataclasses import dataclass


class SolverError(Exception):
    """The root of this package's errors."""


class InvalidProblem(SolverError):
    """The input cannot be solved. The message is one sentence that names the field and cause."""


class TooFewRuns(InvalidProblem):
    """No design of this size estimates the model. A larger one may."""


class CannotFit(InvalidProblem):
    """The results give no estimates: the fit does not converge, or they are infinite."""


class ProblemTooLarge(InvalidProblem):
    """The input is past a stated limit of size."""


@dataclass(frozen=True)
class Question:
    """A column that can be read in several ways. Naming it in one of the `roles` settles that."""

    column: str
    roles: list[str]


class UnclearRoles(InvalidProblem):
    """A table can be read in ways that give different answers, and the request must say which."""

    def __init__(self, message: str, questions: Sequence[Question]) -> None:
        super().__init__(message, questions)
        self.questions = list(questions)

    def __str__(self) -> str:
        return str(self.args[0])
