"""What the dashboard's forms are built from."""

from typing import get_args

import pytest

from bandit.policies.registry import POLICIES
from bandit.rewards.spec import RewardSpec
from solvers.criteria.registry import CRITERIA
from solvers.space.nonlinear import Family


@pytest.mark.slow
def test_the_choices_are_all_that_requests_take(client):
    choices = client.get("/v1/choices").json()
    assert (list(choices["policies"]), list(choices["criteria"])) == ([*POLICIES], [*CRITERIA])
    assert tuple(choices["rewards"]) == get_args(RewardSpec.model_fields["type"].annotation)
    assert tuple(choices["families"]) == get_args(Family)
    needing = [name for name, policy in choices["policies"].items() if policy["needs_vectors"]]
    assert needing == ["elimination", "rage"]


@pytest.mark.parametrize("top", ["", "My bakes\n\n"])
@pytest.mark.parametrize(
    "table", ["flour,height\nblé,9.5\nrye,NA\nrye,8", "flour;height\nblé;9,5\nrye;\nrye;8"]
)
def test_a_tables_columns_are_listed(client, top, table):
    flour, height = client.post("/v1/columns", files={"table": top + table}).json()["columns"]
    assert flour == {"heading": "flour", "is_numeric": False, "values": ["blé", "rye"]}
    assert (height["heading"], height["is_numeric"]) == ("height", True)


@pytest.mark.parametrize(
    "content", [b"", b"\n\n", b"a,b\n", b"\xff\xfe\0", b"PK\3\4", b"\x93NUMPY"]
)
def test_what_is_no_table_is_refused(client, content):
    assert client.post("/v1/columns", files={"table": content}).status_code == 422


def test_a_profile_keeps_to_the_mixture_and_to_the_limits(client):
    blends = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.5, 0.5, 0), (0.5, 0, 0.5), (0, 0.5, 0.5)] * 2
    rows = [
        f"{a},{b},{c},{a + 2 * b + 4 * c + n // 6 / 50 - 0.01}"
        for n, (a, b, c) in enumerate(blends)
    ]
    request = {
        "run_sheet": "\n".join(["a,b,c,reward", *rows]),
        "mixture": {"components": ["a", "b", "c"]},
        "region": [{"coefficients": {"c": 1}, "max": 0.6}],
        "model": "linear",
        "profiles": True,
    }
    profiles = client.post("/v1/estimates", json=request).json()["profiles"]
    assert max(point["level"] for point in profiles["c"]) == pytest.approx(0.6, abs=1e-4)
    for point in profiles["a"]:  # b and c share the rest as 2 to 3
        assert point["mean"] == pytest.approx(point["level"] + 3.2 * (1 - point["level"]), abs=1e-3)
        assert point["lower"] < point["mean"] < point["upper"]


def test_the_example_unit_is_inside_the_ramp(client):
    client.put("/v1/sessions/narrow", json={"arms": ["a", "b"], "traffic": 0.01})
    unit = client.get("/v1/example-unit?session=narrow&traffic=0.01").json()["unit"]
    assert client.post("/v1/sessions/narrow/next", json={"unit": unit}).json()["decision"]
    assert client.get("/v1/example-unit?session=narrow&traffic=0").json() == {"unit": None}
