"""Writes out what activations have logged into a buffer, where each clone would find it and log it again."""

import io
import os
import sys
from contextlib import suppress

from .. import logs
from ..clones import preload
from ..clones.heap import instances


def drain() -> None:
    if buffering := getattr(sys.modules.get("logging.handlers"), "BufferingHandler", None):
        for handler in instances(buffering):
            with suppress(Exception):
                handler.flush()
    logs.flush()
    for stream in instances(io.TextIOWrapper, io.BufferedWriter):
        # It may be closed, have no descriptor, or wrap any object of the action's.
        with suppress(Exception):
            if stream.writable() and any(os.path.sameopenfile(stream.fileno(), log) for log in (1, 2)):
                stream.flush()
    preload.library.fflush(None)
