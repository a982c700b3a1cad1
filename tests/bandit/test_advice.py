"""Advice that still holds next week. `benchmarks.advice` makes many more of each run."""

import numpy as np
import pytest

import nextarm
from bandit.fields import DAY, HOUR, WEEK
from bandit.session.session import Session
from tests.bandit import weeks, worlds
from tests.bandit.shipping import coins
from tests.bandit.worlds import UNIFORM, configure

TRAPS = {
    "good weekends": (weeks.good_weekends(rounds=4), 1),
    "from a Sunday": (weeks.good_weekends(start=6, rounds=4), 1),
    "among five arms": (weeks.good_weekends(arms=5, views=lambda day: 50_000, rounds=2), 4),
    "with no traffic at night": (weeks.good_weekends(views=weeks.by_day_only), 1),
    "with a pause": (weeks.good_weekends(views=weeks.paused, rounds=4), 1),
    "a ramp": (weeks.ramped(), 1),
    "a novelty": (weeks.trend(0.32, -0.08, 2, rounds=4), 1),
    "a novelty that joins later": (weeks.trend(0.32, -0.08, 2, joins=10, rounds=2), 2),
}


def report_on(day, season, seed=0):
    running = next(running for at, running in season.play(seed) if at >= day)
    return running, running.report(running.experiment.last_decision)


@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.slow
def test_an_arm_that_only_looks_better_at_first_is_not_advised(trap):
    season, worse = TRAPS[trap]
    advised = [season.first_advice(seed).arm for seed in range(20)]
    assert advised.count(worse) <= 1 and advised.count(None) <= 1


@pytest.mark.parametrize(("lift", "views", "most_days"), [(0.1, 20_000, 8), (1 / 3, 1000, 12)])
def test_a_steady_lift_is_advised_soon_after_a_week(lift, views, most_days):
    arms, days = zip(*map(weeks.steady(lift, views).first_advice, range(21)), strict=True)
    assert set(arms) == {1} and min(days) >= 7 and np.median(days) <= most_days


@pytest.mark.parametrize("rates", [weeks.TWO_BY_TWO, weeks.THREE_BY_THREE], ids=["2×2", "3×3"])
@pytest.mark.parametrize("duration", [None, 0])
@pytest.mark.slow
def test_factors_that_interact_end_with_the_best_pairing(rates, duration):
    season = weeks.interacting(rates, duration=duration)
    assert {season.first_advice(seed).arm for seed in range(4)} == {len(rates) - 1}


def test_an_arm_whose_conversions_are_only_quicker_is_not_advised():
    for seed in range(3):
        assert weeks.first_advice(weeks.slow_conversions(seed, days=10)).arm != 0


def test_slow_refunds_keep_a_guardrail_open_only_if_they_differ():
    assert weeks.first_advice(weeks.slow_refunds(0, days=14)).arm is None
    assert weeks.first_advice(weeks.slow_refunds(0, slow=(0.01, 0.01), days=14)).arm == 1


def test_a_good_weekend_does_not_clear_a_guardrail():
    assert {weeks.first_advice(weeks.weekday_crashes(seed, 16)).arm for seed in range(3)} == {None}


@pytest.mark.parametrize("goal", ["max", "min"])
def test_all_the_guards_hold_together(goal):
    assert not weeks.everything_at_once(0, goal)


def test_equal_measurements_are_told_that_only_a_margin_ends_the_test():
    rng, reward = np.random.default_rng(0), {"type": "real", "goal": "min"}
    session = nextarm.Session(arms=["a", "b"], reward=reward, duration=0, seed=0)
    for _ in range(400):
        session.observe(decision=session.next().decision, reward=rng.normal(300, 10))
    assert "(`margin`)" in session.report().verdict
    session.change(margin=10)
    assert session.report().advice.stop and "(`margin`)" not in session.report().verdict


def test_the_verdict_says_what_to_do_and_never_passes_a_winner_so_far_for_advice():
    season = weeks.steady(0.3, 20_000)
    running, report = report_on(2, season)
    assert (report.winner, report.advice.stop, report.advice.reason) == ("b", False, "too_short")
    assert report.advice.earliest == pytest.approx(WEEK)
    assert report.verdict.startswith(
        "Keep the test running for at least another 5 days. 'b' is the winner on the traffic so far"
    )
    assert "duration=0" not in report.verdict and "duration=0" in running.report(4 * DAY).verdict
    assert running.report(4 * DAY).advice.earliest == pytest.approx(9 * DAY)
    configure(running, duration=0)
    assert running.report(2 * DAY).verdict.startswith("Ship 'b'. 'b' is the winner, named")
    _, report = report_on(21, season)
    assert dict(report.advice) == {
        **{"stop": True, "arm": "b", "reason": "winner", "risk": 0},
        **{"earliest": None, "guardrails": None},
    }


