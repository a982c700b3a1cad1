"""Running a simulation with a random seed, and within the server's limits of size and time."""

import secrets
import time
from typing import Self

from pydantic import model_validator

from bandit.fields import refusal
from bandit.simulation.result import SimulationResult
from bandit.simulation.simulate import KeepGoing, simulate
from bandit.simulation.spec import SimulationSpec

MOST_DECISIONS = 50_000_000
TIME_LIMIT = 60.0
# The clock is read between batches, so only a design that is being solved can overrun it.
LONGEST_JOB = 2 * TIME_LIMIT


class SimulationRequest(SimulationSpec):
    """The settings of a session to simulate, with the truth to simulate it under.

    Give the arms' true `means`, or the true coefficients `theta`, and the number of decisions as
    `horizon`.
    """

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.decisions > MOST_DECISIONS:
            raise refusal(
                f"horizon × runs × policies is {self.decisions:,} decisions, but a request may "
                f"have {MOST_DECISIONS:,}; `nextarm simulate` has no such limit."
            )
        return self


def run(spec: SimulationSpec, keep_going: KeepGoing) -> SimulationResult:
    """Run a simulation, with a random seed unless it has one, until `keep_going` returns False."""
    return simulate(spec, secrets.randbits(31) if spec.seed is None else spec.seed, keep_going)


def run_in_time(spec: SimulationSpec, seconds: float = TIME_LIMIT) -> SimulationResult:
    """Run a simulation for at most about `seconds`, and return the runs that have finished."""
    deadline = time.monotonic() + seconds
    return run(spec, lambda _: time.monotonic() < deadline)
