"""A role is stated, or proven by the data, or asked for."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import nextarm
from tests.solvers.tables.made_up import gist, grid, ordinary, plots, traps, typed, with_results

TRAPS, ORDINARY = traps(), ordinary()


def questions(call, *args, **fields):
    with pytest.raises(nextarm.UnclearRoles) as raised:
        call(*args, **fields)
    return {question.column: question.roles for question in raised.value.questions}


@pytest.mark.parametrize("name", TRAPS)
@pytest.mark.slow
def test_a_table_gets_the_right_answer_or_a_question_whatever_its_headings_and_order(name):
    case = TRAPS[name]
    right, same = gist(case.stated()), {column: column for column in case.table}
    for table, fields, headings in [
        (case.table, case.fields, same),
        *map(case.scrambled, range(3)),
    ]:
        found, _ = case.answered(table, fields, headings)
        assert gist(found, headings) == pytest.approx(right, rel=1e-4)


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_table_gets_no_question(name):
    found = ORDINARY[name].call()
    assert list(found.read_as) == list(ORDINARY[name].table)


def test_what_the_ordinary_tables_are_read_as():
    def having(name, role):
        return [column for column, own in ORDINARY[name].call().read_as.items() if own == role]

    assert having("from Minitab", "number") == ["A", "B", "C"]
    assert having("replicates", "block") == ["rep"]
    assert having("labelled treatments", "ignored") == ["treatment"]
    assert having("doses 1 to 5", "number") == ["dose"]
    assert having("with attributes", "ignored") == [
        "spent",
        "country",
        "device",
        "age",
        "signed_up",
        "score",
    ]
    assert having("means", "standard_deviation") == ["sd"]
    assert having("daily sums", "count") == ["visitors"]


def test_whole_plots_are_found_beside_a_constant_block():
    found = TRAPS["a constant block"].call()
    assert [term.p_value for term in found.terms] == pytest.approx([0.144, 0.0004], abs=5e-4)


def test_a_null_factor_that_was_set_by_lot_is_rarely_significant():
    tables = (plots(np.random.default_rng(seed)) for seed in range(60))
    found = (nextarm.estimate(table, response="y", model="linear") for table in tables)
    assert sum(each.terms[0].p_value < 0.05 for each in found) <= 6


def test_plots_that_are_numbered_anew_in_each_block():
    table = plots(np.random.default_rng(1), "plot")
    table["Blocks"] = (table["plot"] - 1) // 4 + 1
    expected = nextarm.estimate(table, response="y", block="plot", covariates="Blocks")
    found = nextarm.estimate(table.assign(plot=(table["plot"] - 1) % 4 + 1), response="y")
    assert gist(found) == pytest.approx(gist(expected))


def test_a_second_measurement_is_asked_about_and_may_be_any_of_four_things():
    table = TRAPS["a second measurement"].table.rename(columns={"Mass out (g)": "mass"})
    asked = questions(nextarm.estimate, table, response="y")
    assert asked == {"mass": ["response", "covariates", "numbers", "ignore"]}
    assert list(nextarm.estimate(table, response=["y", "mass"]).responses) == ["y", "mass"]
    assert "mass" in nextarm.estimate(table, response="y", numbers="mass").best.settings


def test_a_measurement_of_few_values_or_beside_no_design_is_asked_about():
    random = np.random.default_rng(0)
    table = with_results(grid(2, t=[150, 175, 200], p=[1, 2, 3]), random, t=9, p=6)
    spread = with_results(pd.DataFrame(random.random((20, 2)), columns=["t", "p"]), random, t=30)
    for given in (
        table.assign(extra=(table.y // 3.5).clip(15)),
        table.assign(extra=np.where(table.y > 60, "yes", "no")),
        table.assign(extra=random.integers(90, 96, len(table))),  # unrelated, but after the result
        spread.assign(extra=2 * spread.y + random.normal(0, 0.1, 20)),
    ):
        assert "extra" in questions(nextarm.estimate, given, response="y")


@pytest.mark.parametrize("first", [1, 101])
def test_a_dose_from_1_to_3_in_every_plot_is_a_factor(first):
    table = grid(plot=range(first, first + 6), dose=[1, 2, 3])
    table = with_results(
        table.assign(oven=table["plot"] % 2), np.random.default_rng(0), noise=0.1, dose=2
    )
    table["y"] += table["plot"] ** 2 % 7 * 3
    assert nextarm.estimate(table, response="y", block="plot").read_as["dose"] == "number"


def test_covariates_and_the_order_are_adjusted_for_and_never_recommended():
    random = np.random.default_rng(0)
    table = grid(4, temp=[150, 200], flour=["rye", "wheat"])
    table = table.assign(
        damp=random.normal(12, 2, 16), miller=list("aabbccab" * 2), at=random.permutation(16)
    )
    table = with_results(table, random, temp=3, damp=8, miller=4, at=5)
    found = nextarm.estimate(table, response="y", covariates=["damp", "miller"], order="at")
    fit = smf.ols("y ~ temp + flour + damp + miller + at", table).fit()
    assert set(found.best.settings) == {"temp", "flour"} and found.rank == 3
    assert found.sigma == pytest.approx(fit.scale**0.5)
    p_values = {term.term: term.p_value for term in found.terms}
    for name in ("temp", "damp", "at"):
        assert p_values[name] == pytest.approx(fit.pvalues[name])
    assert found.best.mean == pytest.approx(fit.predict(table.assign(**found.best.settings)).mean())


def test_row_numbers_that_the_results_follow_may_be_a_dose():
    table = pd.DataFrame({"x": range(1, 13), "flour": ["rye", "wheat"] * 6})
    table = with_results(table, np.random.default_rng(0), x=20)
    assert questions(nextarm.estimate, table, response="y") == {"x": ["numbers", "order", "ignore"]}


def test_a_column_that_a_plan_lacks_is_asked_about():
    table, plan = (
        "damp,temp,reward\n11,150,3\n13.5,200,4\n12,150,5\n9,200,2\n",
        {"temp": [150, 200]},
    )
    assert questions(nextarm.estimate, table, factors=plan) == {
        "damp": ["covariates", "block", "ignore"]
    }
    assert nextarm.estimate(table, factors=plan, covariates="damp").read_as["damp"] == "covariate"


@pytest.mark.parametrize(
    ("cells", "numbers", "unit"),
    [
        (["20 min", "40 min"], [20, 40], "min"),
        (["1.5 mg/L", "3 mg/L"], [1.5, 3], "mg/L"),
        (["00:10:00", "01:00:30"], [10, 60.5], "min"),
        (["-5 °C", "150°C"], [-5, 150], "°C"),
        (["0", "12.5%"], [0, 12.5], "%"),
        (["$9", "$1,234.50"], [9, 1234.5], "$"),
    ],
)
def test_a_column_of_one_unit_is_numbers_and_the_unit_comes_back(cells, numbers, unit):
    table = pd.DataFrame({"x": cells * 2, "y": ["1 kg", "3 kg", "1.2 kg", "3.1 kg"]})
    for form in (table, table.to_csv(index=False)):
        found = nextarm.estimate(form, response="y")
        assert [found.factors["x"].low, found.factors["x"].high] == numbers
        assert found.units == {"x": unit, "y": "kg"}
    assert nextarm.estimate(table, response="y", categories="x").factors["x"].categories == cells
    assert nextarm.design(table[["x"]], model="linear", budget=2).units == {"x": unit}


def test_dilutions_are_no_times_and_a_sheet_keeps_to_its_pools_unit():
    table = pd.DataFrame({"x": ["1:10", "1:20"] * 2, "y": [1, 3, 1.2, 3.1]})
    assert nextarm.estimate(table, response="y").read_as["x"] == "category"
    with pytest.raises(nextarm.InvalidProblem, match="it is in h, and the pool's is in min"):
        nextarm.estimate("x,reward\n1 h,2\n2 h,3\n", candidates=typed("x / 1 min / 2 min"))


def test_what_postgresql_writes():
    found = nextarm.compare("arm\treward\n" + "a\tt\nb\tf\n" * 9 + "a\t\\N\n")
    assert [(arm.observed, arm.sum) for arm in found.arms] == [(9, 9), (9, 0)]


def test_candidates_lose_their_bookkeeping_and_an_empty_name():
    table = grid(temp=[150, 175, 200], flour=["rye", "wheat"]).assign(
        entry=[3, 1, 6, 2, 5, 4], name=None
    )
    found = nextarm.design(table, model="linear", budget=4)
    assert found.read_as == {
        "temp": "number",
        "flour": "category",
        "entry": "names",
        "name": "ignored",
    }
    assert nextarm.design(table, model="linear", budget=4, numbers="entry").rank == 4
    assert nextarm.design(table, model="linear", budget=4, ignore="flour").rank == 2


def test_a_factor_whose_merged_cells_were_saved_as_csv_is_not_dropped():
    text = "x,y,oven\n" + "".join(
        f"{x},{x + at},{'' if x else 'gw'[at]}\n" for at in (0, 1) for x in (0, 5, 9)
    )
    with pytest.raises(
        nextarm.InvalidProblem, match=r"row 3, column 3 \(oven\): the cell is empty"
    ):
        nextarm.estimate(text, response="y")


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_lose_nothing(library):
    doses = [Decimal("0.5"), Decimal("1.5")] * 2
    found = nextarm.estimate(library.DataFrame({"dose": doses, "y": [1, 3, 1, 3]}), response="y")
    assert found.theta == pytest.approx([2, 1])
    ids = [2**62 + n for n in range(40)]
    table = library.DataFrame({"user_id": ids, "arm": [True, False] * 20, "reward": [1, 0] * 20})
    for control in ("False", False, None):
        found = nextarm.compare(table, control=control)
        assert [(arm.arm, arm.pulls) for arm in found.arms] == [("False", 20), ("True", 20)]
    pool = library.DataFrame({"id": ids[:2], "a": [1, 0], "b": [0, 1]})
    assert [arm.arm for arm in nextarm.design(pool).support] == list(map(str, ids[:2]))


def test_a_masked_entry_is_not_taken_for_a_number():
    with pytest.raises(nextarm.InvalidProblem, match="arms: some entries are masked"):
        nextarm.design(np.ma.masked_equal([[1, 0], [0, 1], [-999, 1]], -999))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": "z ~ x"}, "model: it is a formula for 'z', but response is 'y'"),
        ({"ignore": "w"}, "ignore: 'w' is not one of the columns"),
        ({"ignore": "y"}, "ignore: 'y' is a column of results"),
        ({"model": "x", "covariates": "x"}, "covariates: 'x' is a factor too"),
        ({"response": [f"y{n}" for n in range(21)]}, "response: .*at most 20"),
    ],
)
def test_refusals(fields, cause):
    with pytest.raises(nextarm.InvalidProblem, match=cause):
        nextarm.estimate("x,y,z\n1,2,3\n2,4,1\n1,3,2\n", **{"response": "y"} | fields)
