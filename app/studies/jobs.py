"""The slow steps of a study's requests, which run in a worker and never write to the database."""

import hashlib
import json
import time
from dataclasses import dataclass

from pydantic import Field

from app.designs.service import View, deadline_for, parse_in_time, solve_in_time
from app.designs.submissions import Submission, read_body, read_document
from app.errors import Conflict, InvalidRequest
from app.formats import xlsx
from app.formats.files import csv_bytes, read_table
from app.store.studies import NewRuns, StoredChange, StoredStudy
from app.studies.entering import REVISIONS
from app.studies.schemas import ChangePage
from solvers.fields import Headings, Name, Strict
from solvers.plans.plan import DesignRequest, Plan
from solvers.requests.analysis_spec import StudySpec
from solvers.studies import rounds, seeking
from solvers.studies.analysis import Findings, analyse, surrogates_of
from solvers.studies.answer import report
from solvers.studies.entries import Entries, entries_in_list
from solvers.studies.guesses import FittedGuesses
from solvers.studies.records import PoolTable, RunRecord, Study, StudyPlan
from solvers.studies.requests import RoundSpec, StudyChange, changed, check_study
from solvers.studies.sheets import entries_in_sheet
from solvers.tables.sheet import Sheet
from solvers.tables.table import Mark
from solvers.validation import validated


class SheetOptions(Strict):
    """How to read an uploaded run sheet."""

    decimal: Mark | None = Field(
        None, description="The sheet's decimal mark. Needed only for cells such as 1.250."
    )
    worksheet: Name | None = Field(None, description="The name of the workbook's sheet to read.")
    ignore: Headings | None = Field(None, description="The headings of columns to leave unread.")


@dataclass(frozen=True)
class PreparedStudy:
    """A new study that is ready to store: a hash of its request, its pool and its first runs."""

    fingerprint: bytes
    pool: str | None = None
    first: NewRuns | None = None  # None if the name was taken, so that nothing was solved


def prepare(submission: Submission, is_taken: bool) -> PreparedStudy:
    """Parse a request to create a study, and design its first round of runs.

    If the name `is_taken`, only hash the request, so that it can be compared with the stored one.
    """
    fingerprint = _fingerprint(submission)
    if is_taken:
        return PreparedStudy(fingerprint)
    spec, deadline = parse_in_time(submission, StudySpec)
    check_study(spec)

    def encode(study: Study) -> PreparedStudy:
        pool = study.pool.model_dump_json() if study.pool else None
        return PreparedStudy(fingerprint, pool, _new_runs(study, 0))

    if spec.aim == "best":
        return encode(seeking.first_round(spec, deadline))
    request = DesignRequest.read(spec)
    return solve_in_time(request, deadline, lambda plan: encode(rounds.first_round(spec, plan)))


def add_round(stored: StoredStudy, request: RoundSpec) -> NewRuns | None:
    """Design a study's next round of runs, and return them with the updated plan.

    Return None if the request repeats one whose round has already been added.
    """
    started, study = time.monotonic(), _parsed(stored)
    made = study.plan.rounds
    if request.round not in (None, len(made) + 1):
        if any(each.request == request.stated for each in made):
            return None
        raise Conflict(f"round: the study's next round is {len(made) + 1}, not {request.round}.")
    guesses = FittedGuesses.of(study, request)
    study, known = changed(guesses.in_plan(study), request), len(study.runs)
    if request.settings is not None:
        surrogates = surrogates_of(study) if study.aim == "best" else []
        added = seeking.with_expectations(rounds.own_round(study, request), surrogates)
        return _new_runs(added, known)
    spec = rounds.further_request(study, request)
    deadline, _ = deadline_for(started, spec.time_limit)
    if study.aim == "best":
        return _new_runs(seeking.with_round(study, spec, request, deadline), known)

    def encode(plan: Plan) -> NewRuns:
        return _new_runs(rounds.with_design(study, plan, request), known)

    return solve_in_time(guesses.request(spec), deadline, encode)


def change(stored: StoredStudy, request: StudyChange) -> NewRuns:
    """Return a study's plan with the requested changes, and no new runs."""
    return _new_runs(changed(_parsed(stored), request), len(stored.runs))


def read_entries(submission: Submission, stored: StoredStudy) -> Entries:
    """Parse uploaded results, as JSON or as a filled-in run sheet, into entries for a study."""
    fields, files = ({}, {}) if submission.format == "json" else read_body(submission)
    options = validated(SheetOptions.model_validate, {**fields, **submission.options})
    if submission.format == "json":
        return entries_in_list(_parsed(stored), read_document(submission.body))
    if list(files) != ["run_sheet"]:
        raise InvalidRequest("run_sheet: the form must have this file, and no other.")
    cells = read_table(files["run_sheet"], "run_sheet", options.worksheet)
    return entries_in_sheet(_parsed(stored), cells, options.decimal, options.ignore or [])


def describe(name: str, stored: StoredStudy, notes: list[str], lacking: str | None = None) -> bytes:
    """Analyse a study, and return its report as JSON.

    If `lacking` is given, the analysis is left out, with that as the reason.
    """
    study = _parsed(stored)
    findings = Findings(None, lacking) if lacking else analyse(study)
    return report(name, study, findings, notes).model_dump_json().encode()


def describe_changes(changes: list[StoredChange], has_more: bool) -> bytes:
    """Return one page of a study's history of entered results, as JSON."""
    entries = [
        {
            "change": change.number,
            "time": change.time,
            "undone": change.is_undone,
            "runs": [each.described() for each in REVISIONS.validate_json(change.revisions)],
        }
        for change in changes
    ]
    page = {"changes": entries, "next": changes[-1].number if has_more else None}
    return ChangePage.model_validate(page).model_dump_json().encode()


def run_sheet(stored: StoredStudy, view: View) -> bytes:
    """Return a study's runs and their results so far, as CSV or as a workbook."""
    study = _parsed(stored)
    if view == "csv":
        return csv_bytes(study.sheet().to_csv())
    pool = Sheet(study.pool.headings, study.pool.rows) if study.pool else None
    return xlsx.write_workbook(xlsx.RUNS, study.sheet(), study.plan.fields, pool)


def _parsed(stored: StoredStudy) -> Study:
    return Study(
        StudyPlan.model_validate_json(stored.plan),
        None if stored.pool is None else PoolTable.model_validate_json(stored.pool),
        list(map(RunRecord.model_validate_json, stored.runs)),
    )


def _new_runs(study: Study, known: int) -> NewRuns:
    runs = study.runs[known:]
    texts = [run.model_dump_json(exclude_defaults=True) for run in runs]
    return NewRuns(study.plan.model_dump_json(), texts, sum(run.is_measured for run in runs))


def _fingerprint(submission: Submission) -> bytes:
    """Return a hash of a request's fields and files, by which a repeat of it is recognised.

    The input is hashed before defaults are filled in, since a later version may change those.
    """
    is_matrix = submission.format == "npy"
    fields, files = ({}, {"arms": submission.body}) if is_matrix else read_body(submission)
    for file in files.values():
        file.seek(0)
    sums = {name: hashlib.sha256(file.read()).hexdigest() for name, file in files.items()}
    sent = json.dumps([{**fields, **submission.options}, sums], sort_keys=True)
    return hashlib.sha256(sent.encode()).digest()
