"""Tests that ran elsewhere."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

import nextarm
from solvers.tables import csv_text, frames


def totals(*arms):
    return [{"arm": name, "count": n, "sum": s} for name, (n, s) in zip("abc", arms, strict=False)]


def units(count=6000, seed=0):
    random = np.random.default_rng(seed)
    arms = random.choice(["new", "control"], count)
    bought = random.random(count) < np.where(arms == "new", 0.15, 0.1)
    spent = (bought * random.gamma(4, 10, count)).round(2)
    return pd.DataFrame(
        {"user_id": range(count), "variant": arms, "bought": bought, "spent": spent}
    )


@pytest.mark.parametrize(("old", "new"), [((9000, 270), (9100, 371)), ((40, 3), (55, 12))])
def test_one_look_at_rates_is_the_score_test(old, new):
    arm = nextarm.compare(totals(old, new), peeked=False).arms[1]
    assert arm.p_value == pytest.approx(proportions_ztest([new[1], old[1]], [new[0], old[0]])[1])
    given = {"method": "score", "correction": False}
    ratios = confint_proportions_2indep(*new[::-1], *old[::-1], compare="ratio", **given)
    assert (arm.lift.lower + 1, arm.lift.upper + 1) == pytest.approx(ratios, rel=1e-5)
    assert (arm.difference.lower > 0) == (arm.lift.lower > 0) == (arm.p_value < 0.05)
    peeked = nextarm.compare(totals(old, new)).arms[1]
    assert peeked.difference.lower < arm.difference.lower and peeked.p_value is None


def test_one_look_at_amounts_is_welchs_test():
    table = units()
    found = nextarm.compare(table, arm="variant", response="spent", peeked=False)
    test = stats.ttest_ind(
        *(table.spent[table.variant == v] for v in ("new", "control")), equal_var=False
    )
    new = next(arm for arm in found.arms if arm.arm == "new")
    assert (found.control, found.winner, found.reward_type) == ("control", "new", "revenue")
    assert new.p_value == pytest.approx(test.pvalue)
    assert (new.difference.lower, new.difference.upper) == pytest.approx(test.confidence_interval())


def test_equal_arms_that_are_read_again_and_again_rarely_have_a_winner():
    winners = 0
    for seed in range(40):
        clicks = np.random.default_rng(seed).binomial([3000, 1000], 0.05, (15, 2)).cumsum(axis=0)
        looks = (
            totals((3000 * n, a), (1000 * n, b)) for n, (a, b) in enumerate(clicks.tolist(), 1)
        )
        winners += any(nextarm.compare(look).winner for look in looks)
    assert winners <= 2


def test_a_table_in_pieces_and_in_any_form_gives_what_its_totals_do(monkeypatch):
    table = units()
    grouped = table.groupby("variant", sort=False).bought.agg(["count", "sum"]).reset_index()
    expected = nextarm.compare(
        grouped.rename(columns={"variant": "arm"}).to_dict("records"), response="bought"
    )
    monkeypatch.setattr(csv_text, "BLOCK", 20_000)
    monkeypatch.setattr(frames, "_CELLS_AT_ONCE", 5000)
    typed = table.assign(
        variant=table.variant.where(table.index > 999, table.variant.str.upper() + ".")
    )
    forms = (
        table,
        pl.DataFrame(table.to_dict("list")),
        "Our test\n\n" + typed.to_csv(sep=";", decimal=","),
    )
    for form in forms:
        found = nextarm.compare(form, arm="Variant", response="bought")
        assert found.verdict == expected.verdict
        assert found.to_sheet().rows == [pytest.approx(row) for row in expected.to_sheet().rows]
    with pytest.raises(nextarm.InvalidProblem, match="row 6002, column 4"):
        nextarm.compare(
            table.to_csv(index=False) + "6000,new,True,oops\n", arm="variant", response="spent"
        )


@pytest.mark.parametrize("peeked", [True, False])
def test_where_less_is_better_the_lower_rate_wins_with_a_negative_lift(peeked):
    found = nextarm.compare(totals((9000, 513), (9000, 117)), reward={"goal": "min"}, peeked=peeked)
    assert (found.winner, found.advice.stop) == ("b", True) and found.arms[1].lift.upper < -0.5
    assert "beats 'a' by 77.2%" in found.verdict and "lower is better" in found.verdict


def test_a_sample_ratio_that_is_off_withholds_the_winner():
    arms = totals((10_000, 300), (9000, 500))
    assert nextarm.compare(arms).winner == nextarm.compare(arms, split=[10, 9]).winner == "b"
    found = nextarm.compare(arms, split={"a": 1, "b": 1})
    assert found.sample_ratio.p_value == pytest.approx(stats.chisquare([10_000, 9000]).pvalue)
    assert (found.winner, found.advice.stop, found.advice.reason) == (None, False, "doubt")


def test_empty_amounts_are_not_guessed_at():
    table = units().rename(columns={"variant": "arm", "spent": "reward"})
    blank = table.assign(reward=table.reward.where(table.bought))
    with pytest.raises(nextarm.InvalidProblem, match="set missing to zero"):
        nextarm.compare(blank)
    assert nextarm.compare(blank, missing="zero") == nextarm.compare(table)


@pytest.mark.parametrize(
    ("results", "fields", "cause"),
    [
        (totals((9, 3), (9, 10)), {}, r"totals\[1\].sum must be a whole number.*give sum_squares"),
        (totals((9, 3)), {}, "at least 2"),
        (totals((9, 3), (9, 4)), {"control": "z"}, "control: 'z' is not one of the arms"),
        (totals((9, 3), (9, 4)), {"split": [1]}, "split must have a share for each"),
        ("arm,reward\na,1\na,0\n", {}, "nothing to compare"),
        ("group,reward\na,1\nb,0\n", {}, "choose one of group, reward .`arm`"),
        ("arm,reward\na,1\n,0\n", {}, "row 3, column 1"),
        ("arm,reward\na,1\nb,2\n", {"reward": {"type": "binary"}}, "row 3, column 2"),
        ("arm,reward\na,1\nb,0\n", {"tolerance": 0.1}, "goal: 'reward' has a tolerance"),
        ("arm,reward\n" + "".join(f"{n},1\n" for n in range(60)), {}, "at most 50 arms"),
    ],
    ids=range(10),
)
def test_refusals(results, fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.compare(results, **fields)


def test_a_table_of_daily_totals_is_added_up_and_not_taken_for_units():
    days = "".join(f"{day},A,1000,100\n{day},B,2000,160\n" for day in range(28))
    found = nextarm.compare(f"day,arm,Visitors,won\n{days}", response="won", peeked=False)
    assert (found.winner, found.arms[1].lift.estimate) == ("A", pytest.approx(-0.2))
    assert nextarm.compare("arm,count,sum\na,9000,270\nb,9100,371\n").arms == (
        nextarm.compare(totals((9000, 270), (9100, 371))).arms
    )
    assert nextarm.compare("arm,count,reward\n" + "a,3,1\nb,2,0\n" * 5).arms[0].observed == 5
    with pytest.raises(nextarm.InvalidProblem, match="'about 900' is not a number"):
        nextarm.compare("arm,users,reward\na,about 900,27\nb,910,37\n")
    with pytest.raises(nextarm.InvalidProblem, match="add a column sum_squares"):
        nextarm.compare("arm,users,reward\na,900,2710.5\nb,910,3711\n")


def test_a_row_of_totals_is_no_arm():
    with pytest.raises(nextarm.InvalidProblem, match="'Total' is no arm"):
        nextarm.compare("arm,reward\n" + "a,TRUE\nb,FALSE\n" * 20 + "Total,20\n")
    with pytest.raises(nextarm.InvalidProblem, match="'Total' sums up the others"):
        nextarm.compare("arm,visitors,reward\na,10000,500\nb,10050,600\nTotal,20050,1100\n")


def test_a_listed_split_starts_with_the_control_whatever_the_rows_order():
    table = "arm,reward\n" + ("new,1\n" + "old,0\n" * 9) * 50
    assert not nextarm.compare(table, control="old", split=[90, 10]).sample_ratio.mismatch
    assert not nextarm.compare(table, split={"Old": 9, "NEW": 1}).sample_ratio.mismatch
    with pytest.raises(nextarm.InvalidProblem, match="whose each share is"):
        nextarm.compare(table, split=[90, 10])
