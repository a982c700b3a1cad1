"""Designs for curves whose parameters are uncertain."""

import numpy as np
import pytest
from scipy.special import expit

import nextarm

LOGISTIC = {
    "factors": {"x": {"low": -1, "high": 1, "levels": 201}},
    "mean": "logistic(b*(x - m))",
    "family": "binomial",
}
PRIOR = {"m": {"low": -1, "high": 1}, "b": {"low": 6, "high": 8}}
DOSES = {"factors": {"dose": {"low": 0, "high": 100, "levels": 101}}}
EMAX = DOSES | {"mean": "e0 + top*dose/(ed50 + dose)"}


def points_of(answer, factor):
    return np.array([(arm.settings[factor], arm.weight) for arm in answer.support]).T


def mean_log_det(xs, weights):
    """Integrate over the prior by the midpoint rule, which the solver does not use."""
    middles = (np.arange(200) + 0.5) / 200
    m, b = (own.ravel()[:, None] for own in np.meshgrid(2 * middles - 1, 6 + 2 * middles))
    chances = expit(b * (xs - m))
    slopes = np.stack([-b + 0 * xs, xs - m], axis=-1)
    scaled = slopes * (weights * chances * (1 - chances))[..., None]
    return np.linalg.slogdet(scaled.mT @ slopes)[1].mean()


def emax_information(doses, weights, ed50):
    rows = np.column_stack([1 + 0 * doses, doses / (ed50 + doses), -doses / (ed50 + doses) ** 2])
    return rows.T @ (rows * weights[:, None])


@pytest.mark.slow
def test_the_logistic_check_values():
    answer = nextarm.design(**LOGISTIC, parameters=PRIOR)
    assert answer.status == "optimal"
    assert answer.value == pytest.approx(-4.5786, abs=5e-4)
    assert mean_log_det(*points_of(answer, "x")) == pytest.approx(answer.value, abs=5e-4)
    # The best design for m = 0 and b = 7 has half its runs where the log-odds are each of ±1.5434.
    local = mean_log_det(np.array([-1.5434, 1.5434]) / 7, np.full(2, 0.5))
    assert np.exp((local - answer.value) / 2) == pytest.approx(0.305, abs=0.001)


def test_ones_own_design_is_judged_over_the_guesses():
    doses, halves = np.linspace(0, 100, 6), (5, 40)
    fields = EMAX | {"parameters": [{"e0": 0, "top": 1, "ed50": half} for half in halves]}
    even = [{"settings": {"dose": dose}, "pulls": 4} for dose in doses]
    logs = [np.linalg.slogdet(emax_information(doses, np.full(6, 1 / 6), h))[1] for h in halves]
    expected = np.exp((np.mean(logs) - nextarm.design(**fields).value) / 3)
    assert nextarm.evaluate(even, **fields).efficiency["D"] == pytest.approx(expected, rel=1e-5)


def test_the_worst_efficiency_is_against_each_guess_s_own_optimum():
    halves = [2, 10, 50]
    guesses = [{"e0": 0, "top": 1, "ed50": half} for half in halves]
    answer = nextarm.design(**EMAX, parameters=guesses, robust="worst")
    average = nextarm.design(**EMAX, parameters=guesses)

    def efficiency(half):
        # On a continuous range, the best middle dose is 100·h/(100 + 2h).
        middle = 100 * half / (100 + 2 * half)
        best = emax_information(np.array([0, middle, 100]), np.full(3, 1 / 3), half)
        own = emax_information(*points_of(answer, "dose"), half)
        return (np.linalg.det(own) / np.linalg.det(best)) ** (1 / 3)

    assert answer.guesses.worst == pytest.approx(min(map(efficiency, halves)), abs=2e-3)
    assert answer.value == pytest.approx(answer.guesses.worst, abs=1e-4)
    assert answer.guesses.worst > average.guesses.worst


def test_a_list_of_one_guess_is_the_plain_design():
    guess = {"e0": 0, "top": 1, "ed50": 25}
    plain, listed = (nextarm.design(**EMAX, parameters=own) for own in (guess, [guess]))
    assert listed.value == pytest.approx(plain.value)


def test_competing_curves_are_averaged_by_their_weights():
    means = [
        {"mean": EMAX["mean"], "parameters": {"e0": 0, "top": 1, "ed50": 10}, "weight": 3},
        {"mean": "a + b*dose", "parameters": {"a": 0, "b": 0.01}},
    ]
    answer = nextarm.design(**DOSES, means=means)
    doses, weights = points_of(answer, "dose")
    line = np.column_stack([1 + 0 * doses, doses])
    matrices = emax_information(doses, weights, 10), line.T @ (line * weights[:, None])
    logs = [np.linalg.slogdet(each)[1] for each in matrices]
    assert answer.value == pytest.approx(0.75 * logs[0] + 0.25 * logs[1])


def test_a_family_on_vectors_weighs_each_arm_by_its_variance():
    arms = np.column_stack([np.ones(21), np.linspace(-3, 3, 21)])
    theta = np.array([0.5, 1.5])
    chances = expit(arms @ theta)
    weighted = nextarm.design(arms * np.sqrt(chances * (1 - chances))[:, None])
    answer = nextarm.design(arms, family="binomial", parameters=theta.tolist())
    assert answer.value == pytest.approx(weighted.value, abs=1e-5)


@pytest.mark.parametrize(
    ("ed50", "fields", "cause"),
    [
        ({"mean": 10, "sd": 8}, {}, "if ed50 cannot be 0 or less, give its prior scale log"),
        ({"mean": 10, "sd": 1}, {"robust": "worst"}, "an sd has no worst"),
        ({"low": 5, "high": 5}, {}, "high must be above low"),
        ({"low": 0, "high": 5, "scale": "log"}, {}, "low must be above 0"),
        ({"low": 1, "sd": 5}, {}, "give low and high, or mean and sd"),
        ({"low": 1, "high": 5}, {"criterion": "E"}, "criterion E"),
        ({"low": 1, "high": 5}, {"blocks": {"sizes": [3, 3]}}, "blocks"),
        ({"low": 1, "high": 5}, {"budget": 6, "prove": True}, "prove"),
        ({"low": 1, "high": 5}, {"targets": ["ec50"]}, "ec50"),
    ],
)
def test_what_makes_no_sense_is_refused(ed50, fields, cause):
    ranged = EMAX | {"factors": {"dose": {"low": 0, "high": 100}}}
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.design(**ranged, parameters={"e0": 0, "top": 1, "ed50": ed50}, **fields)


def test_of_several_wrong_names_the_first_is_reported():
    whole = {"e0": 0, "top": 1, "ed50": 5}
    with pytest.raises(nextarm.InvalidProblem, match="'z' is not one of"):
        nextarm.design(**EMAX, parameters=[whole, whole | dict.fromkeys("zyxwvu", 1)])
    with pytest.raises(nextarm.InvalidProblem, match="no value for 'top'"):
        nextarm.design(**EMAX, parameters=[whole, {"e0": 0}])
