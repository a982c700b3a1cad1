import datetime
import io
import zipfile

import openpyxl
import polars as pl
import pytest
import xlsxwriter

from app.errors import TooLarge
from app.formats import workbooks, xlsx
from tests.app.designs.support import BREAD, CSV, answer, loaf, refusal

XLSX = {"content-type": xlsx.MEDIA_TYPE}
AS_XLSX = {"accept": xlsx.MEDIA_TYPE}
POOL = [["lot", "temp", "flour"], ["A", 150, "rye"], ["B", 150, "wheat"], ["C", 175.5, "rye"]]
POOL += [["D", 200, "rye"], ["E", 200, "wheat"]]


def saved(workbook):
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def book(**sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(workbook)


def filled(response, reward):
    assert response.headers["content-type"] == xlsx.MEDIA_TYPE, response.text
    workbook = openpyxl.load_workbook(io.BytesIO(response.content))
    header, *rows = workbook["runs"].iter_rows()
    for row in rows:
        row[-1].value = reward({h.value: cell.value for h, cell in zip(header, row, strict=True)})
    return saved(workbook)


def post_pool(client, content, headers=XLSX, **query):
    query = {"model": "linear", "budget": 4} | query
    return client.post("/v1/designs", params=query, content=content, headers=headers)


@pytest.mark.parametrize("headers", [XLSX, CSV, {}])
@pytest.mark.slow
def test_a_workbook_is_read_as_its_csv_would_be(client, headers):
    text = "".join(",".join(map(str, row)) + "\n" for row in POOL)
    assert answer(post_pool(client, book(lots=POOL), headers)) == answer(
        post_pool(client, text, CSV)
    )


def test_titles_margins_and_numbers_as_text_change_only_the_rows(client):
    untidy = [["Trial 7"], [], *([None, *map(str, row)] for row in POOL)]
    found = answer(post_pool(client, book(notes=[["By Ann"]], lots=untidy)))
    assert found["runs"] == answer(post_pool(client, book(lots=POOL)))["runs"]
    assert found["support"][0]["row"] == 4 and "'lots'" in found["notes"][0]


def test_of_two_tables_one_must_be_chosen(client):
    content = book(old=POOL[:4], new=POOL)
    assert "(old, new); name the one to read (`worksheet`)" in refusal(post_pool(client, content))
    assert answer(post_pool(client, content, worksheet="New"))["arm_count"] == 5
    assert "'newer' is not one of" in refusal(post_pool(client, content, worksheet="newer"))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (datetime.date(2024, 5, 1), "'2024-05-01"),
        ("#DIV/0!", "'#DIV/0!'"),
        (None, "empty"),
        (True, "'True'"),
    ],
)
def test_a_cell_that_is_no_number_is_refused_by_its_place(client, cell, cause):
    detail = refusal(post_pool(client, book(lots=[*POOL, ["F", cell, "rye"]])))
    assert "row 7, column 2 (temp)" in detail and cause in detail


def test_a_run_sheet_carries_its_plan(client):
    plan = BREAD | {"exclude": [{"temp": 150, "flour": "wheat"}], "budget": 9, "sigma": 5}
    content = filled(client.post("/v1/designs", json=plan, headers=AS_XLSX), loaf)
    found = answer(client.post("/v1/estimates", content=content))
    assert found["theta"] == pytest.approx([10, 2, 0.5, 0, -3], abs=1e-9)
    assert len(found["predictions"]) == 5 and found["sigma"] < 1e-9
    assert answer(client.post("/v1/estimates?model=linear", content=content))["rank"] == 3
    assert answer(client.post("/v1/evaluations", content=content))["total"] == 9
    files = {"arms": content, "existing": content}
    assert len(answer(client.post("/v1/designs?budget=2", files=files))["runs"]) == 2
    more = client.post("/v1/designs?budget=2", files=files, headers=AS_XLSX)
    together = filled(more, lambda row: row["reward"] or loaf(row))
    assert answer(client.post("/v1/estimates", content=together))["degrees_of_freedom"] == 6


