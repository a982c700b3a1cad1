"""A session of stored format 1, in which bets named the winner, as a session of today's."""

import math

import numpy as np
from sqlalchemy import Connection, func, select

from app.store.rows import read_decisions
from app.store.tables import decisions, number_key
from bandit.arms.choice import Revision, in_cohorts
from bandit.arms.tally import Sums
from bandit.experiment import Experiment
from bandit.records import Record
from bandit.session.ledger import Ledger
from bandit.session.log import Answer, Decision
from bandit.session.session import Session

_ROWS_PER_PAGE = 2000
_VETO_SHARE = 0.1  # of late or lost rewards, above which format 1 showed no winner


def upgrade(connection: Connection, session_id: int, session: Session, state: Record) -> None:
    """Restores `session`, which is new, from the state and the log."""
    old, book = state["ledger"]["experiment"], state["ledger"]["book"]
    session.restore(_as_record(session, state))
    experiment = session.experiment
    for _ in range(len(experiment.arms) - len(session.spec.arm_names())):
        experiment.comparison.grow()
    _replay(connection, session_id, session)
    _replay_pending(connection, session_id, session.ledger)
    experiment.comparison.arms_changed(experiment.settings.control, experiment.settled)
    is_vetoed = (
        book["late"] > _VETO_SHARE * book["received"]
        or book["left_out"] > _VETO_SHARE * book["counted"]
    )
    if old["evidence"] and not is_vetoed:
        _keep_winner(experiment, old["evidence"])


def _as_record(session: Session, state: Record) -> Record:
    """All that carries over as it is. The comparison is still that of a new session."""
    old, book = state["ledger"]["experiment"], state["ledger"]["book"]
    arms, policy, fresh = old["arms"], old["policy"], session.experiment.record()
    position, increment, has_spare, spare = state["rng"]
    options = {"floor": policy["floor"]} if "floor" in policy else {}
    if "traffic" in (policy.get("model") or ()):
        policy["model"]["traffic_unit"] = 1.0
    experiment = {
        **fresh,
        "settings": {
            **fresh["settings"],
            **{"window": book["window"], "serve": old["serving"], "policy": options},
        },
        "arms": {
            **arms,
            "pending_sum": np.zeros(len(arms["active"])),
            "retired": np.cumsum(~arms["active"]) * ~arms["active"],
            "added_names": "".join(f"{name}\n" for name in arms["added_names"]).encode(),
        },
        "policy": {**policy, "splits": {}},
        **{key: old[key] for key in ("even_split", "decisions", "settled")},
        **{key: book[key] for key in ("left_out", "late")},
    }
    generator = {"state": position, "inc": increment, "spare": spare if has_spare else None}
    ledger: Record = {**book, "set_back_at": None, "open": {}}
    return {"experiment": experiment, "ledger": ledger, "pcg64": generator}


def _replay(connection: Connection, session_id: int, session: Session) -> None:
    """Count the log into the comparison, a page at a time, and pool in by count what it lacks."""
    experiment = session.experiment
    arms, logged = experiment.arms, Sums(len(experiment.arms))
    # A window that has been raised since is taken to have cured the lateness.
    is_cured = experiment.settings.window > session.spec.reward.window
    delays = {} if is_cured else _delays(connection, session_id, session.ledger.latest_time)
    for first in range(1, experiment.settled + 1, _ROWS_PER_PAGE):
        numbers = range(first, min(first + _ROWS_PER_PAGE, experiment.settled + 1))
        page = read_decisions(connection, session_id, numbers)
        _count(session, page, delays)
        for decision in page:
            if (reward := session.ledger.value(decision)) is not None:
                logged.count[decision.choice.arm] += 1
                logged.total[decision.choice.arm] += reward
    counts, totals = arms.tally.count - logged.count, arms.tally.total - logged.total
    for arm in np.flatnonzero(counts > 0).tolist():
        unfaded = arms.recent.count[arm] / arms.tally.count[arm] if arms.recent else 1.0
        experiment.comparison.add_unpaired(arm, counts[arm], totals[arm], unfaded)


def _replay_pending(connection: Connection, session_id: int, ledger: Ledger) -> None:
    pending = range(ledger.counted + 1, ledger.made + 1)
    for first in range(0, len(pending), _ROWS_PER_PAGE):
        page = read_decisions(connection, session_id, pending[first : first + _ROWS_PER_PAGE])
        for decision in page:
            ledger.note_received(decision, 1)
            if ledger.is_open(decision):
                ledger.note_open(decision)


def _delays(connection: Connection, session_id: int, until: float) -> dict[int, float]:
    """The log does not say how long late rewards take, but the age of each arm's youngest hints."""
    key = decisions.c.key
    query = (
        select(decisions.c.arm, func.max(decisions.c.time))
        .where(key >= number_key(session_id, 0), key < number_key(session_id + 1, 0))
        .where(decisions.c.answer == int(Answer.LATE_REWARD))
        .group_by(decisions.c.arm)
    )
    return {arm: until - last for arm, last in connection.execute(query)}


def _count(session: Session, page: list[Decision], delays: dict[int, float]) -> None:
    experiment, ledger = session.experiment, session.ledger
    comparison, fading, default = experiment.comparison, experiment.fading, ledger.default
    for split in dict.fromkeys(decision.choice.split for decision in page):
        if split and experiment.policy.randomised:
            offered = split.arms[split.shares > 0].tolist()
            comparison.admit(offered, experiment.settings.control, 0)
            comparison.slots.note_rivals(offered, len(offered))
    late = {each.number: each for each in page if delays and each.answer is Answer.LATE_REWARD}
    outcomes = [
        (each.choice, default if each.number in late else ledger.value(each)) for each in page
    ]
    first = page[0].choice.serial
    for cohorts in in_cohorts(outcomes, experiment.next_cut):
        if fading:
            comparison.fade(fading.advance(cohorts[0].choice.serial))
        comparison.arrivals.counted_through = page[cohorts[0].choice.serial - first].time
        comparison.count(cohorts)
    for decision in late.values():
        choice = decision.choice
        weight = fading.weight(choice.serial) if fading else 1.0
        revision = Revision(choice, default, decision.reward, True, weight)
        comparison.revise(revision, max(delays[choice.arm], ledger.window))


def _keep_winner(experiment: Experiment, evidence: Record) -> None:
    if (winner := evidence["winner"]) is not None:
        threshold = math.log(len(experiment.arms) / experiment.spec.alpha)
        for rival in np.flatnonzero(evidence["peak"][winner] >= threshold).tolist():
            experiment.comparison.standings.declare(winner, rival)
