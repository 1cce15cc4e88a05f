"""The errors that users see, each with its SQLSTATE."""


class PrdbError(Exception):
    """A lower-case one-line message, facts in `detail`, advice in `hint`."""

    sqlstate = "XX000"

    def __init__(self, message: str, *, detail: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail
        self.hint = hint


class Unsupported(PrdbError):
    sqlstate = "0A000"


class Contradiction(PrdbError):
    sqlstate = "22000"


class InvalidArgument(PrdbError):
    sqlstate = "22023"


class ConcurrentChange(PrdbError):
    sqlstate = "40001"


class InvalidSyntax(PrdbError):
    sqlstate = "42601"


class MisplacedMarker(PrdbError):
    sqlstate = "42803"


class NotPermitted(PrdbError):
    sqlstate = "42501"


class LimitExceeded(PrdbError):
    sqlstate = "54000"
