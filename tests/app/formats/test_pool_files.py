import csv
import gzip
import io
import re

import numpy as np
import pytest

from app.errors import ServiceError
from app.formats.files import read_file
from app.formats.npy import read_npy
from solvers import sizes
from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.requests.pool_spec import PoolSpec
from solvers.requests.pools import read_pool
from solvers.tables import csv_text

POOL = [[1, -0.5, 1250], [1, 0, 2.25], [2.5, 1, -3]]
ROWS = "1,-0.5,1250\n1,0,2.25\n2.5,1,-3\n"
NAMED = "p,1,-0.5,1250\nq,1,0,2.25\nr,2.5,1,-3\n"
INDEXED = "0,1,-0.5,1250\n1,1,0,2.25\n2,2.5,1,-3\n"
SEMICOLONS = ROWS.replace(",", ";").replace(".", ",")


def read(text, **options):
    content = text if isinstance(text, bytes) else text.encode()
    return read_pool(PoolSpec(arms=read_file(io.BytesIO(content), "arms", None), **options))


FORMS = {
    "bare": (ROWS, None),
    "header": ("a,b,c\n" + ROWS, None),
    "a header that names the intercept 1": ("1,x,x^2\n" + ROWS, None),
    "no last line break": (ROWS.strip(), None),
    "names": (NAMED, "pqr"),
    "names and a header": ("plot,a,b,c\n" + NAMED, "pqr"),
    "numbers as ids": ("ID,a,b,c\n" + INDEXED, "012"),
    "pandas": (",a,b,c\n" + INDEXED, "012"),
    "pandas with names": (",a,b,c\n" + NAMED, "pqr"),
    "pandas without labels": (",0,1,2\n" + INDEXED, "012"),
    "pandas without labels or index": (
        "0,1,2\n1.0,-0.5,1250.0\n1.0,0.0,2.25\n2.5,1.0,-3.0\n",
        None,
    ),
    "pandas saved twice": ("Unnamed: 0,a,b,c\n" + INDEXED, "012"),
    "R write.csv": ('"","a","b","c"\n' + re.sub(r"(?m)^(\d)", r'"\1"', INDEXED), "012"),
    "R write.table": ('"a" "b" "c"\n' + INDEXED.replace(",", " "), "012"),
    "savetxt": ("# a b c\n" + ROWS.replace(",", "  "), None),
    "byte order mark": ("\ufeff" + ROWS, None),
    "Windows line ends": (ROWS.replace("\n", "\r\n"), None),
    "old Mac line ends": (ROWS.replace("\n", "\r"), None),
    "decimal commas": (SEMICOLONS, None),
    "decimal commas and thousands": ("a;b;c\n" + SEMICOLONS.replace("1250", "1.250,0"), None),
    "quoted decimal commas": ('1,"-0,5",1250\n1,0,"2,25"\n"2,5",1,-3\n', None),
    "thousands": (ROWS.replace("1250", '"1,250"'), None),
    "semicolons and points": (ROWS.replace(",", ";"), None),
    "Excel's separator line": ("sep=;\n" + SEMICOLONS, None),
    "tabs": ("plot\ta, in g\tb\tc\n" + NAMED.replace(",", "\t"), "pqr"),
    "spaces after commas": ("a, b, c\n" + ROWS.replace(",", ", "), None),
    "a true minus sign": (ROWS.replace("-", "−"), None),
    "empty rows": ("\n,,\na,b,c\n\n" + ROWS.replace("\n", "\n,,\n\n"), None),
    "empty columns": (re.sub(r"(?m)^(.+)$", r",\1,,", "a,b,c\n" + ROWS), None),
    "title": ("Trial 7\nExported,2024\n\na,b,c\n" + ROWS, None),
    "padded title": ("Trial 7,,,\n,,,\nplot,a,b,c\n" + NAMED, "pqr"),
    "title without a header": ("Trial 7, in March\n" + ROWS, None),
    "Excel's separator line above names": ("sep=,\n" + NAMED, "pqr"),
    "a title above names": ("Trial 7\n" + NAMED, "pqr"),
    "names in the last column": (re.sub(r"(?m)^(\w),(.*)", r"\2,\1", NAMED), "pqr"),
    "names last, and a header": (
        re.sub(r"(?m)^(\w+),(.*)", r"\2,\1", "plot,a,b,c\n" + NAMED),
        "pqr",
    ),
    "remarks": ("a,b,c,Remarks\n" + ROWS.replace("1250\n", "1250,too wet\n"), None),
    "remarks in every row": ("a,b,c,Notes\n" + ROWS.replace("\n", ",ok\n"), None),
    "empty remarks": ("plot,a,b,c,comment\n" + NAMED, "pqr"),
    "stray quotes": ("a,b,c,remark\n" + ROWS.replace("\n", ',12" pan\n'), None),
    "spaces before quotes": ("a, b, c, notes\n" + ROWS.replace("\n", ', "wet, cold" \n'), None),
    "sample ids": ("sample_id,a,b,c\n" + INDEXED, "012"),
    "row numbers": ("Nr,a,b,c\n" + INDEXED, "012"),
    "row numbers beside names": (
        "No.,plot,a,b,c\n1,p,1,-0.5,1250\n2,q,1,0,2.25\n3,r,2.5,1,-3\n",
        "pqr",
    ),
    "a row of units": ("plot,a,b,c\n,(cm),°C,-\n" + NAMED, "pqr"),
    "a row of dashes for units": ("plot,a,b,c\n,-,-,-\n" + NAMED, "pqr"),
    "units in the cells": (
        'a,b,c\n1 mg/L,-0.5%,"$1,250.00"\n1 mg/L,0,$2.25\n2.5 mg/L,1%,-$3\n',
        None,
    ),
    "a currency after decimal commas": ("a;b;c\n1;-0,5;1.250,00 €\n1;0;2,25 €\n2,5;1;-3 €\n", None),
    "a header that starts like zlib": ("x^2,x,one\n" + ROWS, None),
    "title above semicolons": ("Trial 7, in March\na;b;c\n" + SEMICOLONS, None),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pool(form):
    text, names = FORMS[form]
    table = read(text)
    assert table.vectors.tolist() == POOL
    assert table.names == (names and list(names))


@pytest.mark.parametrize("mistake", ["", "1.2.3", "1O", "abc", "NA", "nan", "1e999", "1_0"])
@pytest.mark.parametrize("header", ["", "a,b,c\n", "plot,a,b,c\n", ",a,b,c\n"])
def test_a_bad_cell_is_refused_by_row_and_column_wherever_it_is(header, mistake):
    rows = {"plot": NAMED, "": INDEXED}.get(header.split(",")[0], ROWS) if header else ROWS
    cells = [line.split(",") for line in rows.splitlines()]
    for row in range(3):
        for column in range(len(cells[0]) - 3, len(cells[0])):
            spoilt = [list(line) for line in cells]
            spoilt[row][column] = mistake
            place = f"^row {row + 1 + bool(header)}, column {column + 1}"
            with pytest.raises((InvalidProblem, ServiceError), match=place):
                read(header + "".join(",".join(line) + "\n" for line in spoilt))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("a,b,c\n", "no rows of data"),
        (ROWS.replace("\n", ""), "--data-binary"),
        (ROWS + "1,2,3,4\n", "row 4, column 4: '4' lies outside"),
        ("1,2\n" + ROWS, "row 1, column 3: the cell is empty"),
        ("p,,,\n" + NAMED, "row 1, column 2: the cell is empty"),
        ("o,1\n" + NAMED, "row 1, column 3: the cell is empty"),
        ("abc,1\n2,3\n4,5\n", "row 1, column 1: 'abc' is not a number"),
        ("a,b\n,1\n,2\n", r"row 2, column 1 \(a\): the cell is empty"),
        ("a,b,c\n1,2,\n3,4,\n", r"row 2, column 3 \(c\): the cell is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3, column 3"),
        ("a,b,c\n1,2,3\nx,y,z\n4,5,6\n", "row 3, column 1"),
        ("a,b\n5%,1\n7,2\n", "'5%' is not a number; write a whole column in one unit"),
        ("a,b\n5 min,1\n7 h,2\n", "'5 min' is not a number; write a whole column in one unit"),
        ("a,b,c\n1,rye,2\n3,oat,4\n5,rye,6\n", r"row 2, column 2 \(b\): 'rye'.*`model=linear`"),
        ("arm,x,y\na,1,\nb,2,3\nc,4,5\n", r"row 2, column 3 \(y\): the cell is empty"),
        ("arm,x,y\na,,\nb,2,3\nc,4,5\n", r"row 2, column 2 \(x\): the cell is empty"),
        ("a;b\n1;950\n2;1.250\n3;980\n", "row 3, column 2 .* '1.250' is ambiguous.*decimal"),
        ("a\tb\n0.5\t950\n2\t1.250\n", "row 3, column 2 .* '1.250' is ambiguous"),
        ("a;b\n1;3,5\n2;5.250\n3;7,25\n", "row 3, column 2 .* '5.250' is ambiguous"),
        ('a,b\n1,"3,5"\n2,5.250\n', "row 3, column 2 .* '5.250' is ambiguous"),
        ("a,b,Remarks\n1,2,\n3,4O,wet\n5,6,\n", r"row 3, column 2 \(b\): '4O'"),
        ('n,a\np,1\n"q"x,2\n', "row 3, a quote never closes, or text follows"),
        ("n,a,b\np,rye,oat\nq,oat,rye\n", "no column of numbers"),
        (NAMED + "p,1,1,1\n", "row 4, column 1: the name 'p' is used twice"),
        (NAMED + "Total,4.5,0.5,1249.25\n", "row 4: 'Total' sums up the others"),
        (NAMED + "Mittelwert,1.5,0.167,416.4\nMax,2.5,1,1250\n", "row 4: 'Mittelwert' sums up"),
        ("a,b\n1,2\nnot,run\n3,4\n", "row 3, .* if the row holds only a remark"),
        (gzip.compress(ROWS.encode(), mtime=0), "compressed with gzip"),
        (NAMED + ",1,1,1\n", "row 4, column 1: the arm's name is empty"),
        ('1,"1,250"\n2,3\n', "could mark thousands or decimals"),
        (SEMICOLONS + "1.5;1;1\n", "row 4, column 1: '1.5' does not use the decimal mark"),
        ("0,1,2\n1,1,1\n2,0,1\n", "`header=true` or `false`"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises((InvalidProblem, ServiceError), match=cause):
        read(text)


def test_options_settle_what_is_ambiguous():
    assert len(read("0,1,2\n1,1,1\n2,0,1\n", header=False).vectors) == 3
    assert len(read("0,1,2\n1,1,1\n2,0,1\n", header=True).vectors) == 2
    assert read(INDEXED, names=True).vectors.tolist() == POOL
    assert read("id,a,b,c\n" + INDEXED, names=False).vectors.shape == (3, 4)


def test_the_decimal_mark_can_be_stated():
    text = "a;b\n1;950\n2;1.250\n"
    assert read(text, decimal=",").vectors[:, 1].tolist() == [950, 1250]
    assert read(text, decimal=".").vectors[:, 1].tolist() == [950, 1.25]
    with pytest.raises(InvalidProblem, match=r"'2\.5' does not use the decimal mark ','"):
        read(text + "3;2.5\n", decimal=",")


def test_a_row_with_an_empty_cell_is_never_the_header():
    with pytest.raises(InvalidProblem, match=r"row 2, column 3 \(y\)"):
        read("arm,x,y\na,1,\nb,2,3\nc,4,5\n", header=True)


def test_summer_is_no_total():
    assert read("season,a,b\nwinter,1,2\nspring,1,3\nsummer,2,5\n").names[-1] == "summer"


def test_what_is_not_used_as_numbers_is_named():
    pool = read(
        "Trial 7\n\nsample_id,dose,day,year,NO,Remarks\n"
        "907,1,1,2021,40,\n12,2,2,2022,7,\n33,3,3,2023,90,wet\n"
    )
    numbers = dict.fromkeys(["dose", "day", "year", "NO"], "number")
    assert pool.read_as == {"sample_id": "names", **numbers, "Remarks": "ignored"}
    assert (pool.names, pool.rows.tolist()) == (["907", "12", "33"], [4, 5, 6])
    assert all(word in " ".join(pool.notes) for word in ("title", "Remarks", "sample_id"))


def test_one_long_row_among_many_empty_ones_is_refused_before_it_is_padded():
    with pytest.raises(ProblemTooLarge, match="one row has 40,001 cells"):
        read("1," * 40_000 + "1" + "\n" * 2000)


@pytest.mark.parametrize("block", [csv_text.BLOCK, 64, 66])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_excels_own_encodings_are_read(encoding, block, monkeypatch):
    monkeypatch.setattr(csv_text, "BLOCK", block)
    names = [*(f"lot {n}" for n in range(20)), "5 °C", "€", *(f"blé{'é' * n}" for n in range(9))]
    text = "name,x\r\n" + "".join(f"{name},{n}\r\n" for n, name in enumerate(names))
    assert read(text.encode(encoding)).names == names


@pytest.mark.parametrize("content", [("é,b\n" + ROWS).encode("utf-16-le"), b"a,b\n\x81\x8d,1\n"])
def test_what_is_no_such_text_is_refused_with_the_fix(content):
    with pytest.raises((InvalidProblem, ServiceError), match="save it as CSV UTF-8"):
        read(content)


def test_utf8_is_never_taken_for_windows_1252():
    rows = [f"b{n},{n}.25,{'−' * (n == 0)}0.65" for n in range(12)]
    assert read("\n".join(["name,x,y", *rows, ""]).encode()).vectors[0, 1] == -0.65


class TestLargeFiles:
    @pytest.fixture(autouse=True)
    def small_blocks(self, monkeypatch):
        for name in ("BLOCK", "MAX_SHEET_BYTES"):
            monkeypatch.setattr(csv_text, name, 2000)

    pool = np.random.default_rng(0).normal(size=(400, 3))

    def lines(self):
        return [f'"arm\n{n}",{a!r},{b!r},{c!r}\n' for n, (a, b, c) in enumerate(self.pool.tolist())]

    @pytest.mark.parametrize("column", [0, 1, 2])
    @pytest.mark.parametrize(
        "odd", ["", "NA", "inf", "nan", "1e999", "0x1F", "x", " 7", "+7", "1.250", '"1,5"', "7,8"]
    )
    def test_a_late_cell_is_read_as_in_a_small_file(self, odd, column, monkeypatch):
        def outcome():
            try:
                return read(
                    "a,b,c\n" + "".join(",".join(row) + "\n" for row in rows)
                ).vectors.tolist()
            except InvalidProblem as error:
                # A cell too many is refused at the same place, by the parser or after it.
                return str(error).partition(":")[0] if odd == "7,8" else str(error)

        rows = [[repr(a), repr(b), str(round(9 * c))] for a, b, c in self.pool[:150].tolist()]
        rows[140][column] = odd
        late = outcome()
        monkeypatch.undo()
        assert late == outcome()

    @pytest.mark.parametrize("spelling", [{}, {",": ";", ".": ","}, {",": "\t"}, {",": ", "}])
    def test_blocks_join_up_exactly(self, spelling):
        lines = self.lines()
        lines[200] += "\n,,,\n"
        lines[300] += "\n"
        table = read("".join(lines).translate(str.maketrans(spelling)))
        assert np.array_equal(table.vectors, self.pool)
        assert table.names == [f"arm\n{n}" for n in range(400)]

    @pytest.mark.parametrize(
        "line", ["x,1,,1", "x,1,nan,1", "x,1,2x,1", "x,1,1", "x,1,1,1,1", '"arm\n3",1,1,1']
    )
    def test_a_late_mistake_is_found_by_its_row(self, line):
        lines = self.lines()
        lines[333] = line + "\n"
        with pytest.raises((InvalidProblem, ServiceError), match=r"^row 334, column"):
            read("".join(lines))

    def test_a_decimal_comma_may_first_show_late(self):
        assert read("1;2\n" * 2000 + "1;2,5\n").vectors[-1].tolist() == [1, 2.5]

    def test_too_many_arms_are_refused(self, monkeypatch):
        monkeypatch.setattr(sizes, "MAX_ARMS", 100)
        with pytest.raises(ProblemTooLarge, match="at most 100 arms"):
            read("".join(self.lines()))


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_any_layout_gives_the_same_pool(dtype, order, tmp_path):
    content = saved(np.array(POOL, dtype=dtype, order=order))
    assert read_npy(content).tolist() == POOL
    (tmp_path / "pool").write_bytes(content.getvalue())
    with (tmp_path / "pool").open("rb") as file:
        assert read_npy(file).tolist() == POOL


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved(np.array([[{}]], dtype=object)).getvalue(), "real numbers, not object"),
        (saved(np.ones((2, 2), dtype=complex)).getvalue(), "real numbers"),
        (saved(np.ones(3)).getvalue(), "a row for each arm"),
        (saved(np.ones((0, 3))).getvalue(), "a row for each arm"),
        (saved(np.ones((2, 2))).getvalue()[:-1], "31 bytes of data"),
        (
            saved(np.ones((2, 2))).getvalue().replace(b"(2, 2), }       ", b"(999999999, 2),}"),
            "at most",
        ),
        (b"", "not a .npy file"),
        (ROWS.encode(), "not a .npy file"),
    ],
    ids=range(8),
)
def test_a_bad_npy_file_is_refused(content, cause):
    with pytest.raises((InvalidProblem, ServiceError), match=cause):
        read_npy(io.BytesIO(content))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.slow
def test_any_text_that_a_csv_writer_quotes_comes_back_across_blocks(seed, monkeypatch):
    monkeypatch.setattr(csv_text, "BLOCK", 300)
    rng = np.random.default_rng(seed)
    names = [f"n{n}" + "".join(rng.choice(list('a,;"\n é\t'), 4)) + "z" for n in range(100)]
    numbers = rng.normal(size=(100, 3))
    file = io.StringIO()
    csv.writer(
        file,
        delimiter=",;\t|"[seed % 4],
        lineterminator=["\n", "\r\n"][seed // 4 % 2],
        quoting=[csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC][seed % 3],
    ).writerows([name, *row] for name, row in zip(names, numbers.tolist(), strict=True))
    pool = read(file.getvalue())
    assert (pool.names, pool.rows.tolist()) == (names, list(range(1, 101)))
    assert np.array_equal(pool.vectors, numbers)
