"""Reading a filled-in run sheet as the results of an analysis."""

import csv
import io
from collections import Counter

import pytest

import nextarm
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.requests.analysis_spec import EstimateSpec
from solvers.requests.results import results_in_request

FACTORS = {"temp": [150, 200], "flour": ["rye", "wheat"]}
SHEET = "run,temp,flour,reward\n1,150.5,rye,1.5\n2,200,wheat,-2\n"


def runs_in(text, **fields):
    return results_in_request(EstimateSpec(run_sheet=text, **{"factors": FACTORS} | fields))


def read(text):
    results = runs_in(text)
    return (*results.runs.settings.T.tolist(), results.responses["reward"].tolist())


def write(factors, budget, **fields):
    return nextarm.design(factors=factors, budget=budget, run_sheet=True, **fields).run_sheet


def test_a_sheet_has_a_row_for_each_run_in_a_seeded_order():
    def sheet(seed):
        return write({"temp": [-1.5, 2, 3]}, 16, seed=seed)

    rows = list(csv.DictReader(io.StringIO(sheet(0))))
    assert [row["run"] for row in rows] == [str(n) for n in range(1, 17)]
    assert Counter((row["temp"], row["reward"]) for row in rows) == {("-1.5", ""): 8, ("3", ""): 8}
    assert "\r" not in sheet(0)
    assert sheet(0) == sheet(0) != sheet(1)


def test_users_text_stays_text_and_comes_back():
    levels = ["=1+1", "-low", "'=1+1", "'tis", 'a,"b"\nc', "A", "a", " padded ", "007", "NA"]
    text = write({"@x": levels}, len(levels))
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    runs = runs_in(text.replace(",\n", ",1\n"), factors={"@x": levels}).runs
    assert sorted(runs.arms) == list(range(len(levels)))


def test_a_sheet_of_a_trillion_runs_is_refused():
    with pytest.raises(ProblemTooLarge, match=r"^budget"):
        write({"temp": [1, 2]}, 10**12)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "-"])
def test_a_run_with_no_response_is_left_out_and_named(gap):
    results = runs_in(f"{SHEET}3,150,,{gap}\n4,200,rye,7\n")
    assert (results.responses["reward"].tolist(), results.left_out) == ([1.5, -2, 7], ["row 4"])


def test_a_point_that_may_mark_thousands_is_refused_until_it_is_settled():
    text = "run;temp;flour;reward\n1;150;rye;950\n2;200;rye;1.250\n3;150;wheat;980\n"
    with pytest.raises(InvalidProblem, match=r"row 3, column 4 \(reward\).*ambiguous.*decimal"):
        runs_in(text)
    assert runs_in(text, decimal=",").responses["reward"].tolist() == [950, 1250, 980]


@pytest.mark.parametrize("decimals", ["", ".0", ",00"])
def test_run_numbers_are_no_factor_however_they_are_formatted(decimals):
    rows = [f"{run}{decimals};{run % 2};{3 + 2 * (run % 2)}" for run in range(1, 7)]
    found = nextarm.estimate(run_sheet="\n".join(["run;dose;reward", *rows]))
    assert found.read_as == {"run": "names", "dose": "number", "reward": "response"}


def with_our_points(separator, *typed):
    rows = [f'{run},150.5,rye,"{cell}"' for run, cell in enumerate(typed, 1)]
    return "\n".join(row.replace(",", separator, 3) for row in ["run,temp,flour,reward", *rows])


@pytest.mark.parametrize(
    ("separator", "typed", "rewards"),
    [
        (";", ("11,625", "9,375"), [11.625, 9.375]),
        (";", ("11.6250", "9,375"), [11.625, 9.375]),
        (";", ("11.5", "9.375"), [11.5, 9.375]),
        (",", ("11.625", "9.375"), [11.625, 9.375]),
        (",", ("11.5", "9,375", "8,25"), [11.5, 9.375, 8.25]),
        (",", ("1,234.5", "9,375"), [1234.5, 9375]),
    ],
)
def test_results_may_have_another_mark_than_the_settings(separator, typed, rewards):
    assert read(with_our_points(separator, *typed))[-1] == rewards


@pytest.mark.parametrize(
    ("separator", "typed", "with_commas", "with_points"),
    [
        (",", ("11,625", "9,375"), [11.625, 9.375], [11625, 9375]),
        ("\t", ("11,625", "9,375"), [11.625, 9.375], [11625, 9375]),
        (",", ("11.5", "9,375"), [11.5, 9.375], [11.5, 9375]),
        (";", ("11.625", "9.375"), [11625, 9375], [11.625, 9.375]),
        (";", ("11.5", "8,25", "9.375"), [11.5, 8.25, 9375], [11.5, 8.25, 9.375]),
    ],
)
def test_our_own_points_settle_no_doubt(separator, typed, with_commas, with_points):
    text = with_our_points(separator, *typed)
    with pytest.raises(InvalidProblem, match=r"\(reward\).*ambiguous"):
        runs_in(text)
    assert runs_in(text, decimal=",").responses["reward"].tolist() == with_commas
    assert runs_in(text, decimal=".").responses["reward"].tolist() == with_points


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        "\ufeff" + SHEET.replace("\n", "\r\n"),
        SHEET.replace(",", ";").replace(".", ","),
        SHEET.replace(",", "\t").replace("1.5\n", "1,5\n"),
        "Bread, week 2\n\n" + SHEET.replace("\n", "\n,,,\n"),
        SHEET.replace("rye", "ｒｙｅ"),
        SHEET.upper().replace(",", " , "),
        "reward,notes,flour,temp\n1.5,burnt,rye,150.5\n-2,,wheat,200\n",
    ],
)
def test_every_form_reads_the_same(text):
    assert read(text) == ([150.5, 200], [0, 1], [1.5, -2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        (SHEET.replace("temp", "heat"), "no column is headed 'temp'"),
        (SHEET.replace("reward", "yield"), "no column is headed 'reward'"),
        (SHEET.replace("run", "Temp").replace("temp", "TEMP"), "more than one column"),
        (SHEET.splitlines()[0] + "\n", "no rows of data"),
        (SHEET.replace("-2", "").replace("1.5\n", "\n"), r"\(reward\): .* empty, as is the whole"),
        (SHEET + "3,150,rye,3.5\nAverage,,,1\n", "row 5: 'Average' sums up the others"),
        (SHEET.replace("-2", "burnt"), r"row 3, column 4 \(reward\): 'burnt' is not a number"),
        (SHEET.replace("1.5", "1,5"), "row 2, column 5: '5' lies in a column with no heading"),
        (SHEET.replace("200", "2OO"), r"row 3, column 2 \(temp\): '2OO' is not a number"),
        (SHEET.replace("rye", "rey"), r"row 2, column 3 \(flour\): 'rey' is not one of the levels"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidProblem, match=cause):
        read(text)
