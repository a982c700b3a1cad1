"""Optimal designs, their analysis, and A/B tests, with the fields and the answers of the HTTP API.

>>> import nextarm
>>> plan = {"factors": {"temp": [150, 175, 200], "flour": ["rye", "wheat"]}, "model": "quadratic"}
>>> sheet = nextarm.design(**plan, budget=12).to_pandas()
>>> sheet["reward"] = heights
>>> nextarm.estimate(sheet, **plan).best
"""

from time import monotonic as _monotonic

from bandit.compare.answer import Comparison
from bandit.compare.compare import compare
from solvers.answers.design import Allocation, Design, Evaluation, Run, SupportArm, TermPower
from solvers.answers.display import Rows
from solvers.answers.estimate import (
    Coefficient,
    Compromise,
    Estimate,
    Estimates,
    Outlier,
    Prediction,
    TermTest,
)
from solvers.api import Calls as _Calls
from solvers.errors import CannotFit, InvalidProblem, ProblemTooLarge, UnclearRoles

_calls = _Calls(clock=_monotonic)
design = _calls.design
evaluate = _calls.evaluate
estimate = _calls.estimate

__all__ = [
    "Allocation",
    "CannotFit",
    "Coefficient",
    "Comparison",
    "Compromise",
    "Design",
    "Estimate",
    "Estimates",
    "Evaluation",
    "InvalidProblem",
    "Outlier",
    "Prediction",
    "ProblemTooLarge",
    "Rows",
    "Run",
    "SupportArm",
    "TermPower",
    "TermTest",
    "UnclearRoles",
    "compare",
    "design",
    "estimate",
    "evaluate",
]
