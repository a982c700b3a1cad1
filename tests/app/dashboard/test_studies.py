"""Planning a study, coming back to it, and analysing a table with none."""

import csv
import io

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.app.dashboard.browsing import (
    MARKUP,
    agree,
    assert_in_view_on_a_phone,
    button,
    cells,
    download,
    drop,
    figure,
    label,
    roles,
    tab_to,
    traces,
    type_across,
    unfold,
)


@pytest.fixture
def planning(page, server):
    page.goto(f"{server.url}/#/plan")
    return page


def fill_factors(page, *rows):
    for place, (name, levels) in enumerate(rows):
        if place > 1 and label(page, "Factor").count() <= place:
            button(page, "Add a factor").click()
        label(page, "Factor").nth(place).fill(name)
        label(page, "Levels").nth(place).fill(levels)


def plan(page):
    button(page, "Plan the runs").click()
    return cells(page, "Runs")


def save(page, name):
    label(page, "Name").fill(name)
    button(page, "Save as a study").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def as_text(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def height(run):
    """Its peak, at 230 and rye, is ruled out. The next best is 205 and rye."""
    oven, noise = float(run["oven (°C)"]), (int(run["run"]) % 3 - 1) / 100
    flour = {"seigle": 2, "blé": 0}[run["flour"]]
    return round(9 - ((oven - 222) / 25) ** 2 + flour + int(run["block"]) / 10 + noise, 3)


def test_a_blocked_study_is_there_in_a_new_tab_and_finds_the_best_settings(planning, client):
    page = planning
    fill_factors(page, ("oven", "180°C, 205°C, 230°C"), ("flour", "seigle, blé"))
    expect(page.get_by_text("oven (°C): numbers 180, 205, 230")).to_be_visible()
    expect(label(page, "Model")).to_have_value("quadratic")
    label(page, "What you measure").fill("höhe")
    label(page, "Runs").fill("15")
    unfold(page, "Days or batches")
    label(page, "Blocks").fill("3")
    unfold(page, "What cannot be run")
    button(page, "Add a combination").click()
    page.get_by_role("combobox", name="oven (°C)").select_option("230")
    page.get_by_role("combobox", name="flour").select_option("seigle")
    runs = plan(page)
    assert [run[1] for run in runs] == list("111112222233333")
    assert ["230", "seigle"] not in [run[2:] for run in runs]
    assert [row[0] for row in cells(page, "Power")][:2] == ["oven (°C)", "flour"]
    save(page, "bread")

    address, context = page.url, page.context
    page = context.new_page()
    page.goto(address)
    sheet = download(page, "Download CSV")
    assert [list(run.values())[:4] for run in sheet] == runs
    label(page, "höhe of run 1").click()
    for run in sheet[:3]:
        page.keyboard.type(f"{height(run):.4f}\n".replace(".", ","))
    expect(page.get_by_text("3 with results")).to_be_visible()
    expect(page.get_by_text("too few to fit")).to_be_visible()
    for run in sheet[3:]:
        run["höhe"] = f"{height(run):.4f}".replace(".", ",")
    drop(page, "bread.csv", as_text(sheet, ";"))
    expect(page.get_by_text("15 with results")).to_be_visible()
    expect(figure(page, "oven (°C)")).to_have_text("205")
    expect(figure(page, "oven (°C)")).to_be_in_viewport()
    expect(figure(page, "flour")).to_have_text("seigle")
    expect(page.get_by_text("What clearly matters:")).to_contain_text(
        "oven (°C) with its curvature"
    )
    stored = client.get("/v1/studies/bread").json()
    assert [run["höhe"] for run in stored["runs"]] == [height(run) for run in sheet]

    curve = traces(page, "höhe along oven")[2]
    truth = 11.2 - ((np.array(curve["x"]) - 222) / 25) ** 2
    assert curve["y"] == pytest.approx(truth, abs=0.05) and max(curve["x"]) < 230
    assert traces(page, "Residuals")[0]["y"] == stored["analysis"]["residuals"]
    # −(t − 0.68)², in coded units, and ±1 for the flour.
    assert sorted(traces(page, "Each effect")[0]["x"]) == pytest.approx([-1, -1, 1, 1.36], abs=0.02)

    button(page, "Add runs").click()
    page.get_by_role("dialog").get_by_role("button", name="Add runs").click()
    expect(page.get_by_text("20 runs in 4 blocks")).to_be_visible()
    assert ["230", "seigle"] not in [run[3:5] for run in cells(page, "Runs")]
    button(page, "Model and goal").click()
    label(page, "Goal for höhe").select_option("min")
    button(page, "Save").click()
    expect(figure(page, "oven (°C)")).to_have_text("180")
    assert_in_view_on_a_phone(page, label(page, "höhe of run 1"))
    page.goto(address.partition("#")[0] + "#/studies?after=brea")
    assert cells(page, "Studies")[0][:3] == ["bread", "Under way", "15 of 20"]


def test_a_sheet_that_leaves_doubt_opens_the_choice_of_mark(page, server, client, tolerated):
    tolerated.append("422")
    body = {"factors": {"dose": [0.5, 1.5]}, "budget": 4}
    client.put("/v1/studies/doses", json=body).raise_for_status()
    page.goto(f"{server.url}/#/study?name=doses")
    text = as_text([run | {"reward": "11,625"} for run in download(page, "Download CSV")])
    drop(page, "doses.csv", text)
    expect(page.get_by_role("alert")).to_contain_text("Choose the decimal mark")
    expect(label(page, "Decimal mark")).to_be_focused()
    label(page, "Decimal mark").select_option(",")
    expect(page.get_by_text("4 with results")).to_be_visible()
    assert {run["reward"] for run in client.get("/v1/studies/doses").json()["runs"]} == {11.625}


def test_the_keyboard_is_enough_and_a_changed_plan_loses_its_runs(planning, tolerated):
    page, keys = planning, planning.keyboard
    tab_to(page, label(page, "Factor").first)
    type_across(page, "temp", "150, 200", "", "flour", f"rye, {MARKUP}")
    expect(button(page, "Try an example")).to_be_hidden()
    tab_to(page, label(page, "Runs"))
    keys.type("8\n")
    expect(page.get_by_role("region", name="The design")).to_be_focused()
    # For main effects, the best design is the two-level factorial.
    runs = cells(page, "Runs")
    corners = [[temp, flour] for temp in ("150", "200") for flour in ("rye", MARKUP)]
    assert sorted(run[1:] for run in runs) == sorted(2 * corners)
    unfold(page, "Prediction variance")
    assert traces(page, "Prediction variance")[0]["y"] == pytest.approx([3] * 101)
    assert page.locator("main :is(b, img)").count() == 0

    page.get_by_role("link", name="Sessions").click()
    page.go_back()
    assert cells(page, "Runs") == runs
    page.get_by_role("spinbutton", name="Runs").fill("9")
    expect(page.get_by_text("The form has changed")).to_be_visible()
    expect(button(page, "Save as a study")).to_have_count(0)


def test_mixtures_limits_and_hard_factors_have_controls(planning, client):
    page = planning
    fill_factors(page, ("oil", "0 to 1"), ("wax", "0-1"), ("resin", "0..1"), ("oven", "60, 80"))
    label(page, "Model").select_option("linear")
    unfold(page, "A mixture")
    for part in ("oil", "wax", "resin"):
        page.get_by_role("group", name="Ingredients").get_by_label(part).check()
    unfold(page, "What cannot be run")
    button(page, "Add a limit").click()
    for name, value in {"oil": "1", "wax": "2", "Sum at most": "1.2"}.items():
        page.get_by_role("spinbutton", name=name).fill(value)
    unfold(page, "Days or batches")
    label(page, "Blocks").fill("4")
    page.get_by_role("group", name="Hard to change").get_by_label("oven").check()
    page.get_by_role("spinbutton", name="Runs").fill("12")
    block, oil, wax, resin, oven = np.array(plan(page), float).T[1:]
    assert oil + wax + resin == pytest.approx(1) and (oil + 2 * wax).max() < 1.2 + 1e-9
    assert len(set(zip(block, oven, strict=True))) == 4
    expect(page.get_by_role("heading", name="Power")).to_have_count(0)


def test_a_dropped_pool_gets_an_intercept_and_rows_as_a_spreadsheet_counts(planning, tolerated):
    page = planning
    rows = "".join(f"{temp},{flour}\n" for temp in (150, 175, 200) for flour in ("blé", "rye"))
    drop(page, "pool.csv", f"temp,flour\n{rows}", label(page, "Model"))
    assert {run[1] for run in plan(page)} == {"row 2", "row 3", "row 6", "row 7"}
    assert roles(page) == {
        "temp": "Detected: a factor, as numbers",
        "flour": "Detected: a factor, as labels",
    }
    save(page, "lots")
    sheet = download(page, "Download CSV")
    for run in sheet:
        run["result"] = (
            100 - float(run["temp"]) / 10 + (run["flour"] == "blé") + int(run["run"]) / 1e3
        )
    drop(page, "lots.csv", as_text(sheet))
    expect(figure(page, "Candidate")).to_have_text("row 2")

    entry = label(page, "result of run 1")
    entry.fill("9 cm")
    entry.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Run 1, result: “9 cm” is not a number")
    expect(entry).to_have_attribute("aria-invalid", "true")
    entry.fill("failed")
    entry.press("Enter")
    expect(page.get_by_text("11 with results")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_any_table_is_analysed_and_the_last_one_dropped_wins(page, server):
    def table(peak):
        runs = [(t, h) for t in (150, 175, 200) for h in (1, 2, 3)] * 2
        rows = (
            f"{n},{t},{h},{50 - ((t - peak) / 9) ** 2 + h + n % 2 / 9}"
            for n, (t, h) in enumerate(runs, 1)
        )
        return "\n".join(["My bakes", "Nr,temp,hours,height", *rows])

    page.goto(f"{server.url}/#/analyse")
    held = []
    page.route("**/v1/estimates", lambda route: held.append(route), times=1)
    with page.expect_request("**/v1/estimates"):
        drop(page, "first.csv", table(160))
    drop(page, "second.csv", table(190))
    expect(figure(page, "hours")).to_have_text("3")
    assert float(figure(page, "temp").text_content()) == pytest.approx(190, abs=1)
    assert roles(page) == {
        "Nr": "Detected: not used",
        "temp": "Detected: a factor, as numbers",
        "hours": "Detected: a factor, as numbers",
        "height": "A result",
    }
    unfold(page, "More options")
    label(page, "Confidence, in %").fill("80")
    label(page, "Goal for height").select_option("min")
    expect(figure(page, "temp")).to_have_text("150")
    expect(page.get_by_text("80% interval")).to_be_visible()
    label(page, "Role of hours").select_option("ignore")
    expect(figure(page, "temp")).to_have_text("150")
    expect(figure(page, "hours")).to_have_count(0)


def test_stop_hangs_up_on_a_slow_solve(planning):
    planning.route("**/v1/designs", lambda route: None)
    button(planning, "Try an example").click()
    with planning.expect_event("requestfailed"):
        button(planning, "Stop").click()
    expect(button(planning, "Plan the runs")).to_be_focused()
    expect(planning.get_by_role("alert")).to_have_count(0)


def test_levels_as_people_type_them(planning):
    for typed, reading in [
        ("0.5,1.5,", "dose: numbers 0.5, 1.5"),
        ("−0,5; 2,5", "dose: numbers -0.5, 2.5"),
        ("1e3\t2000", "dose: numbers 1000, 2000"),
        ('none, "007"', "dose: categories none, 007"),
        ("5 mg, 10 mg", "dose (mg): numbers 5, 10"),
        ("5, 10 mg", "dose (mg): numbers 5, 10"),
        ("$5, $7.50", "dose ($): numbers 5, 7.5"),
        ("150-200", "dose: anywhere from 150 to 200"),
        ("-5 to -1", "dose: anywhere from -5 to -1"),
        ("0,5 to 1,5% by 0,25", "dose (%): anywhere from 0.5 to 1.5 by 0.25"),
        ("1-2, 3-4", "dose: categories 1-2, 3-4"),
    ]:
        fill_factors(planning, ("dose", typed))
        expect(planning.locator(".factor .hint").first).to_have_text(reading)


def test_mistakes_are_named_in_the_words_of_the_form(planning, client, tolerated):
    page = planning
    tolerated.append("status of 4(09|22)")

    def assert_refused(complaint):
        button(page, "Plan the runs").click()
        expect(page.get_by_role("alert")).to_contain_text(complaint)

    for rows, complaint in [
        ([("", "")], "give at least one"),
        ([("dose", "0,5, 1,5")], "a comma both separates"),
        ([("dose", "1,000; 2,000")], "decimals or thousands"),
        ([("dose", "100, 2OO")], "“2OO” is not a number"),
        ([("dose", "500 g, 1 kg")], "in one unit"),
        ([("dose", "1 2 3")], "at least two levels"),
        ([("dose", "1, 2"), ("dose", "3, 4")], "appears twice"),
    ]:
        fill_factors(page, *rows)
        assert_refused(complaint)
    fill_factors(page, ("dose", "1, 2"), ("time", "3, 4"))
    label(page, "Runs").fill("2")
    assert_refused("Runs: ")
    label(page, "Runs").fill("8")
    page.get_by_label("No repeats").check()
    assert_refused("No repeats")
    assert "_" not in page.get_by_role("alert").text_content()
    page.get_by_label("No repeats").uncheck()
    client.put("/v1/studies/taken", json={"factors": {"x": [0, 1]}, "budget": 2})
    plan(page)
    label(page, "Name").fill("taken")
    button(page, "Save as a study").click()
    expect(page.get_by_role("alert")).to_contain_text("a study has this name already")
    page.get_by_label("Use a file").check()
    assert_refused("Choose a file")
    drop(page, "pool.csv", "a,b\n1,2\n3,4\n5,oops\n", label(page, "Model"))
    assert_refused("oops")


def test_a_search_shows_its_best_by_round_and_an_entry_is_undone(page, http):
    def enter_results():
        runs = http.get("/v1/studies/brew").json()["runs"]
        for run in (run for run in runs if run["taste"] is None):
            taste = 9 - ((run["settings"]["water"] - 93) / 8) ** 2
            label(page, f"taste of run {run['run']}").fill(f"{taste:.3f}")
            page.keyboard.press("Enter")
        expect(page.get_by_text(f"{len(runs)} with results")).to_be_visible()

    page.goto(f"{http.base_url}/#/plan")
    page.get_by_label("Find the best run").check()
    fill_factors(page, ("water", "80 to 100"))
    label(page, "What you measure").fill("taste")
    expect(label(page, "Model")).to_be_hidden()
    expect(label(page, "Runs in the first round")).to_have_value("5")
    button(page, "Plan the runs").click()
    save(page, "brew")
    enter_results()
    button(page, "Plan the next round").click()
    page.get_by_role("dialog").get_by_label("Runs").fill("2")
    agree(page, "Add runs")
    expect(page.get_by_text("enter the results of 2 runs")).to_be_visible()
    enter_results()
    runs = http.get("/v1/studies/brew").json()["runs"]
    best = [max(run["taste"] for run in runs if run["round"] <= last) for last in (1, 2)]
    assert traces(page, "best taste by round")[1]["y"] == best and best[1] > 8.95

    label(page, "taste of run 2").fill("90")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Run 2 is the best so far, with taste 90")).to_be_visible()
    unfold(page, "Undo an entry")
    assert cells(page, "Entries")[0][0] == f"8. Run 2: taste 90, was {runs[1]['taste']:g}"
    button(page, "Undo entry 8").click()
    expect(label(page, "taste of run 2")).to_have_value(f"{runs[1]['taste']:g}")
    label(page, "taste of run 7").fill("")
    page.keyboard.press("Enter")
    expect(page.get_by_text("6 with results")).to_be_visible()


def test_a_part_of_a_range_is_ruled_out_and_the_runs_are_proven_after_a_reload(planning, client):
    page = planning
    fill_factors(page, ("temp", "150 to 200"), ("flour", "rye, wheat"), ("salt", "1, 2"))
    label(page, "Model").select_option("linear")
    label(page, "Runs").fill("5")
    unfold(page, "What cannot be run")
    button(page, "Add a combination").click()
    label(page, "temp from").fill("181")
    page.get_by_role("combobox", name="flour").select_option("rye")
    page.reload()
    runs = plan(page)
    assert len(runs) == 5 and max(float(run[1]) for run in runs if run[2] == "rye") <= 180
    assert max(float(run[1]) for run in runs) == 200
    expect(page.get_by_text("Not proven best")).to_be_visible()
    button(page, "Try to prove them best").click()
    expect(page.get_by_text("Proven best", exact=True)).to_be_visible()
    save(page, "proven")
    assert client.get("/v1/studies/proven").json()["rounds"][0]["status"] == "optimal"
    page.goto(page.url.partition("#")[0] + "#/plan")
    expect(label(page, "Factor").first).to_have_value("")


def test_a_result_that_was_not_saved_stays_until_it_is(page, server, client, tolerated):
    tolerated.append("net::ERR_")
    client.put("/v1/studies/flaky", json={"factors": {"dose": [1, 2]}, "budget": 4})
    page.goto(f"{server.url}/#/study?name=flaky")
    page.route("**/results", lambda route: route.abort(), times=1)
    label(page, "reward of run 1").click()
    page.keyboard.type("5\n")
    expect(page.get_by_role("alert")).to_contain_text("Run 1, reward: not saved yet")
    page.keyboard.type("six\n7\n")
    expect(page.get_by_text("2 with results")).to_be_visible()
    expect(page.get_by_role("alert").get_by_role("listitem")).to_have_text(
        ["Run 2, reward: “six” is not a number; type a number with no unit, or “failed”."]
    )

    page.get_by_role("link", name="Studies").click()
    agree(page, "Leave")
    page.go_back()
    expect(label(page, "reward of run 2")).to_have_value("six")
    button(page, "Discard").click()
    expect(label(page, "reward of run 2")).to_have_value("")
    rewards = [run["reward"] for run in client.get("/v1/studies/flaky").json()["runs"]]
    assert rewards == [5, None, 7, None]


def test_candidates_keep_ids_that_are_numbers(planning):
    rows = "".join(f"{4700 + 13 * n},{150 + n * n % 7 * 5}\n" for n in range(8))
    drop(planning, "lots.csv", f"id,temp\n{rows}", label(planning, "Model"))
    planning.get_by_label("No repeats").check()
    label(planning, "Runs").fill("8")
    assert sorted(run[1] for run in plan(planning)) == [str(4700 + 13 * n) for n in range(8)]
