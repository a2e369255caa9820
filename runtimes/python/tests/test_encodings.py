"""Source that is not UTF-8 either runs exactly, or is refused with its file and line."""

import pytest

ACTION = "def main(args):\n    return ['café']\n"
CODED = "# coding: cp1252\n" + ACTION


def through_wsk(source):
    return source.decode(errors="replace").encode()


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("name", ["__main__.py", "lib.py"])
@pytest.mark.parametrize(
    ("encoding", "cause", "line"), [("cp1252", "is not UTF-8", 2), ("utf-16-le", "is UTF-16", 1)]
)
def test_a_file_that_python_cannot_read_is_named(start, jit, name, encoding, cause, line):
    agent = start({"__main__.py": "from lib import main", name: ACTION.encode(encoding)})
    error = agent.load_error(jit=jit)
    assert cause in error and f"({agent.dir / name}, line {line})" in error


@pytest.mark.parametrize(
    ("source", "cause", "line"),
    [
        (ACTION.encode("cp1252"), "wsk dropped letters", 2),
        (CODED.encode("cp1252"), "wsk dropped letters", 3),
        ("# é\r\nx = f'''{1}\r\n€'''".encode("cp1252"), "wsk dropped letters", 3),
        ("\ngröße = 1".encode("cp1252"), "wsk dropped letters", 2),
        (ACTION.encode("utf-16"), "is UTF-16", 1),
    ],
)
def test_source_that_wsk_has_damaged_is_refused(start, source, cause, line):
    error = start(through_wsk(source)).load_error(file="__main__.py", lossy=True)
    assert cause in error and f"__main__.py, line {line})" in error


def test_comments_and_docstrings_may_be_damaged(start):
    source = "# é\ndef main(args):\n    'é'\n    return ['\\ufffd']\n"
    agent = start(through_wsk(source.encode("cp1252"))).load(file="__main__.py", lossy=True)
    assert (agent.run(), agent.stderr) == (["\ufffd"], "")


@pytest.mark.parametrize(("text", "warns"), [("\ufffd", True), ("\ufffdé", False)])
def test_a_replacement_character_of_unknown_origin_runs(start, text, warns):
    agent = start(f"def main(args):\n    return ['{text}']").load(file="__main__.py")
    assert (agent.run(), "holds U+FFFD" in agent.stderr) == ([text], warns)


def test_an_imported_file_may_name_its_encoding(start):
    agent = start({"__main__.py": "from lib import main", "lib.py": CODED.encode("cp1252")})
    assert agent.restore(jit=True).run() == ["café"]
