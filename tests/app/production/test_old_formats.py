"""What a released version stored opens whole, and carries on."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from bandit.fields import DAY, WEEK
from bandit.records import STATE_FORMAT
from tests.app.sessions.driver import SessionDriver
from tests.app.sessions.every_policy import BODIES, rewarder
from tests.postgres import copy_into
from tests.server import ClockedServer, Server
from tests.traffic import pair_means

FIXTURES = Path(__file__).parents[2] / "fixtures"


def put_in_place(fixture, database_url, folder):
    copy = shutil.copy(FIXTURES / fixture, folder / "nextarm.db")
    if not database_url.startswith("sqlite"):
        copy_into(database_url, copy)


@pytest.mark.parametrize("stored_format", range(1, STATE_FORMAT + 1))
def test_every_session_opens_and_continues(stored_format, database_url, tmp_path):
    put_in_place(f"format-{stored_format}.db", database_url, tmp_path)
    held = json.loads((FIXTURES / f"format-{stored_format}.json").read_text())
    with Server(tmp_path, database_url=database_url) as server, server.client() as http:
        for name, then in held.items():
            session, ask = SessionDriver(http, name), then["ask"]
            session.call("PUT", "", then["body"], 200)
            if then["body"].get("sticky", True):
                assert session.next(unit="visitor", **ask) == then["standing"]
            assert session.statuses(*then["resend"]) == ["duplicate"] * 2
            session.end_windows()
            assert session.statuses({"unit": "visitor", "cancel": True}) == ["late"]
            log = [[row["decision"], row["arm"], row["reward"]] for row in session.log()]
            assert log[:-1] == then["log"]
            report = session.report()
            for arm, stored in zip(report["arms"], then["arms"], strict=True):
                if stored_format == 1 and arm["observed"]:  # whose means were raw
                    arm["mean"] = arm["sum"] / arm["observed"]
                assert {part: arm[part] for part in stored} == pytest.approx(stored)
            assert report["theta"] == pytest.approx(then["theta"])
            if "candidates" not in ask:  # of which no history is kept
                assert len(session.call("GET", "/history")["snapshots"]) > 1

            if name in BODIES:
                reward_of = rewarder(name, np.random.default_rng(0))
                for _ in range(10):
                    session.answer(session.batch(50), reward_of)
                report = session.report()
                assert (report["leader"], report["decisions"]) == ("best", len(log) + 500), name
            else:
                assert session.next(**ask)["decision"].startswith(f"{len(log) + 1}-")
        assert_studies_continue(http, stored_format)


def assert_studies_continue(http, stored_format):
    """Check that a format's stored studies open and take another round. Format 1 had none."""
    file = FIXTURES / f"format-{stored_format}-studies.json"
    for name, then in json.loads(file.read_text()).items() if stored_format > 1 else ():
        again = http.put(f"/v1/studies/{name}", json=then["body"])
        study = again.json()
        assert again.status_code == 200
        assert {part: study[part] for part in then["study"]} == then["study"]
        fit = study["analysis"].get("responses", {}).get("gain", study["analysis"])
        assert fit["theta"] == pytest.approx(then["theta"], rel=1e-5)
        more = http.post(f"/v1/studies/{name}/runs", json={"budget": 2}).json()
        assert [run["round"] for run in more["runs"][len(study["runs"]) :]] == [3, 3]
    assert http.put("/v1/studies/new", json={"arms": [[1]], "budget": 2}).status_code == 201


