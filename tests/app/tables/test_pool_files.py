import io
import re

import numpy as np
import pytest

from app.errors import InvalidRequest, TooLarge
from app.tables import arms, pool_csv
from app.tables.npy import read_npy
from app.tables.pool_csv import read_pool_csv

POOL = [[1, -0.5, 1250], [1, 0, 2.25], [2.5, 1, -3]]
ROWS = "1,-0.5,1250\n1,0,2.25\n2.5,1,-3\n"
NAMED = "p,1,-0.5,1250\nq,1,0,2.25\nr,2.5,1,-3\n"
INDEXED = "0,1,-0.5,1250\n1,1,0,2.25\n2,2.5,1,-3\n"
SEMICOLONS = ROWS.replace(",", ";").replace(".", ",")


def read(text, **options):
    return read_pool_csv(io.BytesIO(text.encode()), **options)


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
    "decimal commas and thousands": ("a;b;c\n" + SEMICOLONS.replace("1250", "1.250"), None),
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
            with pytest.raises(InvalidRequest, match=place):
                read(header + "".join(",".join(line) + "\n" for line in spoilt))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("a,b,c\n", "no rows of numbers"),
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
        ("a,b\n5%,1\n7%,2\n", "'5%' is not a number"),
        ("a,b,c\n1,rye,2\n3,oat,4\n", r"row 2, column 2 \(b\): 'rye'"),
        ("n,a,b\np,rye,oat\nq,oat,rye\n", "row 2, column 2"),
        (NAMED + "p,1,1,1\n", "row 4, column 1: the name 'p' is used twice"),
        (NAMED + "Total,4.5,0.5,1249.25\n", "'Total', sums up the others"),
        (NAMED + ",1,1,1\n", "row 4, column 1: the arm's name is empty"),
        ('1,"1,250"\n2,3\n', "thousands or decimals"),
        (SEMICOLONS + "1.5;1;1\n", "row 4, column 1: '1.5' does not use the decimal mark"),
        ("0,1,2\n1,1,1\n2,0,1\n", "set header to true or false"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        read(text)


def test_options_settle_what_is_ambiguous():
    assert len(read("0,1,2\n1,1,1\n2,0,1\n", header=False).vectors) == 3
    assert len(read("0,1,2\n1,1,1\n2,0,1\n", header=True).vectors) == 2
    assert read(INDEXED, names=True).vectors.tolist() == POOL
    assert read("id,a,b,c\n" + INDEXED, names=False).vectors.shape == (3, 4)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_refused_with_the_fix(encoding):
    with pytest.raises(InvalidRequest, match="save it as CSV UTF-8"):
        read_pool_csv(io.BytesIO(("é,b,c\n" + ROWS).encode(encoding)))


class TestLargeFiles:
    @pytest.fixture(autouse=True)
    def small_blocks(self, monkeypatch):
        for name in ("SMALL_FILE", "FIRST_BLOCK", "BLOCK"):
            monkeypatch.setattr(pool_csv, name, 2000)

    pool = np.random.default_rng(0).normal(size=(400, 3))

    def lines(self):
        return [f'"arm\n{n}",{a!r},{b!r},{c!r}\n' for n, (a, b, c) in enumerate(self.pool.tolist())]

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
        with pytest.raises(InvalidRequest, match=r"^row 667, column"):
            read("".join(lines))

    def test_a_decimal_comma_may_first_show_late(self):
        assert read("1;2\n" * 2000 + "1;2,5\n").vectors[-1].tolist() == [1, 2.5]

    def test_too_many_arms_are_refused(self, monkeypatch):
        monkeypatch.setattr(arms, "MAX_ARMS", 100)
        with pytest.raises(TooLarge, match="at most 100 arms"):
            read("".join(self.lines()))


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_of_any_layout_gives_the_same_pool(dtype, order, tmp_path):
    content = saved(np.array(POOL, dtype=dtype, order=order))
    assert read_npy(content).vectors.tolist() == POOL
    (tmp_path / "pool").write_bytes(content.getvalue())
    with (tmp_path / "pool").open("rb") as file:
        assert read_npy(file).vectors.tolist() == POOL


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
    with pytest.raises(InvalidRequest, match=cause):
        read_npy(io.BytesIO(content))
