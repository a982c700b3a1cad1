"""Made-up processes with known peaks, and a study that seeks them. The benchmarks use these too."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.requests.analysis_spec import StudySpec
from solvers.studies import rounds, seeking
from solvers.studies.requests import RoundSpec


@dataclass(frozen=True)
class Process:
    fields: dict  # of a study
    mean: Callable  # of a run's settings; the higher the better
    peak: float
    sigma: float = 0.0


def ranges(count, low=0, high=1):
    return {f"x{at}": {"low": low, "high": high} for at in range(count)}


def branin(x0, x1):
    valley = x1 - 5.1 / (4 * np.pi**2) * x0**2 + 5 / np.pi * x0 - 6
    return -(valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x0) + 10)


def bumps(heights, widths, places):
    def mean(**settings):
        gaps = np.array(list(settings.values())) - places
        return float(np.exp(-np.sum(widths * gaps**2, axis=1)) @ heights)

    return mean


_HEIGHTS = [1, 1.2, 3, 3.2]
hartmann_3 = bumps(
    _HEIGHTS,
    np.array([[3, 10, 30], [0.1, 10, 35]] * 2),
    np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]) / 1e4,
)
hartmann_6 = bumps(
    _HEIGHTS,
    np.array(
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ]
    ),
    np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )
    / 1e4,
)


def blend(x0, x1, x2, x3):
    """Two pairs that help each other, and a narrow sweet spot."""
    gaps = np.array([x0, x1, x2, x3]) - [0.15, 0.5, 0.3, 0.05]
    return 50 + 10 * x0 + 30 * x0 * x3 + 20 * x1 * x2 + 20 * float(np.exp(-12 * gaps @ gaps))


PROCESSES = {
    "Branin": Process(
        {"factors": {"x0": {"low": -5, "high": 10}, "x1": {"low": 0, "high": 15}}},
        branin,
        -0.397887,
    ),
    "Hartmann 3": Process({"factors": ranges(3)}, hartmann_3, 3.86278),
    "Hartmann 6": Process({"factors": ranges(6)}, hartmann_6, 3.32237),
    "noisy mixture": Process(
        {"mixture": {"components": list(ranges(4))}}, blend, 74.757, sigma=1.5
    ),
}


def never():
    return False


def started(**fields):
    return seeking.first_round(StudySpec(aim="best", **fields), never)


def extended(study, **fields):
    request = RoundSpec(**fields)
    return seeking.with_round(study, rounds.further_request(study, request), request, never)


def measured(study, results_of):
    """Return the study with simulated results for each run that has none."""
    runs = [
        run if run.results else run.model_copy(update={"results": results_of(run.settings)})
        for run in study.runs
    ]
    return replace(study, runs=runs)


def searched(process, seed, runs=50, first=10, batch=5):
    random = np.random.default_rng(seed)

    def results_of(settings):
        return {"reward": process.mean(**settings) + process.sigma * random.normal()}

    study = measured(started(**process.fields, budget=first, seed=seed), results_of)
    while len(study.runs) < runs:
        study = measured(extended(study, budget=batch), results_of)
    return study
