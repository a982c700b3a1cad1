"""A finished test's file: its columns' roles, the server's questions, and the scorecard."""

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.browsing import (
    advice,
    assert_in_view_on_a_phone,
    cells,
    drop,
    label,
    percent,
    roles,
)


@pytest.fixture
def comparing(page, server):
    page.goto(f"{server.url}/#/compare")
    return page


def visitors():
    """B converts twice as often as A, and crashes three times as often."""
    rows = [
        f"{n};{'AB'[n % 2]};{int(n // 2 % (10, 5)[n % 2] == 0)};{int(n // 2 % 20 < (1, 3)[n % 2])}"
        for n in range(4000)
    ]
    return "\n".join(["user_id;Variant;converted;crashed", *rows])


def test_a_finished_test_gets_its_roles_and_a_scorecard(comparing):
    page, headline = comparing, advice(comparing).get_by_role("heading")
    drop(page, "test.csv", visitors())
    expect(headline).to_have_text("Ship “B”.")
    expect(advice(page).locator(".figure")).to_have_text("+100.0%")
    assert roles(page) == {
        "user_id": "Detected: the visitor's id",
        "Variant": "The arm",
        "converted": "The result that decides",
        "crashed": "Detected: not used",
    }

    expect(advice(page)).to_contain_text("“converted” decides. Not used: “crashed”.")

    label(page, "Role of crashed").select_option("response")
    crashed = page.get_by_role("group", name="crashed")
    crashed.get_by_label("Better is").select_option("min")
    expect(advice(page)).to_contain_text("“B” is worse on “crashed”.")
    crashed.get_by_label("Better is").select_option("")
    crashed.get_by_label("May worsen by").fill("10")
    page.keyboard.press("Tab")
    expect(page.get_by_role("alert")).to_contain_text("say which way is better")
    crashed.get_by_label("Better is").select_option("min")
    expect(headline).to_have_text("Do not ship “B”.")
    card = cells(page, "Scorecard")
    assert [[percent(row[1]), percent(row[2]), row[-1]] for row in card] == [
        [0.1, 0.2, "better"],
        [0.05, 0.15, "broken"],
    ]
    assert_in_view_on_a_phone(page, page.get_by_text("broken", exact=True))

    page.get_by_role("group", name="converted").get_by_label("Better is").select_option("min")
    expect(headline).to_have_text("Keep “A”.")
    label(page, "Control").select_option("B")
    expect(advice(page).locator(".figure")).to_have_text("−50.0%")
    label(page, "Intended split").fill("90, 10")
    page.keyboard.press("Tab")
    expect(headline).to_have_text("Do not act on these figures.")

    drop(page, "next.csv", visitors())
    expect(headline).to_have_text("Ship “B”.")
    expect(label(page, "Intended split")).to_have_value("")


def test_each_question_opens_the_control_that_answers_it(comparing, tolerated):
    page, headline = comparing, advice(comparing).get_by_role("heading")
    tolerated.append("status of 422")
    days = [f"{day},old,9{day}00,45{day}\n{day},new,10{day}0,10{day}" for day in (1, 3, 2)]
    drop(page, "totals.csv", "\n".join(["day,arm,recipients,clicks", *days]))
    expect(label(page, "Role of recipients")).to_be_focused()
    label(page, "Role of recipients").select_option("count")
    expect(headline).to_have_text("Ship “new”.")

    sales = [f"{'AB'[n % 2]},{'1' if n // 2 % (10, 4)[n % 2] == 0 else ''}" for n in range(2000)]
    drop(page, "sales.csv", "\n".join(["arm,bought", *sales]))
    expect(label(page, "Empty results")).to_be_focused()
    label(page, "Empty results").select_option("zero")
    expect(headline).to_have_text("Ship “B”.")


def test_it_asks_between_two_likely_results_and_keeps_what_was_said(comparing, tolerated):
    page, headline = comparing, advice(comparing).get_by_role("heading")
    drop(page, "test.csv", visitors().replace("crashed", "orders"))
    expect(page.get_by_role("alert")).to_contain_text("mark the arm, and the result that decides")
    label(page, "Role of orders").select_option("main")
    expect(advice(page).locator(".figure")).to_have_text("+200.0%")

    page.get_by_role("link", name="Pools").click()
    page.go_back()
    expect(label(page, "Role of orders")).to_have_value("main")
    tolerated.append("beforeunload")
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    expect(headline).to_have_text("Ship “B”.")
