"""From totals, a table or a log to a verdict."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bandit.arms.choice import Choice, Cohort, Propensities
from bandit.compare.reading import Sample, tables
from bandit.compare.replay import Replay, is_log
from bandit.compare.spec import ComparedArm, Comparison, ComparisonSpec, Pieces, SampleRatio
from bandit.compare.totals import count_column, sample_of_sums, sample_of_totals
from bandit.compare.units import sample_of_units
from bandit.errors import InvalidInput
from bandit.experiment import Experiment
from bandit.inference.one_look import OneLookJudge
from bandit.policies.uniform import fault_in_split
from bandit.report.phrases import percent
from bandit.rewards.spec import RewardSpec
from bandit.spec import SessionSpec
from solvers.answers.display import Rows
from solvers.errors import InvalidProblem
from solvers.inputs.python_values import plain
from solvers.quoting import listed, quoted
from solvers.tables.frames import frame_pieces, is_frame
from solvers.tables.header import loose
from solvers.validation import validated

_MISMATCH = 1e-3


def compare(results: object = None, /, **fields: Any) -> Comparison:
    """Judge a test that ran elsewhere. `results` is a frame with a row for each unit, or `totals`.

    >>> compare(frame, arm="variant", response="bought").verdict
    """
    given = {name: value if is_frame(value) else plain(value) for name, value in fields.items()}
    if results is not None:
        is_table = is_frame(results) or isinstance(results, str)
        given |= {"table": results} if is_table else {"totals": plain(results)}
    if is_frame(frame := given.get("table")):
        given["table"] = Pieces(lambda: frame_pieces(frame, "table"))
    try:
        return compare_arms(validated(ComparisonSpec.model_validate, given))
    except InvalidInput as error:
        raise InvalidProblem(str(error)) from None


def compare_arms(spec: ComparisonSpec) -> Comparison:
    if spec.table is None:
        return _of_sample(spec, sample_of_totals(spec, spec.totals or []))
    pieces = tables(spec)
    first = next(pieces)
    if not is_log(first):
        whole, counts = chain([first], pieces), count_column(first, spec)
        sample = (
            sample_of_units(spec, whole) if counts is None else sample_of_sums(spec, whole, counts)
        )
        return _of_sample(_with_named_split(spec, sample.names), sample)
    log = Replay(spec, first)
    if not (spec.peeked or log.has_one_split):
        raise InvalidInput(
            "peeked: this log's split changed, which the classical test does not allow."
        )
    experiment = _experiment(spec, log.names, log.reward, "uniform" if log.is_randomised else "ucb")
    experiment.has_context = log.has_context
    _count(
        experiment,
        log.cohorts(lambda serial: experiment.reward.next_cut(Choice(0, 1, serial=serial))[0]),
    )
    has_metrics = any(heading.startswith("metric_") for heading in first.headings)
    unjudged = ["The log's other metrics, and so its guardrails, are not judged."] * has_metrics
    if any(heading.startswith("attribute_") for heading in first.headings):
        unjudged.append(
            "The log's attributes are not used, so the session's own lifts are sharper."
        )
    return _judged(spec, experiment, first.notes + unjudged)


def _of_sample(spec: ComparisonSpec, sample: Sample) -> Comparison:
    """The split is taken to be the one that was observed."""
    experiment = _experiment(spec, sample.names, sample.reward, "uniform")
    split = Propensities.over(experiment.arms.live, np.array(sample.sizes, dtype=float))
    cohorts = [
        Cohort(Choice(arm, split.probabilities[arm], 0.0, split), size, rewards)
        for arm, (size, rewards) in enumerate(zip(sample.sizes, sample.rewards, strict=True))
    ]
    _count(experiment, [cohorts])
    return _judged(spec, experiment, sample.notes)


def _control(spec: ComparisonSpec, names: list[str]) -> str | None:
    wanted = spec.control or "control"
    alike = (name for name in names if loose(name) == loose(wanted))
    control = wanted if wanted in names else next(alike, None)
    if spec.control and control is None:
        raise InvalidInput(f"control: {quoted(wanted)} is not one of the arms ({listed(names)}).")
    return control


def _with_named_split(spec: ComparisonSpec, names: list[str]) -> ComparisonSpec:
    """A table's arms have no order, but for the control coming first."""
    split, control = spec.split, _control(spec, names)
    if isinstance(split, dict):
        known = {loose(name): name for name in names}
        named = {known.get(loose(name), name): share for name, share in split.items()}
        return spec.model_copy(update={"split": named})
    if split is None or len(split) != len(names) or len(set(split)) == 1:
        return spec
    if control is None or len(set(split[1:])) > 1:
        raise InvalidInput(f"split: say whose each share is, as in {names[0]}={split[0]:g},….")
    named = {name: split[name != control] for name in names}
    return spec.model_copy(update={"split": named})


