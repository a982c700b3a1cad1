import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hatchling.builders.wheel import WheelBuilder

import nextarm
from tests.app.designs.support import BREAD, QUADRATIC, loaf
from tests.server import Server

LOTS = {
    "lot": list("ABCDE"),
    "temp": [150, 150, 175, 200, 200],
    "flour": ["rye", "wheat", "rye", "rye", "wheat"],
}


@pytest.mark.slow
def test_the_answers_are_those_of_http(tmp_path):
    design = nextarm.design(**BREAD, budget=12, run_sheet=True)
    sheet = design.run_sheet.replace(",\n", ",1\n").replace(",1\n", ",2\n", 3)
    with Server(tmp_path) as server, server.client() as http:
        for route, fields in (
            ("designs", {"budget": 12, "run_sheet": True}),
            ("estimates", {"run_sheet": sheet}),
            ("evaluations", {"run_sheet": sheet}),
        ):
            call = {"designs": nextarm.design, "estimates": nextarm.estimate}.get(
                route, nextarm.evaluate
            )
            over_http = http.post(f"/v1/{route}", json=BREAD | fields).json()
            assert json.loads(call(**BREAD, **fields).model_dump_json()) == over_http


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_runs_go_out_and_come_back_as_a_frame(library):
    design = nextarm.design(**BREAD, budget=12)
    frame = getattr(design, f"to_{library}")()
    assert list(frame.columns) == ["run", "temp", "flour", "reward"]
    rewards = [None, *(loaf(run.settings) for run in design.runs[1:])]
    frame = (
        frame.assign(reward=rewards)
        if library == "pandas"
        else frame.with_columns(reward=pl.Series(rewards))
    )
    found = nextarm.estimate(frame, **BREAD)
    assert found.theta == pytest.approx([10, 2, 0.5, 0, -3], abs=1e-9)
    assert (found.best.settings, found.left_out) == (
        {"temp": 175, "flour": "rye"},
        ["run_sheet[0]"],
    )
    assert getattr(found.predictions, f"to_{library}")().shape == (6, 6)
    assert nextarm.evaluate(frame, **BREAD).total == 11
    planned = nextarm.evaluate(getattr(design, f"to_{library}")(), **BREAD)
    assert planned.criteria["D"] == pytest.approx(design.allocation.value)


def test_runs_take_their_rewards():
    runs = nextarm.design(**BREAD, budget=6).runs
    for run in runs:
        run.reward = np.float32(loaf(run.settings))
    assert nextarm.estimate(runs, **BREAD).best.mean == pytest.approx(10.5)
    assert len(nextarm.design(**BREAD, existing=runs, budget=2).runs) == 2


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame(LOTS),
        pl.DataFrame(LOTS).cast({"flour": pl.Categorical, "temp": pl.Int16}),
        pd.DataFrame(LOTS),
        pd.DataFrame(LOTS).set_index("lot"),
        pd.DataFrame(LOTS).convert_dtypes().astype({"flour": "category"}),
        pd.DataFrame(LOTS).astype(object),
    ],
    ids=range(6),
)
def test_any_frame_is_a_table_of_candidates(table):
    expected = nextarm.design(candidates=pd.DataFrame(LOTS).to_dict("records"), budget=4)
    assert nextarm.design(table, model="linear", budget=4).runs == expected.runs
    assert nextarm.design(candidates=table, budget=4).runs == expected.runs


def test_a_frames_categories_stay_categories_and_its_gaps_are_named():
    frame = pd.DataFrame({"operator": pd.Categorical([1, 2, 3] * 2), "x": [1, 2, 3, 4, 5, 7.0]})
    assert nextarm.design(frame, model="linear").rank == 4
    frame.loc[4, "x"] = np.nan
    with pytest.raises(nextarm.InvalidProblem, match=r"^candidates\[4\]\.x: the cell is empty"):
        nextarm.design(frame, model="linear")


def test_arrays_frames_and_lists_are_the_same_vectors():
    array = np.array(QUADRATIC)
    expected = nextarm.design(
        QUADRATIC, criterion="c", targets=[[1, 2, 4]], variances=[1, 2, 1, 1, 1]
    )
    for pool in (array, array.astype(np.float32), pd.DataFrame(array), pl.DataFrame(array)):
        found = nextarm.design(
            pool, criterion="c", targets=np.array([[1, 2, 4]]), variances=np.array([1, 2, 1, 1, 1])
        )
        assert found.value == pytest.approx(expected.value)
    levels = {"a": range(3), "b": ("x", "y"), "c": np.linspace(0, 1, 2)}
    assert nextarm.design(factors=levels, budget=np.int64(6)).allocation.total == 6


def test_a_named_index_is_a_column_and_a_file_name_is_no_table():
    runs = pd.DataFrame({"temp": [1, 1, 2, 2], "hours": [1, 3, 1, 3], "y": [0, 2, 4, 6]})
    for table in (
        runs.set_index("temp"),
        runs.groupby(["temp", "hours"]).mean(),
        pl.LazyFrame(runs.to_dict("list")),
    ):
        assert nextarm.estimate(table, response="y").theta == pytest.approx([3, 2, 1])
    with pytest.raises(nextarm.InvalidProblem, match="give a table, not a file"):
        nextarm.estimate("results.csv")


def test_the_frame_of_a_design_on_vectors_is_its_run_sheet():
    design = nextarm.design(QUADRATIC, budget=9, run_sheet=True)
    frame = design.to_pandas()
    assert list(frame.arm) == [line.split(",")[1] for line in design.run_sheet.splitlines()[1:]]
    frame["reward"] = frame.arm.astype(int)
    assert nextarm.estimate(frame, arms=QUADRATIC).theta == pytest.approx([2, 2, 0], abs=1e-9)


def test_the_time_limit_holds_and_bad_fields_are_named():
    pool = np.random.default_rng(0).normal(size=(2000, 30))
    assert nextarm.design(pool, time_limit=1e-9).status == "time_limit"
    with pytest.raises(nextarm.InvalidProblem, match="budjet: unknown field"):
        nextarm.design(pool, budjet=5)
    with pytest.raises(nextarm.InvalidProblem, match="arms must be a list of vectors"):
        nextarm.design(pool[0])


def test_answers_print_as_tables_in_which_users_text_stays_text():
    design = nextarm.design(factors={"<b>": ["<script>", "\x1b[2J"]}, budget=4)
    for shown in (design, design.runs):
        assert "<table>" in shown._repr_html_() and "&lt;script&gt;" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_() and "\x1b" not in str(shown)
    assert str(design).splitlines()[-2].split() == ["<script>", "0.5", "2"]


def run_python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_it_needs_no_pandas_and_works_beside_a_package_called_app(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/__init__.py").write_text("OWNER = 'the user'")
    run_python(
        "import sys; sys.modules['pandas'] = None\n"
        "import app, nextarm, polars\n"
        "frame = polars.DataFrame({'x': [1, 2, 3]})\n"
        "assert nextarm.design(frame, model='linear', budget=2).to_polars().height == 2\n"
        "assert app.OWNER == 'the user' and 'fastapi' not in sys.modules",
        tmp_path,
    )
    command = [Path(sys.executable).with_name("nextarm"), "design", "--factor", "x=1,2"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_the_wheel_is_typed_and_hides_nobodys_app(tmp_path):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {"nextarm/py.typed", "solvers/py.typed", "app/main.py"} <= names
    assert "app/__init__.py" not in names
