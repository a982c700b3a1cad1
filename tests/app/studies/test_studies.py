"""Studies, on a real server and on both databases."""

import io
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pytest

from app.formats import xlsx
from tests.app.designs.support import BREAD, CSV, answer, fill_in, loaf, refusal
from tests.server import Server

PLAN = BREAD | {"exclude": [{"temp": 200, "flour": "rye"}], "budget": 10}
_numbers = itertools.count()


class Study:
    def __init__(self, http, body=PLAN, **request):
        self.http, self.name = http, f"study {next(_numbers)}"
        self.path = f"/v1/studies/{self.name}"
        created = http.put(self.path, **request or {"json": body})
        assert created.status_code == 201, created.text
        self.runs = created.json()["runs"]

    def read(self):
        return answer(self.http.get(self.path))

    def post(self, route, body):
        sent = {"content": body, "headers": CSV} if isinstance(body, str) else {"json": body}
        return self.http.post(f"{self.path}/{route}", **sent)

    def enter(self, results):
        return answer(self.post("results", results))

    def measure(self, reward, runs=None):
        results = [{"run": run["run"], "reward": reward(run)} for run in runs or self.runs]
        return self.enter(results)

    def add(self, **body):
        known, self.runs = len(self.runs), answer(self.post("runs", body))["runs"]
        return self.runs[known:]

    def sheet(self):
        return self.http.get(f"{self.path}/runs").text


def height(run):
    return loaf(run["settings"]) + run["run"] % 3 / 10


def rewards(study):
    return [run["reward"] for run in study["runs"]]


def test_a_study_keeps_its_plan_and_runs_until_it_is_deleted(http):
    study = Study(http)
    designed = answer(http.post("/v1/designs", json=PLAN))["runs"]
    assert study.runs == [run | {"round": 1, "reward": None} for run in designed]
    assert (study.read()["plan"], study.read()["analysis"]) == (PLAN, None)
    study.measure(height, study.runs[:2])
    assert answer(http.put(study.path, json=dict(reversed(PLAN.items())))) == study.read()
    assert "another body" in refusal(http.put(study.path, json=PLAN | {"budget": 9}), 409)
    listed = {each["name"]: each for each in answer(http.get("/v1/studies"))["studies"]}
    assert (listed[study.name]["runs"], listed[study.name]["measured"]) == (10, 2)
    assert http.delete(study.path).status_code == 204
    assert "no study" in refusal(study.post("results", [{"run": 1, "reward": 1}]), 404)
    assert set(rewards(http.put(study.path, json=PLAN).json())) == {None}


def test_the_analysis_waits_for_the_whole_model_and_is_that_of_an_estimate(http):
    study = Study(http, PLAN | {"sigma": 7, "effect": 1})
    ends = [run for run in study.runs if run["settings"]["temp"] != 175]
    assert "too few" in study.measure(height, ends)["reason"]
    found = study.measure(height)["analysis"]
    observations = [{"settings": run["settings"], "reward": height(run)} for run in study.runs]
    body = BREAD | {"exclude": PLAN["exclude"], "observations": observations}
    expected = answer(http.post("/v1/estimates", json=body))
    assert all(found[part] == expected[part] for part in ("terms", "sigma", "best", "residuals"))
    lowest = answer(http.patch(study.path, json={"goal": "min", "model": "temp"}))["analysis"]
    assert (lowest["model"], lowest["best"]["settings"]["temp"]) == ("temp", 150)


def test_an_old_copy_neither_blanks_nor_undoes_what_others_entered(http):
    study = Study(http)
    copy = study.enter([{"run": 1, "reward": 91}])["runs"]
    sheet = study.sheet()
    study.enter([{"run": 1, "reward": 9.1}, {"run": 2, "reward": 8}])
    sheet = fill_in(sheet, lambda row: 7 if row["run"] == "3" else row["reward"])
    copy[3]["reward"] = 6
    for old in (sheet, copy):
        found = study.enter(old)
        assert "run 1's reward" in found["notes"][0]
    assert rewards(found)[:5] == [9.1, 8, 7, 6, None]
    assert found["runs"][0]["replaced"] == {"reward": [91]}
    assert rewards(study.enter({"run": 1, "reward": 91}))[0] == 91


