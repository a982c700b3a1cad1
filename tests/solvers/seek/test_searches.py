"""Searches for the best settings, in every kind of space."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from solvers.errors import InvalidProblem
from solvers.fit.gaussian_process import Coding, Kernel, Observed, Posterior, _misfit
from solvers.studies.analysis import analyse
from tests.solvers.seek.processes import PROCESSES, extended, measured, ranges, searched, started


def after(rounds, results_of, batch=4, **fields):
    study = measured(started(**fields), results_of)
    for _ in range(rounds):
        study = measured(extended(study, budget=batch), results_of)
    return study


def settings(runs):
    return np.array([list(run.settings.values()) for run in runs])


def bowl(run):
    return {"reward": -((run["x0"] - 0.7) ** 2) - (run["x1"] - 0.6) ** 2}


def test_the_posterior_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    inputs, results, new = (
        random.uniform(-1, 1, (15, 2)),
        random.normal(size=15),
        random.random((5, 2)),
    )
    kernel = Kernel(2, np.full(2, 0.3), np.array([4, 0.25]), 0.2, 0.7, 0.05, 0)
    dot = kernels.DotProduct(0, "fixed")
    same = 1 + 0.3 * dot + 0.2 * dot**2 + 0.7 * kernels.Matern([0.5, 2], nu=2.5)
    theirs = GaussianProcessRegressor(same, alpha=0.05, optimizer=None).fit(inputs, results)
    first = Posterior.after(
        kernel, Observed(inputs, results, np.ones(15), None).some(np.arange(12))
    )
    # A pending run, with the surprise that its result turns out to be, is as good as a made one.
    surprises = np.linalg.solve(theirs.L_, results)[12:, None]
    means, errors = first.with_pending(inputs[12:], surprises).at(new)
    assert np.array([means[:, 0], errors]) == pytest.approx(np.array(theirs.predict(new, True)))


def test_the_likelihoods_slopes_are_its_derivatives():
    random = np.random.default_rng(0)
    coding = Coding([0, 1], [2], np.zeros(2), np.ones(2))
    inputs = np.column_stack([random.uniform(-1, 1, (20, 2)), random.integers(3, size=20)])
    observed = Observed(inputs, random.normal(size=20), random.random(20) + 1, np.arange(20) // 5)
    logs = random.normal(-1, 0.5, 12)
    found = approx_fprime(logs, lambda at: _misfit(Kernel.of(coding, at), observed)[0], 1e-6)
    assert _misfit(Kernel.of(coding, logs), observed)[1] == pytest.approx(found, abs=1e-3)


@pytest.mark.parametrize(("name", "loss"), [("Hartmann 3", 0.05), ("noisy mixture", 1.5)])
@pytest.mark.slow
def test_it_finds_a_peak_that_is_no_quadratic_and_its_claims_hold(name, loss):
    process = PROCESSES[name]
    study = searched(process, seed=1, runs=40)
    found = analyse(study)
    assert process.peak - process.mean(**found.analysis.best.settings) < loss
    assert process.peak - process.mean(**found.search.best_run.settings) < found.search.gain.upper
    held = [
        run.expected["reward"].lower < run.results["reward"] < run.expected["reward"].upper
        for run in study.runs[10:]
    ]
    assert np.mean(held) > 0.8
    results = [run.results["reward"] for run in study.runs]
    assert [row.results["reward"] for row in found.search.by_round] == [
        max(results[:count]) for count in range(10, 41, 5)
    ]
    if "mixture" in name:
        assert settings(study.runs).sum(axis=1) == pytest.approx(1)


def test_the_first_round_is_small_and_balanced_with_fewer_runs_than_terms():
    factors = {name: list("abcdef") for name in "xyz"}
    runs = settings(started(factors=factors, budget=6).runs)
    assert all(len(set(column)) == 6 for column in runs.T)
    assert len(started(factors=ranges(3)).runs) == 8


def test_it_keeps_to_regions_steps_and_exclusions():
    factors = ranges(1) | {
        "x1": {"low": 0, "high": 1, "step": 0.05},
        "oil": ["a", "b"],
        "n": [1, 2],
    }
    study = after(
        4,
        lambda run: {"reward": bowl(run)["reward"] + 0.2 * (run["oil"] == "b") + 0.1 * run["n"]},
        factors=factors,
        region=[{"coefficients": {"x0": 1, "x1": 1}, "max": 1}],
        exclude=[{"oil": "b", "n": 2}],
    )
    for run in (each.settings for each in study.runs):
        assert run["x0"] + run["x1"] <= 1 + 1e-9 and round(run["x1"] * 20, 9) % 1 == 0
        assert (run["oil"], run["n"]) != ("b", 2)
    best = analyse(study).analysis.best.settings
    assert best == pytest.approx({"x0": 0.55, "x1": 0.45, "oil": "b", "n": 1}, abs=0.06)


def test_pending_runs_are_not_planned_again():
    study = after(0, bowl, factors=ranges(2))
    more = extended(extended(study, budget=3), budget=3)
    assert len({tuple(run) for run in settings(more.runs)}) == len(more.runs)


@pytest.mark.parametrize("goal", ["min", 0.3])
def test_it_seeks_a_minimum_or_a_target(goal):
    study = after(4, lambda run: {"reward": -bowl(run)["reward"]}, factors=ranges(2), goal=goal)
    best = analyse(study).search.best_run.results["reward"]
    assert best == pytest.approx(0 if goal == "min" else goal, abs=0.003)


@pytest.mark.slow
def test_several_responses_seek_their_compromise():
    def results_of(run):
        return {"gloss": run["x0"] + bowl(run | {"x0": 0.7})["reward"], "cost": run["x0"]}

    fields = {"response": ["gloss", "cost"], "goal": {"cost": "min"}}
    found = analyse(after(3, results_of, factors=ranges(2), **fields))
    best = found.search.best_run.settings
    assert 0.25 < best["x0"] < 0.6 and abs(best["x1"] - 0.6) < 0.12
    assert "gloss" in found.search.summary and found.search.gain.likely < 0.05


def test_it_finds_the_best_of_many_vectors_without_running_any_twice():
    random = np.random.default_rng(0)
    arms = random.normal(size=(500, 5))
    rewards = arms @ [1, -2, 0, 0, 1] - arms[:, 2] ** 2
    study = started(arms=arms.tolist(), max_pulls=1)
    for _ in range(5):
        runs = [
            run.model_copy(update={"results": {"reward": rewards[int(run.arm)]}})
            for run in study.runs
        ]
        study = extended(replace(study, runs=runs), budget=4)
    assert analyse(study).search.best_run.arm == str(rewards.argmax())
    assert len({run.arm for run in study.runs}) == len(study.runs)


def test_few_noisy_candidates_are_repeated_where_it_matters():
    random, means = np.random.default_rng(0), {"a": 0, "b": 1, "c": 5, "d": 5.5}
    candidates = [{"oil": name} for name in means]
    study = after(
        5, lambda run: {"reward": random.normal(means[run["oil"]])}, candidates=candidates
    )
    pulls = Counter(run.settings["oil"] for run in study.runs)
    assert pulls["c"] + pulls["d"] > 2 * (pulls["a"] + pulls["b"])
    with pytest.raises(InvalidProblem, match="max_pulls at 1, too few runs are left"):
        started(candidates=candidates, max_pulls=1, budget=5)


def test_it_keeps_away_from_where_runs_fail():
    def results_of(run):
        return {
            "reward": None if run["x0"] > 0.7 else run["x0"] + bowl(run | {"x0": 0.7})["reward"]
        }

    study = after(6, results_of, factors=ranges(2))
    assert np.mean([run.has_failed for run in study.runs[6:]]) < 0.6
    search = analyse(study).search
    assert search.best_run.results["reward"] > 0.6 and search.gain.likely < 0.15


def test_a_hard_factor_is_held_within_each_block():
    fields = {"blocks": {"sizes": [3] * 3}, "hard_to_change": ["x0"]}
    study = after(2, bowl, batch=6, factors=ranges(2), **fields)
    assert len({(run.block, run.settings["x0"]) for run in study.runs}) == 7
    assert analyse(study).search.best_run.results["reward"] > -0.01


@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_any_size_of_results_gives_a_round(scale):
    study = after(1, lambda run: {"reward": scale * bowl(run)["reward"]}, factors=ranges(2))
    assert len({tuple(run) for run in settings(study.runs)}) == 10
    assert (analyse(study).analysis is None) == (scale == 0) == bool(study.plan.rounds[1].notes)


def earlier(results):
    return [{"settings": {"x0": x}, "reward": reward} for x, reward in results.items()]


PEAK = {0: 1, 0.2: 4, 0.4: 7, 0.6: 9, 0.69: 10, 0.705: 9.9, 0.71: 10, 0.8: 9, 0.9: 7.2, 1: 5}


def test_a_slip_is_pointed_out():
    found = analyse(started(factors=ranges(1), existing=earlier(PEAK | {0.7: 1.01})))
    assert [row.run for row in found.analysis.outliers] == ["run 11"]
    study = measured(
        started(factors=ranges(1), existing=earlier(PEAK), budget=1), lambda _: {"reward": 99}
    )
    assert "Run 11 gave reward 99, where about" in analyse(study).search.summary


def test_a_best_result_that_is_partly_noise_is_said_to_be():
    noise = np.random.default_rng(0).normal(0, 1, 40)
    noisy = {x: 3 * x + error for x, error in zip(np.linspace(0, 1, 40), noise, strict=True)}
    search = analyse(started(factors=ranges(1), existing=earlier(noisy))).search
    said = float(re.search(r"average about ([\d.]*\d)", search.summary)[1])
    truth = 3 * search.best_run.settings["x0"]
    assert abs(said - truth) < abs(search.best_run.results["reward"] - truth) / 2
    assert "noise" not in analyse(started(factors=ranges(1), existing=earlier(PEAK))).search.summary


def test_the_best_run_is_one_that_the_region_allows():
    region = [{"coefficients": {"x0": 1}, "max": 0.3}]
    search = analyse(started(factors=ranges(1), existing=earlier(PEAK), region=region)).search
    assert search.best_run.settings == {"x0": 0.2} and search.gain.likely > 1


def test_one_lucky_trial_is_not_the_best_run():
    def results_of(run):
        return {"ok": 1, "n": 1} if run["x0"] < 0.25 else {"ok": round(36 * run["x0"]), "n": 40}

    study = after(0, results_of, factors=ranges(1), family="binomial", response="ok", trials="n")
    assert " of 40." in analyse(study).search.summary


def test_a_large_round_is_not_spent_on_copies():
    study = extended(after(0, bowl, factors=ranges(2), budget=30), budget=16)
    assert pdist(settings(study.runs[30:])).min() > 0.005
