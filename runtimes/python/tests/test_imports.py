"""Modules that activations import are loaded ahead, and no answer or side effect shows it."""

import socket
import textwrap

import pytest
from test_draws import installed

pytestmark = pytest.mark.cpython

# An activation runs the code that it is given. `ran` has the files whose top level it has really executed.
ACTION = """
    import logging, os, sys, warnings, base
    ran = []
    def main(args):
        sys.addaudithook(lambda event, values: event == "exec" and ran.append(os.path.basename(values[0].co_filename)))
        exec(args["code"], scope := dict(globals()))
        return [scope.get("answer"), ran]
"""
BASE = """
    MODE, options, plugins = "plain", {"sizes": [1]}, []
    class Plugin:
        level = 0
    class Slotted:
        __slots__ = ["value"]
    settings, slotted = Plugin(), Slotted()
    settings.colour = slotted.value = "red"
    def mode():
        return MODE
    import functools
    cached = functools.cache(mode)
"""


class Twins:
    """One action, with and without what a first activation has taught."""

    def __init__(self, start, files, teaching="import lazy"):
        self.start, self.files = start, {"__main__.py": ACTION, "base.py": BASE, **files}
        teacher = start(self.files).restore(jit=True, learn=True)
        teacher.run({"code": teaching})
        self.learned = teacher.header["learned"]

    def compare(self, code):
        """Return the answer, and the files that ran in the clone that had learned."""
        plain = self.start(self.files).restore()
        taught = self.start(self.files).restore(jit=True, learn=True, learned=self.learned)
        assert taught.stdout + taught.stderr == ""
        (expected, _), (answer, ran) = (agent.run({"code": textwrap.dedent(code)}) for agent in (plain, taught))
        logs = [(agent.stdout + agent.stderr).replace(str(agent.dir), "") for agent in (plain, taught)]
        assert (answer, logs[1]) == (expected, logs[0])
        return answer, ran


def test_names_are_reported_once_and_a_plain_action_reports_none(start):
    files = {"__main__.py": ACTION, "base.py": "", "lazy.py": "import inner", "inner.py": ""}
    agent = start(files).restore(jit=True, learn=True, learned=["lazy inner"])
    reports = []
    for code in ("", "try: import missing\nexcept ImportError: pass", "import lazy", "import lazy"):
        agent.run({"code": code})
        reports.append(agent.header.get("learned"))
    assert reports == [None, None, ["lazy"], None]


def test_names_are_untrusted(start):
    learned = ["", " ", "a b c", "../x", ".", "nowhere.at_all", "x\0", "ring ring", "ring", 7, "main__"]
    agent = start("def main(args):\n    print('ran')\n    return []").restore(jit=True, learned=learned)
    assert (agent.run(), agent.stdout, agent.stderr) == ([], "ran\n", "")


def test_what_loading_has_read_is_read_again_if_an_activation_has_changed_it(start):
    lazy = """
        import base, os, found
        seen = [os.environ.get("COLOUR"), base.mode(), base.options["sizes"][:], base.Plugin.level]
        seen += [base.settings.colour, base.slotted.value, open("data.txt").read(), found.WHERE, hasattr(base, "EXTRA")]
    """
    files = {"lazy.py": lazy, "data.txt": "a", "found.py": "WHERE = 1"}
    twins = Twins(start, {**files, "sub/data.txt": "b", "sub/found.py": "WHERE = 2"})
    usual, ran = twins.compare("os.environ['OTHER'] = 'x'; import lazy; answer = lazy.seen")
    assert "lazy.py" not in ran
    for change in (
        "os.environ['COLOUR'] = 'blue'", "base.MODE = 'loud'", "base.options['sizes'].append(2)",
        "base.Plugin.level = 1",
        "base.settings.colour = 'blue'", "base.slotted.value = 'blue'", "base.EXTRA = 1", "os.chdir('sub')",
        "with open('data.txt', 'w') as file: file.write('c')", "sys.path.insert(0, 'sub')",
        "with open('found.py', 'w') as file: file.write('WHERE = 3')",
        "sys.modules['found'] = type('', (), {'WHERE': 4})",
    ):  # fmt: skip
        assert twins.compare(f"{change}\nimport lazy; answer = lazy.seen")[0] != usual, change


