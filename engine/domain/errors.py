"""The ways in which an outside system fails. Each message is fit to show a person."""


class Unavailable(Exception):
    """The same call may work later. It may also have taken effect, so look before repeating it."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(Exception):
    """The call had no effect, and repeating it will not help."""


class StoreDown(Exception):
    """The database cannot be reached. Whatever was being done is tried again later."""
