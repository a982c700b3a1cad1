import os
import re
import signal
import subprocess
import time
from datetime import datetime

import pytest

from tests.server import Server, wait_for


def demo_in(folder, **settings):
    """A demo that keeps its temporary files in `folder`."""
    demo = Server(folder, command=("-m", "app", "demo"), **settings)
    demo.environment["TMPDIR"] = str(folder)
    return demo


def assert_shows_each_kind_of_answer(client):
    names = ("headline", "basket", "button", "checkout", "load-time", "banner")
    reports = [client.get(f"/v1/sessions/simulated-{name}").json() for name in names]
    reasons = [report["advice"]["reason"] for report in reports]
    assert reasons == ["winner", "winner", "within_margin", "guardrail", "too_short", "too_early"]
    snapshots = client.get("/v1/sessions/simulated-basket/history").json()["snapshots"]
    first, last = (datetime.fromisoformat(snapshots[at]["time"]) for at in (0, -1))
    assert (last - first).days >= 15 and abs(time.time() - last.timestamp()) < 600
    search = client.get("/v1/studies/simulated-coffee").json()["search"]
    assert len(search["by_round"]) == 4 and search["best_run"]["results"]["taste"] > 8
    best = client.get("/v1/studies/simulated-bread").json()["analysis"]["best"]
    assert list(best["settings"].values()) == [215, 2.25, "wheat"]


def assert_traffic_follows_changes(client):
    client.delete("/v1/sessions/simulated-headline").raise_for_status()
    path = "/v1/sessions/simulated-checkout"
    client.put(f"{path}/arms/mine").raise_for_status()
    wait_for(lambda: client.get(path).json()["arms"][-1]["observed"] > 10)


@pytest.mark.parametrize(
    "sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda sent: sent.name
)
@pytest.mark.slow
def test_the_demo_shows_results_and_leaves_nothing_behind(tmp_path, sent):
    demo = demo_in(tmp_path, admin_key="the-key-of-the-real-server")
    try:
        demo.start(start_new_session=True)
        with demo.client() as client:
            assert "simulated" in client.get("/").text
            if sent == signal.SIGINT:  # the others come while it is still setting up
                wait_for(lambda: f"Open {demo.url}/" in demo.log.read_text())
                assert_shows_each_kind_of_answer(client)
                assert_traffic_follows_changes(client)
        assert list(tmp_path.glob("nextarm-demo-*/demo.db"))
        # A terminal signals the whole group.
        os.killpg(demo.process.pid, sent)
        assert demo.process.wait(60) == 0
    finally:
        demo.process.kill()
    assert not re.search("Traceback|Warning", demo.log.read_text())
    # Nor was the database in NEXTARM_DATABASE_URL ever opened.
    assert not list(tmp_path.glob("nextarm*"))


@pytest.mark.slow
def test_a_server_that_has_the_port_gets_no_simulated_traffic(tmp_path, server, client):
    demo = demo_in(tmp_path)
    command = [*demo.command[:-1], str(server.port)]
    ended = subprocess.run(
        command, env=demo.environment, capture_output=True, text=True, timeout=120
    )
    assert ended.returncode != 0 and "in use" in ended.stderr
    assert client.get("/v1/sessions/simulated-headline").status_code == 404
    assert "simulated" not in client.get("/").text
    assert not list(tmp_path.glob("nextarm*"))
