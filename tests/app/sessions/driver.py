"""One session's routes as methods, which fail unless the answer has the expected status."""

import csv
import io


class SessionDriver:
    def __init__(self, http, name):
        self.http, self.name, self.path = http, name, f"/v1/sessions/{name}"

    def call(self, method, route="", body=None, status=200):
        answer = self.http.request(method, self.path + route, json=body)
        assert answer.status_code == status, answer.text
        return answer.json() if answer.content else None

    def create(self, **body):
        self.call("PUT", "", body, 201)
        return self

    def next(self, **body):
        return self.call("POST", "/next", body)

    def batch(self, count, **body):
        return self.call("POST", "/batch", {"count": count, **body})["decisions"]

    def observe(self, items):
        return self.call("POST", "/observations", items)

    def statuses(self, *items):
        return [result["status"] for result in self.observe(list(items))["results"]]

    def answer(self, decisions, reward_of):
        return self.observe(
            [{"decision": made["decision"], "reward": reward_of(made["arm"])} for made in decisions]
        )

    def refusal(self, route, body, method="POST", status=422):
        return self.call(method, route, body, status)["detail"]

    def patch(self, **body):
        return self.call("PATCH", "", body)

    def end_windows(self, metric=None):
        """Count every pending decision, as if its reward window had passed."""

        def set_window(window):
            change = {"window": window}
            self.patch(**{"metrics": {metric: change}} if metric else {"reward": change})

        def outcome():
            report = self.report()
            return report["metrics"][metric] if metric else report | report["reward"]

        window = outcome()["window"]
        set_window(1e-3)
        while outcome()["pending"]:
            pass
        set_window(window)

    def report(self):
        return self.call("GET")

    def per_arm(self, field):
        return {arm["arm"]: arm[field] for arm in self.report()["arms"]}

    def log(self):
        answer = self.http.get(f"{self.path}/decisions")
        assert answer.status_code == 200, answer.text
        return list(csv.DictReader(io.StringIO(answer.text, newline="")))
