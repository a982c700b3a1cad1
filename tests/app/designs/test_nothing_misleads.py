"""Requests where the right arithmetic alone would mislead."""

import csv
import io
import itertools
import json
import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from app.designs import service
from app.designs.submissions import Submission
from tests.app.designs.support import BREAD, CSV, answer, fill_in, loaf, npy, refusal

OVENS = pd.DataFrame(itertools.product([150, 175, 200], [1, 2, 4]), columns=["temp", "pressure"])
PART = b'--b\r\nContent-Disposition: form-data; name="%s"; filename="f"\r\n\r\n'
OVEN_FILE = OVENS.to_csv(index=False)
LOTS = """lot,temp,flour,Remarks
A1,150,rye,
B2,150,wheat,old
C3,175,rye,
D4,200,rye,
E5,200,wheat,
"""


def design(client, **body):
    return answer(client.post("/v1/designs", json=body))


def estimate(client, table, **body):
    sheet = table if isinstance(table, str) else table.to_csv(index=False)
    return answer(client.post("/v1/estimates", json={"run_sheet": sheet, **body}))


def with_files(client, route, fields, **files):
    parts = {name: (f"{name}.csv", text.encode()) for name, text in files.items()}
    return client.post(f"/v1/{route}", data=fields, files=parts)


def coefficients(found):
    return {item["name"]: item["estimate"] for item in found["coefficients"]}


def oven(row):
    return 100 - 0.1 * float(row["temp"]) + 2 * float(row["pressure"]) + int(row["run"]) % 2 / 1e4


@pytest.fixture
def composite():
    """A central composite design around (85, 175)."""
    axial = [(1.414, 0), (-1.414, 0), (0, 1.414), (0, -1.414)]
    coded = np.array([*itertools.product([-1, 1], repeat=2), *axial, *[(0, 0)] * 5])
    x, z = coded.T
    noise = np.random.default_rng(0).normal(0, 0.17, len(x))
    reward = 84 + x + z / 2 - 1.3 * x**2 - z**2 + noise
    return pd.DataFrame({"time": 85 + 5 * x, "temp": 175 + 5 * z, "reward": reward})


def test_a_budget_for_factors_is_spent_exactly(client):
    found = design(client, factors={f"f{n}": [-1, 1] for n in range(11)}, budget=12)
    assert (found["allocation"]["rounding"], found["allocation"]["total"]) == ("exact", 12)
    assert [run["run"] for run in found["runs"]] == list(range(1, 13))


def test_runs_come_in_the_sheets_order_and_go_back_as_observations(client):
    found = design(client, **BREAD, budget=9, run_sheet=True, seed=4)
    rows = list(csv.DictReader(io.StringIO(found["run_sheet"])))
    assert [run["settings"] for run in found["runs"]] == [
        {"temp": int(row["temp"]), "flour": row["flour"]} for row in rows
    ]
    observations = [run | {"reward": loaf(run["settings"])} for run in found["runs"]]
    observations[0]["reward"] = None
    fitted = answer(client.post("/v1/estimates", json=BREAD | {"observations": observations}))
    assert (fitted["left_out"], fitted["degrees_of_freedom"]) == (["observations[0]"], 3)


def test_a_model_with_no_intercept_passes_through_zero(client):
    plan = {"factors": {"dose": [0, 5, 10]}, "model": "dose - 1"}
    found = estimate(client, "dose,reward\n0,0\n5,10\n10,20\n", **plan)
    assert [arm["mean"] for arm in found["predictions"]] == pytest.approx([0, 10, 20])
    assert coefficients(found) == {"dose": pytest.approx(2)}
    assert {run["settings"]["dose"] for run in design(client, **plan, budget=4)["runs"]} == {10}


def test_a_model_that_depends_on_the_centring_says_so(client):
    (note,) = design(client, factors=BREAD["factors"], model="temp:flour")["notes"]
    assert "'temp'" in note and "175" in note
    assert "notes" not in design(client, **BREAD)


