"""`POST /v1/designs`: known optima, the formats of bodies and answers, and refusals."""

import csv
import io
import json
import math
from collections import Counter

import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.app.designs.support import (
    BREAD,
    CSV,
    NPY,
    QUADRATIC,
    answer,
    d_efficiency,
    npy,
    refusal,
)


def design(client, **body):
    return answer(client.post("/v1/designs", json=body))


@pytest.mark.parametrize(
    ("criterion", "value", "pulls"),
    [
        ("D", math.log(4 / 27), [34, 34, 34]),
        ("g", 3, [34, 34, 34]),
        ("A", 8, [25, 50, 25]),
        ("e", 5, [20, 60, 20]),
    ],
)
def test_quadratic_regression_has_its_known_designs(client, criterion, value, pulls):
    found = design(client, arms=QUADRATIC, criterion=criterion, budget=100)
    assert (found["criterion"], found["status"]) == (criterion.upper(), "optimal")
    assert found["value"] == pytest.approx(value, abs=1e-5)
    assert [(arm["arm"], arm["pulls"]) for arm in found["support"]] == list(
        zip("024", pulls, strict=True)
    )
    assert found["allocation"]["total"] == sum(pulls)
    assert found["criteria"].keys() >= set("DGAE")


def test_an_answer_has_only_what_was_asked_for(client):
    found = design(client, arms={"low": [1, -1], "mid": [1, 0], "high": [1, 1]})
    assert found["support"] == [
        {"index": 0, "arm": "low", "weight": pytest.approx(0.5)},
        {"index": 2, "arm": "high", "weight": pytest.approx(0.5)},
    ]
    assert (found["sigma"], found["delta"]) == (1, 0.05)
    assert not found.keys() & {"allocation", "run_sheet", "prediction_variance"}


def test_a_precision_finds_its_budget(client):
    runs = design(client, arms=QUADRATIC, precision=0.5, sigma=2, delta=0.1)["allocation"]
    assert 0.49 < runs["error_bound"] <= 0.5
    assert runs["budget"] == pytest.approx(2 * 3 * 4 * math.log(100) / 0.25, abs=3)


@pytest.mark.parametrize("kind", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_json_needs_no_content_type(client, kind):
    headers = {"content-type": kind} if kind else {}
    content = json.dumps({"arms": QUADRATIC})
    assert answer(client.post("/v1/designs", content=content, headers=headers))["rank"] == 3


def test_a_large_pool_gives_one_design_in_every_format(client):
    pool = np.random.default_rng(0).normal(size=(30_000, 5))
    text = "".join(",".join(map(repr, row)) + "\n" for row in pool.tolist())
    answers = [
        answer(client.post("/v1/designs?budget=50", content=content, headers=headers))
        for content, headers in (
            (json.dumps({"arms": pool.tolist()}), {}),
            (text, CSV),
            (npy(pool), NPY),
            (iter([npy(pool)]), {}),
        )
    ]
    assert answers[1].pop("read_as") == {f"column {n}": "number" for n in range(1, 6)}
    assert all(arm.pop("row") == arm["index"] + 1 for arm in answers[1]["support"])
    assert all(other == answers[0] for other in answers)
    assert d_efficiency(pool, answers[0]) >= 1 - 1e-6


@pytest.mark.parametrize("criterion", "DA")
def test_the_digits_solve_as_csv(client, criterion):
    text = io.StringIO()
    np.savetxt(text, load_digits().data, "%d", ",")
    url = f"/v1/designs?criterion={criterion}&header=false"
    found = answer(client.post(url, content=text.getvalue(), headers=CSV))
    assert (found["status"], found["rank"]) == ("optimal", 61)


def test_lists_and_objects_go_in_the_query_as_json(client):
    options = {"criterion": "c", "targets": "[[1, 2, 4]]", "tolerance": ".000001"}
    found = answer(client.post("/v1/designs", params=options, content=npy(QUADRATIC), headers=NPY))
    assert found["value"] == pytest.approx(49, rel=1e-5)


def test_factors_give_settings_and_a_run_sheet_in_the_users_units(client):
    body = BREAD | {"budget": 12, "rounding": "exact", "exclude": [{"temp": 200, "flour": "rye"}]}
    found = design(client, **body, run_sheet=True)
    sheet = client.post("/v1/designs", json=body, headers={"accept": "text/csv"})
    assert sheet.headers["content-type"].startswith("text/csv")
    assert sheet.headers["design-status"] == found["allocation"]["status"] == "best_found"
    assert (
        sheet.text
        == found["run_sheet"]
        != design(client, **body, run_sheet=True, seed=1)["run_sheet"]
    )
    assert sheet.text.splitlines()[0] == "run,temp,flour,reward"
    runs = Counter((int(r["temp"]), r["flour"]) for r in csv.DictReader(io.StringIO(sheet.text)))
    assert runs == {tuple(arm["settings"].values()): arm["pulls"] for arm in found["support"]}
    assert runs.total() == 12 and (200, "rye") not in runs
    assert found["columns"] == ["intercept", "temp", "flour[rye]", "temp:flour[rye]", "temp^2"]


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("*/*", "json"),
        ("text/csv, */*", "csv"),
        ("application/json, text/csv", "json"),
        ("application/json;q=0.5, text/csv;q=0.75", "csv"),
        ("text/csv;q=0", "json"),
    ],
)
def test_the_accept_header_picks_the_answers_format(client, accept, kind):
    response = client.post("/v1/designs", json=BREAD | {"budget": 9}, headers={"accept": accept})
    assert kind in response.headers["content-type"]


