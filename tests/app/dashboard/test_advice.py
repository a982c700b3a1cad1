"""By how much an arm wins, whether to ship it, and doing what the page advises."""

import json
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from tests.app.dashboard.browsing import (
    advice,
    agree,
    assert_fits_the_screen,
    button,
    cells,
    figure,
    label,
    open_session,
    path_of,
    percent,
    play,
    row_of,
    run_commands,
    traces,
    unfold,
)

EVEN = {"arms": ["old", "new"], "policy": {"type": "uniform"}, "seed": 1}


def test_a_winner_is_shown_with_its_lift_and_shipped_from_the_page(page, server, client):
    client.put(path_of("won"), json=EVEN)
    play(client, "won", {"old": [1, 0, 0, 0, 0], "new": [1, 0, 1, 0, 0]}, rounds=10, count=200)
    lift = client.get(path_of("won")).json()["arms"][1]["lift"]
    page.goto(f"{server.url}/#/?after=wom")
    expect(row_of(page, "won")).to_contain_text("Too soon")
    page.get_by_role("link", name="won", exact=True).click()
    expect(advice(page).get_by_role("heading")).to_contain_text("Keep it running until")
    expect(button(page, "Serve “new” to all")).to_have_count(0)
    button(page, "Settings").click()
    page.get_by_label("Time before any advice").fill("0")
    agree(page, "Save")
    expect(advice(page).get_by_role("heading")).to_have_text("Ship “new”.")
    size, interval = advice(page).locator(".lift dd").all_text_contents()
    shown = [size, *interval.removeprefix("95% interval: ").split(" to ")]
    assert list(map(percent, shown)) == pytest.approx(list(lift.values()), abs=6e-4)
    assert lift["estimate"] == pytest.approx(1, abs=0.02)
    lower, upper, line = (trace["y"] for trace in traces(page, "lift over time"))
    assert [line[-1], lower[-1], upper[-1]] == list(lift.values()) and len(line) > 5
    expect(figure(page, "Reward gained")).to_have_count(0)

    button(page, "Serve “new” to all").click()
    agree(page, "Conclude")
    expect(advice(page)).to_contain_text("Everyone gets “new”.")
    button(page, "Resume").dblclick(delay=300)
    expect(button(page, "Conclude")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_broken_guardrail_leads_and_segments_follow(page, server, client):
    guarded = {"metrics": {"crash": {"goal": "min", "tolerance": 0.1}}}
    client.put(path_of("harm"), json=EVEN | guarded | {"attributes": {"os": "category"}})
    asked = [{"attributes": {"os": "ab"[turn % 2]}} for turn in range(2000)]
    made = client.post(f"{path_of('harm')}/batch", json={"requests": asked}).json()["decisions"]
    observations = [
        {"decision": each["decision"], "metric": metric, "reward": int(turn % period == 0)}
        for turn, each in enumerate(made)
        for metric, period in zip(
            (None, "crash"), (3, 5) if each["arm"] == "new" else (7, 31), strict=True
        )
    ]
    client.post(f"{path_of('harm')}/observations", json=observations).raise_for_status()
    open_session(page, server, "harm")
    expect(advice(page).get_by_role("heading")).to_have_text("Do not ship “new”.")
    assert [row[-1] for row in cells(page, "The metric crash")] == ["", "broken"]
    segments = client.get(f"{path_of('harm')}/segments").json()["segments"]["os"]
    rows = cells(page, "Segments")
    for control, row, (name, segment) in zip(rows[::2], rows[1::2], segments.items(), strict=True):
        assert control[:2] == [f"os: {name}", "old"]
        assert percent(control[3]) == pytest.approx(segment["arms"][0]["mean"], abs=6e-4)
        assert percent(row[4]) == pytest.approx(segment["arms"][1]["lift"]["estimate"], abs=6e-4)

    button(page, "Conclude").click()
    expect(label(page, "Arm to serve")).to_have_value("old")
    label(page, "Arm to serve").select_option("new")
    expect(page.get_by_role("dialog")).to_contain_text("it does proven harm to “crash”")
    expect(page.get_by_role("dialog")).not_to_contain_text("too early")
    button(page, "Cancel").click()
    client.delete(f"{path_of('harm')}/arms/old").raise_for_status()
    button(page, "Restore “old”").click()
    expect(button(page, "Serve “old” to all")).to_be_visible()
    button(page, "Retire new").click()
    agree(page, "Retire")
    expect(advice(page).get_by_role("heading")).to_have_text("Only “old” is left.")
    expect(button(page, "Serve “old” to all")).to_be_visible()
    retired = cells(page, "The metric crash")[1]
    assert retired[0] == "newretired" and percent(retired[2]) == pytest.approx(0.2, abs=0.03)
    button(page, "Serve “old” to all").click()
    agree(page, "Conclude")
    page.set_viewport_size({"width": 320, "height": 640})
    assert_fits_the_screen(page)
    page.goto(f"{server.url}/#/?after=harl")
    expect(row_of(page, "harm")).to_contain_text("control kept")


def test_a_fixed_split_is_created_forecast_and_changed(page, server, client, tolerated):
    def shares():
        return [arm["share"] for arm in client.get(path_of("ramp")).json()["arms"]]

    page.goto(f"{server.url}/#/new")
    page.get_by_label("Name", exact=True).fill("ramp")
    page.get_by_label("Arms", exact=True).fill("old\nnew")
    page.get_by_label("A fixed split").check()
    days = figure(page, "A proven lead")
    even = int(days.text_content().split()[0])
    page.get_by_label("old", exact=True).fill("90")
    button(page, "Create session").click()
    expect(page.get_by_role("alert")).to_contain_text("add up to 140%")
    page.get_by_label("new", exact=True).fill("10")
    assert int(days.text_content().split()[0]) > 1.5 * even
    label(page, "Arms").fill("old\nnwe")
    label(page, "Arms").fill("old\n")
    label(page, "Arms").fill("old\nnew")
    unfold(page, "Ramp and policy")
    label(page, "Policy").select_option("thompson")
    expect(page.get_by_text("your split is not used")).to_be_visible()
    label(page, "Policy").select_option("uniform")
    unfold(page, "Guardrails and segments")
    button(page, "Add a guardrail").click()
    page.get_by_label("What to watch").fill("crash")
    button(page, "Create session").click()
    expect(page.get_by_text("It may rise by 10%.")).to_be_visible()
    assert shares() == pytest.approx([0.9, 0.1])
    assert [b"accepted" in answer for answer in run_commands(page)] == [False, True, True]

    page.get_by_label("Name of a new arm").fill("third")
    page.get_by_label("Its share").fill("20")
    button(page, "Add arm").click()
    expect(row_of(page, "third").first).to_contain_text("20.0%")
    assert shares() == pytest.approx([0.72, 0.08, 0.2])

    button(page, "Settings").click()
    changes = {
        "Wait for a reward": "400",
        "old": "50",
        "new": "30",
        "Visitors who take part, in %": "25",
    }
    for name, value in changes.items():
        page.get_by_label(name, exact=True).fill(value)
    page.get_by_label("Unit of time").first.select_option("days")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text(
        "Wait for a reward: give more than 0, and at most 366 days"
    )
    page.get_by_label("Wait for a reward").fill("2")
    agree(page, "Save")
    report = client.get(path_of("ramp")).json()
    assert (report["reward"]["window"], report["traffic"], report["margin"]) == (
        172_800,
        0.25,
        0.05,
    )
    assert report["metrics"]["crash"]["window"] == 172_800
    assert shares() == pytest.approx([0.5, 0.3, 0.2])


def test_a_metric_becomes_a_guardrail_once_its_direction_is_given(page, server, client):
    body = {"arms": ["a", "b"], "reward": {"goal": "min"}, "metrics": {"crash": {}}}
    client.put(path_of("lower"), json=body | {"policy": {"type": "uniform"}})
    play(client, "lower", {"a": [1, 0], "b": [1, 0, 0, 0]})
    open_session(page, server, "lower")
    expect(advice(page).locator(".lift dt")).to_contain_text("where lower is better")
    for harm, expected in (("10", 0.1), ("", None)):
        button(page, "Settings").click()
        unfold(page, "The metric “crash”")
        page.get_by_label("By over, in %").fill(harm)
        if harm:
            page.get_by_label("Rule").select_option("min")
        agree(page, "Save")
        metric = client.get(path_of("lower")).json()["metrics"]["crash"]
        assert (metric["goal"], metric.get("tolerance")) == ("min", expected)


def test_clicks_show_as_received_before_they_are_counted(page, server, client):
    client.put(path_of("clicks"), json={"arms": ["a", "b"]})
    asked = client.post(f"{path_of('clicks')}/batch", json={"count": 14, "eligible": ["a"]})
    clicks = [
        {"decision": asked.json()["decisions"][at]["decision"], "reward": 1} for at in (0, 5, 9)
    ]
    client.post(f"{path_of('clicks')}/observations", json=clicks)
    open_session(page, server, "clicks")
    assert cells(page, "Arms")[0][2:6] == ["14", "3", "1 in 1", "–"]
    page.get_by_text("Why are decisions pending?").click()
    expect(advice(page)).not_to_contain_text("reward.window")


def test_a_rate_axis_ends_at_all(page, server, client):
    client.put(path_of("always"), json=EVEN)
    play(client, "always", {"old": [1], "new": [1]})
    open_session(page, server, "always")
    traces(page, "mean reward")
    assert page.get_by_role("img", name="mean reward").evaluate("n => n.layout.yaxis.range[1]") == 1


def test_a_new_test_says_which_way_is_better_and_guards_a_measurement(page, http):
    page.goto(f"{http.base_url}/#/new")
    label(page, "Name").fill("unsubscribes")
    label(page, "Arms").fill("daily\nweekly")
    label(page, "Lower is better").check()
    expect(page.get_by_text("Advice can first come after a week")).to_be_visible()
    page.get_by_label("For a short while").check()
    page.get_by_label("Decide soonest").check()
    unfold(page, "Guardrails and segments")
    button(page, "Add a guardrail").click()
    label(page, "What to watch").fill("load time")
    label(page, "It is").select_option("measurement")
    label(page, "Segments").fill("country")
    unfold(page, "Ramp and policy")
    page.get_by_label("Visitors who take part").fill("2")
    page.reload()
    expect(label(page, "What to watch")).to_have_value("load time")
    assert_fits_the_screen(page)
    button(page, "Create session").click()

    expect(page.get_by_text("2% of the visitors take part")).to_be_visible()
    decision, *answers = map(json.loads, run_commands(page))
    assert decision["decision"] is not None
    assert [answer["results"][0]["status"] for answer in answers] == ["accepted"] * 2
    path = path_of("unsubscribes")
    report = http.get(path).json()
    assert (report["reward"]["goal"], report["duration"]) == ("min", 0)
    wanted = {"type": "real", "aggregate": "mean", "goal": "min", "tolerance": 0.1}
    assert wanted.items() <= report["metrics"]["load time"].items()
    assert set(http.get(f"{path}/segments").json()["segments"]["country"]) <= {"(missing)"}

    http.patch(path, json={"traffic": 1}).raise_for_status()
    play(http, "unsubscribes", {"daily": [1, 0], "weekly": [1, 0, 0, 0, 0]})
    expect(advice(page).get_by_role("heading")).to_have_text("Do not ship “weekly” yet.")
    button(page, "Conclude").click()
    expect(label(page, "Arm to serve")).to_have_value("daily")
    label(page, "Arm to serve").select_option("weekly")
    expect(page.get_by_role("dialog")).to_contain_text("may do harm to “load time”")


def test_a_lasting_test_says_when_advice_can_first_come(page, server, client):
    client.put(path_of("patient"), json=EVEN)
    open_session(page, server, "patient")
    expect(advice(page)).to_contain_text("needs 7 days of traffic, counted from the first")
    play(client, "patient", {"old": [1, 0], "new": [1, 0]}, rounds=2)
    day = date.today() + timedelta(7)
    expect(advice(page)).to_contain_text(f"can first come around {day:%b} {day.day}, ")