@pytest.mark.parametrize(
    ("pool", "query"),
    [
        (POOL, {"categories": "temp", "model": "temp"}),
        (POOL, {}),
        ([row[:2] for row in POOL], {"model": None, "intercept": True}),
    ],
)
def test_it_carries_a_pool_from_a_file_too(client, pool, query):
    query = {k: v for k, v in ({"model": "linear", "budget": 6} | query).items() if v is not None}
    sheet = client.post("/v1/designs", params=query, content=book(lots=pool), headers=AS_XLSX)
    found = answer(client.post("/v1/estimates", content=filled(sheet, lambda row: row["temp"])))
    predicted = {arm["arm"]: arm["mean"] for arm in found["predictions"]}
    assert predicted == pytest.approx({row[0]: row[1] for row in POOL[1:]})


def test_users_text_stays_text_and_comes_back(client):
    levels = ["=1+1", "#N/A", "007", "1-2", "'tis", "a\x07b", "_x0041_", "blé", "TRUE"]
    plan = {"factors": {"=HYPERLINK(1)": levels}, "budget": len(levels)}
    sheet = client.post("/v1/designs", json=plan, headers=AS_XLSX)
    parts = zipfile.ZipFile(io.BytesIO(sheet.content))
    assert not any(
        b"<f>" in parts.read(name) or b't="e"' in parts.read(name) for name in parts.namelist()
    )
    workbook = openpyxl.load_workbook(io.BytesIO(sheet.content))
    for row in workbook["runs"].iter_rows(min_row=2):
        assert row[1].data_type == "s"
        row[2].value = 1
    found = answer(client.post("/v1/estimates", content=saved(workbook)))
    assert found["rank"] == len(levels)


def test_a_long_plan_spans_several_cells(client):
    plan = {"factors": {"dose": list(range(100_000, 108_000))}, "budget": 4}
    content = filled(client.post("/v1/designs", json=plan, headers=AS_XLSX), lambda row: row["run"])
    assert len(answer(client.post("/v1/estimates", content=content))["predictions"]) == 8000


def test_what_is_no_workbook_is_refused(client):
    other = io.BytesIO()
    with zipfile.ZipFile(other, "w") as archive:
        archive.writestr("content.xml", "")
    for content in (other.getvalue(), book(lots=POOL)[:-40]):
        assert "not an .xlsx, .xls or .ods workbook" in refusal(post_pool(client, content))
    assert "has a password" in refusal(post_pool(client, b"\xd0\xcf\x11\xe0" + bytes(99)))
    assert "is empty" in refusal(post_pool(client, book()))


def test_a_workbook_that_unpacks_or_spans_too_far_is_refused(monkeypatch):
    far = openpyxl.Workbook()
    far.active["A1"], far.active["XFD1048576"] = 1, 1
    with pytest.raises(TooLarge, match="may span at most"):
        workbooks.read_workbook(io.BytesIO(saved(far)), "arms", None)
    content = book(lots=POOL * 100)
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 2 * len(content))
    with pytest.raises(TooLarge, match="may unpack to at most"):
        workbooks.read_workbook(io.BytesIO(content), "arms", None)


def test_a_workbook_carries_fixed_blocks_and_a_mixture(client):
    blocks = {"sizes": [3, 3], "variance_ratio": None}
    plan = {"mixture": {"components": ["oil", "wax"]}, "model": "quadratic", "blocks": blocks}
    sheet = client.post("/v1/designs", json=plan, headers=AS_XLSX)
    content = filled(sheet, lambda row: 9 * row["block"] + 4 * row["oil"] * row["wax"])
    value = answer(client.post("/v1/designs", json=plan))["value"]
    assert answer(client.post("/v1/evaluations", content=content))["criteria"][
        "D"
    ] == pytest.approx(value)
    assert answer(client.post("/v1/estimates", content=content))["best"]["settings"] == {
        "oil": 0.5,
        "wax": 0.5,
    }


def estimate(client, content, **query):
    return client.post("/v1/estimates", params={"response": "y"} | query, content=content)


