"""The errors of the `bandit` package. Each has a one-sentence message, and changes no state."""


class BanditError(Exception):
    """The base class of the errors with which a session refuses a request."""


class InvalidInput(BanditError):
    """Raised when a request's input is wrong, whatever state the session is in."""


class UnknownArm(InvalidInput):
    """Raised when a request names an arm that the session has never had."""


class StateConflict(BanditError):
    """Raised when a request is well formed, but the session's present state rules it out."""
