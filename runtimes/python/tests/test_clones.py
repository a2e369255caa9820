"""Clones draw new random numbers.

Without a VM a process has one future, so these tests work out before the snapshot what each generator would draw next
if nothing reseeded it. That is what all clones would share.
"""

import random
import shutil
import ssl
import textwrap
import time
from pathlib import Path

import pytest
from guest_agent import DEADLINE_SECONDS

# The action defines `generators` by name, and `draw`. Copies are drawn from, so that the generators stay as they are.
FORETELL = """
import copy
def beforeSnapshot():
    global foretold
    foretold = {name: draw(copy.deepcopy(generator)) for name, generator in generators.items()}
def main(args):
    if args.get("warm"):
        return warm() or {}
    drawn = {name: draw(generator) for name, generator in generators.items()}
    return {"repeated": sorted(name for name in drawn if drawn[name] == foretold[name]), "drawn": drawn}
"""


def foretell(start, source, **fields):
    return start(textwrap.dedent(source) + FORETELL).restore(**fields).run()


def seeded(result):
    return sorted(name for name in result["drawn"] if name.startswith("seeded"))


def test_a_clone_of_the_base_is_reseeded(start):
    source = "import random\nfirst = random.random()\nmain = lambda args: [first]"
    agent = start(source, startup="import random; random.seed(1)")
    assert agent.load().run() != [random.Random(1).random()]


def test_standard_generators(start):
    result = foretell(start, """
        import copy, gc, pickle, random, tempfile, time
        class Dice(random.Random):
            __hash__ = None
        def changed(generator, change):
            change(generator)
            return generator
        saved = random.getstate()
        random.seed(1)
        random.setstate(saved)
        original = random.Random()
        generators = {
            "global": random._inst,
            "plain": original,
            "copy": copy.copy(original),
            "subclass": Dice(),
            "spare": changed(random.Random(), draw := lambda generator: generator.gauss(0, 1)),
            "tempfile": tempfile._get_candidate_names().rng,
            "unseeded again": changed(random.Random(1), random.Random.seed),
            "clock": random.Random(time.time()),
            "clock in ns": random.Random(time.time_ns()),
            "seeded": random.Random(0),
            "seeded hugely": random.Random(10**400),
            "seeded subclass": Dice("text"),
            "seeded later": changed(random.Random(), lambda generator: generator.seed(5)),
            "seeded pickle": pickle.loads(pickle.dumps(random.Random(7))),
        }
        getattr(gc, "freeze", int)()
    """)
    assert result["repeated"] == seeded(result)
    assert result["drawn"]["plain"] == result["drawn"]["copy"] != result["drawn"]["subclass"]


def test_a_saved_reference_draws_from_the_users_seed_as_if_no_warm_up_had_run(start):
    agent = start("from random import random, seed\nseed(42)\nmain = lambda args: [random()]")
    assert agent.restore(jit=True, warmup=[{}]).run() == [random.Random(42).random()]


@pytest.mark.cpython
def test_compiled_code_draws_from_the_reseeded_generator(start):
    agent = start("""
        import random
        def total(n):
            result = 0.0
            for _ in range(n):
                result += random.random()
            return result
        def beforeSnapshot():
            global foretold
            twin = random.Random()
            twin.setstate(random.getstate())
            foretold = twin.random()
        def main(args):
            return {} if "n" in args and total(args["n"]) else [total(1) == foretold]
    """).restore(jit=True, warmup=[{"n": 100_000}])
    assert agent.hypercall["jit"] == ["total"]
    assert agent.run() == [False]


@pytest.mark.cpython
def test_a_seed_set_by_a_warm_up_does_not_reach_clones(start):
    result = foretell(start, """
        import random
        generators = {"random": random._inst}
        draw = lambda generator: generator.random()
        def warm():
            import numpy as np
            random.seed(1)
            np.random.seed(1)
            generators["numpy"] = np.random.mtrand._rand
            generators["seeded lazily"] = np.random.default_rng(1)
    """, warmup=[{"warm": True}])
    assert result["repeated"] == ["seeded lazily"]


