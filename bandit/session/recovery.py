"""Rebuilds a session's latest state by replaying its journal."""

import json
from collections.abc import Sequence
from typing import Any

from bandit.arms.choice import Propensities
from bandit.arms.inputs import NO_VALUE
from bandit.rewards.totals import Totals
from bandit.session.journal import Change, Entry
from bandit.session.log import Decision
from bandit.session.session import Session


def replay(session: Session, entries: Sequence[Entry]) -> None:
    """Apply journal entries to a session that was restored to where the entries begin.

    Rewards are taken from the entries and not from the decision log, whose rewards may be newer.
    """
    named = [range(first, first + count) for _, _, first, count, *_ in entries]
    found = session.log.by_number(set[int]().union(*named))
    for (change, place, _, _, *values), numbers in zip(entries, named, strict=True):
        decisions = [decision for number in numbers if (decision := found[number])]
        assert len(decisions) == len(numbers), "the log lacks a decision that the journal names"
        _apply(session, Change(change), place, decisions, values)


def _apply(
    session: Session, change: Change, place: int, decisions: list[Decision], values: list[Any]
) -> None:
    ledger = session.ledgers[place]
    match change:
        case Change.TIME:
            session.note_time(*values)
        case Change.DREW:
            session.move_generator(*values)
        case Change.DECIDED:
            session.clock.stamp(decisions[0].time)
            session.experiment.repeat([each.choice for each in decisions], decisions[0].traits)
            session.enter(decisions)
        case Change.SPLIT:
            arms, shares, until = values
            session.experiment.policy.keep_split(Propensities(arms, shares), until)
        case Change.CLOSED:
            ledger.close(decisions[0])
        case Change.REOPENED:
            ledger.note_reopened(decisions[0])
        case Change.OLDEST:
            ledger.note_oldest(decisions[0])
        case Change.RECEIVED:
            ledger.add_received(decisions[0], *values)
        case Change.COUNTED:
            ledger.count(decisions, *values)
        case Change.REVISED:
            ledger.revise(decisions[0], *values)
        case Change.IGNORED:
            ledger.note_ignored()
        case Change.CONFLICT:
            ledger.note_conflict(decisions[0], *values)
        case Change.MOVED:
            ledger.note_move(decisions[0])
        case Change.MOVES_COST:
            ledger.note_that_moves_cost()
        case Change.OUTSIDE:
            arm, totals, *setting = values
            ledger.add_outside(arm, Totals._make(totals), *setting)
        case Change.ARM_ADDED:
            name, vector, share, payload = values
            session.add_arm(name, vector, share, json.loads(payload) if payload else NO_VALUE)
        case Change.ARM_RETIRED:
            session.retire_arm(*values)
