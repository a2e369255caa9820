import pytest


@pytest.mark.parametrize("crac", ["crac-0.1.3", "crac-1.4.0", "crac-1.5.0"])
def test_hooks_run_in_reverse_and_then_in_order(start, crac):
    jvm = start(crac=crac)
    jvm.call("Resources#two")
    assert jvm.order("snapshot") == "ready hooks"
    assert jvm.call("Resources#calls") == "before second, before first"
    assert jvm.order("resume fw-1") == "ready"
    assert jvm.call("Resources#calls") == "before second, before first, after first, after second"


def test_a_hook_that_throws_fails_the_snapshot(start):
    jvm = start()
    jvm.call("Resources#throwsBefore")
    assert jvm.order("snapshot") == "failed beforeCheckpoint threw java.lang.IllegalStateException: two lines é"
    assert "at com.acme.shop.Resources.beforeCheckpoint" in jvm.log()


def test_a_hook_that_throws_fails_the_clone(start):
    jvm = start()
    jvm.call("Resources#throwsAfter")
    assert jvm.order("snapshot") == "ready hooks"
    assert jvm.order("resume fw-1").startswith("failed afterRestore threw java.lang.IllegalStateException")
    assert "at com.acme.shop.Resources.afterRestore" in jvm.log()


def test_a_clone_has_its_own_host_name(start):
    jvm = start()
    assert jvm.call("Main#hostName") == "fireworks"
    jvm.clone()
    assert jvm.call("Main#hostName") == "fw-1"


def test_the_action_sees_neither_the_agents_thread_nor_asm_and_the_jvm_exits(start):
    for jvm in start(listens=False), start():
        assert jvm.call("Main#surroundings") == "1 null"
        assert jvm.exit() == 0
        assert jvm.log() == ""


def test_a_clone_exits(start):
    jvm = start()
    jvm.clone()
    assert jvm.exit() == 0


def test_threads_go_on_if_the_platform_hangs_up(start):
    jvm = start()
    assert jvm.order("snapshot") == "ready"
    assert jvm.call("Main#drawInThreads") == "0"
    jvm.hang_up()
    assert jvm.call("Main#join") == "6"


def test_an_unknown_order_fails(start):
    assert start().order("snapshot please") == "failed the Java agent expected snapshot, and got snapshot please"
