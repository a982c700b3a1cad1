"""Analyses a finished test from its totals, its table or a session's log."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bandit.compare import inputs
from bandit.compare.answer import ComparedArm, ComparedResponse, Comparison, SampleRatio
from bandit.compare.judge import SampleJudge
from bandit.compare.own_log import OwnLog
from bandit.compare.sample import Sample
from bandit.compare.scores import Finding, ResponseResult, sample_figures
from bandit.compare.sentences import ComparisonWording
from bandit.compare.spec import ComparisonSpec
from bandit.errors import InvalidInput
from bandit.log_fields import as_field, missing_notes
from bandit.policies.uniform import fault_in_split
from bandit.report.phrases import percent
from bandit.report.schema import Advice
from solvers.answers.display import Rows
from solvers.errors import InvalidProblem
from solvers.quoting import listed, quoted
from solvers.tables.ab_tests.finished_test import FinishedTest, Response
from solvers.tables.dataset import Column
from solvers.tables.frames import is_frame
from solvers.tables.headings import loose
from solvers.tables.logs import is_our_log
from solvers.tables.roles import Questions
from solvers.validation import validated

_MISMATCH = 1e-3
_MOST_TRIED_PERIODS = 10


def compare(results: object = None, /, **fields: Any) -> Comparison:
    """Analyse an A/B test that ran elsewhere: which arm won, by how much, and whether to ship.

    >>> result = compare(frame, arm="variant", response="bought")
    >>> print(result.verdict)

    `results` is a pandas or Polars frame, or CSV text, with a row for each unit (such as a visitor)
    or with totals. It may also be a list of each arm's totals, such as `[{"arm": "a", "count":
    1000, "sum": 50}, {"arm": "b", "count": 1000, "sum": 70}]`. The main keywords are:

    - `arm`, `response`: the columns of the arms and of the results. With a list of responses, the
      first decides, and a `tolerance` makes the others guardrails.
    - `control`: the arm that lifts are measured against.
    - `goal`: "max" (the default), or "min" if lower is better.
    - `split`: the intended shares of the arms, to check for a sample ratio mismatch.
    - `covariates`: columns measured before the test, which narrow the intervals (CUPED).
    - `peeked`: by default the intervals hold however often the results were looked at. False, for
      a single planned look, gives narrower intervals and p-values.

    Returns a `Comparison`, with the `verdict` in words, the `winner` or None, and each arm's mean
    and lift in `arms`. Bad input raises `InvalidProblem`.
    """
    given = {name: as_field(value) for name, value in fields.items()}
    if results is not None:
        is_table = is_frame(results) or isinstance(results, str)
        given["table" if is_table else "totals"] = as_field(results)
    if isinstance(given.get("control"), int):  # as a frame's arms may be 0 or False
        given["control"] = str(given["control"])
    try:
        return compare_arms(validated(ComparisonSpec.model_validate, given))
    except InvalidInput as error:
        raise InvalidProblem(str(error)) from None


def compare_arms(spec: ComparisonSpec) -> Comparison:
    """Analyse the finished test in a validated request, and return the scorecard and verdict."""
    if spec.totals is not None:
        return _of_test(spec, inputs.read_totals(spec, spec.totals))
    first = next(pieces := inputs.tables(spec))
    if not is_our_log(first):
        test = inputs.read_table(spec, chain([first], pieces))
        return _of_test(_with_named_split(spec, test.names), test)
    log = OwnLog(spec, first)
    if isinstance(spec.split, list) and len(spec.split) == len(log.names):
        spec = spec.model_copy(update={"split": dict(zip(log.names, spec.split, strict=True))})
    if log.is_plain_table:
        control = log.names[_control(spec, log.names)]
        spec, pieces = log.as_plain_table()
        return _of_test(
            spec.model_copy(update={"control": control}), inputs.read_table(spec, pieces)
        )
    spec.check_names(spec.responses)
    scores = [log.score(name, _control(spec, log.names)) for name in spec.responses]
    answer = _scorecard(spec, scores, log.names)
    return answer.model_copy(update={"notes": log.notes(), "read_as": log.read_as()})


def _of_test(spec: ComparisonSpec, test: FinishedTest) -> Comparison:
    dataset, responses = test.dataset, _first_things_first(spec, test)
    names, notes = [response.column.name for response in responses], list(dataset.notes)
    spec.check_names(names)
    control, scores = _control(spec, test.names), list[ResponseResult]()

    def score(response: Response, period: Column | None) -> ResponseResult:
        name = response.column.name
        outcome = spec.outcome(name, names, inputs.type_of_response(response))
        if spec.typed_reward and name == names[0]:
            response = inputs.as_counted(test, response, outcome.family)
        sample = Sample(test, response, outcome.family, period)
        judge = SampleJudge(sample, outcome, spec.alpha, spec.peeked)
        figures = sample_figures(sample, judge, test.names, control)
        per = response.per.name if response.per else None
        return ResponseResult(name, outcome, judge, figures, control, per)

    questions = Questions("table")
    for response in responses:
        notes += missing_notes(spec.missing, response.column.name, response.sums)
        scores.append(score(response, dataset.one("period")))
    for column in test.perhaps_periods[:_MOST_TRIED_PERIODS]:
        if any(map(_disagree, scores, (score(response, column) for response in responses))):
            choices = {
                "period": "it was known before the arm was assigned, as a day or a stage is",
                "ignore": "the arm could have changed it",
            }
            doubt = "has values between which the split differs, and that changes the answer"
            questions.ask(column.name, doubt, choices)
    questions.refuse_if_any()
    answer = _scorecard(spec, scores, test.names)
    if spec.table is not None and not spec.control and "control" not in loose(answer.control):
        notes.append(f"The control is {quoted(answer.control)}, the first in sorted order.")
    answer.notes = list(dict.fromkeys([*notes, *_method_notes(test)]))
    answer.read_as = dataset.read_as or None
    answer.units = {c.name: c.unit for c in dataset.all("response") if c.unit} or None
    return answer


def _first_things_first(spec: ComparisonSpec, test: FinishedTest) -> list[Response]:
    """Return the response columns in order: those with a stated goal first, and guardrails last.

    If the request itself lists several responses, their order is kept.
    """
    if len(spec.responses) > 1:
        return test.responses
    guarded, aimed = (
        list(map(loose, given)) if isinstance(given, dict) else []
        for given in (spec.tolerance, spec.goal)
    )

    def rank(response: Response) -> tuple[bool, int]:
        name = loose(response.column.name)
        return name in guarded, aimed.index(name) if name in aimed else len(aimed)

    return sorted(test.responses, key=rank)


def _disagree(one: ResponseResult, other: ResponseResult) -> bool:
    """Return whether two analyses of the same test reach different conclusions.

    They do if their winners differ, or if an arm's difference from the control in the second lies
    outside its confidence interval in the first.
    """
    pairs = [
        (a["difference"], b["difference"]) for a, b in zip(one.figures, other.figures, strict=True)
    ]
    return one.judge.winner != other.judge.winner or any(
        a
        and b
        and None not in (a.lower, a.upper, b.estimate)
        and not a.lower <= b.estimate <= a.upper
        for a, b in pairs
    )


def _method_notes(test: FinishedTest) -> list[str]:
    dataset, notes = test.dataset, []
    if unit := dataset.one("unit"):
        notes.append(
            f"{quoted(unit.name)} is what was randomised, so its rows are not independent. "
            "Means are still for each row."
        )
    if period := dataset.one("period"):
        notes.append(
            f"The arms are compared within each {quoted(period.name)}, under its own split."
        )
    if covariates := [column.name for column in dataset.all("covariate")]:
        notes.append(f"The means are adjusted for {listed(covariates)} (CUPED).")
    return notes


def _control(spec: ComparisonSpec, names: list[str]) -> int:
    if len(names) < 2:
        raise InvalidInput(f"arm: there is only {quoted(names[0])}, and so nothing to compare.")
    wanted = spec.control or "control"
    alike = (name for name in names if loose(name) == loose(wanted))
    control = wanted if wanted in names else next(alike, None)
    if spec.control and control is None:
        raise InvalidInput(f"control: {quoted(wanted)} is not one of the arms ({listed(names)}).")
    return 0 if control is None else names.index(control)


def _with_named_split(spec: ComparisonSpec, names: list[str]) -> ComparisonSpec:
    """Return the request with its intended traffic `split` as a dict from arm name to share.

    A list of equal shares, or of the wrong length, is left as it is. A table's arms have no order,
    so an uneven list is refused unless it is the control's share and then equal ones.
    """
    split, control = spec.split, names[_control(spec, names)]
    if isinstance(split, dict):
        known = {loose(name): name for name in names}
        named = {known.get(loose(name), name): share for name, share in split.items()}
        return spec.model_copy(update={"split": named})
    if split is None or len(split) != len(names) or len(set(split)) == 1:
        return spec
    if not (spec.control or "control" in loose(control)) or len(set(split[1:])) > 1:
        raise InvalidInput(f"split: say whose each share is, as in {names[0]}={split[0]:g},….")
    named = {name: split[name != control] for name in names}
    return spec.model_copy(update={"split": named})


def _scorecard(
    spec: ComparisonSpec, scores: Sequence[ResponseResult], names: list[str]
) -> Comparison:
    first, others = replace(scores[0], stated_margin=spec.margin), scores[1:]
    answer = Comparison(**dict(_described(spec, first, others, names)), sample_ratio=None)
    if others or not isinstance(spec.response, str):
        answer.responses = {s.name: _described(spec, s, (), names) for s in (first, *others)}
    return answer if spec.split is None else _with_sample_ratio(answer, spec)


def _described(
    spec: ComparisonSpec, score: ResponseResult, others: Sequence[ResponseResult], names: list[str]
) -> ComparedResponse:
    finding, units = Finding.of(score, others), sum(row["pulls"] for row in score.figures)
    leader, winner = (
        None if a is None else names[a] for a in (score.judge.leader, score.judge.winner)
    )
    return ComparedResponse(
        response=score.name,
        per=score.per,
        goal=score.spec.goal or "max",
        tolerance=score.spec.tolerance,
        verdict=ComparisonWording(finding, others, names, spec.peeked).text(),
        advice=Advice(
            stop=finding.stop,
            arm=leader,
            reason=finding.reason,
            risk=finding.risk,
            guardrails=finding.statuses or None,
        ),
        control=names[score.control],
        leader=leader,
        winner=winner,
        arms=Rows(
            ComparedArm(**row, share=row["pulls"] / max(units, 1), guardrail=score.guardrail(arm))
            for arm, row in enumerate(score.figures)
        ),
        reward_type=score.spec.type,
        peeked=spec.peeked,
    )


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
    arm = int(surprises.argmax())
    if not answer.sample_ratio.mismatch:
        return answer
    for each in (answer, *(answer.responses or {}).values()):
        each.winner = None
        each.advice = each.advice.model_copy(
            update={"stop": False, "reason": "doubt", "risk": None}
        )
        each.verdict = (
            "Do not act on these figures. "
            f"No winner: the sample ratio is off, as {quoted(names[arm])} has "
            f"{percent(answer.arms[arm].share)} of the units where the split gives it "
            f"{percent(intended[arm])} (p = {p_value:.1g}). Units were lost or misassigned, which "
            "could explain any lift, so find out why."
        )
    return answer
