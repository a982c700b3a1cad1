"""A finished test with several responses, ratios, units, periods and covariates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import nextarm
from solvers.tables import csv_text
from tests.bandit import finished_tests
from tests.solvers.tables.made_up import clustered, daily, ramped, traps, typed, visitors

TRAPS = traps()


def rng(seed=0):
    return np.random.default_rng(seed)


def welch(means, variances, counts):
    """The p-value of two means, from their own variances."""
    deviations = np.sqrt(np.multiply(variances, counts))
    given = means[1], deviations[1], counts[1], means[0], deviations[0], counts[0]
    return stats.ttest_ind_from_stats(*given, equal_var=False).pvalue


def clustered_mean(rows):
    """A mean and its variance, by statsmodels."""
    model = sm.OLS(rows.reward, np.ones(len(rows)))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": rows.unit})
    return fit.params.iloc[0], fit.bse.iloc[0] ** 2, rows.unit.nunique()


def test_units_of_many_rows_get_cluster_robust_errors():
    table, _ = finished_tests.repeated_units(rng())
    found = nextarm.compare(table, peeked=False)
    by_arm = [clustered_mean(rows) for _, rows in table.assign(unit=table.device).groupby("arm")]
    means, variances, counts = zip(*by_arm, strict=True)
    assert [arm.mean for arm in found.arms] == pytest.approx(means)
    assert tuple(arm.pulls for arm in found.arms) == counts
    assert found.arms[1].p_value == pytest.approx(welch(means, variances, counts), rel=1e-9)
    assert found.read_as["device"] == "unit"


def test_a_ratio_gets_the_delta_methods_errors():
    table, fields = finished_tests.orders(rng())
    found = nextarm.compare(table, **fields, peeked=False)
    by_arm = []
    for _, rows in table.groupby("arm"):
        (top, bottom), covariance = (
            rows[["revenue", "orders"]].mean(),
            rows[["revenue", "orders"]].cov(),
        )
        gradient = np.array([1 / bottom, -top / bottom**2])
        by_arm.append((top / bottom, gradient @ covariance @ gradient / len(rows), len(rows)))
    assert found.arms[1].p_value == pytest.approx(welch(*zip(*by_arm, strict=True)), rel=1e-9)
    assert "'revenue' per 'orders'" in found.verdict


def test_covariates_are_cuped_and_narrow_the_interval():
    table, fields = finished_tests.with_covariate(rng())
    table["region"] = rng(1).choice(["north", "south", "west"], len(table))
    found = nextarm.compare(table, covariates=["before", "region"], peeked=False).arms[1]
    left = sm.OLS.from_formula("reward ~ before + region", table).fit().resid
    test = stats.ttest_ind(left[table.arm == "b"], left[table.arm == "a"], equal_var=False)
    assert (found.difference.lower, found.difference.upper) == pytest.approx(
        test.confidence_interval()
    )
    plain = nextarm.compare(table, peeked=False).arms[1].difference
    assert found.difference.upper - found.difference.lower < 0.75 * (plain.upper - plain.lower)
    table.loc[:99, "before"] = None
    assert nextarm.compare(table, **fields).arms[1].observed == (table.arm == "b").sum()


@pytest.mark.parametrize("make", finished_tests.EQUAL_ARMS, ids=lambda make: make.__name__)
@pytest.mark.slow
def test_equal_arms_rarely_have_a_winner(make):
    tests = [make(rng(seed)) for seed in range(100)]
    assert not any(nextarm.compare(table, **fields).winner for table, fields in tests[:20])
    # One look spends all of its 5%.
    winners = sum(bool(nextarm.compare(t, **f, peeked=False).winner) for t, f in tests)
    assert stats.binomtest(winners, len(tests), 0.05, "greater").pvalue > 1e-3


@pytest.mark.parametrize("peeked", [True, False])
def test_but_a_real_lift_is_found(peeked):
    for table, fields in (
        (clustered(rng(), 600, lift=1), {}),
        (ramped(rng(), 20_000, 0.06).drop(columns="day"), {"response": "bought"}),
        (
            ramped(rng(), 20_000, 0.06).drop(columns="chance"),
            {"response": "bought", "period": "day"},
        ),
    ):
        found = nextarm.compare(table, **fields, peeked=peeked, alpha=0.01)
        truth, difference = 0.06 if fields else 1, found.arms[1].difference
        assert found.winner == found.arms[1].arm and difference.lower < truth < difference.upper


def test_a_ramp_is_compared_day_by_day():
    found = TRAPS["a ramp"].call()
    new, control = 230 + 6000, 20_000 * 10_000 / 990_000 + 5000
    assert (found.winner, found.read_as["day"]) == ("new", "period")
    assert found.arms[1].lift.estimate == pytest.approx(new / control - 1)


def test_an_arm_that_joined_later_is_compared_on_its_own_days():
    days = "1,a,9000,1800 / 1,b,9000,1800 / 2,a,6000,300 / 2,b,6000,300 / 2,c,6000,480"
    found = nextarm.compare(typed(f"day,arm,users,reward / {days}"))
    assert found.winner == "c" and found.arms[2].lift.estimate == pytest.approx(0.6)


def test_totals_under_an_unknown_heading_are_asked_about():
    case = TRAPS["totals under recipients"]
    with pytest.raises(nextarm.UnclearRoles, match=r"'recipients'.*in count.*in ignore") as raised:
        case.call()
    assert [(q.column, q.roles) for q in raised.value.questions] == [
        ("recipients", ["count", "ignore"])
    ]
    assert case.stated().winner == "new"
    assert case.call(**case.fields, count=False).arms[0].observed == 3


@pytest.mark.parametrize("heading", ["revenue", "Umsatz"])
def test_amounts_are_not_taken_for_conversions(heading):
    with pytest.raises(nextarm.UnclearRoles, match="variance"):
        nextarm.compare(
            f"arm,visitors,{heading}\nold,10000,5200\nnew,10000,5600\n", response=heading
        )


def test_rates_means_and_sums_give_what_the_units_do():
    table = visitors(rng()).assign(ms=rng(1).normal(1e6, 30, 4000))
    by_arm = table.groupby("arm")
    rates = by_arm.bought.agg(users="count", conversion_rate="mean").reset_index()
    means = by_arm.ms.agg(size="count", ms="mean", spread="var").reset_index()
    listed = means.set_axis(["arm", "count", "mean", "variance"], axis=1).to_dict("records")
    for found, response in (
        (nextarm.compare(rates, response="conversion_rate", peeked=False), "bought"),
        (
            nextarm.compare(means, response="ms", count="size", variance="spread", peeked=False),
            "ms",
        ),
        (nextarm.compare(listed, peeked=False), "ms"),
    ):
        expected = nextarm.compare(table, response=response, peeked=False)
        assert found.to_sheet().rows == [pytest.approx(row) for row in expected.to_sheet().rows]


def test_totals_so_far_give_what_their_days_do():
    days = daily(rng()).assign(wait=rng(1).normal(30, 1, 28), spread=rng(2).uniform(50, 60, 28))
    days["sum"] = days.wait * days.visitors
    days["sum_squares"] = days.spread * (days.visitors - 1) + days["sum"] * days.wait
    days = days.drop(columns=["wait", "spread"])
    so_far = days.assign(
        **days.groupby("arm")[["visitors", "signups", "sum", "sum_squares"]].cumsum()
    )
    for response, unused in (("signups", ["sum", "sum_squares"]), ("sum", ["signups"])):
        found, expected = (
            nextarm.compare(
                table.drop(columns=unused), response=response, cumulative=cumulative, peeked=False
            )
            for table, cumulative in ((so_far, True), (days, False))
        )
        assert found.to_sheet().rows == [pytest.approx(row) for row in expected.to_sheet().rows]


def test_totals_so_far_are_asked_about_though_they_stand_still_or_begin_late():
    days = daily(rng(), days=20).assign(day=lambda table: table.day / 2)
    days.loc[30:33, ["visitors", "signups"]] = 0
    so_far = days.assign(**days.groupby("arm")[["visitors", "signups"]].cumsum())
    with pytest.raises(nextarm.UnclearRoles, match="set cumulative"):
        nextarm.compare(so_far[20:].rename(columns={"day": "t"}), response="signups")


def test_a_ramp_whose_days_grow_a_little_is_not_taken_for_totals_so_far():
    days = daily(rng())
    days["visitors"] = np.array([18_000, 2000] * 7 + [10_000] * 14) + 7 * days.day
    assert nextarm.compare(days, response="signups").read_as["day"] == "period"


def test_of_totals_so_far_with_equal_counts_the_latest_holds():
    rows = "1,a,50,9,4 / 1,b,50,9,4 / 2,a,90,8,4 / 2,b,90,9,4 / 3,a,90,7,4 / 3,b,90,9.5,4"
    found = nextarm.compare(typed(f"t,arm,n,reward,var / {rows}"), cumulative=True)
    assert [arm.mean for arm in found.arms] == pytest.approx([7, 9.5])


def test_a_long_table_has_a_response_for_each_metric():
    case = TRAPS["a long table"]
    found = case.call()
    assert {name: each.winner for name, each in found.responses.items()} == {
        "purchase": "a",
        "signup": "b",
    }
    assert found.arms[0].observed == 5000 and "But on 'signup'" in found.verdict
    assert nextarm.compare(case.table, response=["signup", "purchase"]).winner == "b"
    guarded = nextarm.compare(case.table, goal="max", tolerance={"purchase": 0.1})
    assert (guarded.response, guarded.advice.guardrails) == ("signup", {"purchase": "breached"})


@pytest.mark.parametrize(
    ("harm", "status", "start"),
    [
        (0, "clear", "Ship 'test'."),
        (0.02, "open", "Do not ship on"),
        (0.1, "breached", "Do not ship 'test'."),
    ],
)
def test_a_guardrail_has_its_say_in_the_advice(harm, status, start):
    table = visitors(rng(), 60_000)
    table["crashed"] = rng(1).random(len(table)) < 0.2 + harm * (table.arm == "test")
    asked = {"response": ["bought", "crashed"], "goal": {"crashed": "min"}, "tolerance": 0.1}
    found = nextarm.compare(table, **asked)
    assert (found.winner, found.advice.guardrails) == ("test", {"crashed": status})
    assert found.advice.stop == (status == "clear") and found.verdict.startswith(start)
    assert found.responses["crashed"].arms[1].guardrail == status
    assert (
        found.responses["bought"].advice.stop
        and "'crashed' (which may rise by 10%)" in found.verdict
    )


def test_the_verdict_names_the_response_and_its_direction():
    table = "arm,users,churned\na,9000,513\nb,9000,117\n"
    higher, lower = (
        nextarm.compare(table, response="churned", goal=goal) for goal in ("max", "min")
    )
    assert "'a' is the winner on 'churned', where higher is better" in higher.verdict
    assert "'b' is the winner on 'churned', where lower is better" in lower.verdict


@pytest.mark.parametrize(
    "arms",
    [
        ("A", "B"),
        ("0", "1"),
        ("FALSE", "TRUE"),
        ("Control Group", "Bold"),
        ("v2", "v10"),
        ("5", "10"),
    ],
)
def test_the_control_does_not_depend_on_the_order_of_the_rows(arms):
    for order in (arms, arms[::-1]):
        found = nextarm.compare("arm,reward\n" + "".join(f"{arm},1\n{arm},0\n" for arm in order))
        assert (found.control, *(arm.arm for arm in found.arms)) == (arms[0], *arms)


@pytest.mark.parametrize("peeked", [True, False])
def test_a_plain_gap_wins_on_few_rows_and_no_finished_test_is_told_to_run_on(peeked):
    noise = rng().normal(0, 1.4, 60)
    table = pd.DataFrame({"arm": ["a", "b"] * 30, "reward": noise + [102, 452] * 30})
    assert nextarm.compare(table, peeked=peeked).winner == "b"
    verdict = nextarm.compare(table.assign(reward=noise), peeked=peeked).verdict
    assert "could be chance" in verdict and not {"running", "yet", "outside"} & set(verdict.split())


def test_results_that_are_missing_unevenly_are_a_doubt():
    table = visitors(rng(), 20_000, lift=0).astype({"bought": float})
    is_lost = (table.arm == "test") & (table.bought == 0) & (rng(1).random(len(table)) < 0.3)
    found = nextarm.compare(table.assign(bought=table.bought.mask(is_lost)), response="bought")
    assert (found.winner, found.advice.reason) == (None, "doubt")


def test_a_few_stores_and_totals_by_store_are_asked_about():
    table = clustered(rng(), 8, 50)
    totals = pd.DataFrame({"shop": list("klmnopqr"), "arm": ["a", "b"] * 4, "users": 5000})
    totals["reward"] = [250, 400, 330, 520, 180, 300, 460, 390]
    for given, column in ((table, "store_id"), (totals, "shop")):
        with pytest.raises(nextarm.UnclearRoles, match=f"'{column}'.* in unit"):
            nextarm.compare(given)
        assert nextarm.compare(given, unit=column).arms[0].pulls == 4


@pytest.mark.parametrize("arms", ["abc", "abcde"])
def test_a_score_from_0_to_1_is_no_probability(arms):
    for seed in range(5):
        random = rng(seed)
        table = pd.DataFrame({"arm": random.choice(list(arms), 3000), "score": random.random(3000)})
        found = nextarm.compare(table.round(3).assign(reward=random.random(3000) < 0.1))
        assert found.read_as["score"] == "ignored"


def test_a_table_of_frequencies_gives_what_its_units_do():
    table = visitors(rng()).assign(rating=rng(1).integers(1, 6, 4000))
    for response in ("bought", "rating"):
        tallies = table.groupby(["arm", response]).size().reset_index(name="n")
        found, expected = (
            nextarm.compare(t, response=response, peeked=False) for t in (tallies, table)
        )
        assert found.to_sheet().rows == [pytest.approx(row) for row in expected.to_sheet().rows]
        with pytest.raises(nextarm.UnclearRoles, match="'Freq'"):
            nextarm.compare(tallies.rename(columns={"n": "Freq"}), response=response)


def test_unix_times_show_a_ramp():
    table = ramped(rng()).drop(columns="chance")
    timed = table.assign(day=86_400 * (20_000 + table.day) + rng(1).integers(0, 86_400, len(table)))
    with pytest.raises(nextarm.UnclearRoles, match="'day'"):
        nextarm.compare(timed, response="bought")
    found, expected = (nextarm.compare(t, response="bought", period="day") for t in (timed, table))
    assert found.arms == expected.arms


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,signup,5000,500 / b,signup,5010,800 / a,paid,4990,200 / b,paid,5003,100", "in metric"),
        ("a,cart,5000,500 / b,cart,5010,800 / a,paid,500,200 / b,paid,800,100", "in metric"),
        (
            "a,pc,900,50 / b,pc,900,80 / a,tv,400,9 / b,tv,400,7 / a,all,1300,59 / b,all,1300,87",
            "'all' sums",
        ),
        ("a,x,900,50 / b,x,800,80 / All,x,1700,130", "'All' sums up"),
    ],
)
def test_totals_are_not_counted_twice(rows, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.compare(typed(f"arm,kind,users,reward / {rows}"))


def test_stores_that_are_numbered_anew_in_each_arm_are_asked_about():
    table = clustered(rng(), 40, 20)
    table["store_id"] = table.groupby("arm").store_id.rank(method="dense")
    with pytest.raises(nextarm.UnclearRoles, match="numbered anew"):
        nextarm.compare(table)
    assert nextarm.compare(table, unit="store_id").arms[0].pulls == 20


def test_daily_revenue_has_a_winner_and_percentages_may_be_headed_so():
    table = daily(rng()).drop(columns="signups")
    table["revenue"] = table.visitors * rng(1).normal([2, 2.4] * 14, 0.04)
    for fields in ({}, {"per": {"revenue": "visitors"}}):
        assert nextarm.compare(table, response="revenue", **fields).winner == "test"
    found = nextarm.compare("arm,users,Paid (%)\na,9000,0.5\nb,9000,0.6\n", response="Paid (%)")
    assert [arm.sum for arm in found.arms] == [45, 54]


def test_roles_are_found_across_the_pieces_of_a_long_file(monkeypatch):
    table = clustered(rng(), 300).sample(frac=1, random_state=0)
    table["store_id"] = [f"s{n}" if n % 2 else n for n in table.store_id]
    table["reward"] = [f"${amount:.2f}" for amount in table.reward]
    expected = nextarm.compare(text := table.to_csv(index=False))
    monkeypatch.setattr(csv_text, "BLOCK", 3000)
    assert nextarm.compare(text) == expected and expected.arms[0].pulls == 150
    assert expected.units == {"reward": "$"}


def test_a_count_shows_that_a_comma_marks_thousands():
    found = nextarm.compare('arm,visitors,reward\na,"10,000",950\nb,"10,200","1,150"\n')
    assert [(arm.observed, arm.sum) for arm in found.arms] == [(10_000, 950), (10_200, 1150)]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"goal": {"z": "min"}}, "goal: 'z' is not one of the responses"),
        ({"goal": "min", "reward": {"goal": "max"}}, "goal: it is min, but reward.goal is max"),
        ({"variance": "x"}, "variance: it is for totals"),
        ({"probability": "x"}, r"row 3, column 3 \(x\): a probability is a number from 0 to 1"),
        ({"per": {"reward": "arm"}}, "per: 'arm' is in arm too"),
        ({"count": "x"}, r"row 2, column 3 \(x\): a count of units must be a whole number"),
        ({"period": "x", "probability": "x"}, "give only one"),
        ({"response": list("abcdefghijklmnopqrstu")}, "at most 20"),
    ],
)
def test_refusals(fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.compare("arm,reward,x\na,1,0.5\nb,0,2\na,0,1\n", **fields)
