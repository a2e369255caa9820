"""The errors that end the launcher with a `failed` message."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import logs


class Failure(Exception):
    """Its text is what the user reads."""


class LoadFailure(Failure):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Initialization has failed due to: {cause}")


@contextmanager
def loading(step: str = "") -> Iterator[None]:
    """Turn whatever the action raises into a logged traceback and a LoadFailure."""
    try:
        yield
    except Failure:
        raise
    except BaseException as error:
        logs.print_traceback(error)
        raise LoadFailure(step + logs.describe(error)) from None
