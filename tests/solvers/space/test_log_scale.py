"""A factor on a log scale acts as its logarithm would, and is shown in its own units."""

import numpy as np
import pandas as pd
import pytest

import nextarm
from nextarm import InvalidProblem
from solvers.studies.analysis import analyse
from tests.solvers.seek.processes import extended, measured, started

DOSE = {"low": 0.1, "high": 1000, "scale": "log"}
EMAX = {"mean": "e0 + emax*dose/(ed50 + dose)", "parameters": {"e0": 0, "emax": 1, "ed50": 3}}


def doses(entries):
    return sorted(entry.settings["dose"] for entry in entries)


def digits(number):
    return len(f"{number:.15e}".partition("e")[0].replace(".", "").rstrip("0"))


def test_a_quadratic_is_run_at_the_ends_and_the_geometric_middle():
    design = nextarm.design(factors={"dose": DOSE}, model="quadratic", budget=6)
    assert doses(design.runs) == [0.1, 0.1, 10, 10, 1000, 1000]
    assert design.value == pytest.approx(np.log(4 / 27))


@pytest.mark.parametrize(
    ("spacing", "levels"),
    [
        ({"low": 1, "high": 100, "levels": 5}, [1, 3.16, 10, 31.6, 100]),
        ({"low": 256, "high": 4096, "levels": 5}, [256, 512, 1024, 2048, 4096]),
        ({"low": 1, "high": 5, "step": 1}, [1, 2, 3, 4, 5]),
    ],
)
def test_levels_are_in_equal_ratios_and_steps_in_its_own_units(spacing, levels):
    factors = {"dose": spacing | {"scale": "log"}}
    design = nextarm.design(factors=factors, budget=5, max_pulls=1)
    assert doses(design.runs) == levels
    assert design.allocation.value == pytest.approx(
        np.log(np.var(np.log(levels)) / (np.ptp(np.log(levels)) / 2) ** 2)
    )


def test_runs_are_settings_that_a_person_would_write():
    factors = {"dose": {"low": 0.003, "high": 70, "scale": "log"}, "time": {"low": 1, "high": 9}}
    model = "quadratic(dose, time) + I(dose^3)"
    design = nextarm.design(factors=factors, model=model, budget=10, center_points=1)
    assert max(map(digits, doses(design.runs))) <= 3
    assert {"dose": pytest.approx(0.458, rel=0.02), "time": 5} in [r.settings for r in design.runs]


def test_a_mean_and_its_design_do_not_depend_on_the_scale():
    design = nextarm.design(factors={"dose": DOSE}, **EMAX)
    # Dette, Kiss, Bevanda and Bretz's formula for the middle dose of the Emax model.
    middle = (1000 * (0.1 + 3) + 0.1 * (1000 + 3)) / (0.1 + 1000 + 2 * 3)
    heavy = [arm for arm in design.support if arm.weight > 0.01]
    assert doses(heavy) == pytest.approx([0.1, middle, 1000], rel=2e-3)


def test_existing_runs_targets_and_evaluations_are_in_its_own_units():
    def both(call, **fields):
        def logged(value):
            if isinstance(value, dict):
                return {k: np.log10(v) if k == "dose" else logged(v) for k, v in value.items()}
            return list(map(logged, value)) if isinstance(value, list) else value

        plain = {"dose": {"low": -1, "high": 3, "levels": 5}}
        return (
            call(factors={"dose": DOSE | {"levels": 5}}, model="quadratic", **fields),
            call(factors=plain, model="quadratic", **logged(fields)),
        )

    made = [{"settings": {"dose": dose}} for dose in (0.1, 7, 7, 500)]
    ours, theirs = both(
        nextarm.design, existing=made, targets=[{"dose": 0.5}], criterion="c", budget=3
    )
    assert np.log10(doses(ours.runs)) == pytest.approx(doses(theirs.runs))
    ours, theirs = both(nextarm.evaluate, pulls=made)
    assert ours.criteria == pytest.approx(theirs.criteria)


def test_a_limit_is_in_its_own_units():
    region = [{"coefficients": {"dose": -2}, "min": -100, "max": 0}]
    design = nextarm.design(factors={"dose": DOSE}, region=region, budget=2)
    assert doses(design.runs) == [0.1, 50]


@pytest.mark.parametrize(
    ("fields", "truth", "theta", "best"),
    [
        ({"model": "quadratic"}, lambda x: -(np.log10(x / 100) ** 2), [-1, 4, -4], 100),
        (
            {"model": "log(dose) + sqrt(dose)"},
            lambda x: 1 + 5 * np.log(x) - np.sqrt(x),
            [1, 5, -1],
            100,
        ),
        (EMAX, lambda x: 2 + 5 * x / (8 + x), [2, 5, 8], 1000),
    ],
)
def test_a_fit_codes_the_logarithm_and_functions_take_its_own_units(fields, truth, theta, best):
    settings = np.array([0.1, 0.5, 3, 20, 150, 1000])
    sheet = pd.DataFrame({"dose": settings, "reward": truth(settings)})
    found = nextarm.estimate(sheet, factors={"dose": DOSE}, profiles=True, **fields)
    assert found.theta == pytest.approx(theta, abs=1e-5)
    assert found.best.settings["dose"] == pytest.approx(best, rel=1e-4)
    assert found.factors["dose"].model_dump() == DOSE
    assert ("dose 0.1 to 1000 on a log scale" in str(found)) == ("model" in fields)
    for point in found.profiles["dose"]:
        assert point.mean == pytest.approx(truth(point.level), abs=1e-4)


def test_a_search_finds_a_peak_in_the_lowest_ten_thousandth_of_the_range():
    def peak(run):
        return {"reward": -(np.log10(run["dose"] / 3e-5) ** 2)}

    study = measured(started(factors={"dose": {"low": 1e-6, "high": 1, "scale": "log"}}), peak)
    study = measured(extended(study, budget=3), peak)
    assert analyse(study).analysis.best.settings["dose"] == pytest.approx(3e-5, rel=0.2)
    assert max(map(digits, doses(study.runs))) <= 6


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"factors": {"dose": DOSE | {"low": 0}}}, "factors.dose.low: on a log scale"),
        ({"factors": {"dose": DOSE | {"high": 0.01}}}, "high must be above low"),
        ({"mixture": {"components": ["dose", "b"], "total": 1000}}, "factors.dose.scale: a mix"),
        ({"categories": ["dose"]}, "categories: 'dose' is on a log scale"),
        ({"region": [{"coefficients": {"dose": 1, "b": 1}, "max": 5}]}, "limited only alone"),
        ({"region": [{"coefficients": {"dose": 1}, "max": -1}]}, "region: no settings"),
        ({"existing": [{"settings": {"dose": 0, "b": 1}}]}, r"existing\[0\].settings.dose: 0 is"),
        ({"existing": "dose,b\n1,1\n-2,1\n"}, "row 3.*on a log scale"),
    ],
)
def test_what_has_no_logarithm_is_refused(fields, message):
    with pytest.raises(InvalidProblem, match=message):
        nextarm.design(**{"factors": {"dose": DOSE, "b": [0, 1]}, "budget": 4} | fields)
