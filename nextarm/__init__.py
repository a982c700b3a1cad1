"""Plan experiments, analyse their results, and run A/B tests and bandits, with no server.

- `design` chooses which runs to make, and `evaluate` scores runs that you chose yourself.
- `estimate` fits a model to the results, and finds the best settings.
- `compare` analyses an A/B test from a table.
- `Session` runs a live A/B test or bandit, and `replay` tries policies on logged decisions.

Each takes the fields of the matching HTTP request as keywords, and answers with the same fields.
Here twelve loaves are planned, and their measured `heights` give the best settings:

>>> import nextarm
>>> plan = {"factors": {"temp": [150, 175, 200], "flour": ["rye", "wheat"]}, "model": "quadratic"}
>>> sheet = nextarm.design(**plan, budget=12).to_pandas()
>>> sheet["reward"] = heights
>>> nextarm.estimate(sheet, **plan).best
"""

from time import monotonic as _monotonic
from time import time as _time

from bandit.compare.answer import Comparison
from bandit.compare.compare import compare
from bandit.in_process import InProcessSession as _InProcessSession
from bandit.replays.replay import replay
from bandit.replays.spec import Replay
from bandit.session.requests import BatchAnswer, DecisionAnswer, ObservationsAnswer, SessionReport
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


class Session(_InProcessSession):
    __doc__ = _InProcessSession.__doc__
    usual_clock = _time


__all__ = [
    "Allocation",
    "BatchAnswer",
    "CannotFit",
    "Coefficient",
    "Comparison",
    "Compromise",
    "DecisionAnswer",
    "Design",
    "Estimate",
    "Estimates",
    "Evaluation",
    "InvalidProblem",
    "ObservationsAnswer",
    "Outlier",
    "Prediction",
    "ProblemTooLarge",
    "Replay",
    "Rows",
    "Run",
    "Session",
    "SessionReport",
    "SupportArm",
    "TermPower",
    "TermTest",
    "UnclearRoles",
    "compare",
    "design",
    "estimate",
    "evaluate",
    "replay",
]