def test_blends_get_scheffes_coefficients_and_no_best_off_their_sum(client):
    blends = [b for b in itertools.product([0, 0.5, 1], repeat=3) if sum(b) == 1] * 2
    runs = pd.DataFrame(blends, columns=["x1", "x2", "x3"])
    runs["reward"] = np.random.default_rng(0).normal(10, 3, len(runs))
    factors = {name: [0, 0.5, 1] for name in runs.columns[:3]}
    found = estimate(client, runs, factors=factors, model="(x1+x2+x3)^2 - 1", top=27)
    expected = smf.ols("reward ~ (x1+x2+x3)**2 - 1", runs).fit().params
    assert coefficients(found) == pytest.approx(dict(expected))
    is_blend = [sum(arm["settings"].values()) == 1 for arm in found["predictions"]]
    assert is_blend == [True] * 6 + [False] * 21
    assert is_blend == ["extrapolated" not in arm for arm in found["predictions"]]
    assert found["best"] == found["predictions"][0]


def test_a_table_with_a_model_has_an_intercept(client):
    query = {"model": "linear", "budget": 8, "run_sheet": True}
    planned = answer(client.post("/v1/designs", params=query, content=OVEN_FILE, headers=CSV))
    assert planned["columns"] == ["intercept", "temp", "pressure"]
    sheet = fill_in(planned["run_sheet"], oven)
    fields = {"model": "linear"}
    found = answer(with_files(client, "estimates", fields, arms=OVEN_FILE, run_sheet=sheet))
    assert coefficients(found)["temp"] / 25 == pytest.approx(-0.1, abs=1e-4)
    assert [arm["arm"] for arm in found["predictions"]] == [f"row {n}" for n in range(2, 11)]


def test_vectors_with_no_intercept_say_so_and_a_fit_that_needs_one_is_refused(client):
    def planned(**more):
        query = {"budget": 8, "run_sheet": True, **more}
        return answer(client.post("/v1/designs", params=query, content=OVEN_FILE, headers=CSV))

    assert "no intercept" in planned()["notes"][0]
    assert "notes" not in planned(intercept=False)
    assert planned(intercept=True)["columns"] == ["intercept", "temp", "pressure"]
    as_csv = client.post(
        "/v1/designs?budget=8", content=OVEN_FILE, headers=CSV | {"accept": "text/csv"}
    )
    assert "no intercept" in as_csv.headers["design-notes"]

    runs = OVENS.assign(run=range(9), arm=range(9))[["run", "arm", "temp", "pressure"]]
    sheet = fill_in(runs.assign(reward="").to_csv(index=False), oven)
    assert "add one (`intercept=true`)" in refusal(
        client.post("/v1/estimates", json={"run_sheet": sheet})
    )
    assert estimate(client, sheet, intercept=True)["theta"] == pytest.approx(
        [100, -0.1, 2], abs=1e-3
    )
    assert len(estimate(client, sheet, intercept=False)["theta"]) == 2
    with_ones = fill_in(planned(intercept=True)["run_sheet"], oven)
    assert len(estimate(client, with_ones, intercept=True)["theta"]) == 3


def test_a_factor_that_the_analysis_forgot_is_refused_by_name(client):
    sheet = "run,temp,hours,Notes,reward,by\n1,150,1,,3,ann\n2,200,1,wet,4,bo\n3,150,3,,5,cy\n"
    body = {"factors": {"temp": [150, 200]}, "run_sheet": sheet}
    assert "'hours' is not one of the factors" in refusal(client.post("/v1/estimates", json=body))
    found = estimate(client, sheet, factors={"temp": [150, 200], "hours": [1, 3]})
    assert found["read_as"] == {
        **{"run": "names", "temp": "number", "hours": "number"},
        **{"Notes": "ignored", "reward": "response", "by": "ignored"},
    }


