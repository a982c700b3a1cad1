"""Check over HTTP that designs reach their known optimal values, and that real pools are solved.

    python -m benchmarks.known_designs FOLDER

FOLDER holds known_designs.jsonl (a name, a request and its optimal value on each line),
pool_wine.csv, pool_breast_cancer.csv and pool_digits.csv.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import httpx

from tests.server import Server

POOLS = {"wine": "DGAE", "breast_cancer": "DGAE", "digits": "DA"}


def report(name: str, response: httpx.Response, known: float | None = None) -> bool:
    if response.status_code != 200:
        print(f"{name:28} FAILED {response.text}")
        return False
    design = response.json()
    passed = design["status"] == "optimal" and design["efficiency"] >= 1 - 1e-6
    line = (
        f"{name:28} {design['value']:14.8g}  rank {design['rank']:2}  "
        f"gap {1 - design['efficiency']:7.1e}  {response.elapsed.total_seconds():6.3f} s"
    )
    if known is not None:
        passed &= math.isclose(design["value"], known, rel_tol=1e-5)
        line += f"  off by {abs(design['value'] / known - 1):7.1e}"
    print(line if passed else f"{line}  FAILED")
    return passed


def main(folder: Path) -> bool:
    passed = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(scratch) as server,
        server.client() as http,
    ):
        for line in (folder / "known_designs.jsonl").read_text().splitlines():
            case = json.loads(line)
            response = http.post("/v1/designs", json=case["request"])
            passed.append(report(case["name"], response, case["value"]))
        for name, criteria in POOLS.items():
            for criterion in criteria:
                response = http.post(
                    f"/v1/designs?criterion={criterion}",
                    content=(folder / f"pool_{name}.csv").read_bytes(),
                    headers={"content-type": "text/csv"},
                )
                passed.append(report(f"{name} {criterion}", response))
    print(f"{sum(passed)} of {len(passed)} passed")
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
