"""The demo's made-up studies: a designed bread experiment, and a search for the best coffee."""

import math
import random
from typing import Any

import httpx

_BREAD = "/v1/studies/simulated-bread"
_BREAD_PLAN = {
    "factors": {
        "oven (°C)": {"low": 180, "high": 240, "step": 5},
        "proving (hours)": {"low": 1, "high": 3, "step": 0.25},
        "flour": ["rye", "spelt", "wheat"],
    },
    "model": "quadratic",
    "blocks": {"sizes": [6, 6, 6, 6]},
    "fixed_blocks": True,
    "response": "height (cm)",
    "effect": 1,
    "sigma": 0.25,
}
_FLOURS = {"rye": -0.9, "spelt": 0.1, "wheat": 0.8}
_COFFEE = "/v1/studies/simulated-coffee"
_COFFEE_PLAN = {
    "aim": "best",
    "factors": {
        "water (°C)": {"low": 80, "high": 100, "step": 0.5},
        "grind (µm)": {"low": 300, "high": 1100, "step": 25},
        "minutes": {"low": 1, "high": 8, "step": 0.25},
    },
    "response": "taste",
}
_FURTHER_ROUNDS, _RUNS_A_ROUND = 4, 3


def bake_bread(client: httpx.Client) -> None:
    """Create the demo's bread study, in four blocks, and enter made-up results for all its runs."""
    noise = random.Random(1)
    runs = client.put(_BREAD, json=_BREAD_PLAN).raise_for_status().json()["runs"]
    days = {run["block"]: noise.gauss(0, 0.2) for run in runs}
    heights = (_height(run["settings"]) + days[run["block"]] + noise.gauss(0, 0.2) for run in runs)
    results = [
        {"run": run["run"], "height (cm)": round(height, 1)}
        for run, height in zip(runs, heights, strict=True)
    ]
    client.post(f"{_BREAD}/results", json=results).raise_for_status()


def _height(settings: dict[str, Any]) -> float:
    oven, hours, flour = settings.values()
    return float(11 - ((oven - 215) / 24) ** 2 - 0.9 * (hours - 2.25) ** 2 + _FLOURS[flour])


def brew_coffee(client: httpx.Client) -> None:
    """Create the demo's search for the best coffee, and play some rounds with made-up results.

    The last round is left without results, for the user to fill in.
    """
    noise = random.Random(1)
    study = client.put(_COFFEE, json=_COFFEE_PLAN).raise_for_status().json()
    for _ in range(_FURTHER_ROUNDS):
        results = [
            {"run": run["run"], "taste": round(_taste(run["settings"]) + noise.gauss(0, 0.1), 1)}
            for run in study["runs"]
            if run["taste"] is None
        ]
        client.post(f"{_COFFEE}/results", json=results).raise_for_status()
        more = {"budget": _RUNS_A_ROUND}
        study = client.post(f"{_COFFEE}/runs", json=more).raise_for_status().json()


def _taste(settings: dict[str, float]) -> float:
    water, grind, minutes = settings.values()
    misses = (water - 93) / 9, (grind - 650) / 380, (minutes - 3.5) / 3.5
    return 2 + 7 * math.exp(-sum(miss**2 for miss in misses))
