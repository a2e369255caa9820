"""Reports what one of several clones sees, and waits at the test's server until all of them are running."""

import http.client
import os

with open("/tmp/from-load", "w") as file:
    file.write("written at load")


def ask(host, method, path, headers):
    connection = http.client.HTTPConnection(host, timeout=280)
    connection.request(method, path, headers=headers)
    return connection.getresponse().read().decode()


def main(params):
    token = ask(params["mmds"], "PUT", "/latest/api/token", {"X-metadata-token-ttl-seconds": "60"})
    vm = ask(params["mmds"], "GET", "/id", {"X-metadata-token": token})
    with open("/tmp/" + params["name"], "w"), open(params["name"], "w"):
        seen_as = ask(params["server"], "GET", params["path"], {})
    with open("/tmp/from-load") as file:
        return {
            "vm": vm,
            "name": params["name"],
            "seenAs": seen_as,
            "fromLoad": file.read(),
            "tmp": sorted(os.listdir("/tmp")),
            "cwd": sorted(name for name in os.listdir() if name.startswith("secret")),
        }
