"""The JIT step, the hypercall and the hooks."""

import pytest
from guest_agent import DEADLINE_SECONDS, LAUNCHER

HOOKS = """
    events = []
    def {before}():
        events.append("before")
    async def {after}():
        print("after")
        events.append("after")
    def main(args):
        events.append(args.pop("name"))
        return events
"""
HOT = """
    def total(n):
        result = 0
        for i in range(n):
            result += i * i % 7
        return result
    def main(args):
        import secrets
        return [total(args["n"]), getattr(secrets, "OWN", False)]
"""


@pytest.mark.parametrize("names", [("beforeSnapshot", "afterRestore"), ("before_snapshot", "after_restore")])
def test_warm_up_and_hooks_run_in_order(start, names):
    agent = start(HOOKS.format(before=names[0], after=names[1])).restore(warmup=[{"name": "w1"}, {"name": "w2"}])
    assert agent.hypercall["afterRestore"]
    assert agent.run({"name": "real"}) == ["w1", "w2", "before", "after", "real"]


def test_without_a_snapshot_neither_warm_up_nor_hooks_run(start):
    agent = start(HOOKS.format(before="beforeSnapshot", after="afterRestore")).load(warmup=[{"name": "w"}])
    assert agent.run({"name": "real"}) == ["real"]


def test_a_probe_runs_no_user_code(start):
    agent = start(HOOKS.format(before="beforeSnapshot", after="afterRestore")).snapshot().resume(probe=True)
    agent.expect("alive")
    agent.control.close()
    agent.process.wait(DEADLINE_SECONDS)
    assert agent.stdout == ""


def test_a_clone_serves_after_a_probe_that_called_nothing_of_the_action(start):
    agent = start("""
        import json, os
        calls, dumps = [], json.dumps
        json.dumps = lambda *args, **options: calls.append(1) or dumps(*args, **options)
        def beforeSnapshot():
            calls.clear()
        def main(args):
            return [len(calls), "__FIREWORKS_REHEARSAL" in os.environ]
    """)
    agent.snapshot().resume(probe=True).expect("alive")
    assert agent.resume().run() == [0, False]


def test_failing_hooks(start):
    agent = start("main = dict\ndef beforeSnapshot():\n    1 / 0").load(snapshot=True)
    assert agent.expect("failed")["error"].endswith("the beforeSnapshot hook: ZeroDivisionError: division by zero")
    agent = start("main = dict\ndef afterRestore():\n    1 / 0").restore()
    assert agent.expect("failed")["error"] == "The afterRestore hook failed: ZeroDivisionError: division by zero"
    assert "line 3, in afterRestore" in agent.stderr


@pytest.mark.parametrize("jit", [False, True])
def test_a_failed_warm_up_is_logged_and_stops_nothing(start, jit):
    codes = ["1 / 0", "{'error': 'sorry'}", "sys.exit(2)", "None", "{}"]
    agent = start("import sys\ndef main(args):\n    return eval(args['code'])")
    agent.restore(jit=jit, warmup=[{"code": code} for code in codes])
    assert [line for line in agent.stderr.splitlines() if line.startswith("Warm-up")] == [
        "Warm-up 1 of 5 failed: division by zero",
        "Warm-up 2 of 5 failed: sorry",
        "Warm-up 3 of 5 failed: the action called sys.exit(2)",
        "Warm-up 4 of 5 failed: The action did not return a dictionary or array.",
    ]
    assert not agent.hypercall["afterRestore"]
    assert agent.run({"code": "[1]"}) == [1]


@pytest.mark.cpython
def test_a_profile_is_compiled_in_the_next_snapshot_although_the_action_shadows_numbas_imports(start):
    files = {"__main__.py": HOT, "secrets.py": "OWN = True", "platform.py": "", "logging.py": ""}
    first = start(files).restore(jit=True)
    assert (first.hypercall["jit"], first.hypercall["candidates"]) == ([], 2)
    expected = [sum(i * i % 7 for i in range(500_000)), True]
    assert first.run({"n": 500_000}) == expected
    second = start(files).restore(jit=True, profile=first.header["profile"])
    assert second.hypercall["jit"] == ["total"] and second.hypercall["overheadBytes"] > 64 << 20
    assert second.run({"n": 500_000}) == expected


@pytest.mark.cpython
def test_only_a_warm_up_logs_why_a_function_stays_interpreted(start):
    source = "def grow(text):\n    for _ in range(2):\n        sorted([{text}])\ndef main(args):\n    grow(1)\n"
    warmed = start(source).restore(jit=True, warmup=[{}])
    profiled = start(source).restore(jit=True, profile=[{"function": "grow", "signature": "int"}])
    assert "grow(int) stays interpreted: sorts a list of set (line 3)\n" in warmed.stderr
    assert (profiled.stderr, profiled.hypercall["overheadBytes"]) == ("", 0)


@pytest.mark.parametrize("method", ["install", "compile", "observations"])
@pytest.mark.cpython
def test_a_failing_jit_leaves_the_action_running(start, method):
    startup = f"""
        import sys
        sys.path.append({str(LAUNCHER.parents[2] / "annotator/python")!r})
        from fireworks_annotator import Jit
        Jit.{method} = lambda *arguments, **keywords: 1 / 0
    """
    agent = start(HOT + "    real, main = main, lambda args: print('ran') or real(args)", startup)
    agent.restore(jit=True, warmup=[{"n": 0}] if method != "observations" else [])
    assert agent.run({"n": 3}) == [5, False]
    assert agent.stdout == ("ran\n" if method == "observations" else "ran\nran\n")
    assert "The JIT failed, and the action runs as written: ZeroDivisionError" in agent.stderr


@pytest.mark.cpython
def test_a_plain_action_loads_neither_numpy_nor_numba_and_its_heap_is_frozen(start):
    agent = start("""
        import gc, sys
        kept = [[]]
        def main(args):
            return [sorted({"numpy", "numba"} & set(sys.modules)), any(o is kept for o in gc.get_objects())]
    """).restore(jit=True)
    assert agent.run() == [[], False]


@pytest.mark.cpython
def test_compiled_code_that_never_answers_is_reported_and_can_be_left_out(start):
    source = """
        import sys
        def power(n):
            result = 1
            for _ in range(n):
                result *= 3
            return result
        def main(args):
            return [str(power(args["n"])), "numba" in sys.modules]
    """
    first = start(source).restore(jit=True, warmup=[{"n": 2}])
    assert first.run({"n": 50}) == [str(3**50), True]
    (verdict,) = first.header["verdicts"]
    code = {"function": "power", "signature": "int"}
    assert verdict == {**code, "reason": "an integer needs more than 64 bits (guard `overflow`)"}
    assert (first.run({"n": 1}), first.header["verdicts"]) == (["3", True], [code])
    assert (first.run({"n": 50})[0], first.header.get("verdicts")) == (str(3**50), None)

    second = start(source).restore(jit=True, warmup=[{"n": 2}], verdicts=[verdict])
    assert (second.hypercall["jit"], second.hypercall["overheadBytes"]) == ([], 0)
    assert second.run({"n": 50}) == [str(3**50), False]


@pytest.mark.parametrize(("words", "compiled"), [(2, []), (100_000, ["main", "vowels"])])
def test_a_warm_up_compiles_code_on_text_only_if_it_is_hot(start, words, compiled):
    source = """
        def vowels(text):
            return sum(1 for letter in text if letter in "aeiou")
        def main(args):
            return [vowels("word " * int(args.pop("words")))]
    """
    assert start(source).restore(jit=True, warmup=[{"words": words}]).hypercall["jit"] == compiled