def test_results_and_rounds_that_come_at_once_are_all_kept(http):
    study = Study(http, PLAN | {"response": ["height", "crust"]})
    sent = [
        ("results", [{"run": n, name: n}]) for n in range(1, 11) for name in ("height", "crust")
    ]
    sent[5:5] = [("runs", {"budget": 2}), ("runs", {"budget": 3})]
    with ThreadPoolExecutor(8) as threads:
        assert {each.status_code for each in threads.map(lambda s: study.post(*s), sent)} == {200}
    runs = study.read()["runs"]
    assert [run["run"] for run in runs] == list(range(1, 16))
    assert all(run["height"] == run["crust"] == run["run"] for run in runs[:10])
    assert set(study.read()["analysis"]["best"]["mean"]) == {"height", "crust"}


@pytest.mark.slow
def test_a_workbook_goes_out_and_comes_back(http):
    study = Study(http, PLAN | {"factors": BREAD["factors"] | {"flour": ["=blé", "rye"]}})
    sent = http.get(f"{study.path}/runs", headers={"accept": xlsx.MEDIA_TYPE}).content
    workbook, file = openpyxl.load_workbook(io.BytesIO(sent)), io.BytesIO()
    for run in study.runs:
        workbook["runs"].cell(run["run"] + 1, 4, height(run))
    workbook["runs"].cell(2, 2, study.runs[0]["settings"]["temp"] - 1)
    workbook["runs"].cell(3, 4, "NA")
    workbook.save(file)
    found = answer(http.post(f"{study.path}/results", content=file.getvalue()))
    assert found["runs"][0]["replaced"] == {"temp": [study.runs[0]["settings"]["temp"]]}
    assert found["runs"][1]["failed"] and found["analysis"]["left_out"] == ["run 2"]
    alone = answer(http.post("/v1/estimates", content=file.getvalue()))
    assert alone["theta"] == pytest.approx(found["analysis"]["theta"])


def test_further_runs_replace_failed_ones_and_count_those_to_come(http):
    study = Study(http, {"factors": {"x": [0, 1]}, "budget": 6})
    failed = [run for run in study.runs if run["settings"]["x"]][:2]
    study.measure(lambda _: None, failed)
    assert [(run["run"], run["settings"]["x"]) for run in study.add(budget=2, round=2)] == [
        (7, 1),
        (8, 1),
    ]
    assert study.add(budget=2, round=2) == []
    assert "next round is 3" in refusal(study.post("runs", {"budget": 3, "round": 2}), 409)
    assert len(study.add(effect=1, power=0.8)) == 34 - 6


def test_a_split_plot_goes_on_in_plots_and_is_fitted_by_reml(http):
    plan = BREAD | {"model": "linear", "blocks": {"sizes": [2] * 4}, "hard_to_change": ["temp"]}
    study = Study(http, plan)
    more = study.add(budget=4)
    assert [run["block"] for run in more] == [5, 5, 6, 6]
    assert len({(run["block"], run["settings"]["temp"]) for run in more}) == 2
    found = study.measure(lambda run: height(run) + run["block"] % 3)["analysis"]
    assert (found["method"], found["terms"][0]["denominator_df"]) == ("reml", pytest.approx(4))


@pytest.mark.parametrize("query", [{"model": "linear"}, {"intercept": True}], ids=str)
def test_a_pool_in_a_file_is_remembered(http, query):
    sent = {
        "content": "lot,damp\nA,11\nB,12\nC,14\n",
        "headers": CSV,
        "params": query | {"budget": 4},
    }
    study = Study(http, **sent)
    assert http.put(study.path, **sent).status_code == 200
    assert {run["arm"] for run in study.add(budget=2)} == {"A", "C"}
    found = study.enter(fill_in(study.sheet(), lambda row: row["damp"]))["analysis"]
    assert {arm["arm"]: arm["mean"] for arm in found["predictions"]} == pytest.approx(
        {"A": 11, "B": 12, "C": 14}
    )


def test_candidates_may_be_left_with_one_level_of_a_factor(client):
    candidates = [{"damp": damp, "flour": flour} for damp in (11, 14) for flour in ("rye", "oat")]
    study = Study(client, {"candidates": candidates, "exclude": [{"flour": "oat"}], "budget": 4})
    found = study.enter(fill_in(study.sheet(), lambda row: row["damp"]))["analysis"]
    assert found["best"]["mean"] == pytest.approx(14)


def test_runs_made_before_the_study_come_with_their_results(http):
    made = "temp,flour,reward\n151,rye,4\n175,wheat,9\n"
    study = Study(http, PLAN | {"existing": made, "budget": 4})
    assert [(run["round"], run["reward"]) for run in study.runs] == [
        (0, 4),
        (0, 9),
        *[(1, None)] * 4,
    ]


