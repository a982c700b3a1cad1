"""Estimates and evaluations."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from tests.app.designs.support import BREAD, CSV, QUADRATIC, answer, fill_in, loaf, refusal

ARMS, REWARDS = [0, 0, 2, 2, 4, 3], [1.0, 1.2, 3.1, 2.8, 2.0, 2.9]
OBSERVED = [{"arm": str(a), "reward": r} for a, r in zip(ARMS, REWARDS, strict=True)]


def estimate(client, **body):
    return answer(client.post("/v1/estimates", json=body))


def run_sheet(client, **body):
    return answer(client.post("/v1/designs", json=body | {"run_sheet": True}))["run_sheet"]


@pytest.mark.parametrize("sigma", [0.5, None])
@pytest.mark.slow
def test_estimates_and_intervals_match_the_formulas(client, sigma):
    found = estimate(client, arms=QUADRATIC, observations=OBSERVED, sigma=sigma, delta=0.1)
    pool = np.array(QUADRATIC)
    theta, (squares,), *_ = np.linalg.lstsq(pool[ARMS], REWARDS)
    covariance = (sigma**2 if sigma else squares / 3) * np.linalg.inv(pool[ARMS].T @ pool[ARMS])
    multiplier = stats.norm.isf(0.01) if sigma else stats.t.isf(0.01, 3)
    multiplier = min(multiplier, math.sqrt(3 * stats.f.isf(0.1, 3, 1e12 if sigma else 3)))
    widths = multiplier * np.sqrt(np.diag(pool @ covariance @ pool.T))
    assert found["theta"] == pytest.approx(theta)
    assert found["covariance"] == pytest.approx(covariance, abs=1e-12)
    assert [arm["lower"] for arm in found["predictions"]] == pytest.approx(pool @ theta - widths)
    assert [arm["upper"] for arm in found["predictions"]] == pytest.approx(pool @ theta + widths)
    errors = [item["standard_error"] for item in found["coefficients"]]
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)))


def test_what_was_not_observed_is_null(client):
    observed = [{"arm": "a", "reward": 2}]
    found = estimate(client, arms={"a": [1, 0], "b": [1, 1]}, observations=observed, sigma=1)
    assert found["predictions"][0]["mean"] == pytest.approx(2)
    assert found["predictions"][1] == {"arm": "b", "mean": None, "lower": None, "upper": None}
    assert [item["estimate"] for item in found["coefficients"]] == [pytest.approx(2), None]


def test_with_no_degrees_of_freedom_there_are_no_intervals_but_a_reason(client):
    found = estimate(client, arms=[[1]], observations=[{"arm": "0", "reward": 2}])
    assert found["predictions"] == [{"arm": "0", "mean": 2, "lower": None, "upper": None}]
    assert found["covariance"] is None and "noise is (`sigma`)" in found["reason"]


def test_noisy_arms_count_for_less(client):
    observed = [{"arm": "0", "reward": 0}, {"arm": "1", "reward": 10}]
    found = estimate(client, arms=[[1], [1]], observations=observed, variances=[1, 4])
    assert found["theta"] == pytest.approx([2])


def test_a_filled_in_sheet_gives_back_the_named_coefficients(client):
    sheet = fill_in(run_sheet(client, **BREAD, budget=12, rounding="exact"), loaf)
    query = {"factors": json.dumps(BREAD["factors"]), "model": "quadratic", "top": 1}
    found = answer(client.post("/v1/estimates", params=query, content=sheet, headers=CSV))
    assert found == estimate(client, **BREAD, run_sheet=sheet, top=1)
    assert {item["name"]: item["estimate"] for item in found["coefficients"]} == pytest.approx(
        {"intercept": 10, "temp": 2, "flour[rye]": 0.5, "flour[wheat]": -0.5, "temp^2": -3}
        | {"temp:flour[rye]": 0, "temp:flour[wheat]": 0},
        abs=1e-9,
    )
    assert [arm["settings"] for arm in found["predictions"]] == [{"temp": 175, "flour": "rye"}]


def test_settings_between_the_levels_are_used_as_they_were_run(client):
    runs = [{"temp": t, "flour": f} for t in (148, 180.5, 199) for f in ("rye", "wheat")]
    observed = [{"settings": run, "reward": loaf(run)} for run in runs]
    found = estimate(client, **BREAD, observations=observed)
    assert found["theta"] == pytest.approx([10, 2, 0.5, 0, -3], abs=1e-9)


def test_a_sheet_of_vectors_can_be_analysed_alone_but_not_with_another_pool(client):
    arms = {"=low": [1, -1], "mid": [1, 0], "high": [1, 1]}
    sheet = fill_in(run_sheet(client, arms=arms, budget=4), lambda row: 3 + 2 * float(row["x1"]))
    alone = answer(client.post("/v1/estimates", content=sheet, headers=CSV))
    assert {arm["arm"]: round(arm["mean"], 9) for arm in alone["predictions"]} == {
        "=low": 1,
        "high": 5,
    }
    assert estimate(client, arms=arms, run_sheet=sheet)["predictions"][1]["mean"] == pytest.approx(
        3
    )
    other = {"arms": arms | {"high": [1, 2]}, "run_sheet": sheet}
    assert "but arm 'high' has 2" in refusal(client.post("/v1/estimates", json=other))


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"arms": [[1]]}, "observations: give either"),
        ({"arms": [[1]], "observations": []}, "observations: list should have at least 1"),
        ({"arms": [[1]], "observations": [{"arm": "1", "reward": 1}]}, "observations[0].arm: no"),
        ({"arms": [[1]], "observations": [{"reward": 1}]}, "observations[0]: give either"),
        ({"arms": [[1]], "observations": [{"arm": "0", "reward": 1e308}]}, "[0].reward"),
        ({"arms": [[0], [1]], "observations": OBSERVED[:1]}, "observations"),
        ({"arms": [[1], [1e308]], "observations": OBSERVED[:1]}, "arms"),
        ({"arms": [[1]], "observations": OBSERVED[:1], "variances": [0]}, "variances"),
        ({"run_sheet": "temp,flour,reward\n150,rye,1\n"}, "no column varies"),
        (BREAD | {"run_sheet": "temp,flour,reward\n1750,rye,1\n"}, "row 2: temp is 1750, far"),
    ],
)
def test_bad_observations_are_refused(client, body, detail):
    assert detail in refusal(client.post("/v1/estimates", json=body))


def test_an_even_design_is_scored_against_the_known_optima(client):
    pulls = dict.fromkeys("01234", 2)
    found = answer(client.post("/v1/evaluations", json={"arms": QUADRATIC, "pulls": pulls}))
    information = np.array(QUADRATIC).T @ np.array(QUADRATIC) / 5
    trace, determinant = np.trace(np.linalg.inv(information)), np.linalg.det(information)
    assert found["criteria"]["A"] == pytest.approx(trace)
    assert found["efficiency"]["A"] == pytest.approx(8 / trace, rel=1e-5)
    assert found["efficiency"]["D"] == pytest.approx((determinant * 27 / 4) ** (1 / 3), rel=1e-5)


def test_a_run_sheet_scores_as_its_design_said(client):
    body = BREAD | {"budget": 7, "rounding": "exact", "run_sheet": True}
    design = answer(client.post("/v1/designs", json=body))
    found = answer(client.post("/v1/evaluations", json=BREAD | {"run_sheet": design["run_sheet"]}))
    assert found["total"] == 7
    assert found["criteria"]["D"] == pytest.approx(design["allocation"]["value"])


def test_a_singular_design_scores_zero_and_an_unknown_arm_is_refused(client):
    found = answer(client.post("/v1/evaluations", json={"arms": QUADRATIC, "pulls": {"0": 9}}))
    assert (found["design_rank"], found["criteria"]["A"], found["efficiency"]["A"]) == (1, None, 0)
    unknown = client.post("/v1/evaluations", json={"arms": QUADRATIC, "pulls": {"x": 9}})
    assert "pulls: no arm is named 'x'" in refusal(unknown)


def test_a_run_sheet_carries_the_variances_back(client):
    arms, variances = np.array([[1, -1], [1, 0], [1, 1]]), np.array([1, 2, 4])
    plan = {"arms": arms.tolist(), "variances": variances.tolist(), "budget": 6.0}
    design = client.post("/v1/designs", json={**plan, "run_sheet": True}).json()
    sheet = design["run_sheet"].replace(",\n", ",1\n")
    found = client.post("/v1/estimates", json={"run_sheet": sheet, "sigma": 1}).json()
    information = sum(
        row["pulls"] * np.outer(*[arms[row["index"]]] * 2) / variances[row["index"]]
        for row in design["support"]
    )
    assert found["covariance"] == pytest.approx(np.linalg.inv(information))


def test_terms_that_cannot_be_told_apart_are_named_before_and_after_the_runs(client):
    plan = {
        "factors": {"a": [1, 2], "b": ["x", "y"]},
        "model": "interactions",
        "exclude": [{"a": 2, "b": "y"}],
    }
    exact = {"budget": 3, "rounding": "exact", "run_sheet": True}
    design = client.post("/v1/designs", json=plan | exact).json()
    lost, saturated = design["notes"]
    assert "only 3 of the model's 4 terms" in lost
    assert "all 3 runs" in saturated
    sheet = design["run_sheet"].replace(",\n", ",1\n")
    found = client.post("/v1/estimates", json={**plan, "run_sheet": sheet, "sigma": 1}).json()
    assert "only 3 of the 4 coefficients" in found["reason"]
