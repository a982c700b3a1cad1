"""The fields of a simulation's result."""

from typing import Any

from bandit.report.schema import Described


class RegretCurve(Described):
    """The cumulative regret at each of `times`: the expected reward lost against the best arm."""

    mean: list[float]
    low: list[float]
    """A tenth of the runs lost less than this."""
    high: list[float]
    """A tenth of the runs lost more than this."""


class CallTimes(Described):
    """How often, how soon and how reliably simulated runs named a winner, or advised stopping."""

    named: float
    """The part of the runs that made the call within the horizon."""
    wrong: float
    """The part of the runs whose first call was wrong."""
    median_decisions: int | None
    """The decisions by which half the runs had made it, if that many did."""
    median_days: float | None = None
    """The same in days, given `per_day`."""


class PolicyResult(Described):
    """One policy's results over all its simulated runs: regret, traffic, and time to decide."""

    policy: dict[str, Any]
    regret: float
    """The mean regret at the horizon."""
    regret_error: float | None
    """Its standard error."""
    curve: RegretCurve
    shares: dict[str, float]
    """Each arm's part of all pulls."""
    winner: CallTimes
    """Naming a winner. It is wrong unless it is the one best arm."""
    stop: CallTimes
    """Advising to stop. It is wrong if another arm is better by more than `margin`."""


class SimulationResult(Described):
    """The results of a simulation, with an entry in `results` for each policy."""

    horizon: int
    runs: int
    """The runs of each policy that were finished."""
    delay: int
    seed: int
    """Give this as `seed` for the same answer again."""
    times: list[int]
    """The decisions made by each point of the curves."""
    results: list[PolicyResult]
    notes: list[str]
    """What the simulation assumed or left undone."""