def test_chances_are_entered_with_their_trials(http):
    plan = {"factors": {"price": [5, 9]}, "family": "binomial", "trials": "seen", "budget": 2}
    study = Study(http, plan)
    assert "the successes" in refusal(study.post("results", [{"run": 1, "reward": 7, "seen": 5}]))
    found = study.enter([{"run": 1, "reward": 0, "seen": 50}, {"run": 2, "reward": 9, "seen": 50}])
    assert found["analysis"] is None and "separate" in found["reason"]
    assert study.enter([{"run": 1, "reward": 2}])["analysis"]["best"]["mean"] == pytest.approx(0.18)


def test_a_shift_between_rounds_is_fitted(http):
    study = Study(http, PLAN)
    study.add(budget=6)
    found = study.measure(lambda run: height(run) + 4 * run["round"])["analysis"]
    assert found["sigma"] < 0.2 and "shifted" in found["notes"][0]


@pytest.mark.slow
def test_a_curves_further_runs_follow_its_fit(http):
    curve = {"mean": "top*dose/(half + dose)", "parameters": {"top": 1, "half": 40}}
    study = Study(http, curve | {"factors": {"dose": {"low": 0, "high": 150}}, "budget": 4})
    study.measure(lambda run: run["settings"]["dose"] / (2 + run["settings"]["dose"]))
    assert min(run["settings"]["dose"] for run in study.add(budget=4)) < 3


@pytest.mark.slow
def test_an_uncertain_fit_spreads_a_curves_further_runs_within_the_spend(http):
    curve = {"mean": "top*dose/(half + dose)", "parameters": {"top": 1, "half": 20}}
    plan = curve | {"factors": {"dose": {"low": 0, "high": 150, "levels": 76}}, "budget": 6}
    doses = {}
    for noise in (0.001, 0.15):
        study = Study(http, plan | {"costs": {"run": 2}})
        study.measure(
            lambda run, noise=noise: (
                run["settings"]["dose"] / (20 + run["settings"]["dose"])
                + noise * (-1) ** run["run"]
            )
        )
        doses[noise] = [run["settings"]["dose"] for run in study.add(spend=41)]
    assert [len(own) for own in doses.values()] == [20, 20]
    assert set(doses[0.001]) == {16, 150} != set(doses[0.15])


def test_a_bad_request_is_named_and_stores_nothing(http):
    study, good = Study(http), {"run": 1, "reward": 5}
    before, filled = study.read(), fill_in(study.sheet(), lambda _: 1)
    for route, body, cause in [
        ("results", [good, {"run": 11, "reward": 1}], "body[1]: there is no run 11"),
        ("results", [good, good], "run 1 is given twice"),
        ("results", [good, {"run": 2, "reward": "9"}], "body[1].reward"),
        ("results", [{"run": 2, "rewrad": 9}], "'rewrad' is not one of the study's results"),
        ("results", [{"run": 2}], "body[0].reward: this field is required"),
        ("results", [good | {"settings": {"temp": 1750}}], "far outside"),
        ("results", [good | {"settings": {"flour": "oat"}}], "not one of the levels"),
        ("results", [], "at least 1"),
        ("results", filled.replace("wheat", "rye"), "has 'wheat' here"),
        ("results", filled.replace("175", "200"), "has 175 here"),
        ("results", "run,reward\n1,5\n2,x\n", "row 3, column 2 (reward)"),
        ("results", "temp,reward\n150,5\n", "no column is headed 'run'"),
        ("results", study.sheet(), "as is the whole column"),
        ("results", "run,temp (°C),reward\n1,151,5\n", "if it is 'temp', head it so"),
        ("runs", {}, "budget: say how many"),
        ("runs", {"budget": 2, "model": "salt"}, "'salt' is not a factor"),
        ("runs", {"budget": 2, "factors": {"salt": [1, 2]}}, "not one of the plan's factors"),
        ("runs", {"budget": 2, "factors": {"temp": [199, 199.5, 200]}}, "a range (`region`)"),
        ("runs", {"budget": 2, "factors": {"flour": ["rye", "oat"]}}, "not one of the levels"),
    ]:
        assert cause in refusal(study.post(route, body)), body
    assert "at most 20,000" in refusal(study.post("runs", {"budget": 10**6}), 413)
    assert "needs a budget" in refusal(http.put("/v1/studies/none", json=BREAD))
    assert "another column" in refusal(
        http.put("/v1/studies/none", json=PLAN | {"response": "Temp"})
    )
    assert study.read() == before and http.get("/v1/studies/none").status_code == 404


