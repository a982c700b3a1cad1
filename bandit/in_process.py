"""A session in the caller's own process, with the fields and the answers of HTTP."""

import dataclasses
import secrets
import threading
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from bandit.arms.choice import Choice, Propensities
from bandit.errors import BanditError
from bandit.log_fields import as_field
from bandit.packing import pack, unpack
from bandit.records import STATE_FORMAT
from bandit.report.schema import SegmentsReport
from bandit.session import requests
from bandit.session.changes import SessionChange
from bandit.session.history import CheckedHistory, HistorySpec, Recipient
from bandit.session.log import Answer, Decision, MemoryLog, Receipt, Reply
from bandit.session.observation import Observation
from bandit.session.requests import BatchAnswer, DecisionAnswer, ObservationsAnswer, SessionReport
from bandit.session.session import Ask, Session
from bandit.spec import SessionSpec
from solvers.errors import InvalidProblem
from solvers.requests.python_values import plain
from solvers.tables.frames import is_frame
from solvers.validation import validated

T = TypeVar("T")
P = ParamSpec("P")
Clock = Callable[[], float]

KEPT_DECISIONS = 100_000  # that are counted, so that their late rewards still find them

_NEXT = requests.NextRequest.__pydantic_validator__.validate_python
_OBSERVATION = Observation.__pydantic_validator__.validate_python
_OBSERVATIONS = TypeAdapter(requests.Observations).validator.validate_python


def _checked(check: Callable[[Any], T], given: object) -> T:
    """Validate a caller's values. Only if that fails are arrays and the like made plain first."""
    try:
        return check(given)
    except ValidationError:
        return validated(check, plain(given))


def _in_turn(
    method: Callable[Concatenate["InProcessSession", P], T],
) -> Callable[Concatenate["InProcessSession", P], T]:
    """Let one thread in at a time, and raise the package's one error for a refusal."""

    @wraps(method)
    def guarded(self: "InProcessSession", /, *args: P.args, **fields: P.kwargs) -> T:
        with self._lock:
            try:
                return method(self, *args, **fields)
            except BanditError as error:
                raise InvalidProblem(str(error)) from None

    return guarded