def test_nothing_outside_what_was_run_is_recommended(client):
    sheet = "hours,flour,reward\n1,rye,1\n2,oat,2.1\n2.95,rye,2.9\n1,oat,1.1\n"
    factors = {"hours": [1, 2, 3, 10], "flour": ["rye", "oat", "wheat"]}
    found = estimate(client, sheet, factors=factors, model="hours", top=12)
    assert found["best"]["settings"]["hours"] == 3
    assert (
        [arm.get("extrapolated", False) for arm in found["predictions"]]
        == [
            arm["settings"]["hours"] == 10 or arm["settings"]["flour"] == "wheat"
            for arm in found["predictions"]
        ]
        == [False] * 6 + [True] * 6
    )


def test_corners_that_a_fraction_skips_may_be_recommended(client):
    sheet = "a,b,c,reward\n0,0,0,0\n1,1,0,2\n1,0,1,2\n0,1,1,2\n"
    found = estimate(client, sheet, factors={name: [0, 1] for name in "abc"})
    assert found["best"]["settings"] == {"a": 1, "b": 1, "c": 1}


def test_squares_follow_the_levels_that_were_run(client, composite):
    plan = {"factors": {"time": [80, 90], "temp": [170, 180]}, "model": "quadratic"}
    fit = smf.ols("reward ~ time * temp + I(time**2) + I(temp**2)", composite).fit()
    assert estimate(client, composite, **plan)["sigma"] == pytest.approx(math.sqrt(fit.scale))
    written_out = plan | {"model": "time * temp + I(time^2) + I(temp^2)"}
    assert estimate(client, composite, **written_out)["sigma"] == pytest.approx(
        math.sqrt(fit.scale)
    )
    corners = pd.concat([composite[:4], composite[:4].assign(time=lambda runs: runs.time + 0.2)])
    assert "time^2" not in coefficients(estimate(client, corners, **plan))


def test_blocks_are_taken_out_of_the_noise(client, composite):
    runs = composite.assign(day=["mon", "tue"] * 6 + ["mon"])
    runs["reward"] += 4 * (runs.day == "tue")
    fit = smf.ols("reward ~ day + time * temp + I(time**2) + I(temp**2)", runs).fit()
    table = runs.rename(columns={"day": "Block", "reward": "yield"})
    found = estimate(client, table, response="yield", model="quadratic")
    assert (found["sigma"], found["degrees_of_freedom"]) == pytest.approx((fit.scale**0.5, 6))


@pytest.mark.parametrize("levels", [3, 21, 201])
def test_a_finer_grid_never_widens_an_interval_past_scheffes(client, composite, levels):
    factors = {
        "time": {"low": 80, "high": 90, "levels": levels},
        "temp": {"low": 170, "high": 180, "levels": levels},
    }
    found = estimate(client, composite, factors=factors, model="quadratic", top=1)
    fit = smf.ols("reward ~ time * temp + I(time**2) + I(temp**2)", composite).fit()
    scheffe = math.sqrt(6 * stats.f.isf(0.05, 6, 7))
    on_grid = min(scheffe, stats.t.isf(0.025 / levels**2, 7))
    # The best settings may lie anywhere in the ranges.
    for best, multiplier in ((found["predictions"][0], on_grid), (found["best"], scheffe)):
        error = fit.get_prediction(pd.DataFrame([best["settings"]])).se_mean[0]
        assert best["upper"] - best["mean"] == pytest.approx(multiplier * error, rel=1e-5)


@pytest.mark.parametrize("criterion", "AE")
def test_a_categorys_levels_are_treated_alike_and_all_shown(client, criterion):
    factors = {"soil": list("abcde")}
    found = design(client, factors=factors, criterion=criterion, budget=50, run_sheet=True)
    assert [arm["pulls"] for arm in found["support"]] == [10] * 5
    sheet = fill_in(
        found["run_sheet"], lambda row: "abcde".index(row["soil"]) + int(row["run"]) / 1e9
    )
    fitted = estimate(client, sheet, factors=factors)["coefficients"][1:]
    assert [item["estimate"] for item in fitted] == pytest.approx([-2, -1, 0, 1, 2], abs=1e-6)
    assert len({round(1e12 * item["standard_error"]) for item in fitted}) == 1


