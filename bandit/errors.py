"""What this package raises. Each message is one sentence for the user, and nothing has changed."""


class BanditError(Exception):
    """The root of this package's errors."""


class InvalidInput(BanditError):
    """The input is wrong, whatever state the session is in."""


class UnknownArm(InvalidInput):
    """The session has never had an arm of this name."""


class StateConflict(BanditError):
    """The input is well formed, but the session's present state rules it out."""
