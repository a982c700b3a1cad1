"""The demo's made-up experiments, and visitors who take part in them through the public API."""

import random
from dataclasses import dataclass
from typing import Any

import httpx

# Visitors come quickly at first, to have something to show, and then ever more slowly, so that a
# demo that is left running does not fill the disk.
_MOST_VISITORS = 120
_FEWEST_VISITORS = 2
_BUSY_ROUNDS = 240


@dataclass(frozen=True)
class Scenario:
    name: str
    rates: dict[str, float]
    """Each arm's true chance that a visitor clicks or buys."""
    options: dict[str, Any]
    basket: float | None = None
    """What a purchase is worth on average, where the reward is revenue."""


SCENARIOS = (
    Scenario(
        "simulated-headline",
        {
            "Welcome to our shop": 0.06,
            "Fresh bread, daily": 0.08,
            "Baked this morning": 0.10,
            "Save 10% today": 0.07,
        },
        {},
    ),
    Scenario(
        "simulated-checkout",
        {"Three steps": 0.20, "One page": 0.23},
        {"policy": {"type": "uniform"}},
    ),
    Scenario(
        "simulated-shipping",
        {"Flat fee": 0.10, "Free over 30": 0.14, "Free pick-up": 0.11},
        {"reward": {"type": "revenue", "window": 2}},
        basket=25,
    ),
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
        batch = self._client.post(f"{path}/batch", json={"count": count}).raise_for_status()
        observations = [self._react(scenario, made) for made in batch.json()["decisions"]]
        self._client.post(f"{path}/observations", json=observations).raise_for_status()

    def _react(self, scenario: Scenario, made: dict[str, Any]) -> dict[str, Any]:
        decision, arm = made["decision"], made["arm"]
        # An arm that the user adds gets a rate of its own, near the best one.
        rate = scenario.rates.get(arm) or (
            max(scenario.rates.values()) * random.Random(arm).uniform(0.6, 1.4)
        )
        acts = self._random.random() < rate
        if scenario.basket is None:
            return {"decision": decision, "reward": int(acts)}
        spent = self._random.gammavariate(4, scenario.basket / 4) if acts else 0
        return {"decision": decision, "reward": round(spent, 2), "id": f"order-{decision}"}
