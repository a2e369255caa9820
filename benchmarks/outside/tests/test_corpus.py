import subprocess

import compare
import pytest

SUM = '''
def total(count):
    """
    >>> total(1000)
    499500
    {more}
    """
    result = 0
    for number in range(count):
        result += number
    return result
'''

pytestmark = pytest.mark.skipif(
    subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode != 0,
    reason="this user may not make a network namespace",
)


@pytest.fixture
def survey(tmp_path, capsys):
    def survey(**files):
        (tmp_path / "TheAlgorithms").mkdir()
        for name, text in files.items():
            (tmp_path / f"TheAlgorithms/{name}.py").write_text(text)
        status = compare.main([str(tmp_path), "--corpus", "--details", str(tmp_path / "details")])
        rows = (line.split("\t") for line in (tmp_path / "details").read_text().splitlines())
        return status, {place.partition(".")[0]: outcome for place, _, outcome in rows}, capsys.readouterr()

    return survey


def test_only_machine_code_that_answered_counts(survey, tmp_path):
    plain = SUM.format(more="")
    status, outcomes, printed = survey(
        answers=SUM.format(more=">>> open('litter', 'w').close()"),
        overflows=plain.replace("result = 0", "result = count << 60").replace("return result", "return result % 2**60"),
        untested=plain.replace(">>>", ""),
        online="import socket\n" + plain,
        lacking="import no_such_package\n" + plain,
        asking="input()\n" + plain,
        straight="def double(number):\n    return 2 * number\n",
    )
    assert outcomes == {
        "answers": "compiled code answered",
        "overflows": "compiled, but never answered: overflow",
        "untested": "not run: no doctest calls it",
        "online": "not run: its file uses the network",
        "lacking": "not run: its file needs a missing package",
        "asking": "not run: its file fails on import",
    }
    assert status == 0
    assert "| compiled code answered | 1 (17%) | 1 (17%) |" in printed.out
    assert not list(tmp_path.rglob("litter"))


def test_a_doctest_that_passes_only_as_written_fails_the_run(survey):
    example = ">>> hasattr(__import__('builtins'), '__fireworks_jit')\n    False"
    status, _, printed = survey(differs=SUM.format(more=example))
    assert status == 1
    assert "differs.py: differs.total, example 2: hasattr" in printed.err


def test_a_compiled_comprehension_does_not_count_as_a_compiled_for(survey):
    text = SUM.format(more="").replace("result = 0", "result = sum([0 * number for number in range(count)])")
    _, _, printed = survey(mixed=text.replace("+= number", "+= eval('number')"))
    assert "| candidates | 1 (100%) | 0 (0%) |" in printed.out
    assert "| compiled code answered | 1 (100%) | 0 (0%) |" in printed.out