RESULTS = [["oven", "x", "y"], ["gas", 1, 10.1], ["gas", 2, 12], ["wood", 1, 15], ["wood", 2, 17.2]]


def results_with(change):
    workbook = openpyxl.load_workbook(io.BytesIO(book(runs=RESULTS)))
    change(workbook["runs"])
    return saved(workbook)


def test_the_totals_of_an_excel_table_are_no_run(client):
    file, frame = io.BytesIO(), pl.DataFrame(RESULTS[1:], schema=RESULTS[0], orient="row")
    frame.write_excel(file, column_totals=True)
    found = answer(estimate(client, file.getvalue()))
    assert found["theta"] == answer(estimate(client, book(runs=RESULTS)))["theta"]
    assert "Rows of totals are left out: 6." in found["notes"]


def test_a_formula_counts_only_with_the_value_that_it_was_saved_with(client):
    def written(**value):
        with xlsxwriter.Workbook(file := io.BytesIO()) as workbook:
            sheet = workbook.add_worksheet()
            for at, row in enumerate(RESULTS):
                sheet.write_row(at, 0, row)
            sheet.write_formula("C3", "=6*2", **value)
        return file.getvalue()

    assert answer(estimate(client, written(value=12)))["fitted"][1] == pytest.approx(12.075)
    for content in (written(), book(runs=[*RESULTS[:2], ["gas", 2, "=6*2"], *RESULTS[3:]])):
        assert "the formula in C3 was saved with no value" in refusal(estimate(client, content))


def test_a_merged_factor_is_that_of_each_row_and_a_merged_result_is_refused(client):
    merged = results_with(lambda sheet: [sheet.merge_cells(span) for span in ("A2:A3", "A4:A5")])
    assert answer(estimate(client, merged)) == answer(estimate(client, book(runs=RESULTS)))
    merged = results_with(lambda sheet: sheet.merge_cells("C2:C3"))
    assert "merged over rows" in refusal(estimate(client, merged))


def test_hidden_rows_and_columns_are_mentioned(client):
    def hide(sheet):
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True

    notes = " ".join(answer(estimate(client, results_with(hide)))["notes"])
    assert "unless they are deleted: 3." in notes and "leave them out (`ignore`): 2." in notes


def test_strict_ooxml_is_read(client):
    strict, parts = io.BytesIO(), zipfile.ZipFile(io.BytesIO(book(runs=RESULTS)))
    with zipfile.ZipFile(strict, "w") as archive:
        for name in parts.namelist():
            xml = parts.read(name)
            for space in (b"spreadsheetml", b"officeDocument"):
                usual = b"http://schemas.openxmlformats.org/%s/2006/" % space
                xml = xml.replace(usual, b"http://purl.oclc.org/ooxml/%s/" % space)
            archive.writestr(name, xml)
    assert answer(estimate(client, strict.getvalue()))["degrees_of_freedom"] == 1


def test_an_open_document_spreadsheet_is_read(client):
    def cell(value):
        if isinstance(value, str):
            text = f"<text:p>{value}</text:p>"
            return f'<table:table-cell office:value-type="string">{text}</table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in RESULTS
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    media_type = "application/vnd.oasis.opendocument.spreadsheet"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", media_type)
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="runs">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    found = client.post(
        "/v1/estimates?response=y", content=file.getvalue(), headers={"content-type": media_type}
    )
    assert answer(found)["theta"] == answer(estimate(client, book(runs=RESULTS)))["theta"]


def test_escaped_emoji_and_times_are_read(client):
    hours = [datetime.time(0, 10), datetime.timedelta(hours=30)] * 2
    rows = [
        [o, x, y]
        for o, x, y in zip(
            ["_xD83D__xDE00_"] * 2 + ["_xD83D_"] * 2, hours, [1, 2, 4, 6], strict=True
        )
    ]
    found = answer(estimate(client, book(runs=[RESULTS[0], *rows])))
    assert found["factors"] == {
        "oven": {"categories": ["😀", "\ufffd"]},
        "x": {"low": 10, "high": 1800},
    }
    assert found["units"] == {"x": "min"}
