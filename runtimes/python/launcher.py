"""The program that the guest agent starts: it finds the launcher's package and the annotator, and hands over."""

import os
import sys


def start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    ours = [here, os.path.join(os.path.dirname(os.path.dirname(here)), "annotator", "python")]
    # The first entry is this file's folder. Neither folder may stay, or it would shadow the action's modules.
    sys.path[:1] = ours
    import fireworks_annotator  # noqa: F401
    from fireworks_launcher.control import run

    del sys.path[: len(ours)]
    run()


if __name__ == "__main__":
    start()
