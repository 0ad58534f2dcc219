"""What tfload raises, warns and logs. A message names the place, the cause and the remedy."""

import logging
import sys
import warnings

log = logging.getLogger("tfload")

_LIBRARIES = ("tfload", "tensorflow", "keras", "tf_keras", "contextlib")


class Error(Exception):
    """Base of every fault that tfload finds at a call."""

    # Inside a function that AutoGraph converts, it would otherwise become a StagingError.
    ag_pass_through = True


class OptionError(Error, ValueError):
    """An argument has a value that means nothing."""


class LayoutError(Error):
    """A layout is invalid or missing, or does not fit its file."""


class DataError(Error):
    """A file is missing, cut, corrupt or unlike its partner, or a Python source fails or yields what does not fit."""


class MemoryBudgetError(Error):
    """The work does not fit `memory_budget`."""


class WorkerError(Error):
    """A worker process failed."""


class RemoteError(Error):
    """A server is absent or unusable."""


class ConversionError(Error):
    """Legacy code cannot be converted exactly."""


def cause(error: Exception) -> str:
    """The system's own words, without its number and the file's name."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _users_frame() -> tuple[str, int]:
    """path:line of the innermost call from outside tfload, TensorFlow and Keras, and its depth below our caller."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, depth = frame.f_back, depth + 1
    return f"{frame.f_code.co_filename}:{frame.f_lineno}", depth


def caller() -> str:
    return _users_frame()[0]


def warn(message: str) -> None:
    """Warn at the line of the user's code that led here."""
    warnings.warn(message, stacklevel=_users_frame()[1])
