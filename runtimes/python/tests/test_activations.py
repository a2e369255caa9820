"""Parameters in, results and logs out."""

import json
import time

import pytest
from guest_agent import DEADLINE_SECONDS, receive, send

ECHO = "def main(args):\n    return args\n"
EVAL = "def main(args):\n    return eval(args['code'])\n"


def test_values_echo(start):
    agent = start(ECHO).load()
    for value in ({"a": [1, 0.5, None, True]}, ["a", "b"], [], {"☃": "😀"}, {"n": 2**200}, {"big": "x" * 2**20}):
        assert agent.run(value) == value
    assert agent.run({"lone": "\ud800", "slash": "\\\udfff"}) == {"lone": "\ud800", "slash": "\\\udfff"}
    assert agent.exchange('{"raw": "☃"}')[1] == '{"raw":"☃"}'.encode()
    assert agent.exchange("null")[1] == b"{}"
    assert (agent.stdout, agent.stderr) == ("", "")


def test_integers_may_be_longer_than_pythons_limit_which_stays_in_force(start):
    agent = start("import sys\ndef main(args):\n    return [args[0] + 1, sys.get_int_max_str_digits()]").load()
    assert agent.exchange(f"[{'9' * 5000}]")[1] == f"[1{'0' * 5000},4300]".encode()


def test_the_result_has_the_id_and_the_time_of_entry(start):
    agent = start("import time\ndef main(args):\n    return [time.monotonic_ns()]").load()
    before = time.monotonic_ns()
    [inside] = agent.run()
    assert (agent.header["type"], agent.header["id"]) == ("result", 1)
    assert before <= agent.header["ns"] <= inside


def test_variables_are_set_before_loading_and_for_each_run(start):
    source = "import os\nAT_LOAD = os.environ['A']\ndef main(args):\n    return [AT_LOAD, os.environ['__OW_DEADLINE']]"
    agent = start(source).load(env={"A": "☃"})
    assert agent.run(env={"__OW_DEADLINE": "1"}) == ["☃", "1"]
    assert agent.run(env={"__OW_DEADLINE": "2"}) == ["☃", "2"]


def test_output_is_flushed_before_the_result(start):
    agent = start("""
        import sys
        def main(args):
            print("☃ \\ud800", end="")
            print("oops", end="", file=sys.stderr)
            return {}
    """).load()
    agent.run()
    assert (agent.stdout, agent.stderr) == ("☃ \\ud800", "oops")


def test_an_action_may_close_or_replace_its_streams(start):
    agent = start("import sys\ndef main(args):\n    sys.stderr.close()\n    sys.stdout = None\n    1 / 0").load()
    assert agent.run() == {"error": "division by zero"}


@pytest.mark.parametrize("jit", [False, True])
def test_an_exception_is_an_application_error_with_only_the_users_frames(start, jit):
    agent = start({
        "__main__.py": """
            def main(args):
                try:
                    import helper
                except KeyError as error:
                    raise ValueError("no good") from error
        """,
        "helper.py": "pass\n{}['k']\n",
    }).restore(jit=jit)
    assert agent.run() == {"error": "no good"}
    assert [line.strip() for line in agent.stderr.splitlines() if line.startswith("  File")] == [
        f'File "{agent.dir}/__main__.py", line 3, in main',
        f'File "{agent.dir}/helper.py", line 2, in <module>',
        f'File "{agent.dir}/__main__.py", line 5, in main',
    ]
    assert 'raise ValueError("no good") from error' in agent.stderr


def test_bad_results_are_developer_errors(start):
    agent = start(EVAL).load()

    def error(code):
        header, body = agent.exchange(json.dumps({"code": code}))
        assert body == b""
        return header["error"]

    for code in ("'text'", "None", "1", "{1}"):
        assert error(code) == "The action did not return a dictionary or array."
    prefix = "The action did not produce a valid JSON or JSON Array response: "
    assert error("{'a': {1}}") == prefix + "Object of type set is not JSON serializable"
    assert error("[float('nan')]").startswith(prefix + "Out of range float")
    assert error("(a := [], a.append(a))") == prefix + "Circular reference detected"
    assert agent.run({"code": "(1, {2: 3})"}) == [1, {"2": 3}]
    assert agent.run({"code": "{'error': 'sorry'}"}) == {"error": "sorry"}


def test_parameters_too_deep_to_read_fail_only_their_activation(start):
    agent = start(ECHO).load()
    assert "RecursionError" in agent.exchange("[" * 200_000 + "]" * 200_000)[0]["error"]
    assert agent.run([1]) == [1]


def test_a_patched_json_encoder_is_used(start):
    source = "import json\njson.JSONEncoder.default = lambda _, value: sorted(value)\nmain = lambda args: [{2, 1}]"
    assert start(source).load().run() == [[1, 2]]


def test_sys_exit_ends_the_process_although_a_thread_is_running(start):
    agent = start("""
        import sys, threading
        def main(args):
            threading.Thread(target=threading.Event().wait).start()
            print("bye", end="")
            sys.exit(3)
    """).load()
    assert agent.exchange("{}") == (None, b"")
    assert agent.process.wait(DEADLINE_SECONDS) == 3
    assert (agent.stdout, agent.stderr) == ("bye", "")


def test_the_launcher_ends_when_the_agent_hangs_up(start):
    agent = start(ECHO).load()
    agent.runs.close()
    assert agent.process.wait(DEADLINE_SECONDS) == 0


def test_an_activation_may_arrive_before_resume(start):
    agent = start("state = []\nafterRestore = lambda: state.append(1)\nmain = lambda args: state").snapshot()
    send(agent.runs, {"type": "run", "id": 7}, b"{}")
    assert receive(agent.resume().runs)[1] == b"[1]"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(start, method):
    agent = start("""
        import multiprocessing
        def total(n):
            return sum(i for i in range(n))
        def main(args):
            with multiprocessing.get_context(args["method"]).Pool(1) as pool:
                return pool.map(total, [4, 5])
    """).restore(jit=True)
    assert agent.run({"method": method}) == [6, 10]


def test_children_cannot_reach_the_agent(start):
    agent = start("""
        import os, subprocess
        def main(args):
            if args.get("fork"):
                if child := os.fork():
                    return {"parent": os.waitpid(child, 0)[1]}
                return {"child": True}
            listing = subprocess.run(["ls", "-l", "/proc/self/fd/"], close_fds=False, capture_output=True, text=True)
            return [listing.stdout]
    """).load()
    assert agent.run({"fork": True}) == {"parent": 0}
    [listing] = agent.run()
    assert "pipe:" in listing and "socket:" not in listing
