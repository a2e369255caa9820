"""A process that has served real activations becomes a snapshot."""

import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from guest_agent import DEADLINE_SECONDS, LAUNCHER
from test_draws import installed

IMPATIENT = f"""
    import sys
    sys.path[:0] = [{str(LAUNCHER.parent)!r}, {str(LAUNCHER.parents[2] / "annotator/python")!r}]
    from fireworks_launcher.traffic import pending
    pending.PATIENCE_SECONDS = 0.1
    del sys.path[:2]
"""
WORKER = """
    import asyncio, concurrent.futures, multiprocessing.pool, queue, signal, threading, time
    done, batch, jobs, loop = [], [], queue.Queue(), asyncio.new_event_loop()
    executor = concurrent.futures.ThreadPoolExecutor(1)
    def job(*_):
        time.sleep(0.1)
        done.append(1)
    def work():
        while True:
            jobs.get()()
    threading.Thread(target=work).start()
    signal.signal(signal.SIGALRM, job)
    def main(args):
        exec(args.get("code", ""), globals())
        return done
"""


def test_activations_come_before_the_hooks_and_their_variables_are_forgotten(start):
    agent = start("""
        import os
        events = []
        def note(name):
            events.append([name, sorted(name for name in os.environ if name.startswith("__OW_"))])
            return events
        beforeSnapshot, afterRestore = lambda: note("before"), lambda: note("after")
        main = lambda args: note("main")
    """).serve(jit=True)
    names = ["__OW_ACTIVATION_ID", "__OW_DEADLINE", "__OW_NAMESPACE", "__OW_TRANSACTION_ID"]
    assert agent.run(env=dict.fromkeys(names, "1")) == [["main", names]]
    assert agent.save().hypercall["unsafe"] == ""
    agent.resume().expect("entering")
    assert agent.run()[1:] == [[name, ["__OW_NAMESPACE"]] for name in ("before", "after", "main")]


def test_generators_that_activations_made_or_seeded_are_reseeded(start):
    agent = start("""
        import copy, random
        table = random.Random(1)
        def main(args):
            global made, foretold
            if args:
                random.seed(7)
                made = random.Random()
                foretold = [copy.copy(one).random() for one in (random._inst, made)]
                return [table.random()]
            return [random.random() in foretold, made.random() in foretold, table.random()]
    """).serve()
    assert agent.run({"first": True}) == [random.Random(1).random()]
    assert agent.save().resume().run() == [False, False, random.Random(1).random()]


def test_a_packages_draw_is_seen_even_after_a_simulation(start):
    source = "import random, tickets\nmain = lambda args: [eval(args['code'])]"
    package = installed("tickets", "import random\ndef issue():\n    return random.random()")
    agent = start({"__main__.py": source, **package}).serve()
    agent.run({"code": "sum(random.random() for _ in range(20000))"})
    agent.run({"code": "tickets.issue()"})
    assert "by tickets_dist (tickets/__init__.py:3)" in agent.save().hypercall["unsafe"]


def test_tracing_loses_no_exception_of_a_signals_handler(start):
    agent = start("""
        import os, signal
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
        def main(args):
            caught = 0
            for _ in range(20):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.001)
                    for _ in range(200_000):
                        os.urandom(1)
                except ZeroDivisionError:
                    caught += 1
            return [caught]
    """).serve()
    assert (agent.run(), agent.stderr) == ([20], "")


def test_notes_that_reach_their_limit_cost_the_snapshot(start):
    startup = IMPATIENT + "    from fireworks_launcher.clones import notes\n    notes._LIMIT = 5"
    source = "import random\nmain = lambda args: [len(random.Random().getstate()) for _ in range(9)]"
    agent = start(source, startup).serve()
    agent.run()
    assert "more than 5 states of `random` were read" in agent.save().hypercall["unsafe"]


