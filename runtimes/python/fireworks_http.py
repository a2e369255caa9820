"""Moves a URL's content to bytes or a file, and back, over the connections that the host keeps open.

Every Python guest has this module pre-installed. docs/network.md describes it.
"""

import os
import shutil
import socket
import string
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse, IncompleteRead
from typing import BinaryIO
from urllib.parse import quote

__all__ = ["Error", "download", "get", "post", "put", "upload"]

_PROXY = ("198.18.0.1", 3128)
_CHUNK = 256 << 10

_Headers = Mapping[str, str] | None
_Path = str | os.PathLike[str]


class Error(OSError):
    """An answer whose status is not 2xx. `body` is its first 64 KiB."""

    status: int
    body: bytes


@contextmanager
def _request(method: str, url: str, body: bytes | BinaryIO | None, headers: _Headers) -> Iterator[HTTPResponse]:
    named = {"user-agent": "fireworks"} | {name.lower(): value for name, value in (headers or {}).items()}
    target = "/" + quote(url.partition("#")[0], safe=string.punctuation)
    # No connection stays open, since that would prevent a snapshot.
    with closing(HTTPConnection(*_PROXY, blocksize=_CHUNK)) as connection:
        # Its own way to connect goes through the resolver, whose first use in a VM is slow.
        connection.sock = socket.socket()
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sock.connect(_PROXY)
        # A refusal can come before all of the body has gone.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, target, body, named)
        with connection.getresponse() as response:
            if response.status // 100 != 2:
                start = response.read(64 << 10)
                ours = response.getheader("Fireworks-Error")
                error = Error(start.decode().strip() if ours else f"{method} got {response.status} {response.reason}")
                error.status, error.body = response.status, start
                raise error
            yield response


def _send(method: str, url: str, body: bytes | str | BinaryIO | None, headers: _Headers) -> bytes:
    with _request(method, url, body.encode() if isinstance(body, str) else body, headers) as response:
        return response.read()


def get(url: str, *, headers: _Headers = None) -> bytes:
    """Return the URL's content."""
    return _send("GET", url, None, headers)


def post(url: str, body: bytes | str, *, headers: _Headers = None) -> bytes:
    """Send the body with POST, and return the answer's. Text is sent as UTF-8."""
    return _send("POST", url, body, headers)


def put(url: str, body: bytes | str, *, headers: _Headers = None) -> bytes:
    """Send the body with PUT, and return the answer's. Text is sent as UTF-8."""
    return _send("PUT", url, body, headers)


def download(url: str, path: _Path, *, headers: _Headers = None) -> None:
    """Write the URL's content to a file. If that fails, the file stays as it was."""
    # A random name would count as a draw, which during loading can prevent the snapshot.
    partial = f"{os.fspath(path)}.{threading.get_native_id()}.part"
    try:
        with open(partial, "wb") as file, _request("GET", url, None, headers) as response:
            shutil.copyfileobj(response, file, _CHUNK)
            # Reading in parts does not complain of an early end.
            if response.length:
                raise IncompleteRead(b"", response.length)
        os.replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def upload(url: str, path: _Path, *, method: str = "PUT", headers: _Headers = None) -> bytes:
    """Send a file, and return the answer's body."""
    with open(path, "rb") as file:
        # Object stores want the length in advance.
        return _send(method, url, file, {**(headers or {}), "content-length": str(os.fstat(file.fileno()).st_size)})
