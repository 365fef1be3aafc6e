"""An exception for each exit status of the command line."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    CHECK_FAILED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    FAILURE = 4


class Error(Exception):
    """The base of all. As itself: a full disk, a missing compiler or GPU, or a bug."""

    status = Status.FAILURE


class InputError(Error, ValueError):
    """A model, file, array or option cannot be used. Nothing has been written."""

    status = Status.BAD_INPUT


class CheckError(Error):
    """One of the given rules is refuted, or no plan passes its check."""

    status = Status.CHECK_FAILED


class UndecidedError(Error):
    """One of the given rules is undecided, or a plan waits for the results of its jobs."""

    status = Status.UNDECIDED


def error_for(status: int, message: str) -> Error:
    kinds = {kind.status.value: kind for kind in (InputError, CheckError, UndecidedError)}
    return kinds.get(status, Error)(message)