@pytest.mark.parametrize("code,count", [
    ("threading.Timer(0.1, job).start()", 1),
    ("[executor.submit(job) for _ in range(2)]", 2),
    ("jobs.put(job); jobs.put(job)", 2),
    *(pytest.param(code, 1, marks=pytest.mark.cpython) for code in (
        "pool = multiprocessing.pool.ThreadPool(1); pool.apply_async(time.sleep, [0.1]); pool.apply_async(job)",
        "threading.Thread(target=loop.run_forever).start(); loop.call_soon_threadsafe(loop.call_later, 0.1, job)",
    )),
    ("signal.setitimer(signal.ITIMER_REAL, 0.1)", 1),
])  # fmt: skip
def test_pending_work_is_done_before_the_snapshot(start, code, count):
    agent = start(WORKER + "    def beforeSnapshot():\n        print(len(done))").serve()
    agent.run({"code": code})
    assert (agent.save().hypercall["unsafe"], agent.stdout) == ("", f"{count}\n")


@pytest.mark.cpython
def test_a_thread_that_wakes_by_the_clock_gets_a_turn(start):
    agent = start("""
        import threading, time
        batch = []
        def send():
            while True:
                time.sleep(0.3)
                while batch:
                    print(batch.pop())
        threading.Thread(target=send).start()
        main = lambda args: [batch.append("sent")]
    """).serve()
    agent.run()
    assert (agent.save().hypercall["unsafe"], agent.stdout) == ("", "sent\n")


@pytest.mark.parametrize("code,what", [
    ("threading.Timer(100, job).start()", "a thread or timer at work"),
    ("jobs.put(lambda: time.sleep(100))", "a thread or timer at work (<string>:1)"),
    ("signal.alarm(100)", "an alarm set"),
    ("task = loop.create_task(asyncio.sleep(1))", "a task or a callback waiting in an event loop"),
])  # fmt: skip
def test_work_that_does_not_end_costs_the_snapshot(start, code, what):
    agent = start(WORKER, IMPATIENT).serve()
    agent.run({"code": code})
    unsafe = agent.save().hypercall["unsafe"]
    assert unsafe.startswith(f"an activation left {what}") and unsafe.split("; ")[0].endswith("or in beforeSnapshot")


def test_buffered_output_is_not_left_for_clones(start):
    agent = start("""
        import ctypes, logging.handlers, sys
        log, own = logging.getLogger(), open(1, "w", closefd=False)
        log.addHandler(logging.handlers.MemoryHandler(9, target=logging.StreamHandler(sys.stdout)))
        main = lambda args: [log.warning("logged"), own.write("own\\n"), ctypes.CDLL(None).puts(b"native")]
    """).serve()
    agent.run()
    assert sorted(agent.save().stdout.split()) == ["logged", "native", "own"]


def test_a_blocked_client_and_a_stream_with_no_descriptor_do_not_cost_the_snapshot(start):
    agent = start("""
        import io, sys
        sys.modules["httplib2"] = None
        class Sink:
            closed = False
            readable = seekable = writable = lambda self: True
            tell = lambda self: 0
        stream = io.TextIOWrapper(Sink())
        main = lambda args: []
    """).serve()
    assert agent.save().hypercall["unsafe"] == ""


@pytest.mark.parametrize("client,get", [
    ("requests.Session()", "client.get(url).text"), ("httplib2.Http()", "client.request(url)[1].decode()"),
])  # fmt: skip
def test_idle_connections_are_closed_and_clones_open_new_ones(start, client, get):
    closed = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n%5d" % self.client_address[1])

        def finish(self):
            closed.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        source = f"import {client.partition('.')[0]}\nclient = {client}\nmain = lambda args: [{get}]\n"
        agent = start(source + f"url = 'http://127.0.0.1:{server.server_port}'").serve()
        first = agent.run()
        assert agent.run() == first and not closed.is_set()
        assert agent.save().hypercall["unsafe"] == "" and closed.wait(DEADLINE_SECONDS)
        assert agent.resume().run() != first
        server.shutdown()
