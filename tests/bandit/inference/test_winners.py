"""Seeded runs on untidy traffic. `benchmarks.comparisons` makes many more of each."""

import numpy as np
import pytest

from tests.bandit import untidy, worlds
from tests.bandit.inference.test_pair_sums import stage
from tests.bandit.untidy import DAY, tell
from tests.bandit.worlds import THOMPSON, UNIFORM, configure, outside, session, winner

QUICK = {"batch": 100, "growth": 0.15}


@pytest.mark.parametrize("drift", untidy.DRIFTS)
@pytest.mark.slow
def test_drift_makes_no_winner_and_no_gap(drift):
    runs = [untidy.drifting(drift, 0, seed, pace=QUICK) for seed in range(20)]
    for seen in zip(*runs, strict=True):
        assert np.mean([bool(each) for each in seen]) <= 0.05


@pytest.mark.parametrize("drift", untidy.DRIFTS)
def test_drift_hides_no_winner(drift):
    runs = [untidy.drifting(drift, 0.2, seed, pace=QUICK) for seed in range(20)]
    assert np.mean([run.winners == {1} for run in runs]) >= 0.75
    assert not any(0 in run.winners for run in runs)
    assert np.mean([run.lift_missed for run in runs]) <= 0.05


@pytest.mark.parametrize("policy", [{}, THOMPSON])
@pytest.mark.slow
def test_weekends_do_not_inflate_the_lift(policy):
    reports = [untidy.weekly(seed, policy) for seed in range(20)]
    lifts = [report.arms[1].mean / report.arms[0].mean - 1 for report in reports]
    assert lifts == pytest.approx([report.arms[1].lift.estimate for report in reports])
    assert np.median(lifts) == pytest.approx(0.1, abs=0.035)


@pytest.mark.parametrize("policy", [{}, THOMPSON, UNIFORM])
@pytest.mark.parametrize("reward", [{}, {"cap": 300}])
@pytest.mark.slow
def test_the_cheap_arm_does_not_win_a_price_test(policy, reward):
    winners = [untidy.price_test(seed, 2000, policy, **reward) for seed in range(20)]
    assert winners.count(0) <= 1


def test_the_dear_arm_is_served_until_it_has_sold_and_then_wins():
    assert [untidy.price_test(seed, 300_000) for seed in range(3)] == [1] * 3


def test_an_arm_that_never_sells_does_not_block_the_verdict():
    running = session(2, reward={"type": "revenue"})
    sales = worlds.drawn(lambda rng, arm, count: 9.0 * arm * (rng.random(count) < 0.2))
    worlds.run(running, sales, 4000, batch=100)
    report = running.report(0)
    assert (report.winner, report.arms[0].share) == (None, pytest.approx(0.5))
    assert "10 rewards that are not 0" in report.verdict
    worlds.run(running, sales, 10_000, batch=100)
    report = running.report(0)
    assert (report.winner, report.arms[0].share) == ("arm1", pytest.approx(0.01))
    assert "about 5%" in report.verdict and "100 times the usual" in report.verdict


@pytest.mark.parametrize("amounts", list(untidy.AMOUNTS)[1:5])
def test_skewed_amounts_seldom_lose_to_a_fixed_price(amounts):
    runs = [untidy.shop(seed, ["a fixed price", amounts], pace=QUICK) for seed in range(40)]
    assert sum(winner is not None for winner, _ in runs) <= 2


def test_nor_does_a_rare_large_cost_make_its_arm_look_cheap():
    amounts = ["a fixed price", "one order in 200 is 100 times the usual"]
    costs = {"type": "revenue", "goal": "min"}
    runs = [untidy.shop(seed, amounts, pace=QUICK, reward=costs) for seed in range(40)]
    assert sum(winner is not None for winner, _ in runs) <= 2


def test_a_third_more_orders_wins_in_time_without_a_cap():
    amounts, rates = ["lognormal(σ = 1)"] * 2, (0.05, 0.05 * 4 / 3)
    pace = {"batch": 500, "growth": 0.03}
    winners, views = zip(
        *(untidy.shop(s, amounts, rates, 10**6, pace) for s in range(21)), strict=True
    )
    assert set(winners) == {1} and np.median(views) <= 90_000


