"""Guardrails, segments, personalising and multivariate tests, on simulated traffic."""

import numpy as np
import pytest

from bandit.errors import InvalidInput
from bandit.session.observation import Observation
from bandit.session.session import Ask
from tests.bandit.shipping import (
    LEVELS,
    additive_rates,
    any_null_segment_shows,
    coins,
    guarded_test,
    multivariate,
    personalised,
    views_to_prove_a_level,
    with_attributes,
)
from tests.bandit.untidy import tell
from tests.bandit.worlds import UNIFORM, configure, session


@pytest.mark.slow
def test_harm_just_past_the_tolerance_is_rarely_shipped_whatever_the_drift():
    reports = (
        guarded_test(seed, 1.11, drift=lambda part: 1 + 2 * part, lag=2)[0] for seed in range(25)
    )
    assert sum(report.advice.stop and report.advice.arm == "arm1" for report in reports) <= 1


def test_a_harmless_winner_is_shipped_once_it_is_clear():
    report, _ = guarded_test(0, 0.9)
    assert (report.advice.stop, report.advice.guardrails) == (True, {"crash": "clear"})
    assert report.metrics["crash"].arms[1].lift.upper <= 0.1


@pytest.mark.parametrize(("harm", "status", "share"), [(1.1, "open", 0.5), (2, "breached", 0.01)])
def test_the_traffic_and_the_verdict_follow_the_guardrail(harm, status, share):
    report, _ = guarded_test(0, harm, horizon=40_000)
    assert (report.winner, report.advice.stop, report.advice.reason) == ("arm1", False, "guardrail")
    assert [arm.guardrail for arm in report.metrics["crash"].arms] == [None, status]
    assert report.arms[1].share == pytest.approx(share) and "guardrail 'crash'" in report.verdict


@pytest.mark.parametrize(
    ("clicks", "next_step"),
    [
        ([0.1, 0.3], "conclude with 'arm0'"),
        ([0.1, 0.3, 0.2], "'arm2' has beaten the control and cleared its guardrails"),
    ],
)
def test_a_breach_by_the_leader_comes_first_with_what_to_do_instead(clicks, next_step):
    running = session(len(clicks), UNIFORM, metrics={"crash": {"goal": "min", "tolerance": 0.1}})
    asked, random = running.ask_cohorts(30_000), np.random.default_rng(0)
    running.tell_cohorts(coins(random, asked, clicks))
    running.tell_cohorts(coins(random, asked, [0.1, 0.3, 0.05]), "crash")
    verdict = running.report(0).verdict
    assert verdict.startswith("Retire 'arm1', and do not ship it") and next_step in verdict


def test_a_guardrail_must_say_which_way_is_good():
    for tolerance in ("tolerance", "absolute_tolerance"):
        with pytest.raises(ValueError, match=r"metrics\.load_time\.goal"):
            session(2, metrics={"load_time": {"type": "real", tolerance: 0.05}})
    running = session(2, UNIFORM, metrics={"oops": {}})
    with pytest.raises(InvalidInput, match=r"metrics\.oops\.goal"):
        configure(running, metrics={"oops": {"tolerance": 0.1}})
    configure(running, metrics={"oops": {"tolerance": 0.1, "goal": "max"}})
    asked, random = running.ask_cohorts(9000), np.random.default_rng(0)
    for metric in (None, "oops"):
        running.tell_cohorts(coins(random, asked, [0.1, 0.3]), metric)
    assert "'oops' (which may fall by 10%)" in running.report(0).verdict
    configure(running, metrics={"oops": {"goal": "min"}})
    assert running.report(0).advice.guardrails == {"oops": "breached"}
    configure(running, metrics={"oops": {"tolerance": None}})
    report = running.report(0)
    assert (report.advice.stop, report.advice.guardrails) == (True, None)


