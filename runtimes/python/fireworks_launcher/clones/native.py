"""Generators inside the shared libraries that the process has loaded: each copy of OpenSSL, and SQLite."""

import ctypes
import mmap
import os
import sys
from functools import partial
from pathlib import Path
from typing import Any

from .plan import Plan

# OpenSSL puts its source files' names in its error reports, so the names survive stripping. BoringSSL and AWS-LC need
# nothing here: they take a clone for a forked child, and reseed.
_OPENSSL = b"crypto/rand/rand_lib.c"
_SYSTEM = (os.path.realpath(sys.base_prefix) + os.sep, "/usr/lib/", "/lib/")


def finish(plan: Plan) -> None:
    for path in _loaded_libraries():
        name = os.path.basename(path)
        if name.startswith("libcrypto"):
            _plan_openssl(plan, path)
        elif name.startswith(("libsqlite3", "_sqlite3.")):
            # With no buffer, this makes SQLite take a new seed at its next draw.
            if reset := getattr(_open(path), "sqlite3_randomness", None):
                plan.steps.append(partial(reset, 0, None))
        elif not path.startswith(_SYSTEM):
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
                if contents.find(_OPENSSL) >= 0:
                    _plan_linked_openssl(plan, path)


def _loaded_libraries() -> list[str]:
    rows = (line.split(maxsplit=5) for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines())
    return sorted({row[5] for row in rows if len(row) == 6 and "x" in row[1] and os.path.isfile(row[5])})


def _open(path: str) -> ctypes.CDLL:
    return ctypes.CDLL(path, os.RTLD_NOLOAD)


def _plan_openssl(plan: Plan, path: str) -> None:
    library = _open(path)
    # Importing hashlib loads OpenSSL but starts no generator, and then each clone seeds its own. OpenSSL 3 tells by
    # accepting a choice of generator, here the default, only until one has started.
    choose = getattr(library, "RAND_set_DRBG_type", None)
    if choose and choose(None, None, None, None, None):
        return
    library.ERR_clear_error()
    plan.steps.append(partial(_poll, library.RAND_poll, os.path.basename(path)))


def _poll(poll: Any, name: str) -> None:
    # This reseeds the primary generator. Each thread's own follow it at their next draw.
    if poll() != 1:
        raise OSError(f"RAND_poll failed in {name}")


def _plan_linked_openssl(plan: Plan, path: str) -> None:
    """A statically linked copy hides its functions, but the `cryptography` package passes them on."""
    for name in ("cryptography.hazmat.bindings._rust", "cryptography.hazmat.bindings._openssl"):
        module = sys.modules.get(name)
        if module and os.path.realpath(module.__file__ or "") == path:
            plan.steps.append(partial(_add_entropy, getattr(module, "_openssl", module).lib.RAND_add))
            return
    plan.unsafe.append(f"{os.path.basename(path)} has a copy of OpenSSL that cannot be reseeded")


def _add_entropy(add: Any) -> None:
    add(os.urandom(64), 64, 64)
