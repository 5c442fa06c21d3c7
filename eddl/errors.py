"""Failures that are shown to the user as one message that names the cause and the remedy."""


class EddlError(Exception):
    """The run could not go on."""

    exit_code = 1


class BadInput(EddlError):
    """A setting or a file is at fault."""

    exit_code = 2


def require(condition: object, message: str) -> None:
    """Reject the user's input unless `condition` holds."""
    if not condition:
        raise BadInput(message)