def test_two_set_prices_that_are_far_apart_are_not_taken_for_a_tail():
    def sales(rng, arm, count):
        return rng.choice([0.99, 99], count) * (rng.random(count) < (0.05, 0.07)[arm])

    running = session(2, UNIFORM, reward={"type": "revenue"})
    assert worlds.first_winner(running, worlds.drawn(sales), 80_000, **QUICK)[0] == 1


@pytest.mark.parametrize("policy", ["ucb", "klucb"])
@pytest.mark.parametrize("rise", [2, 0.5])
@pytest.mark.slow
def test_rates_that_move_make_no_winner_for_a_policy_with_no_randomness(policy, rise):
    pace = {"batch": 50, "growth": 0.05}
    runs = [
        untidy.rising_rates(s, {"type": policy}, 20_000, rise=rise, pace=pace) for s in range(20)
    ]
    assert runs.count(None) >= 19


def test_and_the_verdict_says_that_they_moved():
    running = session(2, {"type": "klucb"})
    for seed, rate in enumerate((0.05, 0.2)):
        worlds.run(running, worlds.clicks([rate, rate]), 4000, seed, batch=50)
    report = running.report(0)
    assert "means have moved" in report.verdict and "constant" not in report.verdict
    assert all(arm.lower <= min(arm.mean, 0.2) and arm.upper >= 0.2 for arm in report.arms)


def test_nor_do_they_part_the_intervals_of_sixty_arms():
    pace = {"batch": 500, "growth": 0.1}
    assert not any(untidy.best_of_sixty_looks_worse(seed, pace=pace) for seed in (0, 4, 12))


def test_a_cap_limits_what_a_decision_counts_for_and_makes_the_verdict_exact():
    running = session(["a", "b"], UNIFORM, reward={"type": "revenue", "cap": 50})
    made = running.ask(0, 400)
    orders = [
        {"decision": each.id, "reward": 40, "id": f"{each.id}-{order}"}
        for each in made
        for order in range(3 * each.choice.arm)
    ]
    tell(running, 1, *orders)
    report = running.report(DAY)
    assert [arm.mean for arm in report.arms] == [0, 50]
    assert "'b' is the winner" in report.verdict and "at most 5%" in report.verdict
    assert "capped at 50" in report.verdict


@pytest.mark.parametrize("by", ["unit", "decision"])
@pytest.mark.parametrize("change", ["retire", "conclude"])
@pytest.mark.slow
def test_a_unit_that_moved_counts_for_the_arm_that_it_left(change, by):
    reports = [untidy.returning(seed, change, by) for seed in range(10)]
    assert [report.winner for report in reports] == [None] * 10
    means = np.mean([[arm.mean for arm in report.arms] for report in reports], axis=0)
    assert means == pytest.approx([0.4, 0.4], abs=0.03)


@pytest.mark.parametrize("policy", [{}, UNIFORM, {"type": "klucb"}])
@pytest.mark.slow
def test_an_arm_that_is_only_quicker_loses_its_title(policy):
    days = untidy.slow_converter(
        0, daily=2400, quick=(0.2, 0.1), slow=(0, 0.15), days=24, policy=policy
    )
    reports = {day: running.report(day * DAY) for day, running in days}
    assert reports[7].winner in ("a", None) and reports[7].leader == "a"
    assert reports[7].winner is None or "window of 1 hour" in reports[7].verdict
    assert all(reports[day].winner != "a" for day in range(9, 25))
    assert not any(
        reports[day].advice.stop and reports[day].advice.arm == "a" for day in range(9, 25)
    )
    assert reports[9].advice.reason == "doubt"
    assert "'b' come late" in reports[9].verdict and "the 7 days that" in reports[9].verdict


@pytest.mark.slow
def test_and_the_slower_arm_wins_in_the_end():
    *_, (day, running) = untidy.slow_converter(1)
    assert running.report(day * DAY).winner == "b"


def test_a_few_late_rewards_do_not_hold_up_a_clear_winner():
    *_, (day, running) = untidy.slow_converter(0, days=18, quick=(0.2, 0.05), slow=(0, 0.02))
    assert running.report(day * DAY).winner == "a"


