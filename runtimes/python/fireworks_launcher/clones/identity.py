"""What tells one machine or process from another: the host name, the hardware address and multiprocessing's key."""

import os
import platform
import uuid
from collections.abc import Callable
from functools import partial
from types import ModuleType

from .plan import Plan

# The first is a prime. The second marks an address that no maker of hardware has assigned.
_ADDRESSES, _LOCAL = 2**40 - 87, 0x02 << 40


class Identity:
    def __init__(self) -> None:
        self._renews_variable = False
        self._process: ModuleType | None = None
        self._first_key: object = None
        # Is called when the hardware address is worked out.
        self.on_read: Callable[[], None] = lambda: None
        # All guests' network cards have one address, which libuuid would use as well.
        vars(uuid).update(_GETTERS=[self._hardware_address], _generate_time_safe=None)

    def _hardware_address(self) -> int:
        self.on_read()
        return _LOCAL | int.from_bytes(os.fsencode(os.uname().nodename), "big") % _ADDRESSES

    def watch_key(self, process: ModuleType) -> None:
        self._process, self._first_key = process, process.current_process().authkey

    def finish(self, plan: Plan) -> None:
        self.on_read = lambda: None
        # An action that has set one of these means it.
        self._renews_variable = os.environ.get("HOSTNAME") == os.uname().nodename
        if self._process and self._process.current_process().authkey is self._first_key:
            plan.steps.append(partial(_renew_key, self._process))

    def assume(self, host_name: bytes = b"") -> None:
        """Forget what was read under the snapshot's host name."""
        uuid._node = platform._uname_cache = None  # type: ignore[attr-defined]
        if host_name and self._renews_variable:
            os.environ["HOSTNAME"] = host_name.decode()


def _renew_key(process: ModuleType) -> None:
    process.current_process().authkey = os.urandom(32)