def test_settings_are_read_again_however_they_were_reached(start):
    settings = """
        import decimal, enum
        MODE, RATE = "plain", decimal.Decimal(1)
        class Limits:
            SIZE = 1
        class Kind(enum.Enum):
            IMAGE = ["png"]
        def get(key):
            return globals()[key.upper()]
    """
    lazy = """
        from settings import RATE, Kind, Limits, get
        seen = [get("mode"), "{0.SIZE} MB".format(Limits), Kind.IMAGE.value[:], str(RATE * 1234)]
    """
    twins = Twins(start, {"__main__.py": ACTION + "    import settings", "settings.py": settings, "lazy.py": lazy})
    usual, ran = twins.compare("import lazy; answer = lazy.seen")
    assert "lazy.py" not in ran
    for change in ("MODE = 'loud'", "Limits.SIZE = 2", "Kind.IMAGE.value.append(1)", "decimal.getcontext().prec = 3"):
        assert twins.compare(f"settings.{change}; import lazy; answer = lazy.seen")[0] != usual, change


def test_modules_take_effect_in_the_order_of_this_activation(start):
    registers, inherits = "import base\nbase.plugins.append(__name__)", "import base\nclass Mine(base.Plugin): pass"
    for first, second, answer in (
        (registers, registers, "base.plugins"),
        (inherits, inherits, "str(base.Plugin.__subclasses__())"),
        ("import logging\nlogging.info('a')", "import logging\nlogging.basicConfig(level='INFO')", "0"),
        (*(f"import warnings\nwarnings.simplefilter('{how}')" for how in ("once", "ignore")), "warnings.filters[0]"),
    ):
        twins = Twins(start, {"a.py": first, "b.py": second, "lazy.py": "import b, a"}, "import a, b, lazy")
        twins.compare(f"import lazy; answer = str({answer})")


def test_subclasses_keep_their_order(start):
    lazy = "import base\nclass Mixin: pass\nclass A(base.Plugin, Mixin): pass\nclass B(Mixin): pass"
    code = "import lazy; answer = [one.__name__ for one in lazy.Mixin.__subclasses__()]"
    assert Twins(start, {"lazy.py": lazy}).compare(code) == (["A", "B"], ["<string>"])


def test_a_folder_on_the_path_is_looked_for_when_an_activation_first_needs_it(start):
    action = ACTION + "    sys.path[:0] = [os.path.abspath('fetched'), 'lib']"
    twins = Twins(start, {"__main__.py": action, "lib/x.py": "", "sub/lib/moved.py": ""}, "import colorsys")
    twins.compare("os.mkdir('fetched'); open('fetched/new.py', 'w').close(); os.chdir('sub'); import new, moved")


def test_a_link_that_now_leads_elsewhere_is_followed_again(start):
    files = {"lazy.py": "model = open('models/current').read()", "models/old": "old", "models/new": "new"}
    twins = Twins(start, {"__main__.py": ACTION + "    os.symlink('old', 'models/current')", **files})
    code = "os.remove('models/current'); os.symlink('new', 'models/current'); import lazy; answer = lazy.model"
    assert twins.compare(code)[0] == "new"


def test_a_warning_of_the_compiler_comes_with_the_import(start):
    files = {"__main__.py": ACTION + "    warnings.simplefilter('default')", "lazy.py": r"digit = '\d'"}
    assert "lazy.py" in Twins(start, files).compare("import lazy")[1]


def test_a_variable_that_main_set_while_learning_is_read_after_it_is_set(start):
    code = "os.environ['COLOUR'] = 'blue'; import lazy; answer = lazy.colour"
    twins = Twins(start, {"lazy.py": "import os, inner\ncolour = os.environ['COLOUR']", "inner.py": ""}, code)
    answer, ran = twins.compare(code)
    assert answer == "blue" and "inner.py" not in ran


def test_native_code_reads_a_variable_anew(start):
    twins = Twins(start, {}, "import sqlite3, lxml.etree")
    code = "os.environ['XML_DEBUG_CATALOG'] = '1'; import sqlite3, lxml.etree as e; answer = e.XML('<a/>').tag"
    assert "dbapi2.py" in twins.compare(code)[1]


def test_an_activation_that_does_not_import_a_module_sees_nothing_of_it(start):
    lazy = """
        import base, logging, warnings
        class Mine(base.Plugin): pass
        base.plugins.append("lazy")
        base.MODE = "patched"
        logging.basicConfig(level=logging.INFO)
        warnings.simplefilter("error", BytesWarning)
    """
    files = {"__main__.py": ACTION + "    import package", "package/__init__.py": "", "package/lazy.py": lazy}
    twins = Twins(start, files, "import package.lazy")
    look = """
        logging.getLogger().info("logged")
        answer = ["package.lazy" in sys.modules, hasattr(package, "lazy"), str(base.Plugin.__subclasses__())]
        answer += [base.plugins, base.MODE, str(warnings.filters)]
    """
    assert twins.compare(look)[0][:5] == [False, False, "[]", [], "plain"]
    earlier = "logging.getLogger('other').info('dropped'); logging.getLogger().info('dropped')"
    answer, ran = twins.compare(f"\n        {earlier}\n        import package.lazy" + look)
    assert answer[:5] == [True, True, "[<class 'package.lazy.Mine'>]", ["lazy"], "patched"] and "lazy.py" not in ran


