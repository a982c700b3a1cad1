"""Backends that keep calling while servers die, and an audit of what they were promised."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.app.sessions.driver import SessionDriver

NAME = "audited"
SPEC = {"arms": ["a", "b", "c"], "metrics": {"refund": {}}}


class Traffic:
    """Each request goes to any of `urls`, and is repeated until it is acknowledged."""

    def __init__(self, urls, backends=8):
        self.urls, self.backends = urls, backends
        self.acknowledged = {}
        self.outside = []
        self.retries = 0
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
        rng = random.Random(seed)
        with httpx.Client(timeout=30, verify=False) as http:
            for visit in itertools.takewhile(
                lambda _: not self._stopping.is_set(), itertools.count()
            ):
                unit, reward = f"{seed}-{visit}", int(rng.random() < 0.3)
                decision = self.send(http, rng, f"sessions/{NAME}/next", {"unit": unit})
                items = [
                    {"decision": decision["decision"], "reward": reward},
                    {"unit": unit, "metric": "refund", "reward": 1 - reward},
                ]
                if visit % 5 == 0:
                    items.append({"arm": "a", "count": 2, "sum": 1, "outside": True, "id": unit})
                    self.outside.append(unit)
                self.send(http, rng, f"sessions/{NAME}/observations", items)
                self.acknowledged[unit] = (decision["decision"], decision["arm"], reward)

    def send(self, http, rng, route, body, method="POST"):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            try:
                answer = http.request(method, f"{rng.choice(self.urls)}/v1/{route}", json=body)
                if answer.status_code != 503:
                    return answer.raise_for_status().json()
            except httpx.TransportError:
                pass
            self.retries += 1
            time.sleep(0.05)
        raise TimeoutError("no server came back")

    def audit(self, http):
        """How many acknowledged things are (lost, doubled), in the log and in the sums."""
        session = SessionDriver(http, NAME)
        logged = Counter(
            (row["unit"], (row["decision"], row["arm"], float(row["reward"] or "nan")))
            for row in session.log()
        )
        promised = Counter(self.acknowledged.items())
        sums = Counter({("a", "observed"): 2 * len(self.outside), ("a", "sum"): len(self.outside)})
        for _, arm, reward in self.acknowledged.values():
            sums.update({(arm, "pulls"): 1, (arm, "observed"): 1, (arm, "sum"): reward})
            sums[arm, "refunds"] += 1 - reward
        reported, report = Counter(), session.report()
        for arm in report["metrics"]["refund"]["arms"]:
            reported[arm["arm"], "refunds"] = arm["sum"]
        for arm in report["arms"]:
            reported.update(
                {(arm["arm"], part): arm[part] for part in ("pulls", "observed", "sum")}
            )
        lost = (promised - logged).total() + (sums - reported).total()
        return lost, (logged - promised).total() + (reported - sums).total()