def test_settings_mean_the_same_as_indices_and_vectors(client):
    common = BREAD | {"criterion": "I", "budget": 10}
    by_settings = design(
        client,
        **common,
        targets=[{"temp": 162.5, "flour": "rye"}, {"temp": 200, "flour": "wheat"}],
        existing=[{"settings": {"temp": 175, "flour": "wheat"}, "pulls": 3}],
        constraints=[{"where": {"flour": "rye"}, "max": 0.3}],
        variances={"5": 2},
    )
    by_index = design(
        client,
        **common,
        targets=[[1, -0.5, 1, -0.5, 0.25], [1, 1, -1, -1, 1]],
        existing={"3": 3},
        constraints=[{"coefficients": [1, 0, 1, 0, 1, 0], "max": 0.3}],
        variances=[1, 1, 1, 1, 1, 2],
    )
    assert by_settings == by_index


def test_rounding_up_says_which_constraint_it_breaks(client):
    limits = [{"coefficients": {"0": 1}, "max": 0.9}, {"coefficients": {"2": 1}, "max": 0.01}]
    runs = design(client, arms=QUADRATIC, budget=10, constraints=limits)["allocation"]
    assert [broken["index"] for broken in runs["broken_constraints"]] == [1]


def test_prediction_variance_runs_from_its_least_to_the_g_value(client):
    arms = [[1, t, t * t] for t in np.linspace(-1, 1, 101)]
    curve = design(client, arms=arms, prediction_variance=True)["prediction_variance"]
    exact = [3 - 4.5 * t**2 * (1 - t**2) for _, t, _ in arms]
    assert curve == pytest.approx(sorted(exact), abs=1e-4)
    slope = design(client, arms=arms, criterion="c", targets=[[0, 1, 0]], prediction_variance=True)
    assert slope["prediction_variance"] == [pytest.approx(2), pytest.approx(2), *[None] * 99]


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("", "arms: give arms, factors or candidates"),
        ("{", "body: not valid JSON"),
        ("[[1]]", "body: it must be a JSON object"),
        ("[" * 5000, "body: not valid JSON"),
        ("1,2\n3,4\n", "content-type: text/csv"),
        ('{"arms": []}', "arms: give at least one vector"),
        ('{"arms": [[]]}', "arms: give at least one vector"),
        ('{"arms": [[1, 2], [3]]}', "arms[1]: its length is 1"),
        ('{"arms": {"a": [1, 2], "b": [3]}}', "arms.b: its length is 1"),
        ('{"arms": {"a": [1], "a": [2]}}', "'a' appears twice"),
        ('{"arms": [[1, NaN]]}', "arms[0][1]: input should be a finite number"),
        ('{"arms": [[1, true]]}', "arms[0][1]: input should be a valid number"),
        ('{"arms": [[1, "2"]]}', "arms[0][1]: input should be a valid number"),
        ('{"arms": [[1%s]]}' % ("0" * 400), "arms[0][0]"),
        ('{"arms": [[1e308, 1]]}', "arms"),
        ('{"arms": [[1e-320]]}', "arms"),
        ('{"arms": [[0, 0]]}', "only zeros"),
        ('{"arms": [[1]], "budjet": 5}', "budjet: unknown field"),
        ('{"arms": [[1]], "budget": true}', "budget: input should be a valid integer"),
        ('{"arms": [[1]], "budget": 0}', "budget: input should be greater"),
        ('{"arms": [[1]], "criterion": "Q"}', "criterion"),
        ('{"arms": [[1]], "existing": {"x": 1}, "budget": 1}', "existing: no arm is named 'x'"),
        ('{"arms": [[1]], "variances": [1, 2]}', "variances: it has 2 numbers for 1 arms"),
        ('{"arms": [[1]], "model": "linear"}', "model: it needs factors"),
        ('{"arms": [[1]], "header": true}', "header: it applies only to"),
        ('{"arms": [[1]], "run_sheet": true}', "budget: a run sheet needs"),
        ('{"arms": [[1]], "criterion": "I", "targets": [{"a": 1}]}', "targets: settings need"),
        ('{"arms": [[1, 0]], "criterion": "c", "targets": {"far": [0, 1]}}', "far"),
        ('{"arms": [[1]], "factors": {"a": [1, 2]}}', "give arms or factors, not both"),
        ('{"factors": {"a": [1, true]}}', "factors.a[1]: a level is a finite number"),
        ('{"factors": {"a": {"low": 1}}}', "factors.a.high: this field is required"),
        ('{"factors": {"a": {"low": 2, "high": 1}}}', "factors.a: high must be above low"),
        ('{"factors": {"reward": [1, 2]}}', "rename it"),
        ('{"factors": {"a": [1, 2]}, "model": "b"}', "model: 'b' is not a factor"),
    ],
    ids=lambda value: value[:40],
)
@pytest.mark.slow
def test_bad_input_is_refused_by_field_and_cause(client, body, detail):
    assert detail in refusal(client.post("/v1/designs", content=body))


