"""Closes the idle connections of HTTP clients that open new ones by themselves."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..clones.heap import instances


def _urllib3(pool: Any) -> None:
    # None is a free place. The pool's own `close` would end it for good.
    with pool.pool.mutex:
        places = pool.pool.queue
        idle = list(filter(None, places))
        for at in range(len(places)):
            places[at] = None
    for connection in idle:
        connection.close()


def _httpcore(pool: Any) -> None:
    for connection in pool.connections:
        if connection.is_idle():
            connection.close()


def _httplib2(client: Any) -> None:
    while client.connections:
        client.connections.popitem()[1].close()


_POOLS: dict[str, tuple[str, Callable[[Any], None]]] = {
    "urllib3.connectionpool": ("HTTPConnectionPool", _urllib3),
    "httpcore._sync.connection_pool": ("ConnectionPool", _httpcore),
    "httplib2": ("Http", _httplib2),
}


def close_idle() -> None:
    for name, module in list(sys.modules.items()):
        for ending, (kind, close) in _POOLS.items():
            # A package may have a copy of the client inside it.
            if not f".{name}".endswith(f".{ending}"):
                continue
            # An action blocks an import by putting None there.
            if isinstance(found := getattr(module, "__dict__", {}).get(kind), type):
                for pool in instances(found):
                    # A release with other internals keeps its connections, which the agent then finds.
                    with suppress(Exception):
                        close(pool)