def test_a_longer_window_is_judged_afresh():
    verdicts = {}
    for day, running in untidy.slow_converter(
        0, days=32, quick=(0.1, 0.04), slow=(0, 0.06), policy=UNIFORM
    ):
        if day in (9, 11):
            configure(running, day * DAY, reward={"window": {9: 7200, 11: 8 * DAY}[day]})
        report = running.report(day * DAY)
        verdicts[day] = report.verdict
        assert day < 8 or report.winner is None
    assert "raise reward.window from 2 hours" in verdicts[10]
    assert "judged afresh" in verdicts[12]
    assert not any("raise" in verdicts[day] for day in range(11, 33))
    assert "late" not in verdicts[32]


def test_a_window_that_defines_the_metric_ignores_what_comes_after_it():
    *_, (day, running) = untidy.slow_converter(
        0, days=14, quick=(0.2, 0.1), slow=(0, 0.2), reward={"late": "ignore"}
    )
    report = running.report(day * DAY)
    assert report.winner == "a"
    assert report.arms[1].mean == pytest.approx(0.1, abs=0.03)
    assert running.experiment.reward.late > 0


@pytest.mark.parametrize("policy", [{}, UNIFORM, {"type": "etc", "m": 5000}])
@pytest.mark.slow
def test_cancelling_one_arms_misses_wins_nothing(policy):
    for seed in range(2):
        winners, report = untidy.uneven_cancels(seed, 10_000, rate=0.5, policy=policy)
        assert not winners
        assert (report.advice.stop, report.advice.reason) == (False, "doubt")
        assert "left out unevenly" in report.verdict and "0% of 'a'" in report.verdict


@pytest.mark.parametrize("cancelled", [(0.4, 0.4), (0, 0.1), (0.03, 0)])
def test_losses_that_cannot_explain_a_lead_leave_it_standing(cancelled):
    winners, report = untidy.uneven_cancels(
        0, 6000, cancelled=cancelled, rates=(0.1, 0.3), policy=UNIFORM
    )
    assert (winners, report.winner) == ({1}, "b")


def test_the_best_and_worst_of_many_equal_arms_are_held_to_the_bar_of_many():
    def lift_after(rivals):
        running = session(2 + rivals, UNIFORM)
        stage(running, (0.5, 0.5), (100, 1000), (160, 1000))
        for arm in range(rivals):
            running.retire_arm(f"arm{2 + arm}")
        stage(running, (0.5, 0.5), (0, 1), (0, 1))
        return winner(running), running.report(0).arms[1].lift.lower > 0

    assert (lift_after(0), lift_after(18)) == ((1, True), (None, False))


def test_own_intervals_hold_among_twenty_adaptive_arms():
    def ever_misses(seed):
        running, rates = session(20), np.full(20, 0.1)
        for _ in worlds.play(running, worlds.clicks(rates), 20_000, seed, batch=200, growth=0.3):
            lower, upper = running.experiment.judge().own_intervals(np.arange(20))
            if (lower > rates).any() or (upper < rates).any():
                return True
        return False

    assert np.mean([ever_misses(seed) for seed in range(20)]) <= 0.05


def test_a_winner_stands_until_its_lead_is_gone():
    running = session(["a", "b"])
    stage(running, (0.5, 0.5), (100, 1000), (200, 1000))
    assert (
        "'b' is the winner, named after 2,000 decisions: it beats 'a' by 100%"
        in running.report(0).verdict
    )
    stage(running, (0.5, 0.5), (200, 1000), (110, 1000))
    report = running.report(0)
    assert (report.winner, report.arms[1].lift.lower < 0) == ("b", True)
    assert "now reaches 0, but" in report.verdict
    stage(running, (0.5, 0.5), (200, 1000), (180, 1000))
    assert (winner(running), running.report(0).leader) == (None, "a")


def test_a_policy_that_forgets_moves_on_from_the_winner_and_says_so():
    running = session(["a", "b"], {"half_life": 500})
    stage(running, (0.5, 0.5), (1000, 10_000), (3000, 10_000))
    stage(running, (0.5, 0.5), (300, 1000), (100, 1000))
    report = running.report(0)
    assert (report.winner, report.leader) == ("b", "a")
    assert report.arms[0].share > 0.7
    assert "'a' has done better of late" in report.verdict
    assert (report.advice.stop, report.advice.arm) == (False, "a")


