"""Every policy finds the best arm, on a server that is killed halfway."""

import numpy as np
import pytest

from tests.app.sessions.driver import SessionDriver
from tests.app.sessions.every_policy import BODIES, rewarder
from tests.server import Server


@pytest.mark.slow
def test_every_policy_finds_the_best_arm_through_a_kill(tmp_path):
    rng = np.random.default_rng(0)

    def play(session):
        for _ in range(40):
            session.answer(session.batch(50), rewarder(session.name, rng))

    with Server(tmp_path) as server, server.client() as http:
        sessions = [SessionDriver(http, name).create(**body) for name, body in BODIES.items()]
        for session in sessions:
            play(session)
        unanswered = [session.batch(5) for session in sessions]
        reports = [session.report() for session in sessions]
        server.kill()
        server.start()
        assert [session.report() for session in sessions] == reports
        for session, decisions in zip(sessions, unanswered, strict=True):
            session.answer(decisions, rewarder(session.name, rng))
            play(session)
            report = session.report()
            assert report["leader"] == "best", session.name
            # LinUCB rules an arm out through its model, and so never narrows that arm's interval.
            assert report["winner"] == (None if session.name == "linucb" else "best"), report
            assert sum(arm["observed"] for arm in report["arms"]) == report["decisions"] == 4005
            session.patch(duration=0)  # or the beaten arms would keep their challenge for a week
            assert session.name == "uniform" or session.per_arm("share")["best"] > 0.9
