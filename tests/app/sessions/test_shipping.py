"""Metrics, attributes, ramps, payloads, factors and forgetting, over HTTP on both databases."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.app.designs.support import CSV, answer
from tests.app.sessions.driver import SessionDriver
from tests.server import Server

UNIFORM = {"type": "uniform"}
VISITORS = {"country": "category", "age": "number"}


def visit(session, units, **shared):
    return session.call("POST", "/batch", {"requests": [{"unit": u} for u in units], **shared})[
        "decisions"
    ]


def total(rows, field):
    return sum(row[field] for row in rows)


def test_a_slow_metric_holds_nothing_else_up(new_session):
    session = new_session(
        metrics={"kept": {"window": 10**6}, "crash": {}, "spent": {"type": "revenue"}}
    )
    visit(session, "xyz")
    told = [
        {"unit": u, "reward": 1, "metric": m, "id": u}
        for u in "xy"
        for m in (None, "crash", "spent")
    ]
    results = session.observe([*told, {"unit": "z", "cancel": True}])["results"]
    assert [each["counted"] for each in results[:3]] == [True, True, False]
    assert session.statuses(*told) == ["duplicate"] * 6
    report = session.report()
    assert [report["pending"], *(m["pending"] for m in report["metrics"].values())] == [0, 3, 0, 3]
    session.patch(metrics={"kept": {"window": 1e-3}})
    assert session.statuses({"unit": "x", "metric": "kept", "reward": 1}) == ["late"]
    kept = session.report()["metrics"]["kept"]
    assert (total(kept["arms"], "observed"), total(kept["arms"], "sum"), kept["late"]) == (2, 1, 1)
    assert [row["metric_kept"] for row in session.log()] == ["1.0", "0.0", ""]


def test_a_refund_is_taken_off_in_any_order_and_never_below_nothing(new_session):
    session = new_session(reward={"type": "revenue"})
    visit(session, "xyz")
    amounts = [("x", 30), ("x", -10), ("y", -5), ("y", 12), ("z", -9)]
    session.observe([{"unit": u, "reward": r, "id": n} for n, (u, r) in enumerate(amounts)])
    session.end_windows()
    assert total(session.report()["arms"], "sum") == 27
    assert session.statuses({"unit": "x", "reward": -20, "id": "all of it"}) == ["late"]
    assert total(session.report()["arms"], "sum") == 7
    assert "a refund needs" in session.refusal(
        "/observations", {"arm": "a", "reward": -1, "id": "?"}
    )


def test_missing_and_surplus_categories_are_segments_too(new_session):
    session = new_session(attributes=VISITORS, max_categories=2, policy={"type": "lints"})
    given = [
        {"country": "fr", "age": 31},
        {},
        {"country": 7},
        {"country": "7", "age": None},
        {"country": "es"},
    ]
    made = session.call(
        "POST", "/batch", {"requests": [{"attributes": each} for each in given * 20]}
    )
    session.answer(made["decisions"], lambda arm: int(arm == "a"))
    session.next(attributes={"country": "it"})
    found = session.call("GET", "/segments")["segments"]
    counts = {name: total(each["arms"], "observed") for name, each in found["country"].items()}
    assert list(found) == ["country"] and counts == {
        "fr": 20,
        "(missing)": 20,
        "7": 40,
        "(other)": 20,
    }


def test_a_ramp_only_adds_units_and_differs_between_sessions(new_session):
    units = [f"u{n}" for n in range(2000)]
    session, other = (
        new_session(traffic=0.1, control="b", values={"a": 1, "b": None}) for _ in "12"
    )

    def admitted(one):
        return {
            u: made for u, made in zip(units, visit(one, units), strict=True) if made["decision"]
        }

    first = admitted(session)
    assert 150 < len(first) < 250 and len(first.keys() & admitted(other).keys()) < 45
    assert session.report()["decisions"] == len(first)
    outsider = next(unit for unit in units if unit not in first)
    assert session.next(unit=outsider) == {"decision": None, "arm": "b", "value": None}
    assert session.statuses({"unit": outsider, "reward": 1}) == ["unknown"]
    assert 150 < sum(bool(made["decision"]) for made in other.batch(2000)) < 250
    session.patch(traffic=0.5)
    assert first.items() <= (second := admitted(session)).items() and 900 < len(second) < 1100
    session.patch(traffic=0)
    assert not admitted(session)
    session.patch(serve="a")
    assert session.next(unit=outsider)["value"] == 1


def test_a_fixed_split_changes_only_as_it_is_told(new_session):
    session = new_session(policy=UNIFORM | {"split": [90, 10]}, values={"a": 1, "b": 2})
    assert "share" in session.refusal("/arms/c", {"value": 3}, "PUT")
    assert "value is required" in session.refusal("/arms/c", {"share": 0.05}, "PUT")
    session.call("PUT", "/arms/c", {"share": 0.05, "value": [3]}, 201)
    assert list(session.per_arm("share").values()) == pytest.approx([0.855, 0.095, 0.05])
    assert session.next(eligible=["c"])["value"] == [3]
    session.call("DELETE", "/arms/b")
    session.patch(policy={"split": {"c": 3, "a": 1}})
    assert list(session.per_arm("share").values()) == pytest.approx([0.25, 0, 0.75])
    assert "each of the 2 active arms" in session.refusal(
        "", {"policy": {"split": [1, 1, 1]}}, "PATCH"
    )


@pytest.mark.parametrize("policy", [{}, UNIFORM], ids=str)
def test_a_session_of_factors_serves_settings(new_session, policy):
    factors = {"headline": ["Hi", "Hello"], "price": [9, 12, 15]}
    session = new_session(
        None, factors=factors, exclude=[{"headline": "Hi", "price": 15}], policy=policy
    )
    for _ in range(4):
        made = session.batch(100)
        session.answer(made, lambda arm: int("Hello" in arm))
    assert all(
        m["arm"] == "headline={headline}, price={price}".format(**m["settings"]) for m in made
    )
    report = session.report()
    assert len(report["arms"]) == 5 and report["factors"]["headline"]["leader"] == "Hello"
    assert "no combination" in session.refusal("/arms/other", {}, "PUT")


@pytest.mark.parametrize(
    "body", [{}, {"policy": {"type": "ucb"}}, {"reward": {"type": "revenue"}}], ids=str
)
@pytest.mark.slow
def test_an_exported_log_gives_its_sessions_lifts(http, new_session, body):
    session, random = new_session(["a", "=b", "c"], **body), np.random.default_rng(0)
    amount = 1 if "reward" not in body else 17.5
    for turn in range(6):
        made = session.batch(150, eligible=["a", "=b"] if turn == 2 else None)
        sales = (
            m["decision"] for m in made[5:] if random.random() < turn / 20 + 0.2 * (m["arm"] == "c")
        )
        told = [{"decision": each, "reward": amount, "id": each} for each in sales]
        session.observe([*told, {"decision": made[0]["decision"], "cancel": True}])
        session.end_windows()
    session.batch(7)
    log = http.get(f"{session.path}/decisions").content
    found = answer(http.post("/v1/comparisons", content=log, headers=CSV))
    for ours, theirs in zip(session.report()["arms"], found["arms"], strict=True):
        for part in ("arm", "observed", "mean", "difference", "lift"):
            assert theirs[part] == pytest.approx(ours[part]), part


def test_a_bad_request_is_named_and_stores_nothing(new_session):
    session = new_session(attributes=VISITORS, metrics={"crash": {}})
    visit(session, "x")
    before = session.report()
    for route, body, cause in [
        ("/next", {"attributes": {"contry": "fr"}}, "'contry' is not one of the session's"),
        ("/next", {"attributes": {"country": ["fr"]}}, "attributes.country: it must be text"),
        ("/batch", {"requests": [{}, {"attributes": {"age": "9"}}]}, "requests[1]: attributes.age"),
        ("/batch", {"requests": [{}], "count": 1}, "either count or requests"),
        (
            "/observations",
            [{"unit": "x", "reward": 1}, {"unit": "x", "metric": "?", "reward": 1}],
            "body[1]: metric",
        ),
        ("/observations", {"unit": "x", "metric": "crash", "reward": 2}, "metrics.crash.type"),
        ("/observations", {"unit": "x", "metric": "crash", "cancel": True}, "no `metric`"),
    ]:
        assert cause in session.refusal(route, body)
    assert session.report() == before
    for body, cause in [
        ({"metrics": {"m": {"type": "bounded"}}}, "metrics.m.low"),
        ({"metrics": {str(n): {} for n in range(21)}}, "at most 20"),
        ({"values": {"a": 1}}, "differs in 'b'"),
        ({"values": {"a": 1, "b": json.loads("[" * 40 + "]" * 40)}}, "nest at most"),
        ({"factors": {"x": [1, 2]}}, "either arms or factors"),
        ({"arms": None, "factors": {"x": {"low": 0, "high": 1}}}, "'x' needs levels"),
        ({"arms": None, "factors": {"x": [1, 2]}, "model": "y"}, "'y' is not a factor"),
        ({"attributes": {"targetingKey": "category"}}, "rename it"),
    ]:
        refused = SessionDriver(session.http, "never made").refusal(
            "", {"arms": ["a", "b"]} | body, "PUT"
        )
        assert cause in refused


@pytest.mark.parametrize("policy", ["lints", "linucb", "top_two"])
def test_a_forgotten_unit_leaves_only_its_sums(http, new_session, policy):
    unit, traits = f"ann/{policy}@example.org", {"country": "fr", "age": 31}
    sessions = [new_session(attributes=VISITORS, policy={"type": policy}) for _ in "12"]
    for session in sessions:
        session.answer(session.batch(30, attributes=traits), lambda arm: int(arm == "a"))
        first = session.next(unit=unit, attributes=traits, eligible=["a"])
        session.observe({"unit": unit, "reward": 1, "id": f"order of {unit}"})
        session.next(unit=unit, attributes=traits, eligible=["b"])
    before = session.report()["arms"]
    assert http.delete(f"/v1/units/{unit}").status_code == 204
    assert session.report()["arms"] == before
    for each in sessions:
        assert {row[part] for row in each.log()[30:] for part in ("unit", "attribute_age")} == {""}
    assert session.statuses({"unit": unit, "reward": 1}) == ["unknown"]
    session.end_windows()
    assert total(session.report()["arms"], "observed") == 32
    assert session.next(unit=unit, eligible=["a"])["decision"] != first["decision"]


@pytest.mark.slow
def test_no_file_holds_a_forgotten_unit_and_the_shell_compares_the_log(tmp_path):
    with Server(tmp_path) as server, server.client() as http:
        session = SessionDriver(http, "s").create(arms=["a", "b"], attributes={"team": "category"})
        for unit in ("someone-57-end", "someone-58-end"):
            session.next(unit=unit, attributes={"team": f"of {unit}"})
        for start in range(0, 600, 100):
            units = [f"someone-{n}-end" for n in range(start, start + 100)]
            visit(session, units)
            session.observe([{"unit": u, "reward": 1, "id": f"click of {u}"} for u in units])
        http.delete("/v1/units/someone-57-end").raise_for_status()
        stored = b"".join(file.read_bytes() for file in tmp_path.glob("nextarm.db*"))
        assert b"someone-57-end" not in stored and b"someone-58-end" in stored
        teams = session.call("GET", "/segments")["segments"]["team"]
        assert list(teams) == ["of someone-58-end", "(missing)"]
        log = http.get("/v1/sessions/s/decisions").content
    command = [sys.executable, "-m", "app", "compare", "-", "--control", "b", "--split", "1,1"]
    assert (
        "observed"
        in subprocess.run(command, input=log, capture_output=True, check=True).stdout.decode()
    )
