"""The errors that services raise to refuse a request. `app.web.problems` gives their statuses."""


class ServiceError(Exception):
    """The base class of errors that are shown to the user.

    The message is one sentence, which names the field and the cause.
    """


class InvalidRequest(ServiceError):
    """The input is malformed or makes no sense."""


class MalformedJson(InvalidRequest):
    """The body is not valid JSON."""


class TooLarge(InvalidRequest):
    """The input is past a stated limit of size."""


class UnsupportedMediaType(InvalidRequest):
    """The body is in a format that the route does not read."""


class UnsupportedCoding(UnsupportedMediaType):
    """The body is compressed, which the server does not accept."""


class NotFound(ServiceError):
    """The request names a session, arm or study that does not exist."""


class Conflict(ServiceError):
    """The request contradicts what is already stored."""


class Unavailable(ServiceError):
    """The request is fine but cannot be served now; the same one may succeed later."""


class Uncertain(ServiceError):
    """A write that is not safe to repeat may or may not have been stored."""

    def __init__(self) -> None:
        super().__init__(
            "The database was lost during the commit, so this may have been stored: look before "
            "you send it again. A `unit`, an `id` or a `round` makes a retry safe."
        )


class CannotStart(ServiceError):
    """The settings or the database do not allow the server to run."""
