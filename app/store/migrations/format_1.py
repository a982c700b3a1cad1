"""Upgrades a stored session from storage format 1 to the current format.

Format 1 named its winner by another test, and kept no sums for comparing pairs of arms. Those are
rebuilt from the decision log.
"""

import math
from copy import deepcopy

import numpy as np
from sqlalchemy import Connection, func, select

from app.store.migrations import format_2
from app.store.tables import decisions, number_key
from bandit.arms.choice import Revision, in_batches
from bandit.experiment import Experiment
from bandit.outcomes.outcome import REWARD
from bandit.records import Record
from bandit.rewards.totals import Sums
from bandit.session.ledger import Ledger
from bandit.session.log import Decision, Reply
from bandit.session.session import Session

_VETO_SHARE = 0.1  # of late or lost rewards, above which format 1 showed no winner


def upgrade(connection: Connection, session_id: int, session: Session, state: Record) -> None:
    """Fill a new `session` from its format 1 state and its decision log."""
    old, book = state["ledger"]["experiment"], state["ledger"]["book"]
    format_2.restore(session, _as_format_2(state))
    experiment = session.experiment
    _replay(connection, session_id, session)
    _replay_pending(connection, session_id, session.ledger)
    experiment.evidence.arms_changed(experiment.settings.control, experiment.reward.counted)
    is_vetoed = (
        book["late"] > _VETO_SHARE * book["received"]
        or book["left_out"] > _VETO_SHARE * book["counted"]
    )
    if old["evidence"] and not is_vetoed:
        _keep_winner(experiment, old["evidence"])
    format_2.finish(connection, session_id, session)


def _as_format_2(state: Record) -> Record:
    """Return a format 1 state in the layout of format 2, but without the sums for pairs of arms."""
    old, book = state["ledger"]["experiment"], state["ledger"]["book"]
    arms, policy = old["arms"], old["policy"]
    position, increment, has_spare, spare = state["rng"]
    options = {"floor": policy["floor"]} if "floor" in policy else {}
    if "traffic" in (policy.get("model") or ()):
        policy["model"]["traffic_unit"] = 1.0
    experiment = {
        "settings": {"window": book["window"], "serve": old["serving"], "policy": options},
        "arms": {
            **arms,
            "retired": np.cumsum(~arms["active"]) * ~arms["active"],
            "added_names": "".join(f"{name}\n" for name in arms["added_names"]).encode(),
        },
        "policy": policy,
        **{key: old[key] for key in ("even_split", "decisions", "settled")},
        **{key: book[key] for key in ("left_out", "late")},
    }
    generator = {"state": position, "inc": increment, "spare": spare if has_spare else None}
    ledger: Record = {**book, "open": {}}
    return {"experiment": experiment, "ledger": ledger, "pcg64": generator}


def _replay(connection: Connection, session_id: int, session: Session) -> None:
    """Rebuild the statistics that compare a session's arms, by replaying its decision log.

    Rewards that have no decision in the log, such as imported totals, are added as a count and a
    sum for each arm.
    """
    experiment = session.experiment
    evidence, logged = experiment.evidence, Sums(len(experiment.arms))
    recent = deepcopy(evidence.recent)  # which has faded already
    # If the window has been lengthened, assume that rewards have stopped coming late.
    is_cured = session.ledger.window > session.spec.reward.window
    delays = {} if is_cured else _delays(connection, session_id, session.clock.latest_time)
    for page in format_2.pages(connection, session_id, range(1, session.ledger.counted + 1)):
        _count(session, page, delays)
        for decision in page:
            if (reward := session.ledger.value(decision)) is not None:
                logged.count[decision.choice.arm] += 1
                logged.total[decision.choice.arm] += reward
    if evidence.recent and recent:
        evidence.recent.restore(recent.record())
    counts, totals = evidence.tally.count - logged.count, evidence.tally.total - logged.total
    for arm in np.flatnonzero(counts > 0).tolist():
        unfaded = recent.count[arm] / evidence.tally.count[arm] if recent else 1.0
        experiment.evidence.add_unpaired(arm, counts[arm], totals[arm], unfaded)


def _replay_pending(connection: Connection, session_id: int, ledger: Ledger) -> None:
    """Rebuild the session's record of decisions that are not yet counted, from the stored log.

    `ledger` learns which of them still wait for a reward, and the rewards that the others received.
    """
    for page in format_2.pages(connection, session_id, range(ledger.counted + 1, ledger.made + 1)):
        for decision in page:
            ledger.note_received(decision, 1)
            if ledger.is_open(decision):
                ledger.note_open(decision)


def _delays(connection: Connection, session_id: int, until: float) -> dict[int, float]:
    """Estimate how long each arm's late rewards take, which the log does not record.

    The estimate is the age of the arm's most recent decision whose reward came late.
    """
    key = decisions.c.key
    query = (
        select(decisions.c.arm, func.max(decisions.c.time))
        .where(key >= number_key(session_id, 0), key < number_key(session_id + 1, 0))
        .where(decisions.c.answer == int(Reply.LATE_REWARD))
        .group_by(decisions.c.arm)
    )
    return {arm: until - last for arm, last in connection.execute(query)}


def _count(session: Session, page: list[Decision], delays: dict[int, float]) -> None:
    """Add one page of logged decisions to the statistics that compare the session's arms.

    A reward that came late is first counted as the default and then corrected. `delays` has each
    arm's estimated delay.
    """
    experiment, ledger = session.experiment, session.ledger
    evidence, fading, default = experiment.evidence, experiment.reward.fading, ledger.default
    for split in dict.fromkeys(decision.choice.propensities for decision in page):
        if split and experiment.policy.randomised:
            offered = split.arms[split.shares > 0].tolist()
            evidence.admit(offered, experiment.settings.control, 0)
            evidence.slots.note_rivals(offered, len(offered))
    late = {
        each.number: each
        for each in page
        if delays and each.answers[REWARD].reply is Reply.LATE_REWARD
    }
    outcomes = [
        (each.choice, default if each.number in late else ledger.value(each)) for each in page
    ]
    for cohorts, until, _ in in_batches(outcomes, experiment.reward.next_cut):
        if fading:
            evidence.fade(fading.advance(cohorts[0].choice.serial))
        evidence.compare(cohorts, until)
    for decision in late.values():
        choice = decision.choice
        weight = fading.weight(choice.serial) if fading else 1.0
        revision = Revision(choice, default, decision.answers[REWARD].reward, True, weight)
        evidence.compare_revised(revision, max(delays[choice.arm], ledger.window))


def _keep_winner(experiment: Experiment, evidence: Record) -> None:
    """Carry over the winner that format 1 had named, against each arm that it had beaten."""
    if (winner := evidence["winner"]) is not None:
        threshold = math.log(len(experiment.arms) / experiment.spec.alpha)
        for rival in np.flatnonzero(evidence["peak"][winner] >= threshold).tolist():
            experiment.evidence.standings.declare(winner, rival)