@pytest.mark.parametrize("exclude", [[], [{"soil": "a", "seed": "x"}]])
def test_the_order_of_a_categorys_levels_changes_no_value(client, exclude):
    def values(soils):
        factors = {"soil": list(soils), "seed": list("xyz"), "water": [1, 2]}
        body = {"factors": factors, "model": "soil * seed + water", "exclude": exclude}
        return design(client, **body, criterion="A")["criteria"]["A"]

    assert values("abcd") == pytest.approx(values("dcab"), rel=1e-5)


@pytest.mark.parametrize(
    "stated",
    [
        {"factors": {"operator": {"categories": [1, 2, 3]}}},
        {"factors": {"operator": [1, 2, 3]}, "categories": ["operator"]},
        {"factors": {"operator": ["1", "2", "3"]}},
        {"candidates": [{"operator": n} for n in (1, 2, 3)], "categories": ["operator"]},
        {"categories": ["operator"]},
    ],
)
def test_numbered_people_are_categories(client, stated):
    sheet = "operator,reward\n1,5\n1,5.1\n2,9\n2,9.1\n3,4\n3,4.1\n"
    found = estimate(client, sheet, **stated)
    assert found["sigma"] == pytest.approx(math.sqrt(0.005))
    assert coefficients(found)["operator[2]"] == pytest.approx(3)


def test_runs_already_made_count_off_the_grid_and_where_excluded(client):
    made = [(176, "rye"), (200, "rye"), (200, "rye"), (150, "wheat")]
    plan = BREAD | {"exclude": [{"temp": 200, "flour": "rye"}], "budget": 3}
    listed = [{"settings": {"temp": temp, "flour": flour}} for temp, flour in made]
    found = design(client, **plan, existing=listed)
    sheet = "temp,flour\n" + "".join(f"{temp},{flour}\n" for temp, flour in made)
    assert found == design(client, **plan, existing=sheet)

    def value(runs):
        t, f = np.array(
            [((temp - 175) / 25, 1 if flour == "rye" else -1) for temp, flour in runs]
        ).T
        rows = np.column_stack([t**0, t, f, t * f, t * t])
        return np.linalg.slogdet(rows.T @ rows / len(rows))[1]

    allowed = [run for run in itertools.product(*BREAD["factors"].values()) if run != (200, "rye")]
    best = max(
        value([*made, *more]) for more in itertools.combinations_with_replacement(allowed, 3)
    )
    assert found["allocation"]["value"] == pytest.approx(best)
    every = listed + found["runs"]
    body = BREAD | {"exclude": plan["exclude"], "pulls": every}
    assert answer(client.post("/v1/evaluations", json=body))["criteria"]["D"] == pytest.approx(best)


def test_earlier_runs_outside_the_pools_span_tell_nothing_that_they_cannot(client):
    """Wheat has an effect of its own, so one run of it says nothing about rye."""
    plan = {"factors": BREAD["factors"], "exclude": [{"flour": "wheat"}], "budget": 2}
    one = design(client, **plan, existing=[{"settings": {"temp": 200, "flour": "wheat"}}])
    assert [arm["weight"] for arm in one["support"]] == pytest.approx([0.5, 0.5], abs=1e-4)


def test_a_failed_run_is_no_existing_one(client):
    sheet = "temp,reward\n150,\n150,NA\n200,5\n200,5.2\n"
    found = design(client, factors={"temp": [150, 200]}, existing=sheet, budget=2)
    assert [run["settings"]["temp"] for run in found["runs"]] == [150, 150]
    assert "row 2, row 3" in found["notes"][0]


