"""Advice waits for a week of traffic, through a real server whose clock the test sets."""

from datetime import datetime

import numpy as np
import pytest

from bandit.fields import DAY, WEEK
from tests.app.sessions.driver import SessionDriver
from tests.server import ClockedServer

START = 1_790_000_000
RATES = {
    "steady": lambda day: {"a": 0.1, "b": 0.5},
    "novelty": lambda day: {"a": 0.2, "b": 0.9 if day < 2 else 0.15},
}


@pytest.mark.slow
def test_a_steady_lead_is_advised_after_a_week_and_a_novelty_is_not(database_url, tmp_path):
    rng = np.random.default_rng(0)

    def play(days):
        for day in np.arange(*days, 0.5).tolist():
            server.set_clock(START + day * DAY)
            for session in sessions:
                rates = RATES[session.name](day)
                session.answer(session.batch(200), lambda arm, p=rates: int(rng.random() < p[arm]))
        return [session.report() for session in sessions]

    server = ClockedServer(tmp_path, START, database_url=database_url)
    with server, server.client() as http:
        body = {"arms": ["a", "b"], "seed": 1}
        sessions = [SessionDriver(http, name).create(**body) for name in RATES]
        for report in (early := play((0, 2))):
            advice = report["advice"]
            assert (report["winner"], advice["stop"], advice["reason"]) == ("b", False, "too_short")
            earliest = datetime.fromisoformat(advice["earliest"]).timestamp()
            assert (report["duration"], earliest) == (WEEK, pytest.approx(START + WEEK))
        server.kill()
        server.start()
        assert [session.report() for session in sessions] == early

        steady, novelty = play((2, 8))
        assert steady["advice"] == {"stop": True, "arm": "b", "reason": "winner", "risk": 0}
        assert steady["verdict"].startswith("Ship 'b'.")
        assert (novelty["winner"], novelty["advice"]["reason"]) == ("b", "unsteady")
        assert novelty["verdict"].startswith("Keep the test running.")

        assert sessions[0].patch(duration=2 * WEEK)["advice"]["reason"] == "too_short"
        assert sessions[0].patch(duration=None)["advice"]["stop"]
        assert sessions[1].patch(duration=0)["advice"]["stop"]
        assert "duration" in sessions[1].refusal("", {"duration": -1}, "PATCH")
