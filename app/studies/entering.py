"""Entering a study's results and undoing them, each within one transaction."""

from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import Connection

from app.errors import Conflict, NotFound
from app.store import studies
from solvers.quoting import listed
from solvers.studies.changes import Revision
from solvers.studies.entries import Entry, enter
from solvers.studies.records import RunRecord

REVISIONS = TypeAdapter(list[Revision])


def enter_all(
    connection: Connection, study_id: int, given: Sequence[Entry], now: float
) -> list[str] | None:
    """Merge submitted results into a study's stored runs, and record that in its undo history.

    Return notes for the user, or None if the study has been deleted.
    """
    if not studies.lock(connection, study_id):
        return None
    entries, revisions = {entry.run: entry for entry in given}, list[Revision]()
    notes, outlasted = list[str](), list[str]()
    for before in _read(connection, study_id, list(entries)):
        after, kept = enter(before, entries[before.run])
        outlasted += [f"run {before.run}'s {column}" for column in kept]
        if after != before:
            revisions.append(Revision(before=before, after=after))
    if outlasted:
        notes.append(
            f"Corrected since the sheet was taken, and kept so: {listed(outlasted)}. "
            "To put an old value back, send it alone as JSON, or undo the correction."
        )
    if revisions:
        _write(connection, study_id, revisions)
        text = REVISIONS.dump_json(revisions, exclude_defaults=True).decode()
        number = studies.add_change(connection, study_id, text, now)
        moved = [f"run {r.after.run}" for r in revisions if r.before.settings != r.after.settings]
        if moved and any(r.before.results != r.after.results for r in revisions):
            notes.append(f"This also changed the settings of {listed(moved)}.")
        corrected = [r for r in revisions if r.before.results.items() - r.after.results.items()]
        if len(corrected) > 1:
            notes.append(
                f"This replaced the results of {len(corrected):,} runs. If that was a slip, undo "
                f"change {number}."
            )
    return notes


def undo(connection: Connection, study_id: int, number: int | None) -> list[str] | None:
    """Undo a study's submission of results: the one with this number, or by default the latest.

    Return notes for the user, or None if the study has been deleted. Raise `Conflict` if a later
    submission has replaced the same values.
    """
    if not studies.lock(connection, study_id):
        return None
    if (change := studies.find_change(connection, study_id, number)) is None:
        if number is None:
            raise Conflict("change: the study has no entry of results left to undo.")
        raise NotFound(f"change: the study has no change {number}.")
    if not change.is_undone:
        made = REVISIONS.validate_json(change.revisions)
        runs = _read(connection, study_id, [revision.after.run for revision in made])
        pairs = list(zip(made, runs, strict=True))
        if later := [f"run {run.run}'s {name}" for r, run in pairs for name in r.overtaken(run)]:
            raise Conflict(
                f"change: a later one has replaced {listed(later)} again, so undo that first."
            )
        revisions = [Revision(before=run, after=each.taken_back(run)) for each, run in pairs]
        _write(connection, study_id, revisions)
        studies.mark_undone(connection, study_id, change.number)
    return [f"Change {change.number} is undone."]


def _read(connection: Connection, study_id: int, numbers: Sequence[int]) -> list[RunRecord]:
    texts = studies.read_runs(connection, study_id, numbers)
    return list(map(RunRecord.model_validate_json, texts))


def _write(connection: Connection, study_id: int, revisions: Sequence[Revision]) -> None:
    texts = {r.after.run: r.after.model_dump_json(exclude_defaults=True) for r in revisions}
    more_measured = sum(r.after.is_measured - r.before.is_measured for r in revisions)
    studies.write_runs(connection, study_id, texts, more_measured)
