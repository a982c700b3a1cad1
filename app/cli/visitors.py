"""The demo's made-up experiments, and visitors who take part in them through the public API."""

import random
from dataclasses import dataclass, field
from typing import Any

import httpx

# A head start gives each test something to say. Visitors then come ever more slowly, so that a
# demo that is left running does not fill the disk.
_HEAD_START_ROUND = 500
_MOST_VISITORS = 20
_FEWEST_VISITORS = 1
_BUSY_ROUNDS = 240
_DEVICES = {"phone": 0.8, "tablet": 1.0, "desktop": 1.2}  # how much likelier each is to act


@dataclass(frozen=True)
class Scenario:
    name: str
    rates: dict[str, float]
    """Each arm's true chance that a visitor clicks or buys."""
    head_start: int
    options: dict[str, Any] = field(default_factory=dict)
    crashes: dict[str, float] = field(default_factory=dict)
    """Each arm's true chance of a crash, where that is a guardrail."""


SCENARIOS = (
    Scenario(
        "simulated-headline",
        {"Welcome to our shop": 0.12, "Fresh bread, daily": 0.13, "Baked this morning": 0.18},
        12_000,
        {"policy": {"type": "uniform"}, "duration": 0},
    ),
    Scenario(
        "simulated-button",
        {"Buy now": 0.40, "Add to basket": 0.40},
        10_000,
        {"policy": {"type": "uniform"}, "margin": 0.1, "duration": 0},
    ),
    Scenario(
        "simulated-checkout",
        {"Three steps": 0.20, "One page": 0.26},
        6000,
        {
            "policy": {"type": "uniform"},
            "metrics": {"crash": {"goal": "min", "tolerance": 0.1}},
            "attributes": {"device": "category"},
        },
        crashes={"Three steps": 0.02, "One page": 0.07},
    ),
    Scenario("simulated-banner", {"Free delivery": 0.030, "Save 10% today": 0.034}, 2000),
)


class Visitors:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client
        self._random = random.Random(1)
        self._rounds = 0
        self._scenarios = list(SCENARIOS)
        for scenario in SCENARIOS:
            body = {"arms": list(scenario.rates), "seed": 1, **scenario.options}
            client.put(f"/v1/sessions/{scenario.name}", json=body).raise_for_status()
            for _ in range(scenario.head_start // _HEAD_START_ROUND):
                self._visit(scenario, _HEAD_START_ROUND)

    def arrive(self) -> None:
        """One round of visitors for each session."""
        self._rounds += 1
        slowed = _MOST_VISITORS * _BUSY_ROUNDS // self._rounds
        count = min(max(slowed, _FEWEST_VISITORS), _MOST_VISITORS)
        for scenario in list(self._scenarios):
            try:
                self._visit(scenario, count)
            except httpx.HTTPStatusError as error:
                # The user has deleted it. A server that is only busy gets the next round.
                if error.response.is_client_error:
                    self._scenarios.remove(scenario)

    def _visit(self, scenario: Scenario, count: int) -> None:
        path = f"/v1/sessions/{scenario.name}"
        devices = self._random.choices(list(_DEVICES), k=count)
        asked: dict[str, Any] = {"count": count}
        if "attributes" in scenario.options:
            asked = {"requests": [{"attributes": {"device": device}} for device in devices]}
        batch = self._client.post(f"{path}/batch", json=asked).raise_for_status()
        observations = [
            observation
            for made, device in zip(batch.json()["decisions"], devices, strict=True)
            if made["decision"]  # the user may have lowered the ramp
            for observation in self._react(scenario, made["decision"], made["arm"], device)
        ]
        self._client.post(f"{path}/observations", json=observations).raise_for_status()

    def _react(
        self, scenario: Scenario, decision: str, arm: str, device: str
    ) -> list[dict[str, Any]]:
        # An arm that the user adds gets a rate of its own, near the best one.
        rate = scenario.rates.get(arm) or (
            max(scenario.rates.values()) * random.Random(arm).uniform(0.6, 1.4)
        )
        chances: dict[str | None, float] = {None: rate * _DEVICES[device]}
        if scenario.crashes:
            chances["crash"] = scenario.crashes.get(arm, min(scenario.crashes.values()))
        return [
            {"decision": decision, "metric": metric, "reward": int(self._random.random() < chance)}
            for metric, chance in chances.items()
        ]
