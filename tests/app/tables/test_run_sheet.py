import csv
import io
from collections import Counter

import pytest

from app.errors import InvalidRequest, TooLarge
from app.tables.run_sheet import RunSheet, write_run_sheet

SHEET = "run,temp,flour,reward\n1,150.5,rye,1.5\n2,200,wheat,-2\n"


def read(text):
    sheet = RunSheet(text, ["temp", "flour", "reward"])
    return (
        sheet.numbers("temp"),
        sheet.choices("flour", ["rye", "wheat"], "levels"),
        sheet.numbers("reward"),
    )


def test_a_sheet_has_a_row_for_each_run_in_a_seeded_order():
    def write(seed):
        return write_run_sheet(["temp"], [[-1.5], [2], [3]], [10, 5, 0], seed)

    rows = list(csv.DictReader(io.StringIO(write(0))))
    assert [row["run"] for row in rows] == [str(n) for n in range(1, 16)]
    assert Counter((row["temp"], row["reward"]) for row in rows) == {("-1.5", ""): 10, ("2", ""): 5}
    assert "\r" not in write(0)
    assert write(0) == write(0) != write(1)


def test_users_text_stays_text_and_comes_back():
    levels = ["=1+1", "-low", "'=1+1", "'tis", 'a,"b"\nc', "A", "a", " padded "]
    text = write_run_sheet(["@x"], [[level] for level in levels], [1] * len(levels), 0)
    cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert sorted(RunSheet(text, ["@x"]).choices("@x", levels, "levels")) == list(
        range(len(levels))
    )


def test_a_sheet_of_a_trillion_runs_is_refused():
    with pytest.raises(TooLarge, match=r"^budget"):
        write_run_sheet(["temp"], [[1]], [10**12], 0)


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
        ("", "no column is headed 'temp'"),
        (SHEET.replace("reward", "yield"), "no column is headed 'reward'"),
        (SHEET.replace("run", "Temp").replace("temp", "TEMP"), "more than one column"),
        (SHEET.splitlines()[0], "no runs"),
        (SHEET.replace("-2", ""), r"row 3, column 4 \(reward\): the cell is empty; delete the row"),
        (SHEET.replace("1.5", "1,5"), "row 2, column 5: '5' is in a column with no heading"),
        (SHEET.replace("200", "2OO"), r"row 3, column 2 \(temp\): '2OO' is not a number"),
        (SHEET.replace("rye", "rey"), r"row 2, column 3 \(flour\): 'rey' is not one of the levels"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(text)
