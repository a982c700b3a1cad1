"""The demo's made-up tests, and the visitors who take part in them."""

import random
from dataclasses import dataclass, field
from typing import Any

import httpx

from app.demo.clock import Clock
from bandit.fields import DAY

_STEPS_A_DAY = 3
_WEEKEND_BOOST = 1.15  # rates move with the week, as real ones do
_DEVICES = {"phone": 0.8, "tablet": 1.0, "desktop": 1.2}  # how much likelier each is to act
_EVEN = {"policy": {"type": "uniform"}}
_LOAD_TIME = {"type": "real", "goal": "min"}


@dataclass(frozen=True)
class Scenario:
    """A made-up test: its true means, how long it has run, and its session's options."""

    name: str
    means: dict[str, float]
    """Each arm's true chance that a visitor acts, or its true mean if the reward is `real`."""
    days: int
    visitors_a_day: int
    options: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    """The same true means, for each of the session's metrics."""

    def is_measured(self, metric: str | None) -> bool:
        """Return whether a metric has real values, rather than yes or no. None means the reward."""
        outcome = self.options["metrics"][metric] if metric else self.options.get("reward", {})
        return bool(outcome.get("type") == "real")


SCENARIOS = (
    Scenario(
        "simulated-headline",
        {"Welcome to our shop": 0.12, "Fresh bread, daily": 0.13, "Baked this morning": 0.18},
        days=2,
        visitors_a_day=4500,
        options={**_EVEN, "duration": 0},
    ),
    Scenario(
        "simulated-basket",
        {"Full page": 0.20, "Side panel": 0.26},
        days=16,
        visitors_a_day=750,
        options=_EVEN,
    ),
    Scenario(
        "simulated-button",
        {"Buy now": 0.40, "Add to basket": 0.40},
        days=16,
        visitors_a_day=750,
        options={**_EVEN, "margin": 0.15},
    ),
    Scenario(
        "simulated-checkout",
        {"Three steps": 0.20, "One page": 0.26},
        days=9,
        visitors_a_day=600,
        options={
            **_EVEN,
            "metrics": {
                "crash": {"goal": "min", "tolerance": 0.1},
                "load time (s)": {**_LOAD_TIME, "tolerance": 0.1},
            },
            "attributes": {"device": "category"},
        },
        metrics={
            "crash": {"Three steps": 0.02, "One page": 0.07},
            "load time (s)": {"Three steps": 1.9, "One page": 1.7},
        },
    ),
    Scenario(
        "simulated-load-time",
        {"Large images": 2.4, "Small images": 2.1},
        days=3,
        visitors_a_day=600,
        options={**_EVEN, "reward": _LOAD_TIME},
    ),
    Scenario(
        "simulated-banner",
        {"Free delivery": 0.030, "Save 10% today": 0.034},
        days=4,
        visitors_a_day=600,
    ),
)


class Visitors:
    """Sends made-up visitors to the demo's sessions, and reports what they do."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._random = random.Random(1)
        self._scenarios = list(SCENARIOS)

    def play_history(self, clock: Clock) -> None:
        """Create each session in the past, and send its visitors day by day up to the present."""
        steps = max(scenario.days for scenario in SCENARIOS) * _STEPS_A_DAY
        for steps_left in range(steps, -1, -1):
            clock.lag = steps_left * DAY / _STEPS_A_DAY
            boost = _WEEKEND_BOOST if steps_left // _STEPS_A_DAY % 7 in (2, 3) else 1
            for scenario in SCENARIOS:
                if steps_left == scenario.days * _STEPS_A_DAY:
                    body = {"arms": list(scenario.means), "seed": 1, **scenario.options}
                    self._client.put(f"/v1/sessions/{scenario.name}", json=body).raise_for_status()
                if steps_left <= scenario.days * _STEPS_A_DAY:
                    self._visit(scenario, scenario.visitors_a_day // _STEPS_A_DAY, boost)

    def arrive(self, count: int) -> None:
        """Send this many visitors to each session."""
        for scenario in list(self._scenarios):
            try:
                self._visit(scenario, count)
            except httpx.HTTPStatusError as error:
                # The user has deleted it. A server that is only busy gets the next round.
                if error.response.is_client_error:
                    self._scenarios.remove(scenario)

    def _visit(self, scenario: Scenario, count: int, boost: float = 1) -> None:
        path = f"/v1/sessions/{scenario.name}"
        devices = self._random.choices(list(_DEVICES), k=count)
        asked: dict[str, Any] = {"count": count}
        if "attributes" in scenario.options:
            asked = {"requests": [{"attributes": {"device": device}} for device in devices]}
        batch = self._client.post(f"{path}/batch", json=asked).raise_for_status()
        outcomes = [(None, scenario.means), *scenario.metrics.items()]
        observations = [
            {
                "decision": made["decision"],
                "metric": metric,
                "reward": self._draw(
                    _mean_of(made["arm"], means) * (1 if metric else boost * _DEVICES[device]),
                    scenario.is_measured(metric),
                ),
            }
            for made, device in zip(batch.json()["decisions"], devices, strict=True)
            if made["decision"]  # the user may have lowered the ramp
            for metric, means in outcomes
        ]
        self._client.post(f"{path}/observations", json=observations).raise_for_status()

    def _draw(self, mean: float, is_measured: bool) -> float:
        if is_measured:
            return round(self._random.gammavariate(8, mean / 8), 2)
        return int(self._random.random() < mean)


def _mean_of(arm: str, means: dict[str, float]) -> float:
    """Return an arm's true mean in the demo.

    An arm that is not in `means`, as one the user added, gets 0.6 to 1.4 times the highest of them.
    """
    return means.get(arm) or max(means.values()) * random.Random(arm).uniform(0.6, 1.4)