@pytest.mark.parametrize("response", ["reward", "height"])
def test_with_no_factors_given_all_other_columns_are_and_a_note_says_so(client, response):
    sheet = (
        f"Trial,temp,{response},flour,by\n1,1,5,rye,ann\n2,2,9,oat,\n3,3,7,rye,bo\n4,1,8,oat,cy\n"
    )
    found = estimate(client, sheet, response=response)
    assert (
        list(found["factors"]) == ["temp", "flour"] and "linear in temp, flour" in found["notes"][0]
    )


def test_a_second_response_may_stand_beside_the_reward(client):
    sheet = "run,temp,reward,weight\n1,150,,3\n2,200,,5\n3,150,,3\n"
    for pool in ({}, {"factors": {"temp": [150, 200]}}):
        assert estimate(client, sheet, response="weight", **pool)["theta"] == pytest.approx([4, 1])


def test_results_may_name_their_candidates(client):
    sheet = "lot,reward\nA1,1\nB2,2\nD4,3\n"
    found = answer(with_files(client, "estimates", {"model": "linear"}, arms=LOTS, run_sheet=sheet))
    assert (found["best"]["arm"], found["best"]["mean"]) == ("E5", pytest.approx(4))


def test_what_may_not_be_meant_gets_a_note(client):
    def notes(**body):
        return " ".join(design(client, **body)["notes"])

    assert "no unit" in notes(factors={"temp": ["180°C", "205°C"]})
    assert "no curvature for: t" in notes(factors={"t": [1, 2]}, model="quadratic")
    assert "only counts the rows" in notes(candidates=[{"loaf": n} for n in range(1, 7)])
    assert "notes" not in design(client, candidates=[{"dose": n + 0.5} for n in range(6)])
    two_points = "arm,temp,pressure,reward\na,100,3,96\nb,200,1,82\n"
    assert "no intercept" in " ".join(estimate(client, two_points)["notes"])


def test_a_factor_called_weight_keeps_its_heading():
    body = io.BytesIO(json.dumps({"factors": {"weight": [1, 2]}}).encode())
    assert service.design(Submission(body, "json"), "csv").content.startswith(b"weight,weight_\n")


def test_a_sheet_beside_its_pool_ranks_every_row_and_alone_says_that_it_does_not(client):
    fields = {"intercept": "true", "budget": "4", "run_sheet": "true"}
    sheet = fill_in(
        answer(with_files(client, "designs", fields, arms=OVEN_FILE))["run_sheet"], oven
    )
    beside = with_files(client, "estimates", {"intercept": "true"}, arms=OVEN_FILE, run_sheet=sheet)
    assert [arm["row"] for arm in answer(beside)["predictions"]] == list(range(2, 11))
    assert "Only the 4 arms that were run" in estimate(client, sheet)["notes"][0]


def test_candidates_hold_text_and_keep_their_names(client):
    query = {"model": "linear", "budget": 4, "max_pulls": 1}
    found = answer(client.post("/v1/designs", params=query, content=LOTS, headers=CSV))
    assert {run["arm"]: run["settings"] for run in found["runs"]}["E5"] == {
        "temp": 200,
        "flour": "wheat",
    }
    assert [(arm["arm"], arm["row"]) for arm in found["support"]] == [
        ("A1", 2),
        ("B2", 3),
        ("D4", 5),
        ("E5", 6),
    ]
    assert found["read_as"] == {
        "lot": "names",
        "temp": "number",
        "flour": "category",
        "Remarks": "ignored",
    }
    records = pd.read_csv(io.StringIO(LOTS)).drop(columns="Remarks").to_dict("records")
    assert design(client, candidates=records, budget=4, max_pulls=1)["runs"] == found["runs"]
    without = design(client, candidates=records, exclude=[{"temp": 200, "flour": "rye"}], budget=4)
    assert {run["arm"] for run in without["runs"]} == {"A1", "B2", "C3", "E5"}


