"""Failures that are shown to the user as one message that names the cause and the remedy."""

import sys
import traceback
from collections.abc import Sequence
from importlib.util import find_spec

# How NumPy refuses an array that no pointer could span. On 32-bit systems 2 GiB is enough.
TOO_LARGE = ("array is too big", "Maximum allowed dimension exceeded")


class EddlError(Exception):
    """The run could not go on."""

    exit_code = 1


class BadInput(EddlError):
    """A setting or a file is at fault."""

    exit_code = 2


class Diverged(EddlError):
    """The loss or the weights are no longer finite."""

    def __init__(self, symptom: str) -> None:
        super().__init__(f"{symptom}: training diverged. Run again with a lower lr.")


def require(condition: object, message: str) -> None:
    """Reject the user's input unless `condition` holds."""
    if not condition:
        raise BadInput(message)


def require_extra(module: str, extra: str, what: str) -> None:
    if not find_spec(module):
        raise BadInput(f"{what} needs {module}. Run pip install '.[{extra}]' in EDDL's folder.")


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name[:100]}'" for name in names[:most]) + more


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey the control codes in them."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def explain(
    error: BaseException, with_traceback: bool = False, option: str = "traceback=true"
) -> EddlError:
    """Any failure as the one message that the user sees."""
    if isinstance(error, EddlError):
        explained = error
    elif isinstance(error, KeyboardInterrupt):
        explained = EddlError("Interrupted.")
    elif isinstance(error, MemoryError) or str(error).startswith(TOO_LARGE):
        limit = " A 32-bit process has under 3 GB." if sys.maxsize < 2**32 else ""
        explained = EddlError(f"Out of memory.{limit} Use a smaller model, batch_size or data set.")
    else:
        remedy = "" if with_traceback else f" Add {option} to see where."
        explained = EddlError(f"Unexpected {type(error).__name__}: {error}.{remedy}")
    if not with_traceback:
        return explained
    traced = EddlError("".join([f"{explained}\n", *traceback.format_exception(error)]))
    traced.exit_code = explained.exit_code
    return traced


def report(error: EddlError) -> int:
    """Print the message, and return the exit code."""
    print(printable(f"eddl: {error}"), file=sys.stderr, flush=True)
    return error.exit_code