@pytest.mark.cpython
def test_numpy_generators(start):
    result = foretell(start, """
        import copy, time
        import numpy as np
        from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, Philox, RandomState, SeedSequence, default_rng
        def draw(generator):
            if isinstance(generator, SeedSequence):
                generator = generator.spawn(1)[0]
            if not isinstance(generator, RandomState):
                generator = default_rng(generator)
            return generator.standard_normal()
        def changed(generator, change):
            change(generator)
            return generator
        saved = np.random.get_state()
        np.random.seed(1)
        np.random.set_state(saved)
        parent = default_rng()
        generators = {
            "global": np.random.mtrand._rand,
            "default": parent,
            "copy": copy.deepcopy(parent),
            "advanced copy": copy.deepcopy(parent.bit_generator).advance(2**64),
            "child": parent.spawn(1)[0],
            "grandchild": SeedSequence().spawn(1)[0].spawn(1)[0],
            "spare": changed(RandomState(), draw),
            "unseeded again": changed(RandomState(1), RandomState.seed),
            "jumped": PCG64().jumped(),
            "clock": RandomState(int(time.time())),
            "clock in ns": default_rng(time.time_ns()),
            **{engine.__name__: engine() for engine in (MT19937, PCG64, PCG64DXSM, SFC64, Philox)},
            "seeded": default_rng(0),
            "seeded legacy": changed(RandomState(0), draw),
            "seeded child": default_rng(1).spawn(1)[0],
            "seeded sequence": SeedSequence([1, 2]),
            "seeded and jumped": PCG64(1).jumped(),
            "seeded by key": Philox(key=1),
            "seeded by state": changed(RandomState(), lambda legacy: legacy.set_state(RandomState(1).get_state())),
        }
    """)
    drawn = result["drawn"]
    assert result["repeated"] == seeded(result)
    assert drawn.pop("copy") == drawn["default"]
    unseeded = [value for name, value in drawn.items() if not name.startswith("seeded")]
    assert len(set(unseeded)) == len(unseeded)


@pytest.mark.cpython
def test_numpys_global_seed_and_logged_entropy_reproduce(start):
    agent = start("""
        import numpy as np
        from numpy.random import rand
        np.random.seed(42)
        rng = np.random.default_rng()
        def main(args):
            replay = np.random.default_rng(rng.bit_generator.seed_seq.entropy)
            return [rand() == np.random.RandomState(42).rand(), rng.random() == replay.random()]
    """)
    assert agent.restore(warmup=[{}]).run() == [True, True]


@pytest.mark.cpython
def test_the_sequence_behind_numpys_global_generator_is_renewed(start):
    # The snapshot holds the old pool in place of the entropy, so neither may be what a clone spawns from.
    agent = start("""
        import numpy as np
        sequence = np.random.get_bit_generator().seed_seq
        spawn = lambda parent: parent.spawn(1)[0].generate_state(4).tolist()
        stale = [spawn(np.random.SeedSequence(entropy)) for entropy in (sequence.entropy, sequence.pool)]
        main = lambda args: [spawn(sequence) in stale]
    """)
    assert agent.restore().run() == [False]


@pytest.mark.cpython
def test_numba_is_reseeded_on_each_thread_unless_seeded(start):
    agent = start("""
        import random
        from concurrent.futures import ThreadPoolExecutor
        import numba
        import numpy as np
        from numba import _helperlib as helpers
        @numba.njit
        def draw(seed):
            if seed:
                np.random.seed(seed)
            return random.random(), np.random.random()
        def foretell():
            addresses = helpers.rnd_get_py_state_ptr(), helpers.rnd_get_np_state_ptr()
            states = {at: helpers.rnd_get_state(at) for at in addresses}
            drawn = draw(0)
            for at, state in states.items():
                helpers.rnd_set_state(at, state)
            return drawn
        plain, seeded = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        def everywhere(function, *arguments):
            return [function(*arguments), *(pool.submit(function, *arguments).result() for pool in (plain, seeded))]
        everywhere(draw, 0)
        seeded.submit(draw, 7).result()
        with ThreadPoolExecutor(1) as ended:
            ended.submit(draw, 0)
        foretold = everywhere(foretell)
        def main(args):
            return [[a == b for a, b in zip(*pair)] for pair in zip(foretold, everywhere(draw, 0))]
    """)
    assert agent.restore().run() == [[False, False], [False, False], [False, True]]


@pytest.mark.cpython
def test_threads_and_signal_handlers_wait_for_the_reseeding(start):
    agent = start("""
        import random, signal, threading, time
        random.setstate(random.getstate())
        stream = random.Random()
        stream.setstate(random.getstate())
        draws = {"busy 1": [], "busy 2": [], "sleepy": [], "signal": []}
        def draw(name):
            draws[name].append((time.monotonic_ns(), random.random()))
        def loop(name):
            while not stop:
                draw(name)
                if name == "sleepy":
                    time.sleep(0.05)
                sum(range(2000))
        stop = False
        for name in ("busy 1", "busy 2", "sleepy"):
            threading.Thread(target=loop, args=[name], daemon=True).start()
        signal.signal(signal.SIGALRM, lambda *_: draw("signal"))
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        def main(args):
            global stop
            for _ in range(6000):
                if all(found and found[-1][0] > args["resumed"] for found in draws.values()):
                    break
                time.sleep(0.01)
            stop = True
            signal.setitimer(signal.ITIMER_REAL, 0)
            stale = {stream.random() for _ in range(sum(map(len, draws.values())) + 10)}
            return {
                name: sorted({(at > args["resumed"], value in stale) for at, value in found if at > args["held"]})
                for name, found in draws.items()
            }
    """).snapshot()
    held = time.monotonic_ns()
    assert not agent.hypercall["unsafe"]
    # Time for the threads to do wrong. The assertion does not depend on its length.
    time.sleep(0.3)
    resumed = time.monotonic_ns()
    result = agent.resume().run({"held": held, "resumed": resumed})
    assert result == dict.fromkeys(["busy 1", "busy 2", "sleepy", "signal"], [[True, False]])


