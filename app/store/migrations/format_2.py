"""Upgrading a session from storage format 2, which kept no sums by period of time."""

import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlalchemy import BigInteger, Connection, literal, update

from app.store.migrations import linear_models
from app.store.rows import read_decisions
from app.store.tables import decisions, number_key
from bandit.arms.choice import Settled, in_batches
from bandit.experiment import Experiment
from bandit.inference.evidence import Evidence
from bandit.inference.pair_sums import Side
from bandit.models.linear import LinearModel
from bandit.records import Record
from bandit.rewards.spec import MetricSpec
from bandit.session.ledger import Ledger
from bandit.session.log import Decision
from bandit.session.session import Session
from solvers.numerics.arrays import Floats

_ROWS_PER_PAGE = 2000
# From a current key to its name in format 2, at any depth of the record.
_OLD_KEYS = {
    "serving": "serve",
    "options": "policy",
    "rows": "count_total_blocks",
    "points": "arms_times_counts",
    "mark": "stage",
}
# The columns of pair sums. Two more followed, with the late rewards.
_OLD_SUMS = (
    *("weight", "baseline", "surprise", "squares", "kept", "kept_squares", "total"),
    *("nonzero", "nonzero_weight", "left_out", "left_out_squares"),
)


def upgrade(connection: Connection, session_id: int, session: Session, old: Record | None) -> None:
    """Fill a new `session` from its decision log and its format 2 record, if it had one."""
    if old:
        restore(session, old)
        # The segments' and the metrics' latest decisions were waiting to be summed.
        parts = [
            old["experiment"]["comparison"]["segments"],
            *old["experiment"]["metrics"].values(),
        ]
        summed = [_summed(*each) for each in zip(session.ledgers, parts, strict=True)]
        _recount(connection, session_id, session, summed)
    finish(connection, session_id, session)


def restore(session: Session, old: Record) -> None:
    """Copy into `session` the parts of a format 2 record that need no recounting.

    Whatever the record lacks stays as in a new session.
    """
    held = old["experiment"]
    policy, settings = held["policy"], held["settings"]
    evidence = {**held.get("comparison", {}), "updates": held["arms"]["counted"]}
    reward = {**held, "window": settings["window"], "comparison": evidence}
    attributes = held.get("attributes", {})
    lines = attributes.get("segments", b"")
    model, is_linear = (
        policy.get("model", policy),
        isinstance(session.experiment.model, LinearModel),
    )
    experiment = {
        **held,
        "last_decision": old["ledger"]["latest_time"],
        "guardrails": held.get("watch", {}),
        "attributes": {**attributes, "categories": list(map(json.loads, lines.splitlines()))},
        "policy": {"model": {} if is_linear else model, "splits": policy.get("splits", {})},
        "outcomes": dict(enumerate(map(_outcome, [reward, *held.get("metrics", {}).values()]))),
    }
    ledgers = dict(enumerate([old["ledger"], *old.get("metric_ledgers", {}).values()]))
    moved = {**old, "experiment": experiment, "clock": old["ledger"], "ledgers": ledgers}

    blank = Session(session.spec)
    blank.experiment.arms.restore(blank.experiment.arms.record() | held["arms"])
    for outcome in blank.experiment.outcomes:
        outcome.make_room()
    session.restore(_filled(blank.record(), moved))
    _note_switches(session.experiment)
    if isinstance(linear := session.experiment.model, LinearModel):
        linear_models.upgrade(session.experiment, linear, model)


def _note_switches(experiment: Experiment) -> None:
    """Record each arm as active from the start, and each retired one as retired just now.

    Format 2 did not keep when arms were added or retired.
    """
    arms = experiment.arms
    for arm in range(arms.switches()[0], len(arms)):
        arms.note_switch(arm, 0)
    for arm in np.flatnonzero(~arms.active).tolist():
        arms.note_switch(arm, experiment.decisions)


def finish(connection: Connection, session_id: int, session: Session) -> None:
    """Fill in the settings that formats 1 and 2 lacked, so that the session behaves as before."""
    experiment = session.experiment
    settings, arms = experiment.settings, experiment.arms
    is_ramped = settings.traffic < 1 and not arms.active[settings.control]
    settings.fallback = int(arms.live[0]) if is_ramped else settings.control
    for metric in experiment.outcomes[1:]:
        spec = metric.spec
        if isinstance(spec, MetricSpec) and spec.goal == "max" and not spec.is_guardrail:
            metric.configure(0.0, {"goal": None})  # it may have been a default, and not a choice
    for segment, (_, category) in enumerate(experiment.attributes.segments):
        if category is None and experiment.evidence.segments is not None:
            experiment.evidence.segments.clear(segment)
    experiment.guardrails.expire()
    experiment.review_advice()

    # A unit whose earlier arm is still active can only have moved by `eligible`.
    first, earlier = number_key(session_id, 0), decisions.alias()
    was_in_play = (
        earlier.select()
        .where(earlier.c.key == decisions.c.previous + literal(first, BigInteger))
        .where(earlier.c.arm.in_(arms.live.tolist()), ~earlier.c.concluded)
    )
    connection.execute(
        update(decisions)
        .where(decisions.c.key > first, decisions.c.key < number_key(session_id + 1, 0))
        .where(decisions.c.previous.is_not(None), ~decisions.c.concluded, was_in_play.exists())
        .values(by_eligible=True)
    )


