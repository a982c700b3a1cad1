"""`nextarm.Session`: a session in the caller's own process, with the fields of the HTTP API."""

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

KEPT_DECISIONS = 100_000  # counted ones, kept so that their late rewards still find them

_NEXT = requests.NextRequest.__pydantic_validator__.validate_python
_OBSERVATION = Observation.__pydantic_validator__.validate_python
_OBSERVATIONS = TypeAdapter(requests.Observations).validator.validate_python


def _checked(check: Callable[[Any], T], given: object) -> T:
    """Validate a caller's values with `check`, and return the result.

    If that fails, NumPy arrays and the like are converted to plain data, and it is tried again.
    """
    try:
        return check(given)
    except ValidationError:
        return validated(check, plain(given))


def _in_turn(
    method: Callable[Concatenate["InProcessSession", P], T],
) -> Callable[Concatenate["InProcessSession", P], T]:
    """Decorate a method to hold the session's lock, and re-raise BanditError as InvalidProblem."""

    @wraps(method)
    def guarded(self: "InProcessSession", /, *args: P.args, **fields: P.kwargs) -> T:
        with self._lock:
            try:
                return method(self, *args, **fields)
            except BanditError as error:
                raise InvalidProblem(str(error)) from None

    return guarded


class InProcessSession:
    """A bandit or A/B test that runs in your own process, with no server.

    Call `next` to ask which arm (variant) to serve, `observe` to send the reward, and `report` to
    see which arm is best. Traffic moves towards the arms that do better.

    >>> session = Session(arms=["a", "b"])
    >>> made = session.next(unit="visitor-7")
    >>> session.observe(decision=made.decision, reward=1)
    >>> print(session.report().verdict)

    The keywords are the fields of a new session in the HTTP API. The main ones are:

    - `arms`: a list of names, or of feature vectors. For a multivariate test, give `factors`
      instead; and if each request brings its own `candidates`, give `vector_size`.
    - `policy`: how arms are chosen, such as `{"type": "uniform"}` for a fixed split.
    - `reward`: what is measured, such as `{"type": "revenue", "window": 86400}`. By default it is
      0 or 1, and a decision with no reward after an hour counts as 0.
    - `context_size`, `attributes`: what is known of each visitor, to personalise or segment by.
    - `metrics`: further outcomes to track, which may be guardrails.
    - `seed`: makes the random choices repeatable.

    Bad input raises `InvalidProblem`. Threads may share a session. Its state is in memory only, so
    use `dumps` and `loads` to keep it.
    """

    usual_clock: ClassVar[Clock]

    def __init__(self, *, clock: Clock | None = None, name: str = "", **body: Any) -> None:
        """Create a session from the fields in `body`, which the class's docstring describes.

        `clock` returns the time in seconds since 1970, and is the wall clock by default. `name` is
        shown in the report, and decides which units take part when `traffic` is below 1.
        """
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
        """Choose an arm to serve, and return it as `arm`, with the `decision` id for its reward.

        `unit` is a visitor's id, which gets the same arm again unless `sticky` is false. `eligible`
        limits the choice to some arms. Give `context`, `attributes` or `candidates` if the session
        was made to take them.
        """
        return DecisionAnswer(**self._serve([_checked(_NEXT, fields).ask()])[0])

    @_in_turn
    def batch(self, /, **fields: Any) -> BatchAnswer:
        """Make several decisions at once, and return them as `decisions`.

        Give `count` for that many independent decisions, `slots` for that many different arms in
        ranked order, or `requests` for a list of what `next` takes.
        """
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
        """Send rewards to the session, and return the status of each in `results`.

        Give one observation as keywords, such as `decision=made.decision, reward=1`. It may name a
        `unit` or an `arm` in place of the `decision`, and a `metric` that the value is for.

        Or give a list of such observations as dicts. Or give a data frame or CSV text of past
        rewards to learn from, with keywords such as `arm` and `response` to name its columns.
        """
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
        """Return the results so far: each arm's mean and lift, any winner, and whether to stop.

        `verdict` says it in words, and `advice.stop` is true once it is safe to end the test. You
        may read the report as often as you like without raising the chance of a wrong call.
        """
        return requests.session_report(self._session, self.clock())

    @_in_turn
    def segments(self) -> SegmentsReport:
        """Return each arm's mean and lift within each category of each visitor attribute."""
        return self._session.segments(self.clock())

    @_in_turn
    def change(self, /, **fields: Any) -> None:
        """Change the running session's settings, as the HTTP API's `PATCH` does.

        For example, `traffic=0.5` enrols half of the units, and `serve="b"` concludes the test by
        giving everyone that arm.
        """
        self._session.advance(now := self.clock())
        self._session.configure(now, _checked(SessionChange.model_validate, fields))

    @_in_turn
    def add_arm(self, /, name: str, **fields: Any) -> None:
        """Add an arm to the running session, or bring a retired one back.

        Give its `vector` if the arms are vectors, its `value` if they have payloads, and its
        `share` of the traffic under an uneven fixed split.
        """
        new = validated(requests.NewArm.model_validate, plain(fields))
        self._session.advance(self.clock())
        self._session.add_arm(name, **new.model_dump(exclude_unset=True))

    @_in_turn
    def retire_arm(self, name: str) -> None:
        """Stop serving an arm. It keeps its history, and rewards for it are still accepted."""
        self._session.advance(self.clock())
        self._session.retire_arm(name)

    @_in_turn
    def forget(self, unit: str) -> None:
        """Erase a unit's id, attributes and context from the session. Its rewards still count."""
        self._session.forget(str(unit))

    @_in_turn
    def dumps(self) -> bytes:
        """Serialise the whole session, with its pending decisions, to bytes for `loads`.

        The format is MessagePack, not pickle.
        """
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
        """Restore a session from the bytes that `dumps` gave. It carries on where that one was."""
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