def test_another_studys_sheet_is_refused(client):
    study = Study(client, {"factors": {"temp": [150, 200], "hours": [1, 3]}, "budget": 8})
    before = study.measure(lambda run: run["run"])
    for factors, cause in (
        ({"speed": [1, 2], "gap": [5, 9]}, "as another study's would"),
        ({"temp": [150, 200], "gap": [5, 9]}, "the sheet lacks hours"),
        ({"temp": [155, 205], "hours": [1, 3]}, "throughout, as another study's sheet would"),
    ):
        other = Study(client, {"factors": factors, "budget": 8}).sheet()
        for filled in ("12345678", "1"):
            sheet = fill_in(other, lambda row, runs=filled: 99 if row["run"] in runs else "")
            assert cause in refusal(study.post("results", sheet))
    assert study.read() == before
    remarked, path = "run,by,reward\n1,ann,5\n2,bo,6\n", f"{study.path}/results"
    assert study.post("results", remarked).json()["questions"] == [
        {"column": "by", "roles": ["ignore"]}
    ]
    found = client.post(path, params={"ignore": "by"}, content=remarked, headers=CSV)
    assert rewards(answer(found))[:3] == [5, 6, 3]


def test_every_entry_is_listed_and_can_be_undone(http):
    study = Study(http)
    empty, planned = study.read()["runs"], study.runs[0]["settings"]["temp"]
    first = study.enter(sheet := fill_in(study.sheet(), lambda row: row["run"]))["runs"]
    study.enter(sheet)  # which changes nothing, and so is no entry
    slip = [{"run": 1, "reward": 50, "settings": {"temp": planned + 1}}, {"run": 2, "reward": None}]
    moved, replaced = study.enter(slip)["notes"]
    assert "the settings of run 1." in moved and "undo change 2" in replaced
    assert rewards(study.enter({"run": 3, "clear": True}))[:4] == [50, None, None, 4]
    assert "failed" not in study.read()["runs"][2] and rewards(study.enter(sheet))[2] is None

    page = answer(http.get(f"{study.path}/changes", params={"after": 1, "limit": 1}))
    assert page["next"] == 2 and page["changes"][0]["runs"] == [
        {
            "run": 1,
            "entered": {"temp": planned + 1, "reward": 50},
            "replaced": {"temp": planned, "reward": 1},
        },
        {"run": 2, "entered": {"reward": None}, "replaced": {"reward": 2}},
    ]
    assert "run 1's reward" in refusal(study.post("undo", {"change": 1}), 409)
    for _ in range(2):
        assert rewards(answer(study.post("undo", {"change": 2})))[:4] == [1, 2, None, 4]
    assert answer(http.post(f"{study.path}/undo"))["runs"] == first
    assert answer(http.post(f"{study.path}/undo"))["runs"] == empty
    assert "left to undo" in refusal(http.post(f"{study.path}/undo"), 409)
    assert "no change 9" in refusal(study.post("undo", {"change": 9}), 404)
    assert [each["undone"] for each in answer(http.get(f"{study.path}/changes"))["changes"]] == [
        True
    ] * 3
    listed = answer(http.get("/v1/studies", params={"limit": 1000}))["studies"]
    assert [each["measured"] for each in listed if each["name"] == study.name] == [0]
    http.delete(study.path)
    http.put(study.path, json=PLAN)
    assert answer(http.get(f"{study.path}/changes")) == {"changes": [], "next": None}


def test_no_level_can_lock_a_study(client):
    study = Study(client, {"factors": {"flour": ["rye", "a\0"]}, "budget": 4})
    respelt = client.patch(study.path, json={"factors": {"flour": ["Rye", "a\0"]}})
    assert "'rye' is not one of the levels" in refusal(respelt)
    assert (
        study.enter(fill_in(study.sheet(), lambda row: len(row["flour"])))["analysis"]["rank"] == 2
    )
    many = PLAN | {"response": [f"y{n}" for n in range(21)]}
    assert "at most 20" in refusal(client.put("/v1/studies/many", json=many))


