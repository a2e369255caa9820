"""Each draw before the snapshot is traced to its package and line, and judged."""

import subprocess
from pathlib import Path

import pytest
from fireworks_launcher.clones.repairs import REPAIRS
from guest_agent import CLONES

WARNING = "fireworks: a random value that is kept from before the snapshot is the same in every clone"


def installed(name, source, file="__init__.py"):
    """A package as `pip install --target` leaves it."""
    return {f"{name}/{file}": source, f"{name}_dist-1.0.dist-info/RECORD": f"{name}/{file},,\n"}


def places(agent):
    (warning,) = [line for line in agent.stderr.splitlines() if line.startswith(WARNING)]
    return warning.partition("drawn at: ")[2]


@pytest.mark.parametrize("draw", [
    "os.urandom(8)", "secrets.token_hex()", "uuid.uuid4()", "uuid.getnode()", "random.random()", "saved()",
    "random.getrandbits(64)", "random.choice('ab')", "random.Random().gauss(0, 1)", "random.SystemRandom().random()",
    "open('/dev/urandom', 'rb').read(8)", "ssl.RAND_bytes(8)",
])  # fmt: skip
def test_a_draw_by_an_unknown_package_costs_the_snapshot(start, draw):
    source = f"import os, random, secrets, ssl, uuid\nfrom random import random as saved\nkept = {draw}"
    agent = start({"__main__.py": "import tickets\nmain = dict", **installed("tickets", source)}).snapshot()
    assert agent.hypercall["unsafe"] == (
        "random values were drawn before the snapshot by tickets_dist (tickets/__init__.py:3),"
        " and clones might repeat them. The annotation fireworks-snapshot true accepts that"
    )


@pytest.mark.cpython
def test_what_is_reseeded_or_seeded_on_purpose_is_no_draw(start):
    agent = start({"__main__.py": "import tickets\nmain = dict", **installed("tickets", """
        import multiprocessing, random, tempfile
        import numpy
        generators = random.Random(), numpy.random.default_rng()
        table = random.Random(1).sample(range(100), 10)
        folder = tempfile.TemporaryDirectory()
    """)}).snapshot(jit=True)
    assert (agent.hypercall["unsafe"], agent.stderr) == ("", "")


def test_a_first_use_in_a_warm_up_or_on_a_thread_is_seen(start):
    package = installed("tickets", "import os\ndef issue():\n    return os.urandom(8)")
    warmed = start({"__main__.py": "import tickets\nmain = lambda args: [len(tickets.issue())]", **package})
    assert "tickets/__init__.py:3" in warmed.snapshot(warmup=[{}]).hypercall["unsafe"]
    source = "import threading, tickets\n(thread := threading.Thread(target=tickets.issue)).start()\nthread.join()"
    threaded = start({"__main__.py": source + "\nmain = dict", **package})
    assert "tickets/__init__.py:3" in threaded.snapshot().hypercall["unsafe"]


def test_the_owner_may_accept_the_sharing(start):
    files = {"__main__.py": "import tickets\nmain = dict", **installed("tickets", "import os\nos.urandom(1)")}
    assert places(start(files).restore(acceptsSharing=True)) == "tickets/__init__.py:2"


def test_the_actions_own_draws_get_one_warning_with_their_lines(start):
    agent = start({
        "__main__.py": "import uuid, lib\nworker = uuid.uuid4()\nmain = lambda args: [worker.hex]",
        "lib.py": "import random\nfor _ in range(3):\n    random.random()",
    }).restore(jit=True)
    assert places(agent) == "lib.py:3, __main__.py:2"


