"""Plays the guest's agent for a real JVM."""

import os
import select
import socket
import subprocess

PATIENCE = 60
# The test's action reads the generators' fields.
OPENED = "java.io java.lang java.security java.util java.util.concurrent.atomic sun.security.provider".split()


class Jvm:
    def __init__(self, jdk, built, folder, main, crac, options, listens, agent):
        folder.mkdir()
        self.connection = None
        self.stderr = folder / "stderr"
        self.listener = socket.socket()
        self.listener.bind(("127.0.0.1", 0))
        if listens:
            self.listener.listen()
        option = ",".join(filter(None, [str(self.listener.getsockname()[1]), main]))
        command = [jdk.home / "bin/java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", *options]
        command += [f"-javaagent:{agent}/agent.jar={option}", *opens(jdk.release), "-cp", built / "host", "Host"]
        command += [built / "action", built / f"{crac}.jar", *(built / "libraries").iterdir()]
        with self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=0,
                env={"HOSTNAME": "fireworks", "PATH": os.defpath},
            )

    def accept(self):
        self.listener.settimeout(PATIENCE)
        self.connection = self.listener.accept()[0]
        self.connection.settimeout(PATIENCE)
        self.lines = self.connection.makefile(encoding="utf-8")
        assert self.lines.readline() == f"hello {self.process.pid}\n"

    def wait_until_loaded(self):
        """Loading draws a name for a temporary file, so a snapshot that came first would stop it."""
        assert self.printed("loading") == "loaded"

    def order(self, line):
        self.connection.sendall(f"{line}\n".encode())
        return self.lines.readline().removesuffix("\n")

    def clone(self):
        assert self.order("snapshot") == "ready"
        assert self.order("resume fw-1") == "ready"

    def call(self, method):
        """Runs CLASS#METHOD. A class without a package is one of the action's own."""
        self.process.stdin.write(f"{'' if '.' in method else 'com.acme.shop.'}{method}\n".encode())
        return self.printed(method)

    def printed(self, step):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], f"{step} hangs"
        result = self.process.stdout.readline().decode()
        assert result, self.log()
        return result.strip()

    def log(self):
        return self.stderr.read_text(errors="replace")

    def exit(self):
        self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def hang_up(self):
        if self.connection:
            self.lines.close()
            self.connection.close()

    def close(self):
        self.process.kill()
        self.exit()
        self.process.stdout.close()
        self.hang_up()
        self.listener.close()


def opens(release):
    packages = [f"java.base/{package}" for package in OPENED] if release > 8 else []
    if release >= 17:
        packages.append("jdk.random/jdk.random" if release < 23 else "java.base/jdk.internal.random")
        packages.append("java.base/jdk.internal.util.random")
    return [f"--add-opens={package}=ALL-UNNAMED" for package in packages]
