"""What the launcher does only on CPython, where the annotator rewrites the action. See also pypy/engine.py."""

from fireworks_annotator import annotate, report

from . import logs
from .action import Action
from .channel import Channel, Header
from .failure import loading
from .imports.step import ImportStep
from .jit import JitStep
from .steps import Platform
from .warmth import modules, openssl

__all__ = ["JitStep", "answer_annotate", "drive", "import_step", "prepare"]

_SOURCE = b"def main(args):\n    return args\n"


def prepare() -> None:
    """Do for the base snapshot what every action would."""
    modules.warm()
    openssl.warm()
    exec(annotate(_SOURCE, "<rehearsal>", "main", jit=False).code, {})


def answer_annotate(control: Channel, order: Header) -> None:
    action = Action(order)
    with loading(action.root):
        annotation = annotate(action.source(), str(action.path), action.entry_name, jit=bool(order.get("jit")))
        functions = report(str(action.root))
    logs.flush()
    control.send(b"annotated", {"functions": functions}, annotation.source.encode(errors="backslashreplace"))


def import_step(action: Action, load: Header) -> ImportStep:
    return ImportStep(str(action.root), load)


def drive(action: Action, platform: Platform) -> None:
    vars(action.module)["__fireworks_main"](platform)