def test_a_module_that_two_others_share_is_loaded_with_either_and_after_their_changes(start):
    files = {"one.py": "import shared", "two.py": "import base\nbase.MODE = 'two'\nimport shared"}
    twins = Twins(start, {**files, "shared.py": "import base\nmode = base.MODE"}, "import one, two")
    twins.learned.append("two shared")
    answer, ran = twins.compare("import one; answer = [one.shared.mode, 'two' in sys.modules]")
    assert (answer, ran) == (["plain", False], ["<string>"])
    assert twins.compare("import two; answer = [two.shared.mode, 'one' in sys.modules]")[0] == ["two", False]


def test_modules_that_do_more_than_read_are_left_to_the_activation(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        deeds = [
            "print('loading', end='')", f"open({str(tmp_path / 'written')!r}, 'a').write('x')",
            f"import socket; socket.create_connection({server.getsockname()})", "import os; os.system('echo child')",
            "import threading; threading.Thread().start()", "import time; began = time.time()",
            "import datetime; began = datetime.datetime.now()", "import random; random.seed(1)",
            "import json; json.JSONEncoder.extra = 1", "import os; os.environ['SET'] = '1'", "import os; os.getpid()",
            "import os; os.environ.get('__OW_ACTIVATION_ID')", "import sys; sys.setrecursionlimit(2000)",
            "import platform; platform.node()", "import warnings; warnings.warn('old', stacklevel=2)", "import tickets",
            "import ctypes; ctypes.CDLL(None).getenv(b'SET')", "open('/proc/uptime').close()",
            "import sys; sys.stdout.reconfigure(errors='replace')", "import base; base.cached()", "bytes(300 << 20)",
            "import base; base.cached.cache_clear()", "import base; base.Plugin.__subclasses__()",
            "import sys; list(sys.modules)", "import contextvars; contextvars.ContextVar('user').set(1)",
            "import threading; threading.Lock().locked()",
        ]  # fmt: skip
        files = {f"deed{n}.py": f"import inner{n}\n{deed}" for n, deed in enumerate(deeds)}
        files |= {f"inner{n}.py": "" for n in range(len(deeds))}
        code = "import " + ", ".join(f"deed{n}" for n in range(len(deeds)))
        twins = Twins(start, {**files, **installed("tickets", "import os\nprefix = os.urandom(4)")}, code)
        ran = twins.compare(code)[1]
        assert [name for name in ran if name in files] == list(files)[: len(deeds)]
        # Once for each of the three activations, and never for a snapshot.
        assert (tmp_path / "written").read_text() == "xxx"
        server.setblocking(False)
        for _ in range(3):
            server.accept()[0].close()
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_module_that_raises_does_so_in_the_activation(start):
    code = "try: import lazy\nexcept ZeroDivisionError: answer = 'inner' in sys.modules"
    answer, ran = Twins(start, {"lazy.py": "import inner\n1 / 0", "inner.py": ""}, code).compare(code)
    assert answer and ran == ["<string>", "lazy.py"]


def test_real_packages_are_loaded_ahead(start):
    code = """
        import requests
        from dateutil import parser
        answer = [requests.Request("GET", "http://bücher.example").prepare().url, str(parser.parse("4 May 2020"))]
        answer += [sorted(set(sys.modules)), str(warnings.filters), sorted(logging.root.manager.loggerDict)]
    """
    twins = Twins(start, {}, textwrap.dedent(code))
    assert {"sessions.py", "_parser.py"}.isdisjoint(twins.compare(code)[1])
    assert "sessions.py" in twins.compare("\n        os.environ['OTHER'] = '1'" + code)[1]


def test_sources_are_compiled_for_the_snapshot_and_own_folders_stay_as_they_are(start):
    source = """
        import os, sys
        def main(args):
            compiled = []
            sys.addaudithook(lambda event, values: event == "compile" and compiled.append(values[1]))
            import loud, own
            return [compiled, "__pycache__" in os.listdir()]
    """
    agent = start({"__main__.py": source, "own.py": "print('own')", **installed("loud", "print('loud')")})
    assert agent.restore(jit=True, learned=["loud", "own"]).stdout == ""
    assert (agent.run(), agent.stdout) == ([[], False], "loud\nown\n")