def test_a_winner_of_the_weekend_is_called_unsteady():
    def rates(day):
        return [0.05, 0.08 if weeks.is_weekend(day) else 0.034]

    _, report = report_on(9, weeks.Season(rates, start=weeks.SATURDAY))
    assert (report.winner, report.advice.stop, report.advice.reason) == ("b", False, "unsteady")
    assert report.verdict.startswith("Keep the test running.") and "whole weeks" in report.verdict


def test_a_lead_that_is_fading_waits_though_it_is_still_a_lead():
    _, report = report_on(7, weeks.trend(0.6, 0.15, 2, views=lambda day: 50_000))
    assert report.advice.reason == "unsteady" and "novelty" in report.verdict


def test_but_a_lead_that_no_likely_fading_could_undo_does_not():
    season = weeks.trend(1.0, 0.95, 2, views=lambda day: 1_000_000, rounds=4)
    assert season.first_advice(0) == (1, 7)


def test_a_pause_and_the_first_days_of_a_ramp_do_not_count():
    def views(day):
        return 500 if day < 2 else 0 if 4 <= day < 7 else 20_000

    season = weeks.Season(lambda day: [0.05, 0.08], views)
    assert report_on(11, season)[1].advice.earliest == pytest.approx(12 * DAY)


def test_the_days_after_a_launchs_peak_count():
    season = weeks.Season(lambda day: [0.05, 0.1], lambda day: 400_000 if day < 1 else 20_000)
    assert report_on(4, season)[1].advice.earliest == pytest.approx(WEEK)
    assert np.median([season.first_advice(seed).day for seed in range(5)]) == 7


def test_a_guardrail_that_gets_no_values_is_named_as_the_obstacle():
    body = {"metrics": {"load": {"type": "real", "goal": "min", "tolerance": 0.05}}}
    _, report = report_on(9, weeks.Season(lambda day: [0.05, 0.1], body=body))
    assert (report.advice.reason, report.advice.earliest) == ("guardrail", None)
    assert report.verdict.startswith("Do not ship 'b' yet.") and "no value has" in report.verdict


def test_a_short_test_is_young_for_only_three_of_its_durations():
    season = weeks.trend(0.6, 0.2, 0.5, body={"duration": DAY}, views=lambda day: 200_000)
    assert "has run for 3 days" in report_on(2, season)[1].verdict
    assert season.first_advice(0) == (1, 3)


def test_a_lead_that_has_turned_is_said_to_have():
    season = weeks.Season(lambda day: [0.05, 0.12 if day < 9 else 0.03], rounds=4)
    _, report = report_on(18, season)
    assert report.advice.reason == "unsteady" and "done worse than 'a'" in report.verdict


@pytest.mark.parametrize("lift", [0, 0.1])
def test_advice_that_is_given_does_not_flicker(lift):
    for seed in range(4):
        played = weeks.Season(lambda day: [0.05, 0.05 * (1 + lift)], days=35, rounds=4).play(seed)
        stops = [worlds.advised(running) is not None for _, running in played]
        assert stops[-1] and np.count_nonzero(np.diff(stops)) == 1


def test_and_is_withdrawn_once_the_later_half_speaks_against_it():
    season = weeks.Season(lambda day: [0.05, 0.07 if day < 10 else 0.03], days=24, rounds=4)
    advised = [worlds.advised(running) for _, running in season.play(0)]
    assert advised[39] == 1 and advised[-1] != 1


def test_beaten_rivals_keep_the_challenge_until_the_stop_and_a_new_arm_starts_it_again():
    season = weeks.steady(0.5, 50_000, arms=3)
    shares = [[arm.share for arm in report_on(day, season)[1].arms] for day in (3, 12)]
    assert shares[0] == pytest.approx([0.098 + 0.02 / 3] * 2 + [0.784 + 0.02 / 3], abs=1e-3)
    assert shares[1][2] > 0.98
    running, _ = report_on(12, season)
    running.retire_arm("b")
    assert worlds.advised(running) == 2
    running.add_arm("d")
    assert worlds.advised(running) is None


