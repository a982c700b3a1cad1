"""What a service can refuse, and why. `app.web.problems` gives each its HTTP status."""


class ServiceError(Exception):
    """The message is one sentence for the user, which names the field and the cause."""


class InvalidRequest(ServiceError):
    """The input is malformed or makes no sense."""


class MalformedJson(InvalidRequest):
    """The body cannot be parsed."""


class TooLarge(InvalidRequest):
    """The input is past a stated limit of size."""


class UnsupportedMediaType(InvalidRequest):
    """The body is in a format that the route does not read."""


class UnsupportedCoding(UnsupportedMediaType):
    """The body is compressed."""


class NotFound(ServiceError):
    """No such session, arm or study."""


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