def test_a_winner_is_judged_again_when_the_arms_change():
    running = session(["a", "b"], UNIFORM)
    worlds.run(running, worlds.clicks([0.1, 0.5]), 1000, batch=100)
    assert running.report(0).verdict.startswith("Ship 'b'. 'b' is the winner")
    running.add_arm("c")
    assert winner(running) is None
    assert "'c'" in running.report(0).verdict
    running.retire_arm("c")
    assert winner(running) == 1
    running.retire_arm("a")
    assert winner(running) == 1


@pytest.mark.parametrize("policy", ["top_two", "ucb"])
def test_outlasting_the_others_wins_nothing(policy):
    running = session(2, {"type": policy})
    worlds.run(running, worlds.clicks([0.5, 0.5]), 20)
    running.retire_arm("arm0")
    assert (winner(running), running.report(0).advice.stop) == (None, False)


def test_totals_from_outside_name_a_winner_only_under_the_interval_rule():
    winners = {}
    for policy in ("top_two", "ucb"):
        running = session(2, {"type": policy})
        outside(running, 0, 1000, 100)
        outside(running, 1, 1000, 300)
        winners[policy] = running.report(0).winner
    assert winners == {"top_two": None, "ucb": "arm1"}


def test_a_test_of_equal_arms_comes_to_an_end():
    for seed in range(5):
        running = session(2)
        worlds.run(running, worlds.clicks([0.1, 0.1]), 1_500_000, seed, batch=1000, growth=0.3)
        report = running.report(0)
        assert (report.advice.stop, report.advice.reason) == (True, "within_margin")
        assert report.advice.arm == report.leader and 0 < report.advice.risk <= 0.05
        assert "safe to stop" in report.verdict and "window of 1 hour" in report.verdict


def test_a_margin_at_high_rates_is_a_part_of_the_failures():
    running = session(2, UNIFORM)
    stage(running, (0.5, 0.5), (1, 2), (1, 2))
    for _ in range(10):
        stage(running, (0.5, 0.5), (186, 200), (186, 200))
    report = running.report(0)
    assert report.arms[1].lift.upper < 0.05 < report.advice.risk
    assert not report.advice.stop


def test_signed_rewards_have_no_margin_until_one_is_given():
    running = session(2, reward={"type": "real"})
    worlds.run(running, worlds.normal([100, 100]), 5000, batch=100)
    report = running.report(0)
    assert (report.margin, report.advice.stop) == (None, False)
    assert 0 < report.advice.risk < 0.3
    configure(running, margin=0.3)
    assert running.report(0).advice.reason == "within_margin"


@pytest.mark.parametrize("policy", [{}, UNIFORM, THOMPSON])
@pytest.mark.parametrize("size", [2, 4])
def test_the_verdict_explains_whatever_seems_to_contradict_it(policy, size):
    rates, seen = np.linspace(0.2, 0.1 + 0.1 * size, size), set()
    for seed in range(3):
        running = session(size, policy)
        for _ in worlds.play(running, worlds.clicks(rates), 40_000, seed, batch=200, growth=0.3):
            report = running.report(0)
            leader, *rivals = sorted(report.arms, key=lambda arm: arm.arm != report.leader)
            is_apart = all(leader.lower > rival.upper for rival in rivals)
            is_proven = leader.lift is None or (leader.lift.lower or 0) > 0
            seen.add(report.winner is None)
            if report.winner is None:
                assert not is_apart or "own intervals are apart" in report.verdict
                assert size > 2 or leader.lift is None or not is_proven
            elif not (is_apart and is_proven):
                assert "intervals overlap" in report.verdict or "reaches 0" in report.verdict
    assert seen == {False, True}


@pytest.mark.parametrize("views", [0, 40])
def test_a_conclusion_with_no_winner_asks_for_nothing_more(views):
    running = session(["👩‍🍳 Baked", "10\xa0% off"])
    for _ in worlds.play(running, worlds.clicks([0.5, 0.5]), views, batch=20):
        assert running.report(0).verdict.startswith("Keep the test running.")
    configure(running, serve="👩‍🍳 Baked")
    verdict = running.report(0).verdict
    assert verdict.startswith("The session is concluded: everyone gets '👩‍🍳 Baked'.")
    assert not any(words in verdict for words in ("eep", "yet", "\\"))


