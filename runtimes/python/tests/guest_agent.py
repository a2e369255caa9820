"""The agent's side of docs/guest-protocol.md, for driving a real launcher without a VM."""

import json
import os
import signal
import socket
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

LAUNCHER = Path(__file__).resolve().parents[1] / "launcher.py"
CLONES = LAUNCHER.parents[1] / "clones"
DEADLINE_SECONDS = 120
PREFIX = struct.Struct(">IIIq12s")


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())


def send(channel, header, body=b""):
    fields = {name: value for name, value in header.items() if name not in ("type", "id")}
    head = json.dumps(fields).encode() if fields else b""
    channel.sendall(PREFIX.pack(len(head), len(body), header.get("id", 0), 0, header["type"].encode()) + head + body)


def receive(channel):
    """The next frame, or (None, b"") once the launcher has gone."""
    prefix = read(channel, PREFIX.size)
    if not prefix:
        return None, b""
    head, body, call, ns, kind = PREFIX.unpack(prefix)
    fields = json.loads(read(channel, head) or "{}")
    return {"type": kind.rstrip(b"\0").decode(), "id": call, "ns": ns, **fields}, read(channel, body)


def read(channel, size):
    data = b""
    while len(data) < size and (part := channel.recv(size - len(data))):
        data += part
    return data


class Agent:
    def __init__(self, folder, files, startup=None, interpreter=sys.executable):
        """`startup` is code that the interpreter runs before the launcher. Any other `interpreter` is a PyPy."""
        self.folder = folder
        self.dir = folder / "action"
        self.dir.mkdir(parents=True)
        write_files(self.dir, files if isinstance(files, dict) else {"__main__.py": files})
        env = {"LANG": "C.UTF-8", "PATH": os.environ["PATH"], "LD_PRELOAD": str(CLONES / "preload.so")}
        env["HOME"] = str(folder)
        if interpreter != sys.executable:
            env.update(line.split("=") for line in LAUNCHER.with_name("pypy-variables.txt").read_text().split())
        if startup:
            write_files(folder, {"startup/sitecustomize.py": startup})
            env["PYTHONPATH"] = str(folder / "startup")
        self.control, control = socket.socketpair()
        self.runs, runs = socket.socketpair()
        self.control.settimeout(DEADLINE_SECONDS)
        self.runs.settimeout(DEADLINE_SECONDS)
        with control, runs, open(folder / "stdout", "wb") as out, open(folder / "stderr", "wb") as err:
            # Only the standard streams can be placed by Popen, so the shell moves the sockets from there.
            self.process = subprocess.Popen(
                ["sh", "-c", 'exec "$0" "$1" 3<&0 4>&1 </dev/null >>"$2"', interpreter, LAUNCHER, out.name],
                stdin=control,
                stdout=runs,
                stderr=err,
                env=env,
                cwd=folder,
                start_new_session=True,
            )

    def close(self):
        try:
            os.killpg(self.process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.wait(DEADLINE_SECONDS)
        self.control.close()
        self.runs.close()

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    def expect(self, kind):
        header, self.body = receive(self.control)
        assert header and header["type"] == kind, (header, self.stderr)
        return header

    def order(self, kind, **fields):
        send(self.control, {"type": kind, "dir": str(self.dir), "main": "main", **fields})

    def load(self, **fields):
        self.order("load", **fields)
        self.expect("loaded")
        return self

    def load_error(self, **fields):
        self.order("load", **fields)
        error = self.expect("failed")["error"]
        assert self.process.wait(DEADLINE_SECONDS) != 0
        return error

    def snapshot(self, **fields):
        self.load(snapshot=True, **fields)
        for _ in fields.get("warmup", ()):
            self.expect("warming")
            self.expect("warmed")
        self.hypercall = self.expect("hypercall")
        return self

    def serve(self, **fields):
        self.load(snapshot=True, traffic=True, **fields).expect("serving")
        return self

    def save(self):
        send(self.runs, {"type": "save"})
        self.hypercall = self.expect("hypercall")
        return self

    def resume(self, host_name=b"", **fields):
        send(self.control, {"type": "resume", **fields}, host_name)
        return self

    def restore(self, **fields):
        self.snapshot(**fields)
        assert not self.hypercall.get("unsafe")
        return self.resume()

    def exchange(self, value, env=None):
        """Run an activation whose parameters are given as JSON text, and return the result's frame."""
        send(self.runs, {"type": "run", "id": 1}, f'{{"env": {json.dumps(env or {})}, "value": {value}}}'.encode())
        return receive(self.runs)

    def run(self, value=None, env=None):
        self.header, body = self.exchange(json.dumps({} if value is None else value), env)
        assert self.header and "error" not in self.header, (self.header, self.stderr)
        return json.loads(body.decode())