def test_a_study_with_a_share_above_one_still_takes_rounds(tmp_path):
    put_in_place("format-2.db", "sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "nextarm.db")) as database, database:
        studies = {n: json.loads(p) for n, p in database.execute("SELECT name, plan FROM studies")}
        name, plan = next((n, p) for n, p in studies.items() if "factors" in p["fields"])
        plan["fields"]["constraints"] = [{"where": {"oven": 180}, "max": 2.0}]
        database.execute("UPDATE studies SET plan = ? WHERE name = ?", (json.dumps(plan), name))
    with Server(tmp_path) as server, server.client() as http:
        more = http.post(f"/v1/studies/{name}/runs", json={"budget": 2})
        assert more.is_success, more.text
        assert more.json()["plan"]["constraints"] == [{"where": {"oven": 180}, "max": 1.0}]


@pytest.fixture
def after_traffic(database_url, tmp_path):
    """Sessions in which 0.1.0 had seen some traffic, and its last report on each."""
    put_in_place("format-1-traffic.db", database_url, tmp_path)
    held = json.loads((FIXTURES / "format-1-traffic.json").read_text())
    with Server(tmp_path, database_url=database_url) as server, server.client() as http:
        yield {name: (SessionDriver(http, name), then) for name, then in held.items()}


def test_sums_are_rebuilt_from_the_log(after_traffic):
    for name, (session, then) in after_traffic.items():
        report = session.call("PUT", "", then["body"], 200)
        assert (report["policy"], report["serve"]) == (then["policy"], then["serve"]), name
        for arm, stored in zip(report["arms"], then["arms"], strict=True):
            assert (arm["observed"], arm["sum"]) == pytest.approx(stored), name

    session, then = after_traffic["won"]
    report = session.report()
    assert (then["winner"], report["winner"], report["policy"]["type"]) == ("b", "b", "thompson")
    old, new = pair_means(session.log(), "a", "b")
    assert report["arms"][1]["lift"]["estimate"] == pytest.approx(new / old - 1)
    session.refusal("", {**then["body"], "policy": {"type": "top_two"}}, "PUT", 409)
    session.answer(session.batch(50), lambda arm: int(arm == "b"))
    assert session.report()["winner"] == "b"

    # The bets named it sooner than the pair sums would.
    session, then = after_traffic["just won"]
    report = session.report()
    assert (then["winner"], report["winner"]) == ("b", "b")
    assert report["arms"][1]["difference"]["lower"] is None or "reaches 0" in report["verdict"]

    session, then = after_traffic["with totals"]
    means = pair_means(session.log(), "a", "b")
    assert session.per_arm("mean")["a"] == pytest.approx(means[0])
    assert session.per_arm("mean")["b"] == pytest.approx(0.9, abs=0.01)

    session, then = after_traffic["concluded"]
    assert list(session.per_arm("mean").values()) == pytest.approx(
        pair_means(session.log(), "a", "b")
    )

    session, then = after_traffic["moved"]
    assert session.statuses({"unit": "u", "reward": 1}) == ["late"]
    assert session.per_arm("sum") == {"a": 1, "b": 1, "c": 1}

    # Half of b's rewards had come late. With nearly all the rest, a's lead is no longer proven.
    session, then = after_traffic["slow"]
    sums = session.per_arm("sum")
    missing = [row for row in session.log() if (row["arm"], row["status"]) == ("b", "defaulted")]
    session.answer(missing[: int(sums["a"] - sums["b"]) - 20], lambda arm: 1)
    assert (session.report()["leader"], session.report()["winner"]) == ("a", None)

    session, then = after_traffic["crowded"]
    session.answer(session.batch(600), lambda arm: int(arm == "b"))
    assert (then["winner"], session.report()["winner"]) == (None, "b")

    session, then = after_traffic["outlier"]
    for context in np.random.default_rng(0).normal(size=100).tolist():
        session.answer(
            [session.next(context=[context])], lambda arm, x=context: x if arm == "a" else -x
        )
    slopes = [theta[1] for theta in session.per_arm("theta").values()]
    assert slopes == pytest.approx([1, -1], abs=0.1)


def test_linear_sessions_of_format_2_keep_their_policy_and_what_they_learnt(tmp_path):
    put_in_place("format-2-linear.db", "sqlite", tmp_path)
    held = json.loads((FIXTURES / "format-2-linear.json").read_text())
    with Server(tmp_path) as server, server.client() as http:
        for name, then in held.items():
            session = SessionDriver(http, name)
            report = session.call("PUT", "", then["body"], 200)
            assert report["policy"] == then["policy"]
            for arm, stored in zip(report["arms"], then["arms"], strict=True):
                assert arm["predicted"] == pytest.approx(stored["predicted"], abs=0.1), name
                if stored["theta"]:  # the slopes are ±1, and the priors have changed
                    assert arm["theta"][1:] == pytest.approx(stored["theta"][1:], abs=0.1), name
            for ask, best in then["best"]:
                assert sum(made["arm"] == best for made in session.batch(50, **ask)) > 40, name


def figures(arms):
    return [
        pytest.approx([a["observed"], a["sum"], a["mean"], a["lift"] and a["lift"]["estimate"]])
        for a in arms
    ]


def test_days_of_traffic_in_format_2_keep_their_figures_and_their_time(database_url, tmp_path):
    put_in_place("format-2-traffic.db", database_url, tmp_path)
    held = json.loads((FIXTURES / "format-2-traffic.json").read_text())
    server = ClockedServer(tmp_path, held["ten days"]["now"], database_url=database_url)
    with server, server.client() as http:
        sessions = {name: SessionDriver(http, name) for name in held}
        reports = {name: sessions[name].call("PUT", "", held[name]["body"], 200) for name in held}
        held["drift"]["arms"][1][-1] = None  # b has no lift: it was pulled before the rates rose
        for name, then in held.items():
            report = reports[name]
            assert figures(report["arms"]) == then["arms"], name
            assert all(report[part] == then[part] for part in ("policy", "pending", "late")), name
            for metric, stored in then["metrics"].items():
                now = report["metrics"][metric]
                assert (figures(now["arms"]), now["pending"]) == (stored["arms"], stored["pending"])
        guarded = sessions["guarded"]
        segments = guarded.call("GET", "/segments")["segments"]["country"]
        assert {name: figures(each["arms"]) for name, each in segments.items()} == (
            held["guarded"]["segments"]
        )
        metrics = reports["guarded"]["metrics"]
        assert (metrics["load_time"]["goal"], metrics["crash"]["goal"]) == ("max", "min")
        assert sum(arm["received"] for arm in metrics["crash"]["arms"]) == 13 + 16 + 1

        # The days come from the log. The winner of `klucb` came from rates that rose.
        assert [reports[name]["duration"] for name in ("ten days", "drift")] == [WEEK, 0]
        assert reports["ten days"]["advice"]["reason"] == "unsteady"  # a lead of 0.60, then 0.45
        assert reports["two days"]["advice"]["reason"] == "too_short"
        assert (held["drift"]["winner"], reports["drift"]["winner"]) == ("a", None)
        assert [arm["received"] for arm in reports["concluded"]["arms"]] == [6, 43 + 7]
        outside = {each["arm"] for each in sessions["ramp"].batch(40) if not each["decision"]}
        assert outside == {reports["ramp"]["fallback"]} == {"b"}

        # The reader moved by `eligible`. The orphan's first arm has been retired.
        feed = sessions["feed"]
        feed.answer(
            [{"decision": each, "arm": "b"} for each in held["feed"]["latest"].values()], bool
        )
        assert feed.per_arm("received") == {"a": 0, "b": 2, "c": 1}

        rng, young = np.random.default_rng(0), sessions["two days"]
        for _ in range(6):
            server.set_clock(server.now + DAY)
            young.answer(young.batch(100), lambda arm: rng.random() < {"a": 0.1, "b": 0.6}[arm])
        assert young.report()["advice"]["reason"] in ("winner", "unsteady")
        for name in ("guarded", "revenue", "factors", "slow"):
            session, before = sessions[name], reports[name]
            session.observe(
                [
                    {"decision": d["decision"], "reward": 1, "id": d["decision"]}
                    for d in session.batch(9)
                ]
            )
            server.set_clock(server.now + DAY)
            counted = sum(arm["observed"] for arm in before["arms"]) + before["pending"] + 9
            assert sum(session.per_arm("observed").values()) == counted, name
        continued = [session.report() for session in sessions.values()]
        server.kill()
        server.start()
        assert [session.report() for session in sessions.values()] == continued