@pytest.mark.parametrize("spelling", ["Blé", "BLÉ", "ble\u0301", "blé."])
def test_a_level_that_is_retyped_is_the_same_level(client, spelling):
    table = LOTS.replace("rye", "blé").replace("175,blé", f"175,{spelling}")
    found = answer(client.post("/v1/designs?model=linear", content=table, headers=CSV))
    assert found["rank"] == 3 and "read alike" in found["notes"][0]


@pytest.mark.parametrize(
    ("table", "query", "cause"),
    [
        (LOTS.replace("175", "17O"), {}, "row 4, column 2 (temp): '17O' is not a number"),
        (LOTS.replace("175,rye", "175,"), {}, "row 4, column 3 (flour): the cell is empty"),
        (LOTS.replace("175,rye", "175,NA"), {}, "'NA' looks missing"),
        (LOTS.replace("rye", "Aa").replace("wheat", "AA"), {}, "only in letter case"),
        (LOTS.replace("0,", "0°C,").replace("5,r", "5°F,r"), {}, "'150°C' is not a number"),
        (LOTS, {"model": "tmp"}, "model: 'tmp' is not one of the columns"),
        (LOTS, {"categories": "tmp"}, "categories: 'tmp' is not one of the columns"),
        (LOTS, {"intercept": True}, "intercept: it is for arms"),
        (LOTS.replace("Remarks", "temp"), {"model": "temp"}, "more than one column"),
        ("1,2\n3,4\n", {}, "needs a header"),
    ],
)
def test_a_bad_table_of_candidates_is_refused(client, table, query, cause):
    query = {"model": "linear"} | query
    assert cause in refusal(client.post("/v1/designs", params=query, content=table, headers=CSV))


def test_a_sheet_with_accents_survives_excel_on_windows(client):
    plan = {"factors": {"flour": ["blé", "rye"]}}
    sheet = client.post("/v1/designs", json=plan | {"budget": 4}, headers={"accept": "text/csv"})
    # Excel takes a file with no byte order mark to be in the system's code page.
    shown = sheet.content.decode("utf-8-sig" if sheet.content[:3] == b"\xef\xbb\xbf" else "cp1252")
    saved = shown.replace(",\n", ",1\r\n").encode("utf-8-sig")
    query = {"factors": json.dumps(plan["factors"])}
    found = answer(client.post("/v1/estimates", params=query, content=saved, headers=CSV))
    assert "flour[blé]" in coefficients(found)


def test_a_pool_wider_than_it_is_tall_is_solved_on_its_span(client):
    pool = np.random.default_rng(0).normal(size=(5, 1067))
    text = pd.DataFrame(pool).add_prefix("nm").to_csv(index=False)
    for content, headers in ((text, CSV), (npy(pool), {})):
        url = "/v1/designs?budget=10&run_sheet=true"
        found = answer(client.post(url, content=content, headers=headers))
        assert (found["status"], found["rank"]) == ("optimal", 5)
        assert found["value"] == pytest.approx(np.linalg.slogdet(pool @ pool.T / 5)[1])
    fitted = estimate(client, fill_in(found["run_sheet"], lambda row: row["arm"]))
    assert all(
        arm["mean"] == pytest.approx(int(arm["arm"]), abs=1e-9) for arm in fitted["predictions"]
    )


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        (b"x", "multipart/form-data", "not a valid form"),
        (b"x", "multipart/form-data; boundary=b", "not a valid form"),
        (
            PART % b"model" + b"x\r\n--b--\r\n",
            "multipart/form-data; boundary=b",
            "may be files",
        ),
        (
            PART % b"arms" + b"1,2\n3,4\n",
            "multipart/form-data; boundary=b",
            "arms",
        ),
    ],
    ids=range(4),
)
def test_a_bad_form_is_refused(client, content, kind, cause):
    assert cause in refusal(
        client.post("/v1/designs", content=content, headers={"content-type": kind})
    )
