"""The errors that end the launcher with a `failed` message."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import logs

_MAX_LINKS = 16


class Failure(Exception):
    """Its text is what the user reads."""


class LoadFailure(Failure):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Initialization has failed due to: {cause}")


class ForeignModule(ModuleNotFoundError):
    """A native module is there, but for another interpreter."""


@contextmanager
def loading(step: str = "") -> Iterator[None]:
    """Turn whatever the action raises into a logged traceback and a LoadFailure."""
    try:
        yield
    except Failure:
        raise
    except BaseException as error:
        logs.print_traceback(error)
        raise LoadFailure(step + logs.describe(_plainest(error))) from None


def _plainest(error: BaseException) -> BaseException:
    """A package such as NumPy answers the failure of its native module with a guess of its own."""
    link: BaseException | None = error
    for _ in range(_MAX_LINKS):
        if isinstance(link, ForeignModule):
            return link
        link = link.__context__ if isinstance(link, ImportError) else None
    return error
