"""A clone looks like a forked child to libraries, and like the same process to the standard library."""

import os
import subprocess

import pytest

NATIVE = """
    char *mmap(), *marker;
    int pid, prepared, in_child;
    static void prepare(void) { prepared++; }
    static void child(void) { in_child++; }
    void start(int draws) {
        marker = mmap(0, 4096, 3, 0x22, -1, 0);
        madvise(marker, 4096, 18 /* MADV_WIPEONFORK */);
        *marker = 1;
        pid = getpid();
        __register_atfork(prepare, 0, child, 0);
        if (draws) getentropy(marker + 1, 8);
    }
    int state(void) { return (pid != getpid()) * 1000 + !*marker * 100 + prepared * 10 + in_child; }
"""


def test_the_process_id_changes_and_the_old_one_still_works(start):
    agent = start("""
        import os, signal
        from os import getpid
        at_load, caught = getpid(), []
        signal.signal(signal.SIGUSR1, lambda *_: caught.append(True))
        def main(args):
            os.kill(at_load, signal.SIGUSR1)
            status = open(f"/proc/{at_load}/status").read()
            return [getpid(), os.getpid(), at_load != os.getpid(), f"Tgid:\\t{os.getpid()}\\n" in status, caught]
    """)
    assert agent.restore().run() == [agent.process.pid, agent.process.pid, True, True, [True]]


def test_a_child_that_loading_forks_has_its_own_id(start):
    agent = start("""
        import os
        parent = os.getpid()
        reader, writer = os.pipe()
        if not (child := os.fork()):
            os.write(writer, b"%d" % os.getpid())
            os._exit(0)
        os.wait()
        main = lambda args: [int(os.read(reader, 20)) == child]
    """)
    assert agent.restore().run() == [True]


def test_a_fork_handler_may_wait_for_a_thread(start):
    agent = start("""
        import os, threading
        stop = threading.Event()
        (worker := threading.Thread(target=stop.wait)).start()
        os.register_at_fork(after_in_child=lambda: (stop.set(), worker.join()))
        main = lambda args: [worker.is_alive()]
    """)
    assert agent.restore().run() == [False]


def test_fork_handlers_run_in_order_and_not_for_a_probe(start):
    agent = start("""
        import os
        for name in "ab":
            os.register_at_fork(
                before=lambda name=name: print("before", name),
                after_in_parent=lambda: print("parent"),
                after_in_child=lambda name=name: print("child", name) or 1 / (name == "b"),
            )
        main, afterRestore = dict, lambda: print("hook")
    """)
    agent.snapshot().resume(probe=True).expect("alive")
    assert agent.stdout == "before b\nbefore a\n"
    agent.resume().run()
    assert agent.stdout == "before b\nbefore a\nchild a\nchild b\nhook\n"
    assert "ZeroDivisionError" in agent.stderr


@pytest.mark.cpython
def test_threads_event_loops_and_pools_from_loading_go_on(start):
    agent = start("""
        import asyncio, multiprocessing.pool, os, threading
        os.getpid()
        loop, pool = asyncio.new_event_loop(), multiprocessing.pool.ThreadPool(1)
        process = multiprocessing.Process(target=int)
        (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
        async def running():
            return asyncio.get_running_loop() is loop
        asyncio.run_coroutine_threadsafe(running(), loop).result()
        def main(args):
            pool.terminate(), pool.join(), process.start(), process.join()
            return [asyncio.run_coroutine_threadsafe(running(), loop).result(), thread.is_alive(), process.exitcode]
    """)
    assert agent.restore().run() == [True, True, 0]


@pytest.mark.parametrize("threaded,draws,state", [(False, False, 1111), (True, True, 1111), (True, False, 1100)])
def test_a_native_library_sees_a_new_id_a_wiped_page_and_its_handlers(start, threaded, draws, state):
    agent = start({"native.c": NATIVE, "__main__.py": f"""
        import ctypes, threading
        library = ctypes.CDLL("./native.so")
        library.start({draws})
        if {threaded}:
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        before = library.state()
        main = lambda args: [before, library.state()]
    """})
    subprocess.run(["tcc", "-w", "-shared", "-o", "native.so", "native.c"], cwd=agent.dir, check=True)
    assert agent.restore().run() == [0, state]


def test_multiprocessings_key_and_the_host_names_variable_are_renewed_unless_set(start):
    source = """
        import multiprocessing, os
        {}
        key = multiprocessing.current_process().authkey
        main = lambda args: [multiprocessing.current_process().authkey == key, os.environ["HOSTNAME"]]
    """
    env = {"HOSTNAME": os.uname().nodename}
    assert start(source.format("")).snapshot(env=env).resume(b"fw-1").run() == [False, "fw-1"]
    both = "multiprocessing.current_process().authkey, os.environ['HOSTNAME'] = b'secret', 'mine'"
    assert start(source.format(both)).snapshot(env=env).resume(b"fw-1").run() == [True, "mine"]


def test_child_processes_get_no_preloaded_library(start):
    assert start("import os\nmain = lambda args: ['LD_PRELOAD' in os.environ]").load().run() == [False]
