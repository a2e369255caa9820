"""The launcher's life: `ready`, then the agent's order to annotate or to load."""

import gc
import os
from typing import TYPE_CHECKING, NoReturn

from . import interpreter, logs
from .action import Action
from .channel import Channel, Header
from .clones.generators import Generators
from .clones.identity import Identity
from .clones.watch import Watch
from .failure import Failure, loading
from .rehearsal import rehearse
from .steps import Platform

if TYPE_CHECKING or not interpreter.PYPY:
    from . import cpython as engine
else:
    from .pypy import engine


def run(stock_modules: frozenset[str]) -> NoReturn:
    control, runs = Channel(3), Channel(4)
    try:
        _serve(control, runs, stock_modules)
    except Failure as failure:
        logs.flush(replacements=False)
        control.send(b"failed", {"error": str(failure)})
    except BaseException as error:
        logs.exit_for(error)
    os._exit(1)


def _serve(control: Channel, runs: Channel, stock_modules: frozenset[str]) -> None:
    control.hide_from_children()
    runs.hide_from_children()
    # The action's child processes are not watched.
    os.environ.pop("LD_PRELOAD")
    logs.set_up()
    identity = Identity()
    engine.prepare()
    rehearse()
    gc.collect()
    base = Generators().plan()
    interpreter.freeze()
    control.send(b"ready")

    (*_, kind), order, _ = control.receive()
    while kind.startswith(b"annotate"):
        engine.answer_annotate(control, order)
        (*_, kind), order, _ = control.receive()
    base.reseed()
    identity.assume()
    _load(control, runs, order, stock_modules, identity)


def _load(control: Channel, runs: Channel, order: Header, stock_modules: frozenset[str], identity: Identity) -> None:
    action = Action(order)
    try:
        with loading(action.root):
            source = action.source()
            watch = Watch(identity, bool(order.get("acceptsSharing"))) if order.get("snapshot") else None
            shadows = action.move_in(order.get("env") or {}, stock_modules)
            jit = engine.JitStep(control, action, shadows, order)
            action.execute(jit.annotate(source))
    finally:
        logs.flush()
    control.send(b"loaded")
    engine.drive(action, Platform(control, runs, action, jit, engine.import_step(action, order), watch, order))
