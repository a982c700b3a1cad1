"""Candidates, slots, history and replays through a real server."""

import json

import numpy as np
import pytest

import nextarm
from tests.app.sessions.driver import SessionDriver
from tests.manual import ROOT, run_page
from tests.server import Server

CSV = {"content-type": "text/csv"}


@pytest.mark.slow
def test_the_manuals_feed_starts_from_history_survives_a_kill_and_is_replayed(tmp_path):
    with Server(tmp_path) as server:
        *_, printed = run_page(ROOT / "docs" / "start" / "feed.md", server, tmp_path)
        with server.client() as http:
            feed = SessionDriver(http, "feed")
            report, (*served, last) = feed.report(), feed.log()
            log = (tmp_path / "feed.csv").read_bytes()
            answer = http.post("/v1/replays?policies=uniform,lints", content=log, headers=CSV)
    assert server.log.read_text().count("Application startup complete") == 2
    assert sum(arm["observed"] for arm in report["arms"]) == 2700 + 900
    # The sports story gets all the traffic but the floor, which the three candidates share.
    chance = 0.9 * (last["arm"] == "cup-final") + 0.1 / 3
    assert float(last["probability"]) == pytest.approx(chance, abs=0.005)
    slates = [served[at : at + 3] for at in range(0, 900, 3)]
    assert all(len({row["arm"] for row in slate}) == 3 for slate in slates)
    assert all([row["slot"] for row in slate] == ["1", "2", "3"] for slate in slates)
    liked = {"phone": "vector_0", "desktop": "vector_1"}
    # Every story is new since the history, and the first views are already right.
    assert np.mean([float(row[liked[row["attribute_device"]]]) for row in served[:90]]) > 0.8
    uniform, lints = answer.json()["results"]
    assert uniform["upper"] < answer.json()["logged"]
    for rival in (uniform, lints):
        assert rival["estimators"]["ips"] > 0 and rival["policy"]["type"] in printed
        assert f"{int(rival['effective_size']):,}" in printed


def test_python_and_http_give_the_same_answers(new_session):
    body = {"vector_size": 2, "context_size": 1, "sticky": False, "seed": 3}
    remote, local = new_session(None, **body), nextarm.Session(**body)
    local._session.rng = np.random.default_rng(body["seed"])  # the server's draws
    rng, table = np.random.default_rng(0), "arm,reward,vector_0,vector_1,context_0\n0,1,1,0,2\n"
    found = remote.http.post(f"{remote.path}/observations", content=table, headers=CSV)
    assert found.json() == local.observe(table).model_dump(mode="json")
    for view in range(15):
        offered = {str(name): [name % 2, name / 9] for name in range(view, view + 4)}
        ask = {"slots": 2, "candidates": offered, "context": [rng.normal()], "unit": "u"}
        there = remote.call("POST", "/batch", ask)["decisions"]
        here = local.batch(**ask).model_dump()["decisions"]
        for one, other in zip(there, here, strict=True):
            assert one | {"decision": None} == pytest.approx(other | {"decision": None})
        rewards = [{"unit": "u", "arm": d["arm"], "reward": int(d["arm"]) % 2} for d in there]
        assert remote.observe(rewards) == local.observe(rewards).model_dump(mode="json")
    assert remote.per_arm("predicted") == pytest.approx(
        {arm.arm: arm.predicted for arm in local.report().arms}
    )
    for said in ({"reward": 1}, {"cancel": True}):
        assert "say which arm" in remote.refusal("/observations", {"unit": "u", **said})
    assert "no arms of its own" in remote.refusal("/arms/x", None, "PUT")


def test_a_table_of_history_counts_once(new_session):
    session = new_session()

    def send(query, table="Variant;Views;Clicks\na;900;30\nb;800;50\n"):
        query = f"?arm=Variant&count=Views&response=Clicks{query}"
        return session.http.post(f"{session.path}/observations{query}", content=table, headers=CSV)

    statuses = [send("&id=may").json()["results"][0]["status"] for _ in range(2)]
    assert statuses == ["accepted", "duplicate"]
    session.next()
    assert "outside" in send("").json()["detail"]
    assert send("&outside=true", "Variant,Views,Clicks\na,9,1\nc,9,1\n").status_code == 422
    assert session.per_arm("sum") == {"a": 30, "b": 50}


def test_a_log_of_eighty_arms_is_compared_and_replayed(new_session):
    names = [f"item {number}" for number in range(80)]
    session = new_session(names, policy={"type": "uniform"})
    session.answer(session.batch(300, eligible=names[20:]), lambda arm: int(arm < "item 5"))
    session.call("DELETE", "/arms/item 0")
    session.answer(session.batch(300), lambda arm: int(arm < "item 5"))
    session.call("PUT", "/arms/late", status=201)
    session.answer(session.batch(100), lambda arm: 0)
    rows, log = session.log(), session.http.get(f"{session.path}/decisions").content
    assert [len(json.loads(rows[at]["eligible"])) for at in (0, 299, 300, 600)] == [60, 60, 79, 80]

    compared = session.http.post("/v1/comparisons", content=log, headers=CSV).json()
    sums = {arm["arm"]: arm["sum"] for arm in compared["arms"]}
    assert sums == {arm: own for arm, own in session.per_arm("sum").items() if arm in sums}
    assert len(sums) >= 79
    replayed = session.http.post("/v1/replays", content=log, headers=CSV).json()
    (itself,) = replayed["results"]
    assert itself["estimators"]["ips"] == pytest.approx(replayed["logged"])
    assert itself["effective_size"] == pytest.approx(700)
