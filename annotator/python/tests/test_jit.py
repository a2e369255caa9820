"""Observing, the profile and the warm-up."""

import gc
import inspect
import os
import subprocess
import sys
import traceback
from pathlib import Path

import fireworks_annotator
import pytest
from fireworks_annotator.compiler import MEMORY_LIMIT

ACTION = """
def squares(n, scale=1):
    "Sums squares."
    total = 0
    for i in range(n):
        total += i * i // scale
    return total

def main(params):
    return {"total": squares(**params)}
"""
# Calling a function this often makes it hot, and each call's work is hundreds of times what it takes to be worth it.
OFTEN = 200


def returns(jit, name):
    return sum(native.returns for native in jit._sites[name].natives)


def test_a_hot_function_is_reported_once_and_compiled_at_the_next_load(deploy):
    jit, action = deploy(ACTION)
    assert (jit.compile(None), jit.candidates, jit.observations()) == ([], 2, [])
    expected = action.main({"n": 314_159})
    profile = jit.observations()
    assert profile == [
        {"function": "squares", "signature": "int,int"},
        {"function": "squares:5", "signature": "int,int,int"},
    ]
    action.main({"n": 314_159})
    assert jit.observations() == []

    jit, action = deploy(ACTION, profile)
    assert jit.compile(None) == ["squares"]
    assert action.main({"n": 314_159}) == expected
    assert (returns(jit, "squares"), jit.observations()) == (1, [])


def test_new_types_extend_the_profile(deploy):
    profile = [{"function": "squares", "signature": "int,int"}]
    jit, action = deploy(ACTION, profile)
    jit.compile(None)
    expected = action.main({"n": 200_000, "scale": 0.5})
    profile += jit.observations()
    assert profile[1:2] == [{"function": "squares", "signature": "int,float"}]

    jit, action = deploy(ACTION, profile)
    jit.compile(None)
    assert (action.main({"n": 200_000, "scale": 0.5}), action.main({"n": 4})) == (expected, {"total": 14})
    assert [native.returns for native in jit._sites["squares"].natives] == [1, 1]


def test_a_signature_holds_types_of_arguments_and_globals_but_no_value(deploy):
    source = "RATE = None\ndef f(rows, name, n):\n    return sum(rows[0][0] * RATE for _ in range(n))\n"
    jit, action = deploy(source)
    jit.compile(None)
    action.RATE = 7.25
    action.f([(4242, [1.5, 2])], "secret", 200_000)
    assert jit.observations() == [
        {"function": "f", "signature": "list[tuple[int,list[float|int]]],None,int;RATE=float"},
        {"function": "f:3", "signature": "int,list[tuple[int,list[float|int]]];RATE=float"},
    ]


def test_a_small_warm_up_is_enough_and_reaches_modules_imported_inside_functions(deploy):
    source = "def main(params):\n    import maths\n    return maths.squares(params['n'])\n"
    jit, action = deploy(source, maths=ACTION)
    assert jit.compile(lambda: action.main({"n": 2})) == ["maths.squares"]
    assert (action.main({"n": 1000}), returns(jit, "maths.squares")) == (332833500, 1)


def test_a_helper_in_another_file_is_compiled_into_its_caller(deploy):
    source = "import maths\ndef f(n):\n    return [maths.double(i) for i in range(n)]\n"
    jit, action = deploy(source, maths="def double(x):\n    return 2 * x\n")
    assert jit.compile(lambda: action.f(1)) == ["f", "maths.double"]
    assert (action.f(3), returns(jit, "f")) == ([0, 2, 4], 1)


def test_a_function_whose_arguments_cost_more_to_copy_than_it_saves_is_not_reported(deploy):
    jit, action = deploy("def first(rows):\n    for row in rows:\n        return row[0]\n")
    jit.compile(None)
    rows = [[0] * 100_000] * 10_000
    for _ in range(OFTEN):
        action.first(rows)
    assert jit.observations() == []


def test_long_calls_that_follow_many_short_ones_are_reported(deploy):
    jit, action = deploy("def total(n):\n    return sum(i * i for i in range(n))\n")
    jit.compile(None)
    for n in [0] * 40 + [50_000] * 30:
        action.total(n)
    assert [entry["function"] for entry in jit.observations()] == ["total", "total:2"]


