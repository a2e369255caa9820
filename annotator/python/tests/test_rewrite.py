"""The rewritten source and the report on each function."""

import ast
import traceback
import warnings
from unittest import mock

import pytest
from fireworks_annotator import annotate, report

LOOP = "def größe(n):\n    return sum(i for i in range(n))\n"
ACTION = LOOP + "def main(params):\n    return {'é': größe(params['n'])}"


def run(annotation):
    namespace = {"__fireworks_jit": lambda function: function}
    exec(annotation.code, namespace)
    return namespace


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        ACTION.encode(),
        ACTION.encode("utf-8-sig"),
        ACTION.replace("\n", "\r\n").encode(),
        f"#!/usr/bin/env python\n# coding: latin-1\n{ACTION}".encode("latin-1"),
        f"{ACTION}  # no newline".encode(),
    ],
)
def test_source_as_people_save_it_gains_the_three_steps(source, jit):
    annotation = annotate(source, "/action/__main__.py", "main", jit=jit)
    namespace, platform = run(annotation), mock.Mock(**{"activations.return_value": ["first"]})
    namespace["__fireworks_main"](platform)
    call = mock.call
    assert platform.mock_calls == [
        call.jit(),
        call.snapshot(),
        call.activations(),
        call.call(namespace["main"], "first"),
    ]
    assert namespace["main"]({"n": 4}) == {"é": 6}
    assert ("@__fireworks_jit\ndef größe" in annotation.source) == jit


@pytest.mark.parametrize("entry", ["platform", "activation"])
def test_an_entry_point_is_not_hidden_by_the_steps_own_names(entry):
    namespace = run(annotate(f"def {entry}(params): pass".encode(), "a.py", entry, jit=False))
    platform = mock.Mock(**{"activations.return_value": [1]})
    namespace["__fireworks_main"](platform)
    platform.call.assert_called_once_with(namespace[entry], 1)


@pytest.mark.parametrize(
    "source",
    [
        b"# caf\xe9\nx = '\xc3\xa9'\n",
        b"x = '\xc3\xa9'\r\n\r\n# caf\xe9",
        b"# caf\xe9\n# coding: latin-1\nx = '\xe9'\n",
    ],
)
def test_a_comment_may_hold_whatever_bytes_python_allows(source):
    try:
        compile(source, "a.py", "exec")
    except SyntaxError:
        pytest.skip("this Python refuses the file")
    assert run(annotate(source, "a.py", "main", jit=True))["x"] == "é"


def test_the_printed_source_is_what_runs():
    source = f"if True:\n\t@staticmethod\n\tdef f(n):\n\t\twhile n: n -= 1\n{ACTION}"
    trees = []

    def compiler(tree, *arguments, **keywords):
        trees.append(ast.dump(tree) if isinstance(tree, ast.AST) else None)
        return compile(tree, *arguments, **keywords)

    with mock.patch("fireworks_annotator.rewrite.compile", compiler, create=True):
        annotation = annotate(source.encode(), "/action/__main__.py", "main", jit=True)
    assert annotation.source.count("@__fireworks_jit") == 3
    assert ast.dump(ast.parse(annotation.source)) == trees[-1]


def test_tracebacks_keep_the_users_lines():
    with pytest.raises(TypeError) as caught:
        run(annotate(ACTION.encode(), "/action/__main__.py", "main", jit=True))["main"]({"n": None})
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(caught.tb)[1:]]
    assert frames == [("/action/__main__.py", 4), ("/action/__main__.py", 2)]


@pytest.mark.parametrize(
    "source",
    [b"x = (1,\n", b"def main(p):\n", b"x = 1\n@print", b"x = '\xff'", b"# coding: no\n", b"x = 1 \\", b"x = 1 \\\n"],
)
def test_a_syntax_error_is_the_one_that_python_raises(source):
    with pytest.raises(SyntaxError) as expected:
        compile(source, "a.py", "exec")
    with pytest.raises(SyntaxError) as actual:
        annotate(source, "a.py", "main", jit=True)
    assert (actual.value.msg, actual.value.lineno) == (expected.value.msg, expected.value.lineno)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(("source", "doc"), [(b"", None), (b"# C:\\\n", None), (b"'Mine.'", "Mine.")])
def test_the_docstring_is_the_users_or_none(source, doc, jit):
    assert run(annotate(source, "a.py", "main", jit=jit)).get("__doc__") == doc


def test_a_syntax_warning_is_shown_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        annotate(b"def f(n):\n    return n is 1\n", "a.py", None, jit=True)
    assert len(caught) == 1


def test_a_failed_rewrite_leaves_the_action_as_written():
    with mock.patch("fireworks_annotator.analysis.Project.add", side_effect=RuntimeError):
        annotation = annotate(ACTION.encode(), "a.py", "main", jit=True)
    assert annotation.source == annotate(ACTION.encode(), "a.py", "main", jit=False).source
    assert run(annotation)["main"]({"n": 3}) == {"é": 3}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("print(n)", "calls print, which is not compiled"),
        ("time.time()", "calls time.time, which is not compiled"),
        ("random.seed(1)", "calls random.seed, which is not compiled"),
        ("global COUNT; COUNT = 1", "assigns to the global COUNT"),
        ("n.total = 1", "assigns to the attribute total"),
        ("n.write(1)", "calls the method write, which is not compiled"),
        ("del n", "deletes a variable"),
        ("x = yield n", "uses the result of a yield"),
        ("n = map(abs, n)", "keeps the result of map for later"),
        ("n.split(sep=None)", "passes sep to split"),
        ("import signal", "is in a file that uses signals, whose handlers would wait for it"),
        ("noisy()", "calls noisy, which is not a candidate"),
    ],
)
def test_the_report_says_why_and_where(line, reason):
    source = f"import random, time\ndef f(n):\n    for _ in range(3):\n        {line}\ndef noisy():\n    print()\n"
    found = annotate(source.encode(), "/action/__main__.py", "main", jit=True).functions[0]
    assert found == {
        "file": "__main__.py",
        "name": "f",
        "line": 2,
        "candidate": False,
        "reason": reason,
        "reasonLine": 4,
    }


def test_the_report_covers_the_actions_own_files_only(tmp_path):
    files = {
        "__main__.py": "from lib.maths import square\ndef total(n):\n    return sum(square(i) for i in range(n))\n",
        "lib/maths.py": "def square(x):\n    return x * x\ndef unused(x):\n    return x\nclass C:\n    def m(s): pass",
        "broken.py": "def (",
        "virtualenv/lib/thing.py": LOOP,
        "shipped/__init__.py": LOOP,
        "shipped-1.0.dist-info/RECORD": "shipped/__init__.py,,\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [(found["file"], found["name"], found["candidate"]) for found in report(str(tmp_path))] == [
        ("__main__.py", "total", True),
        ("lib/maths.py", "square", True),
        ("lib/maths.py", "unused", False),
        ("lib/maths.py", "C.m", False),
    ]
