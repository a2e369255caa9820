"""Real activations come before the snapshot."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from jvm import PATIENCE


@pytest.fixture
def serving(start):
    def serving(method, **options):
        jvm = start(**options)
        jvm.call("Main#hostName")
        assert jvm.order("serving") == "ready"
        jvm.call(method)
        return jvm

    return serving


@pytest.fixture
def web():
    """A server that keeps connections alive, and counts those that have been opened and closed."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle(self):
            server.opened += 1
            super().handle()
            server.closed.release()

        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nKeep-Alive: timeout=600\r\n\r\nok")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.opened, server.closed = 0, threading.Semaphore(0)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_clone_repeats_no_variable_connection_or_finished_work(serving, web, jdk):
    clients = 1 if jdk.release == 8 else 2
    jvm = serving("Served#fetch", options=[f"-Durl=http://127.0.0.1:{web.server_port}/"])
    jvm.call("Served#fetch")
    assert web.opened == clients
    assert jvm.call("Served#activation") == "id key;"
    jvm.call("Served#shortAndPeriodicWork")

    assert jvm.order("snapshot") == "ready hooks"
    assert jvm.call("Served#done") == "2"
    assert all(web.closed.acquire(timeout=PATIENCE) for _ in range(clients))

    assert jvm.order("resume fw-1") == "ready"
    assert jvm.call("Served#seen") == "null null;null null;"
    assert jvm.call("Main#hostName") == "fw-1"
    assert jvm.call("Served#fetch") == "fetched"
    assert web.opened == 2 * clients
    assert jvm.log() == ""


def test_what_each_clone_would_repeat_is_refused(serving):
    reasons = {
        "Served#timer": "a task scheduled on the thread reminders",
        "Served#executor": "a task scheduled on the thread pool-",
        "Served#thread": "at work in com.acme.shop.Served.lambda$thread$",
        "Served#manyIds": "too often to be traced",
    }
    # The agents wait for the work at the same time.
    with ThreadPoolExecutor(len(reasons)) as pool:
        answers = [pool.submit(serving(method).order, "snapshot") for method in reasons]
    for answer, reason in zip(answers, reasons.values(), strict=True):
        assert answer.result().startswith("unsafe ")
        assert reason in answer.result()