def test_screening_then_curvature_finds_the_peak_across_a_kill(database_url, tmp_path):
    random, peak = np.random.default_rng(0), {"b": 6.5, "d": 3.0, "g": 7.5}

    def process(run):
        misses = [run["settings"][name] - at for name, at in peak.items()]
        return 80 - 0.4 * np.dot(misses, misses) + random.normal(0, 0.3)

    plan = {"factors": {name: {"low": 0, "high": 10} for name in "abcdefg"}, "budget": 12}
    with Server(tmp_path, database_url=database_url) as server, server.client() as http:
        study = Study(http, plan)
        screened = study.measure(process)
        server.kill()
    with Server(tmp_path, database_url=database_url) as server, server.client() as study.http:
        assert study.read() == screened
        active = [term["term"] for term in screened["analysis"]["terms"] if term["p_value"] < 0.01]
        assert active == list(peak)
        more = study.add(budget=10, model=f"quadratic({', '.join(active)})")
        assert {run["settings"]["a"] for run in more} == {5}
        best = study.measure(process, more)["analysis"]["best"]
    assert {name: best["settings"][name] for name in peak} == pytest.approx(peak, abs=0.2)
    assert best["lower"] < 80 < best["upper"]


def test_a_sheet_as_libreoffice_saves_it_with_decimal_commas(client):
    """It leaves our numbers as text, but would take the point in 1.125 for a mark of thousands."""
    study = Study(client, {"factors": {"durée": [1.125, 2.5]}, "budget": 4})
    study.enter([{"run": 1, "reward": 11.625}])
    header, first, *rest = re.sub(r"\b(\d+)\.(\d{3})\b", r"\1\2", study.sheet()).splitlines()
    rest = [f'{row}"{typed}"' for row, typed in zip(rest, ("14,05", "18,301", "7"), strict=True)]
    entered = study.enter("\n".join([header, first, *rest]))
    assert rewards(entered) == [11.625, 14.05, 18.301, 7]
    assert {run["settings"]["durée"] for run in entered["runs"]} == {1.125, 2.5}


def test_a_round_may_replace_the_constraints(http):
    study = Study(http, PLAN | {"constraints": [{"where": {"flour": "rye"}, "at_least": 6}]})
    assert sum(run["settings"]["flour"] == "rye" for run in study.runs) >= 6
    assert "between 0 and 4" in study.post("runs", {"budget": 4}).text
    runs = study.add(budget=4, constraints=[{"where": {"flour": "rye"}, "at_most": 0}])
    assert len(runs) == 4 and all(run["settings"]["flour"] != "rye" for run in runs)


@pytest.mark.slow
def test_a_search_says_what_it_expects_and_takes_its_runs_back_as_results(http):
    factors = {"temp": {"low": 150, "high": 200}, "flour": ["rye", "wheat"]}
    study = Study(http, {"aim": "best", "factors": factors})
    assert "search" not in study.read()

    def reward(run):
        return 9 - abs(run["settings"]["temp"] - 181) / 10 + (run["settings"]["flour"] == "rye")

    study.measure(reward)
    for number in (2, 3, 4):
        runs = answer(study.post("runs", {"budget": 3, "round": number}))["runs"][-3:]
        assert all(run["expected"]["reward"].keys() == {"mean", "lower", "upper"} for run in runs)
        found = study.enter([run | {"reward": reward(run)} for run in runs])
    assert found["search"]["best_run"]["results"]["reward"] > 9.8
    assert found["analysis"]["method"] == "gaussian_process"
    modelled = answer(study.post("runs", {"budget": 2, "aim": "model", "model": "quadratic"}))
    assert "search" not in modelled and modelled["analysis"]["model"] == "quadratic"
    assert answer(http.patch(study.path, json={"aim": "best"}))["search"] == found["search"]
    assert "center_points: it is for the aim model" in refusal(
        study.post("runs", {"budget": 2, "center_points": 1})
    )


def test_runs_of_ones_own_are_added_as_a_round(http):
    study = Study(http)
    own = study.runs[0]["settings"] | {"temp": 181}
    body = {"settings": [own, own], "round": 2}
    for _ in range(2):
        runs = answer(study.post("runs", body))["runs"]
        assert [(run["round"], run["settings"]) for run in runs[10:]] == [(2, own)] * 2
    for wrong, cause in [
        ({"settings": [own | {"temp": 1810}]}, "settings[0]: temp is 1810, far outside"),
        ({"settings": [own | {"flour": "oat"}]}, "'oat' is not one of the levels"),
        ({"settings": [own], "budget": 3}, "settings: they are the whole round"),
    ]:
        assert cause in refusal(study.post("runs", wrong))
    vectors = Study(http, {"arms": {"a": [1, 0], "b": [0, 1]}, "budget": 2})
    assert answer(vectors.post("runs", {"settings": ["b"]}))["runs"][-1]["arm"] == "b"