def test_the_sums_over_time_follow_their_definition():
    rng, running = np.random.default_rng(0), weeks.default_session(0, 3)
    rows, periods = [], running.experiment.evidence.periods
    for hour in range(40):
        eligible = ["a", "c"] if hour % 5 == 0 else None
        made = running.ask_cohorts(2000, eligible=eligible, now=hour * HOUR)
        running.tell_cohorts(cohorts := coins(rng, made, [0.1, 0.1 + hour / 200, 0.12]))
        if hour >= 21 and eligible is None:
            rows += [(each.choice, each.size, each.rewards.total) for each in cohorts]
    count, mean = sum(size for _, size, _ in rows), 0.17
    weighted = sum(
        (clicks - size * mean) / choice.probability * (-1, 1, 0)[choice.arm]
        for choice, size, clicks in rows
    )
    found = periods.stretch(1, 0, 21 * HOUR)
    assert periods.decisions((0, 1), np.array([21 * HOUR])) == pytest.approx([count])
    # The baseline is not quite that mean, which moves the estimate by a little of its error.
    assert found.difference == pytest.approx(weighted / count, abs=found.error / 2)
    assert found.difference == pytest.approx(0.15, abs=3 * found.error)
    assert periods.stretch(0, 1, 21 * HOUR) == (-found.difference, found.error)


def test_a_late_reward_goes_to_the_period_of_its_decision():
    running = weeks.default_session(0, policy=UNIFORM)
    early = running.ask(0, 100)
    running.ask(2 * DAY, 100)
    weeks.tell(running, 3 * DAY, *({"decision": d.id, "reward": 1} for d in early if d.choice.arm))
    periods = running.experiment.evidence.periods
    assert periods.stretch(1, 0, 0, DAY).difference > 0.8 and not periods.stretch(1, 0, DAY)[0]


def test_a_year_of_traffic_keeps_few_periods_and_they_survive_in_the_record():
    *_, (_, running) = weeks.Season(lambda day: [0.05, 0.06], days=365, rounds=1).play(0)
    record = running.record()
    assert len(record["experiment"]["outcomes"][0]["evidence"]["periods"]["sums"]) <= 48
    twin = Session(running.spec)
    twin.restore(record)
    assert twin.report(365 * DAY) == running.report(365 * DAY) and twin.report(0).advice.stop


def test_a_clock_that_was_a_year_ahead_does_not_pass_for_a_year_of_traffic():
    running, rng = weeks.default_session(0, policy=UNIFORM), np.random.default_rng(0)
    for now in (0, HOUR, 365 * DAY, 2 * HOUR, DAY, 2 * DAY):
        made = running.ask_cohorts(3000, now=now)
        running.tell_cohorts(coins(rng, made, [0.05, 0.1]))
        assert worlds.advised(running) is None
    assert 7 * DAY <= running.report(2 * DAY).advice.earliest <= 9 * DAY


@pytest.mark.parametrize(
    ("policy", "seconds"),
    [({}, WEEK), (UNIFORM, WEEK), ({"type": "ucb"}, 0), ({"type": "etc", "m": 9}, 0)],
)
def test_the_default_duration_follows_the_policy(policy, seconds):
    assert weeks.default_session(0, policy=policy).report(0).duration == seconds


def test_a_policy_with_no_randomness_waits_for_a_duration_that_is_given():
    body = {"policy": {"type": "ucb"}, "duration": 2 * DAY}
    season = weeks.Season(lambda day: [0.1, 0.5], lambda day: 2000, body=body)
    assert season.first_advice(0) == (1, 2)


def test_an_arm_that_has_no_reward_yet_is_not_blamed_on_eligible():
    running = weeks.default_session(0)
    weeks.tell(running, 0, {"decision": running.ask(0)[0].id, "reward": 1})
    assert "but no reward has been counted for" in running.report(0).verdict


@pytest.mark.parametrize("reward", [0, 1])
def test_no_arm_leads_while_all_rewards_are_the_same(reward):
    running = weeks.default_session(0)
    weeks.tell(running, 0, *({"decision": d.id, "reward": reward} for d in running.ask(0, 50)))
    report = running.report(0)
    assert (report.leader, report.advice.arm) == (None, None) and "the same" in report.verdict
