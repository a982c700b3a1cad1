"""Where a search stands: its best run so far, and how much more there may be to gain."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from solvers.answers.design import SETTINGS
from solvers.fields import optional
from solvers.fit.goals import merit_of_several
from solvers.fit.scales import nears_the_whole, whole_of
from solvers.fit.surrogate import Surrogate
from solvers.numerics.arrays import Floats
from solvers.requests.spec import AnalysisSpec
from solvers.seek.offer import Offer
from solvers.seek.prospects import Improvement
from solvers.studies.records import RunRecord, Study
from solvers.tables.dataset import Level


class BestRun(BaseModel):
    """The run whose results meet the goals best. Where results are noisy, that is partly luck."""

    run: int
    round: int
    arm: str | None = optional("With candidates or vectors: its name.")
    settings: dict[str, Level] | None = optional(SETTINGS)
    results: dict[str, float]


class RoundBest(BaseModel):
    """The best run up to the end of a round."""

    round: int
    run: int
    results: dict[str, float]


class Gain(BaseModel):
    """How much better the best settings of all are than the best run's, by their true means.

    It is in the response's own units, or for several responses in desirability, from 0 to 1.
    """

    likely: float = Field(description="It is as likely to be more as less.")
    upper: float = Field(description="The chance that it is more is `delta`, if the fit is right.")


class Search(BaseModel):
    summary: str
    best_run: BestRun
    by_round: list[RoundBest]
    gain: Gain | None = Field(description="null until every response can be fitted.")


@np.errstate(all="ignore")
def standing(study: Study, spec: AnalysisSpec, surrogates: Sequence[Surrogate]) -> Search | None:
    """Return None until some run has every response."""
    runs = [run for run in study.runs if None not in map(run.results.get, study.responses)]
    if not runs:
        return None
    columns = np.array([_shares(run, spec) for run in runs]).T
    merits = merit_of_several(list(map(spec.goal_of, study.responses)), list(columns))(
        list(columns)
    )
    rounds = np.array([run.round for run in runs])
    leaders = {
        number: runs[int(np.where(rounds <= number, merits, -np.inf).argmax())]
        for number in np.unique(rounds).tolist()
    }
    best = leaders[max(leaders)]
    gain = _gain(study, best, surrogates) if len(surrogates) == len(study.responses) else None
    return Search(
        summary=_summary(best, spec, gain, columns),
        best_run=BestRun(**best.model_dump(exclude={"results"}), results=_results(best)),
        by_round=[
            RoundBest(round=number, run=run.run, results=_results(run))
            for number, run in leaders.items()
        ],
        gain=gain,
    )


def _shares(run: RunRecord, spec: AnalysisSpec) -> Floats:
    """Return its responses, each over its trials if it has any."""
    trials = run.results.get(spec.trials or "") or 1
    return np.asarray(np.array(list(map(run.results.get, spec.responses)), dtype=float) / trials)


def _results(run: RunRecord) -> dict[str, float]:
    return {name: value for name, value in run.results.items() if value is not None}


def _gain(study: Study, best: RunRecord, surrogates: Sequence[Surrogate]) -> Gain | None:
    first, random = surrogates[0], np.random.default_rng(0)
    numbers = [run.run for run in study.runs if run.results.get(first.name) is not None]
    offer = Offer(first.pool, first.results.region, random)
    gains = Improvement(surrogates, random).gains_over(first.points[numbers.index(best.run)], offer)
    if not np.isfinite(gains).all():
        return None
    return Gain(likely=np.median(gains), upper=np.quantile(gains, 1 - first.spec.delta))


def _summary(best: RunRecord, spec: AnalysisSpec, gain: Gain | None, columns: Floats) -> str:
    """`columns` has a row of the runs' results for each response."""
    pairs = zip(spec.responses, _shares(best, spec), strict=True)
    results = " and ".join(f"{name} {value:.6g}" for name, value in pairs)
    summary = f"Run {best.run} is the best so far, with {results}."
    if gain is None:
        return summary
    unit = " in desirability, which goes from 0 to 1" if len(spec.responses) > 1 else ""
    summary += (
        f" Other settings may be about {_rough(gain.likely)} better{unit}, and are unlikely to be "
        f"more than {_rough(gain.upper)} better."
    )
    whole, highest = whole_of(columns[0]), float(columns[0].max())
    is_rising = len(columns) == 1 and spec.goal_of(spec.responses[0]) == "max"
    if is_rising and nears_the_whole(columns[0]) and highest + gain.upper > whole * 1.001:
        summary += f" If results cannot pass {whole:g}, only {_rough(whole - highest)} is left."
    return summary


def _rough(figure: float) -> str:
    return f"{float(f'{figure:.2g}'):g}"
