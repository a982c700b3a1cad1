"""A spread design on a log scale and few components, from its sheet to its analysis."""

import csv
import io
import math

import pytest

from app.cli.short_forms import read_factors
from tests.app.designs.support import CSV, answer, fill_in, refusal

FACTORS = {"rate": {"low": 1e-5, "high": 0.1, "scale": "log"}, "gas": ["air", "argon"]}
PLAN = {"factors": FACTORS, "criterion": "spread", "budget": 7}


def film(row):
    return (row["gas"] == "argon") - math.log10(float(row["rate"]) / 2e-4) ** 2


def test_its_sheet_reads_back_in_an_evaluation_and_an_estimate(client):
    design = answer(client.post("/v1/designs", json=PLAN | {"run_sheet": True}))
    body = {"factors": FACTORS, "run_sheet": fill_in(design["run_sheet"], film)}
    scores = answer(client.post("/v1/evaluations", json=body))
    assert scores["least_distance"] == pytest.approx(design["least_distance"])
    best = answer(client.post("/v1/estimates", json=body | {"model": "quadratic"}))["best"]
    assert best["settings"] == {"rate": pytest.approx(2e-4, rel=1e-4), "gas": "argon"}


@pytest.mark.slow
def test_a_study_begins_with_it_and_adds_rounds_of_any_kind(client):
    path = "/v1/studies/films"
    assert client.put(path, json=PLAN | {"model": "quadratic"}).status_code == 201
    runs = answer(client.post(f"{path}/runs", json={"budget": 3}))["runs"]
    assert len({run["settings"]["rate"] for run in runs}) == 10
    sheet = fill_in(client.get(f"{path}/runs").text, film)
    study = answer(client.post(f"{path}/results", content=sheet, headers=CSV))
    assert [run["settings"] for run in study["runs"]] == [run["settings"] for run in runs]
    assert study["analysis"]["best"]["settings"]["rate"] == pytest.approx(2e-4, rel=1e-4)
    wrong = [{"run": 1, "settings": {"rate": 0}}]
    assert "log scale" in refusal(client.post(f"{path}/results", json=wrong))
    runs = answer(client.post(f"{path}/runs", json={"budget": 2, "criterion": "D"}))["runs"]
    assert {run["settings"]["rate"] for run in runs[10:]} <= {1e-5, 0.1}
    runs = answer(client.post(f"{path}/runs", json={"budget": 1, "aim": "best"}))["runs"]
    assert 1e-5 <= runs[12]["settings"]["rate"] <= 0.1


def test_a_mixture_takes_at_most_in_the_query(client):
    query = {"mixture": '{"components": ["a", "b", "c"], "at_most": 1}', "budget": 3}
    sheet = client.post("/v1/designs", params=query, json={}, headers={"accept": "text/csv"}).text
    blends = sorted(row["a"] + row["b"] + row["c"] for row in csv.DictReader(io.StringIO(sheet)))
    assert blends == ["001", "010", "100"]


def test_the_shell_has_a_short_form_for_a_log_scale():
    assert read_factors(["a=0.1:10:log", "b=1:8:4:log", "c=sqrt,log"]) == {
        "a": {"low": 0.1, "high": 10, "scale": "log"},
        "b": {"low": 1, "high": 8, "levels": 4, "scale": "log"},
        "c": ["sqrt", "log"],
    }
