"""The errors that end the launcher with a `failed` message."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import encoding, logs

_MAX_LINKS = 16


class Failure(Exception):
    """Its text is what the user reads."""


class LoadFailure(Failure):
    def __init__(self, cause: str) -> None:
        super().__init__(f"Initialization has failed due to: {cause}")


class ForeignModule(ModuleNotFoundError):
    """A native module is there, but for another interpreter."""


@contextmanager
def loading(root: Path, step: str = "") -> Iterator[None]:
    """Turn whatever the action in `root` raises into a logged traceback and a LoadFailure."""
    try:
        yield
    except Failure:
        raise
    except BaseException as error:
        logs.print_traceback(error)
        cause = encoding.explain(error, root) or logs.describe(_plainest(error)) + _place_of_import(error, root)
        raise LoadFailure(step + cause) from None


def _place_of_import(error: BaseException, root: Path) -> str:
    """The action's own line that led to a failed import."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__) if isinstance(error, ImportError) else ():
        file = Path(frame.f_code.co_filename)
        if file.is_relative_to(root) and "site-packages" not in file.parts:
            place = f" ({file}, line {line})"
    return place


def _plainest(error: BaseException) -> BaseException:
    """A package such as NumPy answers the failure of its native module with a guess of its own."""
    link: BaseException | None = error
    for _ in range(_MAX_LINKS):
        if isinstance(link, ForeignModule):
            return link
        link = link.__context__ if isinstance(link, ImportError) else None
    return error