def test_an_event_that_never_happens_needs_an_absolute_tolerance():
    running = session(2, UNIFORM, metrics={"crash": {"goal": "min", "tolerance": 0.1}})
    asked, random = running.ask_cohorts(20_000), np.random.default_rng(0)
    running.tell_cohorts(coins(random, asked, [0.1, 0.2]))
    running.tell_cohorts(coins(random, asked, [0, 0]), "crash")
    assert "set an absolute_tolerance" in running.report(0).verdict
    configure(running, metrics={"crash": {"absolute_tolerance": 0.002}})
    assert running.report(0).advice.stop


def test_a_metric_and_a_lone_segment_that_copy_the_reward_have_its_figures():
    reward = {"type": "revenue", "window": 50}
    running = session(3, reward=reward, metrics={"copy": reward}, attributes={"all": "category"})
    random = np.random.default_rng(0)
    for now in range(1500):
        running.ask(now, unit=f"u{random.integers(1000)}", attributes={"all": "yes"})
        if now in (500, 900):
            running.retire_arm("arm0") if now == 500 else running.add_arm("new")
        sale = {
            "unit": f"u{random.integers(1000)}",
            "reward": random.integers(-5, 50).item(),
            "id": now,
        }
        told = (
            [sale, sale | {"metric": "copy"}]
            if now % 9
            else [{"unit": sale["unit"], "cancel": True}]
        )
        running.tell(now, [Observation(**each) for each in told])
    report = running.report(2000)
    rows = zip(
        report.arms,
        report.metrics["copy"].arms,
        running.segments(2000).segments["all"]["yes"].arms,
        strict=True,
    )
    for own, *others in rows:
        for other in others:
            assert (other.observed, other.sum) == (own.observed, own.sum) and own.sum > 0
            assert other.mean == pytest.approx(own.mean)
            assert (other.lift and dict(other.lift)) == pytest.approx(own.lift and dict(own.lift))


@pytest.mark.parametrize("policy", ["top_two", "lints", "ucb"])
def test_outcomes_that_wait_to_be_summed_survive_in_the_record(policy):
    body = {"metrics": {"crash": {}}, "attributes": {"x": "category", "y": "category"}}
    running, random = session(3, {"type": policy}, **body), np.random.default_rng(0)
    for now in range(700):
        configure(running, now, serve="arm1" if 600 <= now < 605 else None)
        running.ask(now, unit=str(now), attributes={"x": now % 3})
        told = [{"reward": int(random.random() < 0.3), "metric": each} for each in (None, "crash")]
        running.tell(
            now,
            [Observation(unit=now, **each) for each in (told if now % 7 else [{"cancel": True}])],
        )
        record = running.record()
    assert record["experiment"]["outcomes"][1]["backlog"]["rows"]
    twin = session(3, {"type": policy}, **body)
    twin.restore(record)
    assert (twin.report(700), twin.segments(700)) == (running.report(700), running.segments(700))
    assert sum(arm.observed for arm in twin.report(700).metrics["crash"].arms) == 596


def test_an_attribute_that_predicts_the_reward_sharpens_the_lead_and_others_cost_nothing():
    """The variance of a lead is in proportion to the views that it takes to prove it."""
    variances = []
    for attributes in ((), ["buyer"], "xyz"):
        *_, (_, running) = with_attributes(0, attributes, 60_000, growth=0.1, policy=UNIFORM)
        gap = running.report(0).arms[1].difference
        assert gap.lower < 0.01 < gap.upper
        variances.append((gap.upper - gap.lower) ** 2)
    assert variances[1] < 0.7 * variances[0] and variances[2] < 1.03 * variances[0]


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_number_shrinks_every_interval_by_what_it_explains(offset):
    """With a correlation of 0.9, the width is √(1 − 0.81) of what it was."""
    widths, real = [], {"type": "real", "sigma": 1}
    for attributes in ({"all": "category"}, {"all": "category", "spent": "number"}):
        running = session(2, UNIFORM, reward=real, metrics={"copy": real}, attributes=attributes)
        random = np.random.default_rng(0)
        for _ in range(10):
            spent, noise = random.normal(size=(2, 300))
            asks = [Ask(attributes={"spent": offset + x}, has_others=True) for x in spent.tolist()]
            made = running.serve(0, asks)
            values = 0.9 * spent + 0.19**0.5 * noise + [0.2 * each.choice.arm for each in made]
            told = [
                {"decision": m.id, "reward": y} for m, y in zip(made, values.tolist(), strict=True)
            ]
            tell(running, 0, *told, *(each | {"metric": "copy"} for each in told))
        report, (segment,) = running.report(0), running.segments(0).segments["all"].values()
        gaps = [each.arms[1].difference for each in (report, report.metrics["copy"], segment)]
        assert all(gap.lower < 0.2 < gap.upper for gap in gaps)
        assert gaps[0].estimate == pytest.approx((gaps[0].lower + gaps[0].upper) / 2, abs=0.01)
        widths.append(np.array([gap.upper - gap.lower for gap in gaps]))
    assert widths[1] / widths[0] == pytest.approx([0.19**0.5] * 3, abs=0.04)


