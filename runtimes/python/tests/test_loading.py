"""Source files, archives, packages and load errors."""

import sys
import zipfile

import pytest
from guest_agent import LAUNCHER

PREFIX = "Initialization has failed due to: "
VERSION = f"python3.{sys.version_info.minor}"
USES_PACKAGE = "import greeting\ndef main(args):\n    return [greeting.TEXT]\n"


@pytest.mark.parametrize(
    "source",
    [
        "\ufeffdef main(args):\r\n    größe = 'é'\r\n    return [größe]\r\n".encode(),
        "#!/usr/bin/env python\n# coding: latin-1\ndef main(args):\n    return ['é']  # no newline".encode("latin-1"),
    ],
)
@pytest.mark.parametrize("jit", [False, True])
def test_source_as_people_save_it(start, source, jit):
    assert start(source).restore(file="__main__.py", jit=jit).run() == ["é"]


def test_an_archive_with_its_own_entry_point_modules_and_files(start):
    agent = start({
        "__main__.py": """
            import sys
            from lib.reader import read
            def größe(args):
                import main__
                return [read(), __name__, __file__, main__.größe is größe, sys.path[0]]
            if __name__ == "__main__":
                sys.exit(1)
        """,
        "lib/reader.py": "def read():\n    return open('data').read()",
        "data": "text",
    }).load(main="größe")
    assert agent.run() == ["text", "main__", str(agent.dir / "__main__.py"), True, str(agent.dir)]


def test_variables_that_python_reads_at_start_up(start):
    source = "import time, greeting\nmain = lambda args: [time.tzname[0], time.localtime(0).tm_hour, greeting.TEXT]"
    agent = start({"__main__.py": source, "vendor/greeting.py": "TEXT = 'hello'"})
    assert agent.load(env={"TZ": "JST-9", "PYTHONPATH": "vendor"}).run() == ["JST", 9, "hello"]


def test_an_entry_point_from_module_getattr(start):
    assert start("def __getattr__(name):\n    return lambda args: [name]").load(main="lazy").run() == ["lazy"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("x = 1\ndef 1():\n", "SyntaxError: invalid syntax ({dir}/__main__.py, line 2)"),
        ({"__main__.py": "import a", "a.py": "pass\n\n1 1"}, "SyntaxError: invalid syntax ({dir}/a.py, line 3)"),
        ("import absent", "ModuleNotFoundError: No module named 'absent' ({dir}/__main__.py, line 1)"),
        (
            {"__main__.py": "import a", "a.py": "import importlib\nimportlib.import_module('absent')"},
            "ModuleNotFoundError: No module named 'absent' ({dir}/a.py, line 2)",
        ),
        ("def niam(args): pass", "the entry point 'main' is not defined in __main__.py"),
        ("main = 'text'", "the entry point 'main' is not callable: it is a str"),
        ("import sys\nsys.exit(1)", "the action called sys.exit(1)"),
        (
            {"app/__main__.py": ""},
            "Zip file does not include __main__.py at its top level. "
            "It has app/__main__.py: zip that folder's contents.",
        ),
        (
            {"__main__.py": "", "virtualenv/notes": ""},
            "Invalid virtualenv. Zip file does not include 'activate_this.py' or 'site-packages'.",
        ),
    ],
)
def test_load_errors_name_their_cause(start, files, cause):
    agent = start(files)
    assert agent.load_error() == PREFIX + cause.format(dir=agent.dir)
    assert "fireworks_" not in agent.stderr


def test_a_load_error_is_logged_after_the_actions_output(start):
    agent = start("print('so far', end='')\n1 / 0")
    agent.load_error()
    assert agent.stdout == "so far"
    assert agent.stderr.startswith(f'Traceback (most recent call last):\n  File "{agent.dir}/__main__.py", line 2')


def test_the_actions_modules_win_over_the_launchers(start):
    names = ["ast", "random", "subprocess", "launcher", "secrets"]
    agent = start({
        "__main__.py": f"""
            import json, struct, sys
            def main(args):
                return [[__import__(name).OWN for name in {names}], json.dumps(struct.pack("b", 65).decode()), sys.path]
        """,
        **{f"{name}.py": "OWN = True" for name in names},
        "json.py": "raise ImportError('stock OpenWhisk never imports this one')",
        "struct/page.html": "",
    }).restore(jit=True)
    own, text, path = agent.run()
    assert (own, text) == ([True] * len(names), '"A"')
    assert not [folder for folder in path if folder.startswith(str(LAUNCHER.parents[2] / "annotator"))]
    assert str(LAUNCHER.parent) not in path
    assert agent.stderr == ""


@pytest.mark.parametrize(
    "layout",
    [
        {f"lib/{VERSION}/site-packages/greeting.py": "TEXT = 'hello'"},
        {"lib/python3.7/site-packages/greeting.py": "TEXT = 'hello'", "bin/activate_this.py": ""},
        {
            "Lib/site-packages/extra.pth": "deeper",
            "Lib/site-packages/deeper/greeting.py": "TEXT = 'hello'",
            "Scripts/activate_this.py": rb"import site; site.addsitedir(__file__ + '\\..\\..\\Lib\\site-packages')",
        },
        {
            "other/greeting.py": "TEXT = 'hello'",
            "bin/activate_this.py": "import sys; sys.path.append(__file__.replace('bin/activate_this.py', 'other'))",
        },
    ],
    ids=["venv", "other-version", "windows", "own-script"],
)
def test_a_virtualenv_comes_before_the_preinstalled_packages(start, layout):
    files = {f"virtualenv/{name}": text for name, text in layout.items()}
    files |= {"__main__.py": USES_PACKAGE, "requirements.txt": "--no-index\nnever-installed"}
    agent = start(files, startup="import sys; sys.path.append(__file__ + '.d')")
    (agent.folder / "startup/sitecustomize.py.d").mkdir()
    (agent.folder / "startup/sitecustomize.py.d/greeting.py").write_text("TEXT = 'preinstalled'")
    assert agent.load().run() == ["hello"]


def test_requirements_are_installed_when_there_is_no_virtualenv(start):
    agent = start({"__main__.py": USES_PACKAGE, "requirements.txt": "--no-index\n--find-links wheels\ngreeting==1"})
    (agent.dir / "wheels").mkdir()
    with zipfile.ZipFile(agent.dir / "wheels/greeting-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'from a wheel'")
        wheel.writestr("greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        wheel.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeting-1.dist-info/RECORD", "")
    assert agent.load().run() == ["from a wheel"]
    assert (agent.stdout, agent.stderr) == ("", "")


def test_a_requirement_that_cannot_be_installed_is_named(start):
    error = start({"__main__.py": USES_PACKAGE, "requirements.txt": "--no-index\ngreeting"}).load_error()
    assert error.startswith(PREFIX + "requirements.txt could not be installed: ") and "greeting" in error


@pytest.mark.cpython
def test_annotate_runs_nothing(start):
    agent = start({"__main__.py": "print('ran')\ndef main(args):\n    return {}\n", "a.py": "def f(n):\n    return n"})
    agent.order("annotate", jit=True)
    functions = agent.expect("annotated")["functions"]
    assert {(function["file"], function["name"]) for function in functions} == {("__main__.py", "main"), ("a.py", "f")}
    assert b"def __fireworks_main" in agent.body
    assert agent.stdout == ""


@pytest.mark.cpython
def test_annotate_reports_a_syntax_error(start):
    agent = start("def main(:")
    agent.order("annotate")
    assert "__main__.py, line 1" in agent.expect("failed")["error"]