@pytest.mark.cpython
def test_a_thread_that_wakes_does_not_even_finish_its_line(start):
    agent = start("""
        import os, threading
        os.mkfifo("wake")
        wake = os.open("wake", os.O_RDWR)
        thread = threading.Thread(target=lambda: (os.read(wake, 1), os.mkdir("ran")))
        thread.start()
        main = lambda args: [thread.join(60), os.path.exists("ran")]
    """).snapshot()
    (agent.dir / "wake").write_bytes(b"x")
    time.sleep(0.2)
    assert not (agent.dir / "ran").exists()
    assert agent.resume().run() == [None, True]


@pytest.mark.cpython
def test_threads_that_come_and_go_pass_the_gate(start):
    agent = start("""
        import threading
        stop = False
        def churn():
            while not stop:
                threads = [threading.Thread(target=int) for _ in range(8)]
                [thread.start() for thread in threads]
                [thread.join() for thread in threads]
        churning = threading.Thread(target=churn)
        churning.start()
        def main(args):
            global stop
            stop = True
            churning.join(60)
            return [churning.is_alive()]
    """)
    assert agent.restore().run() == [False]


def loaded_library(prefix):
    paths = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    return next(path for path in paths if Path(path).name.startswith(prefix))


@pytest.mark.skipif(ssl.OPENSSL_VERSION_INFO < (3,), reason="reads a counter that only OpenSSL 3 has")
def test_each_copy_of_openssl_is_reseeded(start):
    agent = start(f"""
        import ctypes, ssl
        libraries = [ctypes.CDLL({loaded_library("libcrypto")!r}), ctypes.CDLL("./libcrypto-1a2b.so")]
        def reseeds(library):
            \"\"\"Draw, and return how often the generator that served the draw has been seeded.\"\"\"
            assert library.RAND_bytes(ctypes.create_string_buffer(8), 8) == 1
            library.RAND_get0_public.restype = ctypes.c_void_p
            count, name = ctypes.c_uint(), ctypes.create_string_buffer(b"reseed_counter")
            parameters = (ctypes.c_size_t * 10)(ctypes.addressof(name), 2, ctypes.addressof(count), 4)
            assert library.EVP_RAND_CTX_get_params(ctypes.c_void_p(library.RAND_get0_public(None)), parameters) == 1
            return count.value
        before = list(map(reseeds, libraries))
        assert before == list(map(reseeds, libraries))
        def main(args):
            return [reseeds(library) > count for library, count in zip(libraries, before)]
    """)
    shutil.copy(loaded_library("libcrypto"), agent.dir / "libcrypto-1a2b.so")
    assert agent.restore().run() == [True, True]


def test_sqlite_is_reseeded(start):
    # SQLite does not notice a fork, so a child draws what a clone would.
    agent = start("""
        import os, sqlite3
        database = sqlite3.connect(":memory:")
        draw = lambda: database.execute("select hex(randomblob(16))").fetchone()[0]
        draw()
        reader, writer = os.pipe()
        if not os.fork():
            os.write(writer, draw().encode())
            os._exit(0)
        os.wait()
        main = lambda args: [draw() == os.read(reader, 32).decode()]
    """)
    assert agent.restore().run() == [False]


def test_a_hidden_copy_of_openssl_is_unsafe(start):
    agent = start("import ctypes\nctypes.CDLL('./_driver.so')\nmain = dict")
    shutil.copy(loaded_library("libcrypto"), agent.dir / "_driver.so")
    assert agent.snapshot().hypercall["unsafe"] == "_driver.so has a copy of OpenSSL that cannot be reseeded"


def test_a_generator_with_its_own_state_is_unsafe(start):
    agent = start("""
        import os, random
        class Own(random.Random):
            def seed(self, value=None):
                self.state = value or os.urandom(1)[0]
            def random(self):
                return self.state / 256
        generator, main = Own(), dict
    """)
    assert "Own, a subclass of random.Random" in agent.snapshot().hypercall["unsafe"]


@pytest.mark.cpython
def test_a_thread_in_a_long_native_call_is_unsafe(start):
    agent = start("""
        import hashlib, threading
        started = threading.Event()
        threading.Thread(target=lambda: started.set() or hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)).start()
        started.wait()
        main = dict
    """)
    assert "long native call" in agent.snapshot().hypercall["unsafe"]


@pytest.mark.parametrize("probe", [False, True])
def test_a_clone_that_gets_no_entropy_fails(start, probe):
    agent = start("""
        import os
        def urandom(size):
            raise OSError("no entropy")
        os.urandom, main = urandom, dict
    """).snapshot()
    error = agent.resume(probe=probe).expect("failed")["error"]
    assert error == "The random number generators could not be reseeded: OSError: no entropy"
    assert agent.process.wait(DEADLINE_SECONDS) != 0
