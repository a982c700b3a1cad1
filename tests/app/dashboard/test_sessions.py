import json
import re

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.browsing import (
    AWKWARD,
    MARKUP,
    assert_fits_the_screen,
    assert_in_view_on_a_phone,
    button,
    cells,
    download,
    figure,
    open_session,
    path_of,
    percent,
    play,
    row_of,
    run_commands,
    tab_to,
    traces,
    type_across,
)


def test_a_session_from_creation_to_deletion(page, server, client):
    page.goto(server.url)
    page.get_by_role("link", name="New session").click()
    page.get_by_label("Name", exact=True).fill("journey")
    page.get_by_label("Arms", exact=True).fill("old\n new, bold \n\n")
    page.get_by_label("Decide soonest").check()
    page.get_by_label("Wait for a reward").fill("2")
    button(page, "Create session").click()
    expect(page.get_by_text("No results yet", exact=True)).to_be_visible()

    play(client, "journey", {"old": [1, 0, 0, 0, 0], "new, bold": [1, 1, 0]}, rounds=6)
    report = client.get(path_of("journey")).json()
    assert (report["winner"], report["reward"]["window"]) == ("new, bold", 7200)
    expect(figure(page, "Counted")).to_have_text("600")
    assert report["verdict"].startswith("Keep the test running")
    expect(page.get_by_text(report["verdict"])).to_be_visible()
    expect(row_of(page, "new, bold")).to_contain_text("ahead so far")
    for arm, shown in zip(report["arms"], cells(page, "Arms"), strict=True):
        assert shown[1:3] == ["50.0%", str(arm["pulls"])]
        assert percent(shown[5]) == pytest.approx(arm["mean"], abs=0.005)
    means = [arm["mean"] for arm in report["arms"]]
    page.wait_for_function(
        "last => document.querySelectorAll('.chart')[2].data?.[0].y.at(-1) === last", arg=means[0]
    )
    assert [line["y"][-1] for line in traces(page, "mean reward over time")] == means

    page.get_by_label("Name of a new arm").fill("third")
    button(page, "Add arm").click()
    expect(row_of(page, "third")).to_contain_text("not known yet")
    button(page, "Retire old").click()
    button(page, "Retire").click()
    expect(row_of(page, "old")).to_contain_text("retired")
    arms = client.get(path_of("journey")).json()["arms"]
    assert [arm["active"] for arm in arms] == [False, True, True]
    button(page, "Restore old").click()
    expect(button(page, "Retire old")).to_be_visible()

    button(page, "Conclude").click()
    expect(page.get_by_label("Arm to serve")).to_have_value("new, bold")
    page.get_by_label("Arm to serve").select_option("third")
    page.get_by_role("dialog").get_by_role("button", name="Conclude").click()
    expect(row_of(page, "third")).to_contain_text("served to all")
    assert client.post(f"{path_of('journey')}/next").json()["arm"] == "third"
    button(page, "Resume").click()
    expect(button(page, "Conclude")).to_be_visible()
    assert client.get(path_of("journey")).json()["serve"] is None
    assert len(download(page, "Download log")) == 601

    button(page, "Delete").click()
    button(page, "Cancel").click()
    assert client.get(path_of("journey")).status_code == 200
    button(page, "Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()
    assert client.get(path_of("journey")).status_code == 404


def test_the_split_chart_shows_recent_traffic_and_not_the_running_total(page, server, client):
    client.put(path_of("switch"), json={"arms": ["a", "b"]})
    for arm in "ab":
        client.patch(path_of("switch"), json={"serve": arm})
        play(client, "switch", {arm: [0]}, rounds=2)
    open_session(page, server, "switch")
    page.get_by_label("By traffic").check()
    page.wait_for_function(
        "() => document.querySelectorAll('.chart')[1].layout?.xaxis.type === 'linear'"
    )
    a, b = traces(page, "share of the traffic")
    assert (a["x"], a["y"], b["y"]) == ([100, 200, 300, 400], [1, 1, 0, 0], [0, 0, 1, 1])


def test_names_stay_text_in_pages_charts_and_commands(page, server, client):
    name = f"<i>{AWKWARD}"
    arms = [MARKUP, "&lt;a/b&gt; %{x} $y$ <br>", "__proto__"]
    client.put(path_of(name), json={"arms": arms, "policy": {"type": "uniform"}})
    page.goto(f"{server.url}/#/?after=%3C")
    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    decision, answer = map(json.loads, run_commands(page))
    assert decision["arm"] in arms
    assert answer["results"] == [{"status": "accepted", "counted": True}]

    play(client, name, {arm: [0, 1] for arm in arms})
    expect(figure(page, "Counted")).to_have_text("401")
    expect(page.locator(".legend li")).to_have_text(arms)
    expect(page.locator("tbody bdi")).to_have_text(arms)
    for description in ("share of the traffic", "mean reward"):
        traces(page, description)
        chart = page.get_by_role("img", name=description)
        chart.hover()
        for arm in arms:
            expect(chart.locator(".hoverlayer")).to_contain_text(arm[:32])
    assert page.locator("main :is(b, i, img)").count() == 0

    button(page, f"Retire {arms[1]}").click()
    expect(page.get_by_role("dialog")).to_contain_text(arms[1])
    button(page, "Retire").click()
    expect(row_of(page, arms[1])).to_contain_text("retired")


def test_the_keyboard_is_enough_and_refreshing_leaves_it_alone(page, server, client):
    keys = page.keyboard
    page.goto(server.url)
    tab_to(page, page.get_by_role("link", name="New session"))
    keys.press("Enter")
    tab_to(page, page.get_by_label("Name", exact=True))
    type_across(page, "keys", "a\nb")
    tab_to(page, button(page, "Create session"))
    keys.press("Enter")
    expect(page.get_by_role("heading", name="keys")).to_be_focused()

    tab_to(page, page.get_by_label("Name of a new arm"))
    keys.type("half")
    play(client, "keys", {"a": [0], "b": [1]}, rounds=1)
    expect(figure(page, "Counted")).to_have_text("100")
    keys.type(" typed\n")
    tab_to(page, button(page, "Retire half typed"))
    client.post(f"{path_of('keys')}/next")
    expect(figure(page, "Decisions")).to_have_text("101")
    keys.press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")
    expect(button(page, "Restore half typed")).to_be_focused()


def test_a_narrow_screen_never_scrolls_sideways(page, server, client):
    name, arms = "n" * 200, ["w" * 200, "b"]
    client.put(path_of(name), json={"arms": arms, "reward": {"type": "real"}})
    play(client, name, {arms[0]: [-1e15, 1e15], "b": [1e-9, 2e-9]})
    open_session(page, server, name)
    traces(page, "mean reward")
    page.set_viewport_size({"width": 320, "height": 640})
    assert_fits_the_screen(page)
    expect(button(page, "Retire b")).to_be_visible()
    page.goto(f"{server.url}/#/?after=nn")
    expect(page.get_by_role("link", name=name)).to_be_visible()
    assert_in_view_on_a_phone(page, row_of(page, name).locator(".badge"))
    page.get_by_role("link", name="New session").click()
    page.get_by_label("Reward", exact=True).select_option("bounded")
    assert_fits_the_screen(page)


@pytest.mark.parametrize(
    "options",
    [
        {"reward": {"type": "revenue"}},
        {"reward": {"type": "bounded", "low": 5, "high": 10, "default": None}},
        {"context_size": 3},
    ],
    ids=["revenue", "bounded", "context"],
)
def test_the_first_commands_suit_the_session(page, server, client, request, options):
    client.put(path_of(request.node.name), json={"arms": ["a", "b"], **options})
    open_session(page, server, request.node.name)
    _, answer = map(json.loads, run_commands(page))
    assert answer["results"][0]["status"] == "accepted"


def test_measurements_keep_their_digits_and_missing_bounds_are_said(page, server, client):
    client.put(path_of("lab"), json={"arms": ["a", "b", "c"], "reward": {"type": "real"}})
    readings = [{"arm": "a", "reward": 1000.01 + step / 1000} for step in (-1, 1) * 50]
    client.post(f"{path_of('lab')}/observations", json=[*readings, {"arm": "b", "reward": -3}])
    open_session(page, server, "lab")
    a, b, c = cells(page, "Arms")
    assert re.fullmatch(r"1,000\.010+", a[5])
    assert re.fullmatch(r"−3\.0+", b[5])
    assert (b[7], c[5], c[7]) == ("not known yet", "–", "no results yet")


def test_thousands_of_arms_are_paged_and_can_be_found(page, server, client):
    arms = {f"arm {number}": [1, number] for number in range(3000)}
    client.put(path_of("many"), json={"arms": arms}).raise_for_status()
    open_session(page, server, "many")
    first_page = cells(page, "Arms")
    button(page, "Next").click()
    expect(page.get_by_text("26 to 50 of 3,000")).to_be_visible()
    assert len({row[0] for row in first_page + cells(page, "Arms")}) == 50

    page.get_by_label("Name of a new arm").fill("Added")
    page.get_by_label("Its vector").fill("1; 0,5")
    button(page, "Add arm").click()
    page.get_by_label("Find an arm").fill("added")
    expect(page.locator("tbody bdi")).to_have_text(["Added"])


def test_refusals_are_readable_and_keep_the_form(page, server, client, tolerated):
    tolerated.append("status of (404|409|422)")
    client.put(path_of("taken"), json={"arms": ["x", "y"]})
    page.goto(f"{server.url}/#/new")
    for name, arms, complaint in [
        ("taken", "a\nb", "a session has this name already"),
        ("taken", "x\ny", "a session has this name already"),
        ("twice", "a\na", "'a' 2 times"),
        ("a/b", "a\nb", "without a slash"),
        ("..", "a\nb", "cannot be part of a web address"),
        ("one line", "a, b", "each on its own line"),
    ]:
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_label("Arms", exact=True).fill(arms)
        button(page, "Create session").click()
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        expect(page.get_by_label("Arms", exact=True)).to_have_value(arms)

    open_session(page, server, "taken")
    expect(row_of(page, "x")).to_be_visible()
    client.delete(path_of("taken"))
    expect(page.get_by_text("No such session")).to_be_visible()
    expect(row_of(page, "x")).to_be_hidden()
