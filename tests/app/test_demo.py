import os
import signal
import subprocess

import pytest

from tests.server import Server, wait_for


def demo_in(folder, **settings):
    """A demo that keeps its temporary files in `folder`."""
    demo = Server(folder, command=("-m", "app", "demo"), **settings)
    demo.environment["TMPDIR"] = str(folder)
    return demo


def has_results(client):
    sessions = client.get("/v1/sessions").json()["sessions"]
    reports = [client.get(f"/v1/sessions/{session['name']}").json() for session in sessions]
    return len(reports) == 3 and all(arm["mean"] for report in reports for arm in report["arms"])


def assert_traffic_follows_changes(client):
    client.delete("/v1/sessions/simulated-headline").raise_for_status()
    path = "/v1/sessions/simulated-checkout"
    client.put(f"{path}/arms/mine").raise_for_status()
    wait_for(lambda: client.get(path).json()["arms"][-1]["observed"] > 100)


@pytest.mark.parametrize(
    "sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda sent: sent.name
)
def test_the_demo_shows_results_and_leaves_nothing_behind(tmp_path, sent):
    demo = demo_in(tmp_path, admin_key="the-key-of-the-real-server")
    try:
        demo.start(start_new_session=True)
        with demo.client() as client:
            wait_for(lambda: has_results(client))
            assert "simulated" in client.get("/").text
            assert_traffic_follows_changes(client)
        assert list(tmp_path.glob("nextarm-demo-*/demo.db"))
        # A terminal signals the whole group.
        os.killpg(demo.process.pid, sent)
        assert demo.process.wait(60) == 0
    finally:
        demo.process.kill()
    output = demo.log.read_text()
    assert f"Open {demo.url}/" in output and "simulated" in output
    assert "Traceback" not in output
    # Nor was the database in NEXTARM_DATABASE_URL ever opened.
    assert not list(tmp_path.glob("nextarm*"))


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
