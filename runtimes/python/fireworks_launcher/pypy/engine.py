"""Has the names of cpython.py. PyPy compiles by itself, so the action's code is left as it is."""

import sys

from ..action import Action
from ..channel import Channel, Header
from ..failure import Failure
from ..steps import Platform
from .warmup import JitStep
from .wheels import ForeignWheels

__all__ = ["JitStep", "answer_annotate", "drive", "import_step", "prepare"]


def prepare() -> None:
    sys.meta_path.append(ForeignWheels())


def answer_annotate(control: Channel, order: Header) -> None:
    raise Failure("PyPy runs an action as it is, so there is nothing to annotate.")


def import_step(action: Action, load: Header) -> None:
    """Loading modules ahead relies on the layout of CPython's objects."""


def drive(action: Action, platform: Platform) -> None:
    platform.jit()
    platform.snapshot()
    for frame in platform.activations():
        platform.call(action.entry, frame)
