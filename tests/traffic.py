"""Backends that keep calling while servers die, and an audit of what they were promised."""

import itertools
import random
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from tests.app.sessions.driver import SessionDriver

NAME = "audited"
_WINDOW = 0.5  # seconds
SPEC = {
    "arms": ["a", "b", "c"],
    "reward": {"window": _WINDOW},
    "metrics": {"refund": {"window": _WINDOW}},
    "duration": 0,
}


class Traffic:
    """Each request goes to any of `urls`, and is repeated until it is acknowledged.

    Some rewards come after their window, and one backend keeps adding and retiring arms.
    """

    def __init__(self, urls, backends=8):
        self.urls, self.backends = urls, backends
        self.acknowledged = {}
        self.outside = []
        self.retries = self.late = 0
        self._stopping = threading.Event()

    def __enter__(self):
        httpx.put(f"{self.urls[0]}/v1/sessions/{NAME}", json=SPEC).raise_for_status()
        self._threads = ThreadPoolExecutor(self.backends)
        self._running = [self._threads.submit(self._run, seed) for seed in range(self.backends)]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for backend in self._running:
            backend.result()
        self._threads.shutdown()

    def wait_for_progress(self, visits=40):
        target, deadline = len(self.acknowledged) + visits, time.monotonic() + 60
        while len(self.acknowledged) < target:
            assert time.monotonic() < deadline, "the traffic has stopped"
            time.sleep(0.01)

    def _run(self, seed):
        rng, slow = random.Random(seed), deque()
        with httpx.Client(timeout=30, verify=False) as http:
            for visit in itertools.takewhile(
                lambda _: not self._stopping.is_set(), itertools.count()
            ):
                unit = f"{seed}-{visit}"
                decision = self.send(http, rng, f"sessions/{NAME}/next", {"unit": unit})
                if visit % 7 == 3:
                    slow.append((time.monotonic() + 2 * _WINDOW, unit, decision))
                else:
                    self._reward(http, rng, unit, decision)
                while slow and slow[0][0] < time.monotonic():
                    self._reward(http, rng, *slow.popleft()[1:])
                if seed == 0 and visit % 4 == 0:
                    method = rng.choice(["PUT", "DELETE"]) if visit else "PUT"
                    self.send(
                        http,
                        rng,
                        f"sessions/{NAME}/arms/{rng.choice('cd') if visit else 'd'}",
                        None,
                        method,
                    )
            for _, unit, decision in slow:
                self._reward(http, rng, unit, decision)

    def _reward(self, http, rng, unit, decision):
        reward = int(rng.random() < 0.3)
        items = [
            {"decision": decision["decision"], "reward": reward},
            {"unit": unit, "metric": "refund", "reward": 1 - reward},
        ]
        if rng.random() < 0.2:
            items.append({"arm": "a", "count": 2, "sum": 1, "outside": True, "id": unit})
            self.outside.append(unit)
        self.send(http, rng, f"sessions/{NAME}/observations", items)
        self.acknowledged[unit] = (decision["decision"], decision["arm"], reward)

    def send(self, http, rng, route, body, method="POST", patience=60):
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            try:
                answer = http.request(method, f"{rng.choice(self.urls)}/v1/{route}", json=body)
                if answer.status_code not in (502, 503):  # the first is a proxy's
                    return answer.raise_for_status().json()
            except httpx.TransportError:
                pass
            self.retries += 1
            time.sleep(0.05)
        raise TimeoutError("no server came back")

    def audit(self, http):
        """How many acknowledged things are (lost, doubled), in the log and in the report."""
        session = SessionDriver(http, NAME)
        session.end_windows()
        session.end_windows("refund")
        log, report = session.log(), session.report()
        logged = Counter(
            (row["unit"], (row["decision"], row["arm"], float(row["reward"])))
            for row in _without_replaced(log)
        )
        promised = Counter(self.acknowledged.items())
        sums = Counter({("a", "observed"): 2 * len(self.outside), ("a", "sum"): len(self.outside)})
        for row in log:
            arm, reward = row["arm"], float(row["reward"])
            assert float(row["metric_refund"]) == 1 - reward
            sums.update({(arm, "pulls"): 1, (arm, "observed"): 1, (arm, "sum"): reward})
            sums.update({(arm, "refunds"): 1 - reward, "late": row["status"] == "late"})
        reported = Counter(late=report["late"])
        for arm in report["metrics"]["refund"]["arms"]:
            reported[arm["arm"], "refunds"] = arm["sum"]
        for arm in report["arms"]:
            reported.update(
                {(arm["arm"], part): arm[part] for part in ("pulls", "observed", "sum")}
            )
        for arm in report["arms"][1:]:
            if arm["difference"]:
                control, own = pair_means(log, "a", arm["arm"])
                assert arm["difference"]["estimate"] == pytest.approx(own - control, abs=1e-9)
        self.late = report["late"]
        lost = (promised - logged).total() + (sums - reported).total()
        return lost, (logged - promised).total() + (reported - sums).total()


def _without_replaced(log):
    """A retry rightly gets a new decision if its first one's arm has been retired meanwhile."""
    latest = {row["unit"]: row for row in log}
    return [row for row in log if row is latest[row["unit"]] or row["arm"] not in ("c", "d")]


def pair_means(log, arm, rival):
    """Each one's mean on the traffic that either could have got, from the exported log."""
    rows = [row for row in log if row["p_a"] and row["reward"]]
    shares = {one: np.array([float(row[f"p_{one}"]) for row in rows]) for one in (arm, rival)}
    rewards = np.array([float(row["reward"]) for row in rows])
    overlap = np.minimum(*shares.values())
    return [
        np.average(
            rewards,
            weights=overlap / np.maximum(share, 1e-300) * [row["arm"] == one for row in rows],
        )
        for one, share in shares.items()
    ]