def _experiment(
    spec: ComparisonSpec, names: list[str], reward: RewardSpec, policy: str
) -> Experiment:
    if len(names) < 2:
        raise InvalidInput(f"arm: there is only {quoted(names[0])}, and so nothing to compare.")
    body = {"arms": names, "policy": {"type": policy}, "reward": reward, "alpha": spec.alpha}
    body |= {"control": _control(spec, names) or names[0], "margin": spec.margin, "duration": 0}
    experiment = Experiment(validated(SessionSpec.model_validate, body))
    experiment.reward.configure(0.0, {"window": math.inf})
    return experiment


def _count(experiment: Experiment, batches: Iterable[Sequence[Cohort]]) -> None:
    for cohorts in batches:
        for choice, size, _ in cohorts:
            experiment.arms.pulls[choice.arm] += size
            experiment.arms.pending[choice.arm] += size
        experiment.count_cohorts(cohorts)


def _judged(spec: ComparisonSpec, experiment: Experiment, notes: list[str]) -> Comparison:
    arms, control, one_look = experiment.arms, experiment.settings.control, None
    if not spec.peeked:
        one_look = OneLookJudge(experiment.evidence)
    report = experiment.reporter(np.random.default_rng(0), one_look).report(0.0, 0.0)
    shares = (arms.pulls / max(arms.pulls.sum(), 1)).tolist()
    answer = Comparison(
        **{
            part: getattr(report, part)
            for part in ("verdict", "advice", "control", "leader", "winner")
        },
        arms=Rows(
            ComparedArm.model_validate(
                dict(row)
                | {"share": shares[arm]}
                | {
                    "p_value": one_look.p_value(arm, control)
                    if one_look and arm != control
                    else None
                }
            )
            for arm, row in enumerate(report.arms)
        ),
        reward_type=experiment.spec.reward.type,
        peeked=spec.peeked,
        sample_ratio=None,
        notes=notes,
    )
    return answer if spec.split is None else _with_sample_ratio(answer, spec)


def _with_sample_ratio(answer: Comparison, spec: ComparisonSpec) -> Comparison:
    names, split = [arm.arm for arm in answer.arms], spec.split or []
    if fault := fault_in_split(split, names, "arms"):
        raise InvalidInput(fault.removeprefix("policy."))
    intended = np.array([split[name] for name in names] if isinstance(split, dict) else split)
    intended, units = intended / intended.sum(), np.array([arm.pulls for arm in answer.arms])
    expected = intended * max(units.sum(), 1)
    surprises = (units - expected) ** 2 / expected
    p_value = float(chdtrc(len(names) - 1, surprises.sum()))
    answer.sample_ratio = SampleRatio(p_value=p_value, mismatch=p_value < _MISMATCH)
    if answer.sample_ratio.mismatch:
        arm = int(surprises.argmax())
        answer.winner = None
        answer.advice = answer.advice.model_copy(
            update={"stop": False, "reason": "doubt", "risk": None}
        )
        answer.verdict = (
            "Do not act on these figures. "
            f"No winner: the sample ratio is off, as {quoted(names[arm])} has "
            f"{percent(answer.arms[arm].share)} of the units where the split gives it "
            f"{percent(intended[arm])} (p = {p_value:.1g}). Units were lost or misassigned, which "
            "could explain any lift, so find out why."
        )
    return answer
