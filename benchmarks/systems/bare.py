"""A runtime with no platform, for the baselines. bare.js describes the protocol."""

import binascii
import json
import sys
import time
from collections.abc import Callable, Iterable


def serve(main: Callable[[object], object], lines: Iterable[bytes], write: Callable[[bytes], object]) -> None:
    for line in lines:
        params = json.loads(line)
        entered = time.monotonic_ns()
        result = json.dumps(None if params is None else main(params))
        write(f'{{"ranNs":{time.monotonic_ns() - entered},"result":{result}}}\n'.encode())


def start() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    scope: dict[str, Callable[[object], object]] = {}
    exec(binascii.a2b_base64(order["files"]["__main__.py"]), scope)
    output = open(1, "wb", buffering=0)
    if not order.get("port"):
        output.write(b"{}\n")
        serve(scope["main"], sys.stdin.buffer, output.write)
        return
    import socket

    listener = socket.create_server(("", order["port"]))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    output.write(b"{}\n")
    while True:
        connection, _ = listener.accept()
        try:
            serve(scope["main"], connection.makefile("rb"), connection.sendall)
        except ConnectionResetError:
            connection.close()


start()
