"""Runs each policy many times on simulated traffic, and summarises the runs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bandit.errors import InvalidInput
from bandit.fields import DAY
from bandit.policies.base import PolicyOptions
from bandit.session.session import Session
from bandit.simulation.environment import Environment
from bandit.simulation.result import CallTimes, PolicyResult, RegretCurve, SimulationResult
from bandit.simulation.spec import SimulationSpec
from bandit.simulation.traffic import PlanCache, SimulatedTraffic
from solvers.numerics.arrays import Floats, Ints

_CURVE_POINTS = 100
_BATCH_GROWTH = 0.1

# Told how many decisions were just made. The simulation goes on while it answers True.
KeepGoing = Callable[[int], bool]


class _Call(NamedTuple):
    """When a run first named a winner, or first advised stopping."""

    at: float = math.inf
    is_wrong: bool = False


class _Run(NamedTuple):
    regret: Floats
    pulls: Ints
    winner: _Call
    stop: _Call


def _summary(policy: PolicyOptions, runs: list[_Run], spec: SimulationSpec) -> PolicyResult:
    regrets = np.array([run.regret for run in runs])
    pulls = np.sum([run.pulls for run in runs], axis=0)
    low, high = np.quantile(regrets, [0.1, 0.9], axis=0).tolist()
    error = regrets[:, -1].std(ddof=1) / math.sqrt(len(runs)) if len(runs) > 1 else None
    return PolicyResult(
        policy=policy.model_dump(mode="json", exclude_none=True),
        regret=regrets[:, -1].mean(),
        regret_error=error,
        curve=RegretCurve(mean=regrets.mean(axis=0).tolist(), low=low, high=high),
        shares=dict(zip(spec.arm_names(), (pulls / pulls.sum()).tolist(), strict=True)),
        winner=_times([run.winner for run in runs], spec.per_day),
        stop=_times([run.stop for run in runs], spec.per_day),
    )


def _times(calls: list[_Call], per_day: float | None) -> CallTimes:
    median = sorted(calls)[(len(calls) - 1) // 2].at
    return CallTimes(
        named=sum(math.isfinite(call.at) for call in calls) / len(calls),
        wrong=sum(call.is_wrong for call in calls) / len(calls),
        median_decisions=int(median) if math.isfinite(median) else None,
        median_days=median / per_day if per_day and math.isfinite(median) else None,
    )


def simulate(
    spec: SimulationSpec, seed: int, keep_going: KeepGoing = lambda _: True
) -> SimulationResult:
    """Run each policy on simulated traffic, and return its regret and how soon it decides.

    >>> spec = SimulationSpec(arms=["a", "b"], means=[0.10, 0.12], horizon=10_000)
    >>> print(simulate(spec, seed=1).results[0].regret)

    `spec` describes a session, the arms' true means, the decisions in a run (`horizon`) and the
    number of `runs`. The same `seed` gives the same result.

    `keep_going` is called with the size of each batch of decisions, and ends the simulation by
    returning False. The result then covers the runs that every policy has finished, and
    InvalidInput is raised if there are none.
    """
    environment, plans, policies = Environment(spec), PlanCache(), spec.compared()
    growth = 0.0 if spec.batch else _BATCH_GROWTH
    batch = spec.batch or min(environment.smallest_batch, math.ceil(spec.horizon / _CURVE_POINTS))
    traffic = SimulatedTraffic(
        environment.rewards, spec.horizon, spec.delay, batch, growth, spec.per_day
    )
    times = np.unique(np.ceil(np.arange(1, _CURVE_POINTS + 1) * spec.horizon / _CURVE_POINTS))

    def run_once(policy: PolicyOptions, number: int) -> _Run | None:
        timeless = {"duration": 0.0} if spec.per_day is None else {}
        session = Session(spec.model_copy(update={"policy": policy, **timeless}), plans)
        session.rng = np.random.default_rng([seed, number])
        return _run(session, traffic, environment, times, keep_going)

    rounds: list[list[_Run]] = []
    while len(rounds) < spec.runs:
        runs = [run for policy in policies if (run := run_once(policy, len(rounds)))]
        if len(runs) < len(policies):
            break
        rounds.append(runs)
    finished = len(rounds)
    if not finished:
        raise InvalidInput(
            "horizon is too long: not one run of each policy finished in the time allowed."
        )
    return SimulationResult(
        horizon=spec.horizon,
        runs=finished,
        delay=spec.delay,
        seed=seed,
        times=times.astype(int).tolist(),
        results=[
            _summary(policy, [runs[place] for runs in rounds], spec)
            for place, policy in enumerate(policies)
        ],
        notes=_notes(spec, finished),
    )


def _run(
    session: Session,
    traffic: SimulatedTraffic,
    environment: Environment,
    times: Floats,
    keep_going: KeepGoing,
) -> _Run | None:
    experiment, margin = session.experiment, session.experiment.settings.margin
    sign, regret, curve = experiment.evidence.sign, 0.0, np.zeros(len(times))
    winner, stop, reached = _Call(), _Call(), 0
    for decisions, cohorts, context in traffic.play(session, session.rng):
        if not keep_going(len(decisions)):
            return None
        merits, made = sign * environment.means(context), decisions.stop
        best = merits.max()
        lost = sum((best - merits.item(choice.arm)) * size for choice, size, _ in cohorts)
        regret += lost
        while reached < len(times) and times.item(reached) <= made:
            curve[reached] = regret - lost * (made - times.item(reached)) / len(decisions)
            reached += 1
        if max(winner.at, stop.at) < math.inf or context is not None:
            continue
        # Looks that are 10% apart see a call about 10% later than constant looks would.
        judge = experiment.judge()
        called_at = max(
            round(made / (1 + traffic.growth)), decisions.start if traffic.growth else 0
        )
        if stop.at == math.inf and (arm := experiment.adviser.arm_to_stop_with(judge)) is not None:
            allowed = (margin or 0.0) * judge.family.margin_unit(sign * merits.item(arm))
            stop = _Call(called_at, bool(best - merits[arm] > allowed))
        if winner.at == math.inf and (arm := judge.winner) is not None:
            vectors = experiment.arms.vectors
            # Arms with one vector are one arm to a linear policy; named arms have none.
            twins = (vectors == vectors[arm]).all(axis=1).sum() if vectors.size else 1
            winner = _Call(called_at, bool((merits >= merits[arm]).sum() > twins))
    return _Run(curve, experiment.arms.pulls, winner, stop)


def _notes(spec: SimulationSpec, finished: int) -> list[str]:
    notes = []
    if finished < spec.runs:
        notes.append(f"Time ran out after {finished:,} of the {spec.runs:,} runs.")
    if "window" in spec.reward.model_fields_set and "delay" not in spec.model_fields_set:
        notes.append(
            "Rewards were counted at once: to simulate reward.window, "
            "set delay to the decisions made in that time."
        )
    if (
        spec.per_day is None
        and spec.duration is None
        and any(p.default_duration for p in spec.compared())
    ):
        notes.append("A stop did not wait for the week of duration: give per_day to see the days.")
    durations = (
        p.default_duration if spec.duration is None else spec.duration for p in spec.compared()
    )
    if spec.per_day is not None and spec.horizon / spec.per_day * DAY <= max(durations):
        notes.append("The runs ended before the duration that a stop waits for: raise horizon.")
    if not (spec.reward.family.is_bounded or spec.noise or spec.reward.family.sigma):
        notes.append("The rewards' standard deviation was taken to be 1: set noise to change it.")
    return notes