@pytest.mark.parametrize("policy", [{}, {"type": "ucb"}, {"half_life": 100}])
def test_decisions_after_the_conclusion_change_no_estimate(policy):
    running = session(["a", "b"], policy)
    worlds.run(running, worlds.clicks([0.3, 0.3]), 500, batch=50)
    configure(running, serve="b")
    before = running.report(0).model_dump()
    made = running.ask(0, 3000)
    tell(running, 1, *({"decision": each.id, "reward": 1} for each in made[:1000]))
    tell(running, DAY, *({"decision": each.id, "reward": 1} for each in made[1000:2000]))
    before["arms"][1]["pulls"] += 3000
    before["arms"][1]["received"] += 2000
    assert running.report(DAY).model_dump() == before


def test_late_rewards_are_no_longer_awaited_once_their_time_has_passed():
    running = session(["a", "b"], UNIFORM)
    made = [each for hour in range(10) for each in running.ask(hour * 3600, 300)]
    sellers = [each for each in made if each.number % 10 < (3, 1)[each.choice.arm]]
    for each in sellers:
        if each.choice.arm == 0:
            tell(running, 0, {"decision": each.id, "reward": 1})
    assert running.report(DAY).winner == "a"
    slow = [each for each in sellers if each.choice.arm]
    for each in slow:
        tell(running, each.time + 7 * DAY, {"decision": each.id, "reward": 1})
    assert running.report(8 * DAY).winner == "a"


def test_a_rival_that_was_starved_early_is_still_heard():
    for seed in (2, 22, 23):
        days = untidy.slow_converter(seed, days=24, quick=(0.1, 0.06))
        winners = {day: running.report(day * DAY).winner for day, running in days}
        assert winners[7] == "a"
        assert not any(winners[day] for day in range(9, 25))


def test_a_window_that_is_still_too_short_ends_no_doubt():
    days = untidy.slow_converter(
        0,
        30,
        quick=(0.1, 0.06),
        slow=(0, 0.06),
        delay=lambda rng: rng.exponential(14),
        policy=UNIFORM,
    )
    verdicts = []
    for day, running in days:
        report = running.report(day * DAY)
        if verdicts or report.advice.reason == "doubt":
            if not verdicts:
                configure(running, day * DAY, reward={"window": 0.75 * day * DAY})
            verdicts.append(report.verdict)
            assert not (report.advice.stop and report.advice.arm == "a")
    assert any("raise" in verdict for verdict in verdicts[1:])


@pytest.mark.parametrize("policy", [{}, UNIFORM])
@pytest.mark.slow
def test_noise_does_not_add_up_along_arms_that_replace_each_other(policy):
    reports = [untidy.rotating(seed, policy) for seed in range(12)]
    arms = [arm for report in reports for arm in report.arms if arm.observed >= 200]
    errors = np.array([(arm.mean, arm.sum / arm.observed) for arm in arms]) - 0.1
    adjusted, raw = np.sqrt((errors**2).mean(axis=0))
    assert adjusted < 1.5 * raw


def test_a_winner_beside_better_figures_says_why():
    running = session(["a", "b", "c"], UNIFORM)
    stage(running, (1 / 3,) * 3, (900, 3000), (450, 3000), (150, 3000))
    running.retire_arm("a")
    report = running.report(0)
    assert report.winner == "b" and "The control, 'a', did better" in report.verdict
    outside(running, 2, 100_000, 40_000)
    report = running.report(0)
    assert report.winner == "b" and "'c' has the better mean" in report.verdict
    assert "overlap" not in report.verdict


def test_a_leader_that_trails_in_the_direct_comparison_says_so():
    running = session(["a", "b"], UNIFORM)
    stage(running, (0.5, 0.5), (30, 100), (20, 100))
    outside(running, 1, 10_000, 5000)
    assert "'b' leads, but compared directly it trails 'a'" in running.report(0).verdict


def test_the_winner_at_the_conclusion_is_remembered():
    running = session(["a", "b"], UNIFORM)
    made = [running.ask(0, unit=str(unit))[0] for unit in range(300)]
    tell(running, 1, *({"decision": each.id, "reward": 1} for each in made if each.choice.arm))
    running.advance(DAY)
    configure(running, DAY, serve="b")
    tell(running, DAY, *({"decision": each.id, "reward": 1} for each in made))
    assert "At the conclusion 'b' was the winner" in running.report(DAY).verdict
