"""`nextarm design`, `estimate` and `evaluate`, as real processes."""

import json
import os
import pty
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
import typer
from pydantic import Field
from scipy import stats
from typer.testing import CliRunner

from app.cli.options import with_options
from bandit.compare.spec import ComparisonSpec
from solvers.requests.analysis_spec import EstimateSpec
from solvers.requests.design_spec import DesignSpec
from tests.app.designs.support import BREAD, QUADRATIC, fill_in, loaf, npy

FACTORS = ["--factor", "temp=150:200:3", "--factor", "flour=rye,wheat", "--model", "quadratic"]


@pytest.fixture
def nextarm(tmp_path):
    def run(*args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [sys.executable, "-m", "app", *args]
        return subprocess.run(command, cwd=tmp_path, timeout=120, **options)

    return run


def printed(result):
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def test_a_csv_pool_gives_a_readable_table(nextarm, tmp_path):
    (tmp_path / "pool.csv").write_text(
        "dose;a;b;c\n[red];1;-1;1\nmid;1;0;0\nx;1;0,5;0,25\nhigh;1;1;1\n"
    )
    lines = printed(
        nextarm("design", "pool.csv", "--criterion", "A", "--budget", "100")
    ).splitlines()
    assert "optimal, value 8" in lines[0]
    assert [line.split() for line in lines[-4:]] == [
        ["arm", "weight", "pulls"],
        ["[red]", "0.25", "25"],
        ["mid", "0.5", "50"],
        ["high", "0.25", "25"],
    ]


def test_a_pool_may_come_down_a_pipe_with_options_in_files(nextarm, tmp_path):
    (tmp_path / "targets.json").write_text("[[1, 2, 4]]")
    args = ["design", "-", "--criterion", "c", "--targets", "targets.json", "--format", "json"]
    assert json.loads(printed(nextarm(*args, input=npy(QUADRATIC))))["value"] == pytest.approx(49)


@pytest.mark.slow
def test_plan_run_and_analyse(nextarm, tmp_path):
    sheet = tmp_path / "runs.csv"
    exact = ["--budget", "12", "--rounding", "exact", "--exclude", "temp=200,flour=rye"]
    printed(nextarm("design", *FACTORS, *exact, "-o", "runs.csv"))
    assert "200,rye" not in sheet.read_text()
    sheet.write_text(fill_in(sheet.read_text(), loaf))
    (tmp_path / "plan.json").write_text(json.dumps(BREAD | {"budget": 12, "model": "linear"}))
    args = ["runs.csv", "--pool", "plan.json", "--model", "quadratic"]
    lines = [line.split() for line in printed(nextarm("estimate", *args)).splitlines()]
    assert ["temp^2", "-3"] in [line[:2] for line in lines]
    assert lines[-6][:3] == ["175", "rye", "10.5"]
    assert printed(nextarm("evaluate", *args)).startswith("12 runs, rank 5 of 5")


@pytest.mark.parametrize(
    ("args", "line"),
    [
        (["pool.csv"], "row 2, column 2: 'x' is not a number"),
        (["pool.csv", "--budget", "many"], "'--budget'"),
        (["absent.csv"], "absent.csv: No such file"),
    ],
)
def test_bad_input_exits_with_one_line(nextarm, tmp_path, args, line):
    (tmp_path / "pool.csv").write_text("1,2\n3,x\n")
    result = nextarm("design", *args)
    assert result.returncode != 0 and not result.stdout
    (message,) = result.stderr.decode().splitlines()
    assert line in message


@pytest.mark.slow
def test_a_terminal_sees_progress_and_the_time_limit_holds(nextarm, tmp_path):
    np.save(tmp_path / "pool.npy", np.random.default_rng(0).normal(size=(4000, 60)))
    screen, terminal = pty.openpty()
    args = ["design", "pool.npy", "--solver", "cvxpy", "--time-limit", "1", "--format", "json"]
    result = nextarm(*args, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    assert json.loads(printed(result))["status"] == "time_limit"
    assert b"efficiency at least" in os.read(screen, 2**16).partition(b"time_limit")[0]
    os.close(screen)
    os.close(terminal)


@pytest.mark.slow
def test_a_filled_in_sheet_is_replaced_only_by_force(nextarm, tmp_path):
    sheet = tmp_path / "runs.csv"
    sheet.write_text("run,temp,flour,reward\n1,150,rye,7.5\n")
    plan = ["design", *FACTORS, "--budget", "12", "-o", "runs.csv"]
    for command in (plan, ["estimate", "runs.csv", *FACTORS, "-o", "runs.csv"]):
        refused = nextarm(*command)
        assert (refused.returncode, b"--force" in refused.stderr) == (1, True)
        assert "7.5" in sheet.read_text()
    forced = nextarm(*plan, "--force")
    summary = forced.stderr.decode().splitlines()[-1]  # a first run also says that it compiles
    assert summary.startswith(f"{len(sheet.read_text().splitlines()) - 1} runs")


@pytest.mark.slow
def test_what_was_asked_for_is_printed(nextarm, tmp_path):
    switches = ["--factor", "a=-1,1", "--factor", "b=-1,1"]
    saved = nextarm("design", *switches, "--budget", "8", "--effect", "2", "-o", "runs.csv")
    # Each estimate is 1 with variance 1/8, and the noise has 5 degrees of freedom.
    power = stats.ncf.sf(stats.f.isf(0.05, 1, 5), 1, 5, 8)
    assert f"The least power is {power:.2f}" in saved.stderr.decode()
    (tmp_path / "line.json").write_text('{"arms": [[1, -1], [1, 0], [1, 1]]}')
    line = printed(nextarm("design", "line.json", "--sensitivity"))
    assert line.partition("is above 2:")[2].split()[-6:] == ["0", "2", "1", "1", "2", "2"]


@pytest.mark.slow
def test_a_workbook_needs_nothing_retyped(nextarm, tmp_path):
    people = ["--factor", "operator=1,2,3", "--categories", "operator", "--factor", "oven='1','2'"]
    printed(nextarm("design", *people, "--budget", "12", "-o", "runs.xlsx"))
    workbook = openpyxl.load_workbook(tmp_path / "runs.xlsx")
    for run, operator, _, reward in workbook["runs"].iter_rows(min_row=2):
        reward.value = 5 * (operator.value == 2) + run.value / 100
    workbook.save(tmp_path / "runs.xlsx")
    assert {"operator[3]", "oven[2]"} <= set(printed(nextarm("estimate", "runs.xlsx")).split())
    printed(nextarm("estimate", "runs.xlsx", "--top", "1", "-o", "best.xlsx"))
    best = list(openpyxl.load_workbook(tmp_path / "best.xlsx").active.values)
    assert (best[0][0], best[1][0]) == ("operator", 2)
    more = nextarm(
        "design", "runs.xlsx", "--existing", "runs.xlsx", "--budget", "3", "--format", "csv"
    )
    assert len(printed(more).splitlines()) == 4


@pytest.mark.slow
def test_a_split_plot_a_mixture_and_a_curve(nextarm):
    plot = [
        "--factor",
        "temp=150:200",
        "--factor",
        "t=1,2",
        "--blocks",
        "2,2,2",
        "--hard-to-change",
        "temp",
    ]
    assert printed(nextarm("design", *plot, "--format", "csv")).startswith("run,block,temp,t,")
    blend = ["--mixture", "oil,wax", "--region", '[{"coefficients": {"oil": 1}, "max": 0.8}]']
    assert printed(nextarm("design", *blend)).split()[-3:] == ["0.8", "0.2", "0.5"]
    curve = ["--mean", "exp(a + b*x)", "--parameters", "a=0,b=-1", "--family", "poisson"]
    assert "value -2," in printed(nextarm("design", "--factor", "x=0:10", *curve))


@pytest.mark.slow
def test_a_scorecard_takes_every_response_and_a_question_names_its_options(nextarm, tmp_path):
    rows = "".join(f"{day},a,900{day},45{day},90\n{day},b,1000,10{day},99\n" for day in range(3))
    (tmp_path / "test.csv").write_text("day,arm,recipients,clicks,left\n" + rows)
    args = ["compare", "test.csv", "--response", "clicks", "--response", "left"]
    assert b"'recipients' could say how many" in nextarm(*args).stderr
    args += ["--count", "recipients", "--goal", "left=min", "--tolerance", "left=0.1"]
    lines = printed(nextarm(*args)).splitlines()
    assert lines[0].startswith("Do not ship 'b'. 'b' is the winner on 'clicks'")
    assert "left, where lower is better:" in lines and lines[-1].endswith("breached")


class LaterSpec(DesignSpec):
    double_check: bool = Field(False, description="Solve it `twice`.")
    restarts: int | None = None
    held_fixed: list[str] | None = None
    costs: dict[str, float] | None = None


def given_fields(request, *args):
    """Return the fields that a command is given for these options, and what it printed."""
    given, cli = {}, typer.Typer(add_completion=False, rich_markup_mode=None)
    cli.command("try")(with_options(lambda fields: given.update(fields), request))
    result = CliRunner().invoke(cli, args, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return given, result.output


@pytest.mark.parametrize(
    ("request_", "line", "fields"),
    [
        (DesignSpec, "", {}),
        (
            LaterSpec,
            '--double-check --restarts 0 --held-fixed a,b --held-fixed c --costs {"a":2}',
            {"double_check": True, "restarts": 0, "held_fixed": list("abc"), "costs": {"a": 2}},
        ),
        (
            DesignSpec,
            "--tolerance 1e-3 --no-header --worksheet 24 --blocks 4,5 --exclude a=1 --exclude b=x",
            {
                "tolerance": 0.001,
                "header": False,
                "worksheet": "24",
                "blocks": {"sizes": [4, 5]},
                "exclude": [{"a": 1}, {"b": "x"}],
            },
        ),
        (EstimateSpec, "--response a,b --goal 7.5", {"response": "a,b", "goal": 7.5}),
        (
            ComparisonSpec,
            "--split a=9,b=1 --count false --per y=n --tolerance .1 --variance y=v --control 1",
            {
                "split": {"a": 9, "b": 1},
                "count": False,
                "per": {"y": "n"},
                "tolerance": 0.1,
                "variance": {"y": "v"},
                "control": "1",
            },
        ),
    ],
)
def test_a_requests_fields_are_options(request_, line, fields):
    assert given_fields(request_, *line.split())[0] == fields


def test_the_help_has_a_fields_description_choices_and_default():
    shown = " ".join(given_fields(LaterSpec, "--help")[1].split())
    assert "Solve it twice." in shown and "'cvxpy'" in shown and "Default: auto." in shown


def test_the_list_of_commands_loads_no_numerical_library(nextarm):
    result = nextarm("--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert "Find an optimal design" in printed(result)
    assert b"typer" in result.stderr and b"numpy" not in result.stderr
