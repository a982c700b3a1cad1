"""The demo's made-up study, baked through the public API."""

import random
from typing import Any

import httpx

_PATH = "/v1/studies/simulated-bread"
_PLAN = {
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


def run_study(client: httpx.Client) -> None:
    noise = random.Random(1)
    runs = client.put(_PATH, json=_PLAN).raise_for_status().json()["runs"]
    days = {run["block"]: noise.gauss(0, 0.2) for run in runs}
    heights = (_height(run["settings"]) + days[run["block"]] + noise.gauss(0, 0.2) for run in runs)
    results = [
        {"run": run["run"], "height (cm)": round(height, 1)}
        for run, height in zip(runs, heights, strict=True)
    ]
    client.post(f"{_PATH}/results", json=results).raise_for_status()


def _height(settings: dict[str, Any]) -> float:
    oven, hours, flour = settings.values()
    return float(11 - ((oven - 215) / 24) ** 2 - 0.9 * (hours - 2.25) ** 2 + _FLOURS[flour])
