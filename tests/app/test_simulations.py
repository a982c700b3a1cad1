"""Simulations, over HTTP and on the command line."""

import json
import subprocess
import sys

import pytest

from app.simulations.service import run_in_time
from bandit.errors import InvalidInput
from bandit.simulation.spec import SimulationSpec

BODY = {
    "arms": ["old", "new"],
    "policies": [{"type": "thompson"}, {"type": "etc"}],
    "means": [0.1, 0.5],
    "horizon": 1000,
    "runs": 2,
}


def simulate(*arguments):
    command = [sys.executable, "-m", "app", "simulate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_server_and_the_shell_agree(client, tmp_path):
    answer = client.post("/v1/simulations", json=BODY).json()
    assert [found["policy"]["type"] for found in answer["results"]] == ["thompson", "etc"]
    assert answer["results"][0]["shares"]["new"] > 0.9
    (tmp_path / "body.json").write_text(json.dumps(BODY))
    printed = simulate(tmp_path / "body.json", "--seed", answer["seed"], "--format", "json")
    assert json.loads(printed.stdout) == answer


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"horizon": 10**7, "runs": 3}, "60,000,000 decisions"),
        ({"means": [0.1, 5]}, "arm 'new'"),
        ({"horizon": "soon"}, "horizon"),
        ({"rounds": 5}, "rounds"),
    ],
)
def test_refusals(client, fields, cause):
    response = client.post("/v1/simulations", json=BODY | fields)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_the_time_limit_ends_the_runs():
    with pytest.raises(InvalidInput, match="time allowed"):
        run_in_time(SimulationSpec.model_validate(BODY), seconds=0)


def test_the_table_and_the_plot(tmp_path):
    plot = tmp_path / "regret.svg"
    done = simulate("--means", "old=10%, new=50%", "--horizon", 5000, "--runs", 2, "--plot", plot)
    default, uniform, _, note = done.stdout.splitlines()[-4:]
    assert "per_day" in note
    assert default.startswith("top_two") and "new (9" in default
    assert uniform.startswith("uniform")
    assert "uniform" in plot.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--means", "a=0.1,0.2"], "its own name"),
        (["--means", "0.1,0.2"], "horizon"),
        (["--means", "0.1,0.2", "--plot", "regret.doc"], "--plot"),
    ],
)
def test_bad_options_get_one_line(arguments, cause):
    done = simulate(*arguments)
    assert done.returncode == 1
    assert cause in done.stderr and done.stderr.count("\n") == 1
