"""Times a Java handler's first call after a snapshot with traffic, against its thousandth in a JVM with no agent.

    python benchmarks/firstcall/java/jvm_first_call.py [--rounds N] [--java PROGRAM] [--jdk8 HOME]

It plays the bridge and the host for the real agent, and starts no VM. Both JVMs get one processor, as in a guest.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
GSON = "https://repo.maven.apache.org/maven2/com/google/code/gson/gson/2.10.1/gson-2.10.1.jar"
COUNT = 20
TOTALS = {
    region: sum((1 + i % 7) * (100 + 37 * i % 900) for i in range(first, COUNT, 4))
    for first, region in enumerate(["north", "east", "south", "west"])
}
ANSWERS = {"Orders": {"orders": COUNT, "totals": TOTALS}, "Lottery": {"tickets": 100 * COUNT, "version": 4}}
# Between real calls the JVM's compilers get the processor.
GAP_SECONDS = 0.001


class Handler:
    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self.name, self.process = name, process

    def call(self, pause: float = GAP_SECONDS) -> float:
        """Returns the milliseconds that a right answer took."""
        assert self.process.stdin and self.process.stdout
        time.sleep(pause)
        print(json.dumps({"n": COUNT}), file=self.process.stdin, flush=True)
        nanoseconds, answer = self.process.stdout.readline().split(" ", 1)
        if json.loads(answer) != ANSWERS[self.name]:
            raise SystemExit(f"{self.name} gave the wrong answer {answer}")
        return int(nanoseconds) / 1e6

    def calm_compilers(self) -> None:
        """Does what the bridge does after traffic."""
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            if " CompilerThre" in (thread / "comm").read_text():
                os.sched_setscheduler(int(thread.name), os.SCHED_BATCH, os.sched_param(0))

    def await_idle(self) -> None:
        """Waits as the bridge does before the hypercall."""

        def used() -> int:
            return time.clock_gettime_ns(~self.process.pid << 3 | 2)  # This is clock_getcpuclockid.

        for _ in range(100):
            before = used()
            time.sleep(0.1)
            if used() - before < 10_000_000:
                return


@contextmanager
def started(java: str, folder: str, name: str, *options: str) -> Iterator[Handler]:
    # MaxRAM stands for an action's usual memory limit.
    command = [java, "-XX:MaxRAM=256m", *options, "-cp", ".:gson.jar", "Caller", name]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Handler(name, process)
        finally:
            process.kill()


def has_levelled(times: list[float]) -> bool:
    """This is the host's rule for when to save."""
    n = len(times)
    if n not in (32, 64, 128, 256, 512):
        return n == 1024
    return median(times[n // 2 :]) >= 0.9 * median(times[n // 8 : n // 4])


def with_traffic(java: str, folder: str, name: str) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        agent = f"-javaagent:agent/agent.jar={listener.getsockname()[1]},{name}"
        with started(java, folder, name, agent) as handler, listener.accept()[0] as link, link.makefile() as lines:
            link.settimeout(60)
            lines.readline()

            def order(line: str) -> float:
                began = time.perf_counter()
                link.sendall(f"{line}\n".encode())
                if (answer := lines.readline()) != "ready\n":
                    raise SystemExit(f"the agent answered {line} with {answer}")
                return (time.perf_counter() - began) * 1000

            order("serving")
            times: list[float] = []
            while not has_levelled(times):
                times.append(handler.call())
            handler.calm_compilers()
            order("snapshot")
            handler.await_idle()
            resume = order("resume fw-0")
            first = handler.call(0)
            return {"saved after": len(times), "last traced": median(times[-15:]), "resume": resume, "first": first}


def without_agent(java: str, folder: str, name: str) -> dict[str, float]:
    with started(java, folder, name) as handler:
        times = [handler.call() for _ in range(1010)]
        handler.await_idle()
        return {"new JVM": times[0], "1,000th": median(times[-21:]), "after a pause": handler.call(0)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--java", default="java")
    parser.add_argument("--jdk8", type=Path, default=ROOT / ".tools/jdk8", help="builds the agent")
    arguments = parser.parse_args()
    jdk8 = arguments.jdk8.resolve()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        sources = [ROOT / "rig/images/actions/orders/Orders.java", *HERE.glob("*.java")]
        for command in (
            ["sh", ROOT / "runtimes/java/build.sh", jdk8, "agent"],
            ["curl", "-fsSL", "--retry", "3", "-o", "gson.jar", GSON],
            [jdk8 / "bin/javac", "-Xlint:all", "-Werror", "-cp", "gson.jar", "-d", ".", *sources],
        ):
            subprocess.run([str(word) for word in command], cwd=folder, check=True)
        for name in ANSWERS:
            rounds = [
                with_traffic(arguments.java, folder, name) | without_agent(arguments.java, folder, name)
                for _ in range(max(1, arguments.rounds))
            ]
            medians = {column: median(one[column] for one in rounds) for column in rounds[0]}
            calls = medians.pop("saved after")
            first = medians["first"]
            print(f"{name}, saved after {calls:.0f} calls")
            print("  ms:", ", ".join(f"{column} {value:.3f}" for column, value in medians.items()))
            print("  each first call:", " ".join(f"{one['first']:.2f}" for one in rounds))
            print(f"  first ÷ 1,000th: {first / medians['1,000th']:.2f} (target 3)")
            # After any pause the processor's caches are cold, with or without a snapshot.
            print(f"  first ÷ a warm JVM's call after the same pause: {first / medians['after a pause']:.2f}")


if __name__ == "__main__":
    main()