@pytest.mark.slow
def test_null_segments_rarely_show_an_effect():
    assert sum(any_null_segment_shows(seed, looks=3) for seed in range(15)) <= 1


def test_each_segment_has_its_own_lift():
    running = session(2, UNIFORM, attributes={"country": "category"})
    random = np.random.default_rng(0)
    for _ in range(20):
        for country, rates in (("fr", [0.1, 0.2]), ("de", [0.4, 0.3])):
            running.tell_cohorts(
                coins(random, running.ask_cohorts(1000, traits={"country": country}), rates)
            )
    found = running.segments(0).segments["country"]
    assert 0 < found["fr"].arms[1].lift.lower < 1 < found["fr"].arms[1].lift.upper
    assert found["de"].arms[1].lift.lower < -0.25 < found["de"].arms[1].lift.upper < 0


def test_attributes_that_do_not_matter_change_no_visitors_split():
    running, _ = personalised(0, {"type": "lints"}, lambda _: [0.04, 0.05], horizon=8000)
    asked = (
        running.ask_cohorts(1, traits={"x": x, "y": y, "z": "0"}) for x in "0123" for y in "012"
    )
    assert np.ptp([made[0][0].propensities.shares[0] for made in asked]) < 0.05
    assert not any(each.beaten and each.arm == "arm1" for each in running.report(0).personalising)


@pytest.mark.parametrize("policy", ["lints", "linucb"])
def test_an_attribute_that_matters_is_learned_and_its_gain_is_measured(policy):
    running, clicks = personalised(0, {"type": policy}, lambda x: [0.1, 0.02 if x else 0.3])
    assert clicks > 0.88 * 20_000 * 0.15
    if policy == "lints":
        report = running.report(0)
        assert "beaten every fixed arm" in report.verdict
        for fixed, mean in zip(report.personalising, (0.1, 0.09), strict=True):
            assert fixed.difference.lower < clicks / 20_000 - mean < fixed.difference.upper


def test_the_default_policy_proves_a_level_that_is_far_better():
    assert np.median([views_to_prove_a_level(seed, 0.18) for seed in range(5)]) < 35_000


@pytest.mark.slow
def test_combinations_lose_far_less_than_names():
    regrets = [
        sum(multivariate(seed, additive_rates(seed), 100_000, as_names)[1] for seed in range(5))
        for as_names in (False, True)
    ]
    assert regrets[0] < regrets[1] / 2


@pytest.mark.slow
def test_the_best_combination_and_its_levels_win_and_equal_ones_never_do():
    rates = 0.05 + 0.03 * (np.indices([4, 3, 3]).reshape(3, -1).T == [2, 1, 0]).sum(axis=1)
    running, _ = multivariate(0, rates, 2_000_000, until_advised=True)
    report = running.report(0)
    assert (report.winner, report.advice.stop) == ("headline=c, image=y, button=p", True)
    assert [factor.winner for factor in report.factors.values()] == list("cyp")
    effect = report.factors["image"].levels[1].difference
    assert effect.lower < 0.03 < effect.upper and "add up" not in report.verdict
    flat = (multivariate(seed, np.full(36, 0.05), 50_000)[0].report(0) for seed in range(8))
    assert not any(each.factors[name].winner for each in flat for name in LEVELS)