def pages(connection: Connection, session_id: int, numbers: range) -> Iterator[list[Decision]]:
    """Yield a session's decisions in a range of numbers, a page at a time."""
    for first in range(0, len(numbers), _ROWS_PER_PAGE):
        yield read_decisions(connection, session_id, numbers[first : first + _ROWS_PER_PAGE])


def _outcome(old: Record) -> Record:
    """Convert the stored state of the reward or a metric from format 2 to the current layout."""
    changeable = old.keys() & {"window", "goal", "tolerance", "absolute_tolerance"}
    changes = {name: old[name] for name in changeable}
    evidence = {**old["arms"], **old["comparison"], "next_serial": old["settled"]}
    if "whole" in evidence:
        evidence |= _pair_sums(evidence)
        if evidence["personalising"] is None:  # vectors with attributes begin these sums now
            del evidence["personalising"]
    return {**old, "evidence": evidence, "counted": old["settled"], "changes": changes}


def _pair_sums(old: Record) -> Record:
    """Convert the running sums that compare pairs of arms from format 2 to the current layout.

    Return only the converted entries, to be merged over the `old` record.
    """
    parts: Record = {}
    for name in ("whole", "faded"):
        if memory := old[name]:
            pairs = {**memory["pairs"], "values": _columns(memory["pairs"]["sums"])}
            parts[name] = {**memory, "pairs": pairs}
    for name in ("segments", "personalising"):
        if part := old[name]:
            parts[name] = {**part, "sums": _columns(part["sums"])}
    if (late := old["arrivals"]["late_amounts"])["count"].any():
        parts["omissions"] = {
            "by_arm": {"late": np.column_stack([late["total"], late["squares"]])},
            "by_pair": {"late": old["whole"]["pairs"]["sums"][..., len(_OLD_SUMS) :]},
        }
    return parts


def _columns(old: Floats) -> Floats:
    """Rearrange a format 2 array of sums for pairs of arms into the current columns.

    Format 2 did not keep the sum of the rewards' square roots, so that is estimated as if the
    rewards were lognormal.
    """
    sums = {name: old[..., at] for at, name in enumerate(_OLD_SUMS)}
    with np.errstate(all="ignore"):
        order = np.abs(sums["total"]) / sums["nonzero_weight"]
        square = sums["squares"] / sums["nonzero_weight"] * sums["kept"] / sums["kept_squares"]
        roots = sums["nonzero_weight"] * np.sqrt(order) * np.fmin(order**2 / square, 1) ** 0.125
    sums["roots"] = np.nan_to_num(roots, posinf=0.0, neginf=0.0)
    return np.stack([sums.get(name, np.zeros(old.shape[:-1])) for name in Side._fields], axis=-1)


def _filled(blank: Any, old: Any) -> Any:
    """Return the nested dict `blank`, with its values replaced by those that `old` has.

    A key that has been renamed is looked up under its old name. Keys only in `old` are dropped.
    """
    if not (isinstance(blank, dict) and blank and isinstance(old, dict)):
        return old
    keys = {key: key if key in old else _OLD_KEYS.get(key) for key in blank}
    return {
        key: _filled(blank[key], old[at]) if at in old else blank[key] for key, at in keys.items()
    }


def _summed(ledger: Ledger, part: Record | None) -> int:
    """Return how many decisions format 2 had already added to the running sums in `part`.

    Later decisions waited in a buffer, whose first eight bytes give this count. With no buffer, it
    is the number of decisions counted.
    """
    lines = part and part["held"]["lines"]
    return int(struct.unpack_from("<q", lines)[0]) if lines else ledger.counted


def _recount(connection: Connection, session_id: int, session: Session, summed: list[int]) -> None:
    """Replay the decision log to rebuild the sums by period of time, which format 2 lacked.

    `summed` says how many decisions each outcome's old sums covered. The later counted ones are
    queued to be added.
    """
    ledgers = session.ledgers
    scratches = [_scratch(ledger.outcome.evidence) for ledger in ledgers]
    waiting: list[list[Settled]] = [[] for _ in ledgers]
    for page in pages(connection, session_id, range(1, session.ledger.made + 1)):
        for ledger, scratch, done, held in zip(ledgers, scratches, summed, waiting, strict=True):
            settled = []
            for decision in page:
                if decision.number > ledger.counted or decision.choice.concluded:
                    ledger.note_received(decision, 1)
                    continue
                entry = decision.choice, ledger.value(decision)
                if decision.number > done:
                    held.append(entry)
                if decision.number <= done or ledger is session.ledger:
                    settled.append(entry)
            for batch in in_batches(settled, scratch.next_cut):
                scratch.compare(batch.cohorts, batch.until)
    for ledger, scratch, held in zip(ledgers, scratches, waiting, strict=True):
        outcome = ledger.outcome
        outcome.evidence.periods.restore(scratch.periods.record())
        outcome.evidence.drift.restore(scratch.drift.record())
        outcome.counted -= len(held)
        outcome.hold(held)


def _scratch(evidence: Evidence) -> Evidence:
    """Return a temporary `Evidence` (the sums that compare arms) into which to replay the log.

    It has the arms and totals of `evidence` but no sums by period, and never names a winner.
    """
    scratch = Evidence(evidence.arms, evidence.spec, evidence.alpha, evidence.randomised)
    scratch.names_winners, scratch.periods.length = False, evidence.periods.length
    scratch.tally.restore(evidence.tally.record())
    scratch.admit(evidence.slots.arms, 0, 0)
    scratch.slots.restore(evidence.slots.record())
    return scratch
