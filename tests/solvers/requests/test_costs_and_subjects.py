"""Requests with costs, subjects, arms of several rows, or only some coefficients that matter."""

import io

import numpy as np
import pandas as pd
import pytest

import nextarm

OVEN = {"factors": {"temp": [150, 175, 200], "flour": ["rye", "wheat"]}, "model": "quadratic"}
DRUG = {"drug": ["placebo", "low", "high"]}


def patients(count):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "subject": [f"p{number}" for number in range(count)],
            "age": random.integers(20, 70, count),
            "sex": random.choice(["f", "m"], count),
        }
    )


def test_only_the_square_matters():
    answer = nextarm.design(
        factors={"x": {"low": -1, "high": 1, "levels": 21}}, model="quadratic", targets=["x^2"]
    )
    weights = {arm.settings["x"]: arm.weight for arm in answer.support}
    assert weights == pytest.approx({-1: 0.25, 0: 0.5, 1: 0.25}, abs=1e-4)


def test_an_arm_that_costs_four_times_as_much_gets_half_the_pulls():
    answer = nextarm.design([[1, 0], [0, 1]], criterion="A", costs=[1, 4], spend=60)
    assert [arm.pulls for arm in answer.support] == [20, 10]
    assert [arm.weight for arm in answer.support] == pytest.approx([2 / 3, 1 / 3], abs=1e-4)
    assert answer.allocation.cost == 60


def test_costs_by_factor_add_up_within_the_spend():
    costs = {"run": 10, "flour": {"rye": 5}, "temp": 0.02}
    answer = nextarm.design(**OVEN, costs=costs, spend=200)
    runs = [run.settings for run in answer.runs]
    paid = sum(10 + 5 * (run["flour"] == "rye") + 0.02 * run["temp"] for run in runs)
    assert answer.allocation.cost == pytest.approx(paid)
    assert 200 - 13 < paid <= 200
    judged = nextarm.evaluate(pulls=answer.runs, **OVEN, costs=costs)
    assert judged.cost == pytest.approx(paid)
    assert judged.efficiency["D"] >= answer.allocation.efficiency - 1e-6


def test_a_budget_and_a_spend_both_hold():
    answer = nextarm.design(**OVEN, costs={"run": 1, "flour": {"rye": 9}}, budget=12, spend=45)
    assert (answer.allocation.total, answer.allocation.cost) == (12, 39)


def test_a_pull_observes_all_of_an_arm_s_rows():
    arms = np.random.default_rng(1).normal(size=(15, 3, 5))
    answer = nextarm.design(arms)
    grams = arms.mT @ arms
    information = sum(arm.weight * grams[arm.index] for arm in answer.support)
    assert answer.value == pytest.approx(np.linalg.slogdet(information)[1])
    assert np.tensordot(grams, np.linalg.inv(information)).max() == pytest.approx(5, rel=1e-5)


def test_arms_may_differ_in_their_number_of_rows():
    ragged = nextarm.design({"both": [[1, 0], [0, 1]], "one": [[3, 0]]})
    padded = nextarm.design(np.array([[[1, 0], [0, 1]], [[3, 0], [0, 0]]]))
    assert ragged.value == pytest.approx(padded.value)


def test_each_subject_gets_one_treatment_and_the_groups_are_alike():
    answer = nextarm.design(subjects=patients(30), factors=DRUG)
    runs = pd.DataFrame([run.settings | {"subject": run.subject} for run in answer.runs])
    assert sorted(runs.subject) == sorted(patients(30).subject)
    assert runs.drug.value_counts().tolist() == [10, 10, 10]
    assert np.ptp(runs.groupby("drug").age.mean()) < 1
    assert not answer.notes


def test_the_analysis_reads_a_sheet_of_subjects_back():
    sheet = nextarm.design(subjects=patients(18), factors=DRUG, run_sheet=True).run_sheet
    runs = pd.read_csv(io.StringIO(sheet))
    noise = np.random.default_rng(2).normal(size=18)
    runs["reward"] = 5 * (runs.drug == "high") + 0.3 * runs.age + noise
    found = nextarm.estimate(runs)
    columns = pd.get_dummies(runs[["drug", "sex"]]).assign(age=runs.age).to_numpy(float)
    residuals = runs.reward - columns @ np.linalg.lstsq(columns, runs.reward)[0]
    assert found.sigma == pytest.approx(np.sqrt(residuals @ residuals / (18 - 5)))
    assert found.best.settings == {"drug": "high"}


def test_an_assignment_by_age_is_judged_poor():
    runs = patients(18).sort_values("age").assign(drug=np.repeat(DRUG["drug"], 6))
    judged = nextarm.evaluate(runs, subjects=patients(18), factors=DRUG)
    assert judged.efficiency["D"] < 0.75


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (OVEN | {"spend": 100}, "costs"),
        (OVEN | {"costs": {"run": 10}, "spend": 20}, "spend is too small"),
        (OVEN | {"costs": {"flour": {"rye": 5}}, "spend": 50}, "costs 0"),
        (OVEN | {"costs": {"run": 1, "flour": {"oat": 5}}, "spend": 50}, "oat"),
        (OVEN | {"costs": {"run": 1, "flour": 5}, "spend": 50}, "a cost for each level"),
        ({"arms": [[1, 0], [0, 1]], "costs": [1, -1], "spend": 9}, "costs"),
        ({"arms": [[[1, 0], [0]], [[1, 1]]]}, "arms"),
        ({"subjects": patients(9)}, "factors"),
        ({"subjects": patients(3), "factors": DRUG}, "subjects"),
        ({"subjects": patients(9), "factors": {"age": [1, 2]}}, "also a factor to be assigned"),
        ({"subjects": patients(9), "factors": DRUG, "budget": 5}, "budget"),
    ],
)
def test_what_makes_no_sense_is_refused(fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.design(**fields)
