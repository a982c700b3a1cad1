"""Sums up a search for the best settings: its best run so far, and what may be left to gain."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from solvers.answers.design import SETTINGS
from solvers.fields import optional
from solvers.fit.desirability import merit_of_several
from solvers.fit.scales import full_scale, nears_full_scale
from solvers.fit.surrogate import Surrogate
from solvers.numerics.arrays import Floats
from solvers.requests.analysis_spec import AnalysisSpec
from solvers.requests.regions import read_region
from solvers.seek.acquisition import ExpectedImprovement
from solvers.seek.search_space import RunsSoFar, SearchSpace
from solvers.studies.records import RunRecord, Study
from solvers.tables.dataset import Level

_SLACK = 0.005  # of a region's limit, by which a run may have missed it
_PRIOR_TRIALS = 10
_NOTICEABLE_LUCK = 0.02  # of the range of the results
_NEGLIGIBLE = 1e-4  # of the results' range


class BestRun(BaseModel):
    """The run whose results meet the goals best. Where results are noisy, that is partly luck."""

    run: int
    round: int
    arm: str | None = optional("With candidates or vectors: its name.")
    settings: dict[str, Level] | None = optional(SETTINGS)
    results: dict[str, float]


class RoundBest(BaseModel):
    """The best run of a search up to the end of one round."""

    round: int
    run: int
    results: dict[str, float]


class RemainingGain(BaseModel):
    """An estimate of how much the best possible settings would improve on the best run's true mean.

    It is in the response's own units, or for several responses in desirability, from 0 to 1.
    """

    likely: float = Field(
        description="The median estimate: the gain is as likely to be more as less."
    )
    upper: float = Field(
        description="An upper bound. If the fit is right, the chance of a greater gain is `delta`."
    )


class SearchSummary(BaseModel):
    """The progress of a search for the best settings: its best run, and what is left to gain."""

    summary: str
    best_run: BestRun
    by_round: list[RoundBest]
    gain: RemainingGain | None = Field(
        description="How much better other settings may be; null until every response can be "
        "fitted."
    )


@np.errstate(all="ignore")
def summarise_search(
    study: Study, spec: AnalysisSpec, history: RunsSoFar, surrogates: Sequence[Surrogate]
) -> SearchSummary | None:
    """Sum up a search: its best run, the best by round, and how much may be left to gain.

    Return None until some run has a result for every response. Runs outside the allowed region are
    left out, unless there are no others.
    """
    runs = [run for run in study.runs if None not in map(run.results.get, study.responses)]
    if not runs:
        return None
    if (region := read_region(spec)) is not None:
        is_inside = region.allows(history.points, _SLACK)
        runs = [run for run in runs if is_inside[run.run - 1]] or runs
    columns = list(_results_by_response(runs, spec))
    merits = merit_of_several(list(map(spec.goal_of, study.responses)), columns)(columns)
    rounds = np.array([run.round for run in runs])
    leaders = {
        number: runs[int(np.where(rounds <= number, merits, -np.inf).argmax())]
        for number in np.unique(rounds).tolist()
    }
    best = leaders[max(leaders)]
    is_fitted = len(surrogates) == len(study.responses)
    gain = _gain(history, best, surrogates) if is_fitted else None
    return SearchSummary(
        summary=" ".join(
            [
                _best_words(best, spec),
                *(_luck_words(history, best, surrogates[0], columns) if is_fitted else []),
                *_gain_words(spec, gain, columns),
                *_surprise_warnings(study, spec),
            ]
        ),
        best_run=BestRun(**best.model_dump(exclude={"results"}), results=_results(best)),
        by_round=[
            RoundBest(round=number, run=run.run, results=_results(run))
            for number, run in leaders.items()
        ],
        gain=gain,
    )


def _results_by_response(runs: Sequence[RunRecord], spec: AnalysisSpec) -> Floats:
    """Return the runs' results as a matrix, with a row for each response.

    Counts out of `trials` become rates. These are shrunk towards the overall rate, so that a run
    with few trials does not win by luck.
    """
    results = np.array([[run.results[name] for run in runs] for name in spec.responses], float)
    if spec.trials is None:
        return results
    trials = np.array([run.results.get(spec.trials) or 1 for run in runs])
    typical = results.sum(axis=1, keepdims=True) / trials.sum()
    return np.asarray((results + _PRIOR_TRIALS * typical) / (trials + _PRIOR_TRIALS))


def _results(run: RunRecord) -> dict[str, float]:
    return {name: value for name, value in run.results.items() if value is not None}


def _gain(
    history: RunsSoFar, best: RunRecord, surrogates: Sequence[Surrogate]
) -> RemainingGain | None:
    first, random = surrogates[0], np.random.default_rng(0)
    space = SearchSpace(first.pool, first.results.region, random)
    gains = ExpectedImprovement(surrogates, random).gains_over(
        history.points[best.run - 1], space, history
    )
    if not np.isfinite(gains).all():
        return None
    return RemainingGain(likely=np.median(gains), upper=np.quantile(gains, 1 - first.spec.delta))


def _best_words(best: RunRecord, spec: AnalysisSpec) -> str:
    trials = best.results.get(spec.trials or "")
    suffix = f" of {trials:g}" if trials else ""
    results = " and ".join(f"{name} {best.results[name]:.6g}{suffix}" for name in spec.responses)
    return f"Run {best.run} is the best so far, with {results}."


def _luck_words(
    history: RunsSoFar, best: RunRecord, surrogate: Surrogate, columns: Sequence[Floats]
) -> list[str]:
    """Say what the best run's settings would average, if noise has put its one result far from it.

    The gain is measured from that average, so a reader must not add it to the result.
    """
    if len(columns) > 1 or surrogate.spec.trials is not None:
        return []
    mean, result = surrogate.means(history.points[[best.run - 1]]).item(), _results(best)
    if abs(mean - result[surrogate.name]) <= _NOTICEABLE_LUCK * np.ptp(columns[0]):
        return []
    return [f"That is partly noise: its settings probably average about {mean:.4g}."]


def _gain_words(
    spec: AnalysisSpec, gain: RemainingGain | None, columns: Sequence[Floats]
) -> list[str]:
    """Return sentences that say how much better than the best run other settings might be.

    `columns` has the runs' results for each response.
    """
    if gain is None:
        return []
    results, is_alone = columns[0], len(columns) == 1
    least = _NEGLIGIBLE * (float(np.ptp(results)) if is_alone else 1)
    if gain.upper <= least:
        return ["Other settings are unlikely to be any better."]
    unit = "" if is_alone else " in desirability, which goes from 0 to 1"
    likely = f"may be about {_rough(gain.likely)}" if gain.likely > least else "are probably no"
    words = [
        f"Other settings {likely} better{unit}, and are unlikely to be more than "
        f"{_rough(gain.upper)} better."
    ]
    whole, highest = full_scale(results), float(results.max())
    is_rising = is_alone and spec.goal_of(spec.responses[0]) == "max" and spec.family == "gaussian"
    if is_rising and nears_full_scale(results) and highest + gain.upper > whole * 1.001:
        words.append(f"If results cannot pass {whole:g}, only {_rough(whole - highest)} is left.")
    return words


def _surprise_warnings(study: Study, spec: AnalysisSpec) -> list[str]:
    """Return warnings about the last two results that were far from their predictions.

    Far is over 2.5 times the width of the prediction interval, and over 5% of the prediction.
    """
    found = []
    for run in study.runs if spec.family == "gaussian" else ():
        for name, expected in (run.expected or {}).items():
            if (result := run.results.get(name)) is not None:
                width = expected.upper - expected.lower
                noticeable = 0.05 * abs(expected.mean)
                if abs(result - expected.mean) > max(2.5 * width, noticeable):
                    found.append(
                        f"Run {run.run} gave {name} {result:.6g}, where about {expected.mean:.3g} "
                        "was expected; check that it is no slip."
                    )
    return found[-2:]


def _rough(figure: float) -> str:
    return f"{float(f'{figure:.2g}'):g}"