def test_a_package_that_passes_its_draws_on_leaves_the_blame_to_its_caller(start):
    helper = installed("shortuuid", "import os\nos.urandom(1)\ndef uuid():\n    return os.urandom(16)")
    assert start({"__main__.py": "import shortuuid\nmain = dict", **helper}).restore().stderr == ""
    own = start({"__main__.py": "import shortuuid\nshortuuid.uuid()\nmain = dict", **helper})
    assert places(own.restore()) == "__main__.py:2"
    tickets = installed("tickets", "import shortuuid\nprefix = shortuuid.uuid()")
    other = start({"__main__.py": "import tickets\nmain = dict", **helper, **tickets})
    assert "by tickets_dist (tickets/__init__.py:2)," in other.snapshot().hypercall["unsafe"]


def test_a_package_in_a_virtualenv_needs_no_record(start):
    package = {"virtualenv/lib/site-packages/ids.py": "import os\nos.urandom(1)"}
    files = {"__main__.py": "import ids\nmain = dict", **package}
    assert "by ids.py (ids.py:2)," in start(files).snapshot().hypercall["unsafe"]


def test_a_repair_that_does_not_fit_the_release_costs_the_snapshot(start):
    files = {"__main__.py": "import sentry_sdk\nmain = dict", **installed("sentry_sdk", "import os\nos.urandom(1)")}
    assert "sentry_sdk/__init__.py:2" in start(files).snapshot().hypercall["unsafe"]


@pytest.mark.parametrize("attribute,kept", [("_pid", True), ("_machine_bytes", False)])
def test_an_object_id_keeps_the_snapshot_only_if_it_notices_a_fork(start, attribute, kept):
    package = installed("bson", f"import os\nclass ObjectId:\n    {attribute} = os.urandom(3)", "objectid.py")
    agent = start({"__main__.py": "import bson.objectid\nmain = dict", **package})
    assert (agent.snapshot().hypercall["unsafe"] == "") == kept


def test_tracing_gives_up_on_a_simulation_and_says_so(start):
    agent = start("import random\nfor _ in range(20000): random.random()\nmain = dict").restore()
    assert places(agent) == "__main__.py:2, any line that drew from `random` after the first 10,000 draws"


def test_a_traced_generator_behaves_as_before(start):
    agent = start("""
        import random
        try:
            random.Random(1).getrandbits(-1)
        except ValueError as error:
            problem = str(error)
        main = lambda args, first=random.Random(1).random(): [problem, first == random.Random(1).random()]
    """)
    assert agent.restore().run() == ["number of bits must be non-negative", True]


@pytest.mark.parametrize("call,drawn", [
    ("getrandom(bytes, 8, 0)", True), ("getentropy(bytes, 8)", True), ("syscall(318, bytes, 8, 0)", True),
    ('open("/dev/urandom", 0)', True), ('fopen("/dev/random", "r")', True),
    ("getrandom(bytes, 8, 4 /* GRND_INSECURE */)", False), ('open("/dev/null", 0)', False),
])  # fmt: skip
def test_a_native_librarys_draw_is_traced_to_its_file(start, call, drawn):
    source = "import ctypes\nctypes.CDLL('tickets/native.so').draw()\nmain = dict"
    package = installed("tickets", f"char bytes[8]; void draw(void) {{ {call}; }}", "n.c")
    agent = start({"__main__.py": source, **package})
    subprocess.run(["tcc", "-w", "-shared", "-o", "native.so", "n.c"], cwd=agent.dir / "tickets", check=True)
    assert ("by tickets_dist (tickets/native.so)," in agent.snapshot().hypercall["unsafe"]) == drawn


def test_each_row_of_the_table_is_whole():
    node_repairs = Path(CLONES, "../node/clones/repairs.js").read_text()
    for line in (CLONES / "packages.tsv").read_text().splitlines()[1:]:
        registry, _, verdict, why = line.split("\t")
        repairs = f"'{verdict}'" in node_repairs if registry == "npm" else verdict in (*REPAIRS, "forks")
        assert registry in ("python", "pypi", "npm") and why.endswith("."), line
        assert verdict in ("harmless", "passes", "keeps") or repairs, line
