"""The program that the guest agent starts: it finds the launcher's package and the annotator, and hands over."""

import json  # noqa: F401
import os
import sys
import traceback  # noqa: F401
import warnings  # noqa: F401


def start() -> None:
    # Stock OpenWhisk has made the imports above when it loads an action, so there too they win over the action's files.
    stock_modules = frozenset(sys.modules)
    here = os.path.dirname(os.path.abspath(__file__))
    ours = [here, os.path.join(os.path.dirname(os.path.dirname(here)), "annotator", "python")]
    # The first entry is this file's folder. Neither folder may stay, or it would shadow the action's modules.
    sys.path[:1] = ours
    from fireworks_launcher import control

    del sys.path[: len(ours)]
    control.run(stock_modules)


def load_in_child() -> None:
    """Give a child that `multiprocessing` spawned the module that the action's functions are pickled under."""
    from importlib.machinery import SourceFileLoader
    from importlib.util import module_from_spec, spec_from_file_location

    loader = SourceFileLoader("main__", os.environ["__FIREWORKS_ENTRY_FILE"])
    spec = spec_from_file_location(loader.name, loader.path)
    assert spec
    sys.modules[loader.name] = module_from_spec(spec)
    loader.exec_module(sys.modules[loader.name])


if __name__ == "__main__":
    start()
elif __name__ == "__mp_main__":
    load_in_child()