class InProcessSession:
    """Serves arms and learns from their rewards, with no server. Threads may share one.

    >>> session = Session(arms=["a", "b"])
    >>> made = session.next(unit="visitor-7")
    >>> session.observe(decision=made.decision, reward=1)
    >>> session.report().verdict
    """

    usual_clock: ClassVar[Clock]

    def __init__(self, *, clock: Clock | None = None, name: str = "", **body: Any) -> None:
        """`body` has the fields of a new session. `clock` gives the seconds since 1970."""
        self._open(validated(SessionSpec.model_validate, plain(body)), name, clock)

    def _open(self, spec: SessionSpec, name: str, clock: Clock | None) -> None:
        self.clock: Clock = clock or type(self).usual_clock
        self._session, self._lock = Session(spec, name=name), threading.Lock()
        self._session.log = self._log = MemoryLog()
        self._token = secrets.randbits(32)
        # Without the jump, a caller who simulates rewards from the same seed would draw the very
        # numbers that chose the arms.
        self._session.rng = np.random.Generator(np.random.PCG64(spec.seed).jumped())

    @_in_turn
    def next(self, /, **fields: Any) -> DecisionAnswer:
        """Ask which arm to serve, given any `unit`, `context`, `eligible` or `candidates`."""
        return DecisionAnswer(**self._serve([_checked(_NEXT, fields).ask()])[0])

    @_in_turn
    def batch(self, /, **fields: Any) -> BatchAnswer:
        """Ask for several arms, by `count`, `slots` or `requests`."""
        asks = _checked(requests.BatchRequest.model_validate, fields).asks()
        return BatchAnswer.model_validate({"decisions": self._serve(asks)})

    def _serve(self, asks: list[Ask]) -> list[requests.Json]:
        session = self._session
        made = session.serve(self.clock(), asks, self._token)
        if session.experiment.decisions > (crowded := self._log.cleared + 2 * KEPT_DECISIONS):
            counted = min(each.counted for each in session.ledgers)
            if counted > crowded:
                self._log.clear_up_to(counted - KEPT_DECISIONS, keeps_units=session.spec.sticky)
        return [requests.served(session.experiment, each, as_text=False) for each in made]

    @_in_turn
    def observe(self, given: object = None, /, **fields: Any) -> ObservationsAnswer:
        """Send rewards: one observation as keywords, a list of them, or a frame of history."""
        session, found = self._session, self._observations(given, fields)
        return ObservationsAnswer(**requests.observe(session, self.clock(), found))

    def _observations(
        self, given: object, fields: dict[str, Any]
    ) -> list[Observation] | CheckedHistory:
        if given is None:
            return [_checked(_OBSERVATION, fields)]
        if isinstance(given, str) or is_frame(given):
            fields = {name: as_field(value) for name, value in {**fields, "table": given}.items()}
            asked = validated(HistorySpec.model_validate, fields)
            return CheckedHistory(asked, Recipient.of(self._session.experiment))
        if fields:
            raise InvalidProblem(f"{min(fields)}: keywords go with a table, or else stand alone.")
        found = _checked(_OBSERVATIONS, list(given) if isinstance(given, tuple) else given)
        return found if isinstance(found, list) else [found]

    @_in_turn
    def report(self) -> SessionReport:
        """Return each arm's figures, the winner, and whether the test can stop."""
        return requests.session_report(self._session, self.clock())

    @_in_turn
    def segments(self) -> SegmentsReport:
        """Return the lift in each category of each attribute."""
        return self._session.segments(self.clock())

    @_in_turn
    def change(self, /, **fields: Any) -> None:
        """Change or conclude the session, as `PATCH` does."""
        self._session.advance(now := self.clock())
        self._session.configure(now, _checked(SessionChange.model_validate, fields))

    @_in_turn
    def add_arm(self, /, name: str, **fields: Any) -> None:
        """Add an arm, with any `vector`, `share` or `value`; or bring a retired one back."""
        new = validated(requests.NewArm.model_validate, plain(fields))
        self._session.advance(self.clock())
        self._session.add_arm(name, **new.model_dump(exclude_unset=True))

    @_in_turn
    def retire_arm(self, name: str) -> None:
        """Stop serving an arm. It keeps its history, and still takes its rewards."""
        self._session.advance(self.clock())
        self._session.retire_arm(name)

    @_in_turn
    def forget(self, unit: str) -> None:
        """Take a unit's name, attributes and context out. Its decisions still count."""
        self._session.forget(str(unit))

    @_in_turn
    def dumps(self) -> bytes:
        """Return all that the session knows, with its pending decisions. It is no pickle."""
        session, (decisions, receipts) = self._session, self._log.contents()
        saved = {
            "format": STATE_FORMAT,
            "name": session.name,
            "spec": session.spec.model_dump_json(),
            "record": session.record(),
            "decisions": list(map(_as_plain, decisions)),
            "receipts": receipts,
        }
        return pack(saved)

    @classmethod
    def loads(cls, dumped: bytes, clock: Clock | None = None) -> Self:
        """Return the session that `dumps` saved. It goes on just as that one would."""
        loaded = cls.__new__(cls)
        try:
            if (saved := unpack(dumped))["format"] != STATE_FORMAT:
                raise InvalidProblem("dumped: a newer nextarm saved this session; upgrade.")
            loaded._open(SessionSpec.model_validate_json(saved["spec"]), saved["name"], clock)
            loaded._session.restore(saved["record"])
            loaded._log.add(list(map(_as_decision, saved["decisions"])))
            for key, receipt in saved["receipts"].items():
                loaded._log.add_receipt(key, Receipt(*receipt))
        except (ValueError, TypeError, LookupError):
            raise InvalidProblem("dumped: these are not the bytes that dumps gave.") from None
        return loaded


def _as_plain(decision: Decision) -> dict[str, Any]:
    split = decision.choice.propensities
    given = [field.name for field in dataclasses.fields(decision) if field.init]
    own = {name: getattr(decision, name) for name in given}
    choice = decision.choice._replace(propensities=None)
    answers = {place: dataclasses.astuple(each) for place, each in decision.answers.items()}
    return own | {
        "choice": choice,
        "answers": answers,
        "split": split and [split.arms, split.shares],
    }


def _as_decision(saved: Mapping[str, Any]) -> Decision:
    own = dict(saved)
    choice, split, answers = Choice(*own.pop("choice")), own.pop("split"), own.pop("answers")
    choice = choice._replace(
        propensities=split and Propensities(*split),
        segments=tuple(choice.segments),
        numbers=tuple(choice.numbers),
        candidate=choice.candidate and (choice.candidate[0], choice.candidate[1]),
    )
    decision = Decision(choice=choice, **own)
    for place, (reply, *rest) in answers.items():
        decision.answers[place] = Answer(Reply(reply), *rest)
    return decision