def test_a_function_gets_its_own_code_back_while_watching_does_not_pay(deploy):
    jit, action = deploy("def count(items):\n    return sum(1 for _ in items)\n")
    plain = action.count.__code__
    jit.compile(None)
    # `__code__` always gives the plain one.
    assert not any(part is plain for part in gc.get_referents(action.count))
    for _ in range(OFTEN):
        action.count(iter(()))
    assert any(part is plain for part in gc.get_referents(action.count))
    assert jit.observations() == []


def test_a_compiled_function_looks_and_fails_like_the_original(deploy):
    jit, action = deploy(ACTION)
    original = action.squares
    assert jit.compile(lambda: action.main({"n": 2})) == ["squares"]
    assert action.squares is original
    assert (str(inspect.signature(original)), original.__doc__) == ("(n, scale=1)", "Sums squares.")
    with pytest.raises(ZeroDivisionError) as caught:
        action.main({"n": 2, "scale": 0})
    assert [(frame.name, frame.lineno) for frame in traceback.extract_tb(caught.tb)[1:]] == [
        ("main", 10),
        ("squares", 6),
    ]


@pytest.mark.parametrize(
    "signature", ["", "int", "int,exit()", "list[" * 60 + "]" * 60, "int," * 300, "int,tuple[", "int,int;=;x=y", "\0"]
)
def test_a_profile_that_makes_no_sense_compiles_nothing(deploy, signature):
    jit, action = deploy(ACTION, [{"function": "squares", "signature": signature}, {"function": "gone"}, {}])
    assert jit.compile(None) == []
    assert action.main({"n": 4}) == {"total": 14}


def test_types_that_cannot_be_compiled_are_refused_with_the_line(deploy):
    jit, action = deploy(
        "def f(text, n):\n    for _ in range(n):\n        found = sorted([{text}])\n    return found\n"
    )
    assert jit.compile(lambda: action.f("ab", 1)) == []
    assert [(refusal["reason"], refusal["reasonLine"]) for refusal in jit.refusals] == [("sorts a list of set", 3)]
    assert action.f("ab", 1) == [{"ab"}]


def test_the_overhead_allows_for_a_calls_copies(deploy):
    jit, action = deploy(ACTION)
    jit.compile(lambda: action.main({"n": 2}))
    assert jit.overhead_bytes >= MEMORY_LIMIT


def test_a_yield_that_compiled_code_would_leave_out_still_makes_a_generator(deploy):
    jit, action = deploy("def f(n):\n    for i in range(n):\n        assert i, (yield i)\n")
    assert jit.compile(lambda: next(action.f(1))) == []
    assert next(action.f(1)) == 0


def test_the_actions_own_numba_is_left_alone_and_listed(deploy):
    source = "import numba\n" + ACTION.replace("def squares", "@numba.njit\ndef squares")
    jit, action = deploy(source)
    assert (jit.compile(lambda: action.main({"n": 2})), jit.candidates) == (["squares"], 0)


def test_a_function_that_a_later_import_gives_to_numba_still_works(deploy):
    source = "import maths\ndef main(params):\n    import fast\n    return fast.squares(4, 1)\n"
    jit, action = deploy(source, maths=ACTION, fast="import maths, numba\nsquares = numba.njit(maths.squares)\n")
    jit.compile(None)
    assert action.main({}) == 14


@pytest.mark.parametrize(("warm", "loaded"), [("None", False), ("lambda: main({'n': 2})", True)])
def test_numba_is_only_loaded_when_there_is_something_to_compile(warm, loaded):
    script = f"""
import sys
from fireworks_annotator import Jit, annotate
jit = Jit("/action", [])
jit.install()
exec(annotate({ACTION.encode()!r}, "/action/__main__.py", "main", jit=True).code)
jit.compile({warm})
main({{"n": 100_000}})
jit.observations()
print("numba" in sys.modules, jit.overhead_bytes > 0)
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(fireworks_annotator.__file__).parent.parent)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=300)
    assert done.stdout == f"{loaded} {loaded}\n", done.stderr
