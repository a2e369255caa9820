import compare
import pytest
from catalog import Program

CALLS = """
from stopwatch import variables

def ours(program):
    return lambda: (program.work(200_000), variables["work"]["total"])[1]
"""
PROGRAM = """
import builtins
import pyperf

ANNOTATED = hasattr(builtins, "__fireworks_jit")

def squares(count, total=0):
    for number in range(count):
        total += number * number
    return total

def work(count):
    {statement}
    return pyperf.perf_counter()
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command on a program of ours, and returns its status, the cells of the program's row and its errors."""

    def run(statement):
        (tmp_path / "packages").mkdir()
        (tmp_path / "packages/our_calls.py").write_text(CALLS)
        (tmp_path / "ours.py").write_text(PROGRAM.format(statement=statement))
        monkeypatch.setattr(compare, "HANDLERS", [Program("ours", "ours.py", "our_calls")])
        status = compare.main([str(tmp_path), "--seconds", "0", "ours"])
        out, err = capsys.readouterr()
        titles, _, row = ([cell.strip() for cell in line.split("|")] for line in out.splitlines()[:3])
        return status, dict(zip(titles, row, strict=True)), err

    return run


def test_a_hot_function_is_learned_and_compiled_in_a_new_process(run):
    status, row, _ = run("total = squares(count)")
    assert (status, row["pairs"], row["remakes"]) == (0, "1", "1")
    assert "`squares`" in row["compiled"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("total = 1.0 if ANNOTATED else 1", "the answer is '(1.0, "),
        ("total = print(ANNOTATED)", "the output is 'True\\n', not 'False\\n'"),
        ("total = ANNOTATED and not __import__('random').random()", "the answer is '(False, "),
        ("total = 1 // (not ANNOTATED)", "ZeroDivisionError"),
    ],
)
def test_a_difference_from_plain_cpython_fails_the_run(run, statement, message):
    status, row, errors = run(statement)
    assert (status, row["CPython, ms"], row["gain"]) == (1, "WRONG", "")
    assert message in errors


def test_missing_sources_are_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        compare.main([str(tmp_path), "nbody"])
    assert "bm_nbody/run_benchmark.py is missing" in capsys.readouterr().err


def test_code_that_never_answers_is_measured_as_dropped(run):
    status, row, _ = run("total = squares(count, 2**63 - 9)")
    assert (status, row["remakes"], row["compiled"]) == (0, "2", "")