@pytest.mark.parametrize(
    ("query", "detail"),
    [
        ("budjet=5", "budjet: unknown field"),
        ("budget=many", "budget: input should be a valid integer"),
        ("sigma=nan", "sigma: input should be a finite number"),
        ("budget=5&budget=6", "budget: it appears twice"),
        ("criterion=A", "criterion: it is given both"),
        ("targets=[[1", "targets: not valid JSON"),
    ],
)
def test_a_bad_query_is_refused(client, query, detail):
    body = {"arms": QUADRATIC, "criterion": "D"}
    assert detail in refusal(client.post(f"/v1/designs?{query}", json=body))


def test_a_bad_file_is_refused(client):
    post = client.post
    assert "row 3, column 2" in refusal(post("/v1/designs", content="a,b\n1,2\n3,x\n", headers=CSV))
    assert "not a finite" in refusal(post("/v1/designs", content=npy([[np.nan]]), headers=NPY))
    square = npy(np.ones((4097, 4097), bool))
    assert "4,096 columns" in refusal(post("/v1/designs", content=square), 413)
    assert "text/csv" in refusal(post("/v1/designs", headers={"content-type": "text/xml"}), 415)


def test_every_example_in_the_openapi_document_works(client):
    paths = answer(client.get("/openapi.json"))["paths"]
    for path in ("/v1/designs", "/v1/estimates", "/v1/evaluations"):
        content = paths[path]["post"]["requestBody"]["content"]
        for example in content["application/json"]["examples"].values():
            answer(client.post(path, json=example["value"]))
        if "example" in content["text/csv"]:
            answer(client.post(path, content=content["text/csv"]["example"], headers=CSV))
