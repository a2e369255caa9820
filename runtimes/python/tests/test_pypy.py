"""What the launcher does in a way of its own on PyPy. These tests run only with --pypy."""

import socket
import time

import pytest
from test_draws import installed

pytestmark = pytest.mark.pypy

COUNTING = """
    import os, socket, subprocess
    calls, kept = [], []
    def main(args):
        calls.append(args.pop("name"))
        print("called")
        exec(args.get("code", ""))
        return {name: calls.count(name) for name in set(calls)} if calls[-1] == "real" else {}
"""


def test_the_annotator_is_not_loaded_and_the_usual_packages_are_there(start):
    agent = start("""
        import sys
        import bs4, dateutil.parser, httplib2, lxml.etree, requests, simplejson
        main = lambda args: [sys.implementation.name, "fireworks_annotator" in sys.modules]
    """).restore(jit=True, learn=True)
    assert (agent.run(), agent.stderr) == (["pypy", False], "")


def test_a_clone_has_nothing_left_to_compile_after_a_warm_up(start):
    # One call is too short for PyPy to compile anything.
    source = """
        import os, pypyjit, random
        class Point:
            def __init__(self, x):
                self.x = x
        def main(args):
            if args.get("watch"):
                pypyjit.set_compile_hook(lambda info: compiled.append(info.greenkey))
            for _ in range(args["calls"]):
                work()
            return [key[0].co_name for key in compiled if isinstance(key, tuple) and key[0].co_name == "work"]
        def work():
            total = 0.0
            for x in range(100):
                total += Point(x).x + random.random() + len(os.sep)
            return total
        compiled = []
    """
    warmed, cold = (start(source).restore(jit=jit, warmup=[{"calls": 1}]) for jit in (True, False))
    assert cold.run({"calls": 50, "watch": True}) != []
    assert warmed.run({"calls": 50, "watch": True}) == []


def test_sound_inputs_are_repeated_as_given_and_logged_once(start):
    inputs = [{"name": "a"}, {"name": "bad", "code": "1 / 0"}, {"name": "b"}]
    agent = start(COUNTING).restore(jit=True, warmup=inputs)
    calls = agent.run({"name": "real"})
    assert calls["a"] == calls["b"] > 100 and calls["bad"] == 1
    assert agent.stdout == "called\n" * 4


@pytest.mark.parametrize("code,count,cause", [
    ("socket.create_connection(('127.0.0.1', PORT)).close()", 1, "once the action has used the network"),
    ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('127.0.0.1', PORT))", 1, "has used the network"),
    ("len(calls) == 3 and socket.create_connection(('127.0.0.1', PORT)).close()", 3, "has used the network"),
    ("subprocess.run('true')", 1, "once the action has started a process"),
    ("kept.append(subprocess.Popen('true'))", 1, "once the action has started a process"),
    ("1 / (len(calls) - 2)", 2, "failed in round 2 (division by zero)"),
    ("kept.append(b'x' * (200 << 20 if len(calls) == 2 else 1))", 2, "had taken 128 MiB more memory by round 2"),
])  # fmt: skip
def test_the_repeating_stops_and_says_why(start, code, count, cause):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        port = (udp if "DGRAM" in code else tcp).getsockname()[1]
        agent = start(COUNTING).restore(jit=True, warmup=[{"name": "a", "code": code.replace("PORT", str(port))}])
    assert agent.run({"name": "real"}) == {"a": count, "real": 1}
    assert cause in agent.stderr


def test_a_module_for_cpython_is_named_unless_its_package_does_without(start):
    files = {
        "quick/__init__.py": "try:\n    from . import _fast\nexcept ModuleNotFoundError:\n    _fast = 'slow'",
        "quick/_fast.cpython-311-x86_64-linux-gnu.so": b"",
        "strict/__init__.py": "try:\n    from . import _core\nexcept ImportError:\n    raise ImportError('a guess')",
        "strict/_core.abi3.so": b"",
    }
    source = "import importlib.util, quick\nmain = lambda args: [quick._fast, importlib.util.find_spec('quick._fast')]"
    assert start({"__main__.py": source, **files}).load().run() == ["slow", None]
    error = start({"__main__.py": "import strict", **files}).load_error()
    assert "strict/_core.abi3.so was built for CPython, and this action runs on PyPy" in error


def test_a_thread_that_waits_for_work_keeps_the_snapshot_and_draws_anew(start):
    agent = start("""
        import copy, random
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        foretold = pool.submit(copy.copy(random._inst).random).result()
        main = lambda args: [pool.submit(random.random).result() == foretold]
    """)
    assert agent.restore().run() == [False]


def test_a_thread_that_can_wake_by_itself_costs_the_snapshot(start):
    source = "import os, threading\nthreading.Thread(target=lambda: {}).start()\nmain = dict"
    waits = ("threading.Event().wait(1000)", "os.read(os.pipe()[0], 1)")
    for agent in [start(source.format(wait)).load(snapshot=True) for wait in waits]:
        assert "PyPy cannot hold it back" in agent.expect("hypercall")["unsafe"]


def test_signal_handlers_and_finalisers_wait_for_the_reseeding(start):
    agent = start("""
        import gc, signal, time
        signal.signal(signal.SIGUSR1, lambda *_: print("signal", gc.isenabled()))
        main = lambda args: [time.sleep(0.01), gc.isenabled()]
    """).snapshot()
    agent.process.send_signal(10)
    # Time for the handler to do wrong. The assertion does not depend on its length.
    time.sleep(0.1)
    agent.resume(probe=True).expect("alive")
    assert agent.stdout == ""
    assert (agent.resume().run(), agent.stdout) == ([None, True], "signal True\n")


def test_a_generator_that_only_native_code_holds_is_reseeded(start):
    agent = start("""
        import copy, random
        from lxml import etree
        class Dice(random.Random):
            close = None
        parser = etree.XMLParser(target=Dice())
        foretold = copy.copy(parser.target).random()
        main = lambda args: [parser.target.random() == foretold]
    """)
    assert agent.restore().run() == [False]


def test_a_generator_that_cannot_be_followed_costs_the_snapshot(start):
    agent = start("import _random\nkept, main = _random.Random(), dict")
    assert "a generator of the module _random" in agent.snapshot().hypercall["unsafe"]


@pytest.mark.parametrize("draw", ["os.urandom(8)", "random.random()", "open('/dev/urandom')", "ssl.RAND_bytes(8)"])
def test_a_draw_in_compiled_code_is_traced(start, draw):
    source = f"import os, random, ssl\nfor turn in range(20000):\n    if turn == 19999: {draw}"
    agent = start({"__main__.py": "import tickets\nmain = dict", **installed("tickets", source)})
    assert "by tickets_dist (tickets/__init__.py:3)" in agent.snapshot().hypercall["unsafe"]


def test_the_stand_ins_behave_as_the_built_in_functions(start):
    agent = start("""
        import os, pickle, random
        class Holder:
            urandom = os.urandom
        def main(args):
            again = [pickle.loads(pickle.dumps(one)) for one in (os.urandom, random.Random(1).random)]
            return [len(Holder().urandom(3)), again[0] is os.urandom, again[1](), random.Random(1).getrandbits(8)]
    """)
    assert agent.restore().run() == [3, True, 0.13436424411240122, 34]
