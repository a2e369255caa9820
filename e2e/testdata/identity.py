import multiprocessing
import os
import platform
import socket
import uuid

at_load = platform.node()
uuid.uuid1()


def main(params):
    return {
        "names": [socket.gethostname(), os.environ["HOSTNAME"], platform.node()],
        "addresses": [socket.gethostbyname(name) for name in (socket.gethostname(), at_load)],
        "unique": {
            "hardware address": str(uuid.getnode()),
            "node of a UUID": str(uuid.uuid1())[24:],
            "key": multiprocessing.current_process().authkey.hex(),
        },
    }
