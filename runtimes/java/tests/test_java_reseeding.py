import pytest

REWOUND = ["Rewound#thisThread", "Rewound#otherThread", "Rewound#newSplittable", "Rewound#newSha1"]


def make(jvm, jdk):
    jvm.call("Live#make")
    if jdk.release >= 9:
        jvm.call("Live#makeDrbg")
    if jdk.release >= 17:
        jvm.call("Live#makeAlgorithms")


def draw(jvm):
    """Returns each generator's next value, and that of its copy."""
    return {name: values.split(",") for name, values in (one.split("=") for one in jvm.call("Live#draw").split(";"))}


@pytest.mark.parametrize("copied", ["before the snapshot", "in the snapshot"])
def test_live_generators_leave_their_sequence_unless_seeded(start, jdk, copied):
    plain = start(listens=False)
    make(plain, jdk)
    plain.call("Live#copy")
    expected = draw(plain)
    assert len(expected) >= (46 if jdk.release >= 17 else 15)
    assert [name for name, (value, twin) in expected.items() if value != twin] == [], "copies must predict values"

    jvm = start()
    make(jvm, jdk)
    jvm.call("Live#copy")
    assert jvm.order("snapshot") == "ready"
    if copied == "in the snapshot":
        jvm.call("Live#copy")
    assert jvm.order("resume fw-1") == "ready"
    drawn = draw(jvm)
    seeded = {name: values for name, values in expected.items() if name.startswith("seeded")}
    assert {name: values for name, values in drawn.items() if values[0] == values[1]} == seeded


def test_threads_and_new_generators_do_not_depend_on_the_jdks_seeds_alone(start):
    plain = start(listens=False)
    for method in REWOUND:
        assert plain.call(method) == plain.call(method), "rewinding must repeat values"

    jvm = start()
    before = [jvm.call(method) for method in REWOUND]
    jvm.clone()
    for method, value in zip(REWOUND, before, strict=True):
        assert jvm.call(method) != value, method


def test_a_clone_takes_its_seeds_from_the_kernel(start):
    jvm = start()
    assert jvm.order("snapshot") == "ready"
    salt, seeds = map(int, jvm.call("Rewound#agentsSeeds").split())
    assert jvm.order("resume fw-1") == "ready"
    new_salt, new_seeds = map(int, jvm.call("Rewound#agentsSeeds").split())
    assert new_salt != salt
    assert new_seeds % 2**64 not in {(seeds + step * 0x9E3779B97F4A7C15) % 2**64 for step in range(10_000)}


def test_no_thread_draws_between_the_snapshot_and_the_reseeding(start):
    jvm = start()
    assert jvm.order("snapshot") == "ready"
    assert jvm.call("Main#drawInThreads") == "0"
    assert jvm.order("resume fw-1") == "ready"
    assert jvm.call("Main#join") == "6"


def test_busy_threads_neither_refill_a_buffer_nor_stop_a_clone(start):
    jvm = start()
    jvm.call("Main#drawAllTheTime")
    assert jvm.order("snapshot") == "ready"
    assert jvm.call("Main#bufferedBytes") == "0"
    assert jvm.order("resume fw-1") == "ready"
    assert jvm.call("Main#stop") == "1"


def test_a_clone_loads_no_class_to_reseed(start, jdk, tmp_path):
    if jdk.release == 8:
        pytest.skip("Java 8 cannot log the classes that it loads to a file")
    classes = tmp_path / "classes"
    jvm = start(options=[f"-Xlog:class+load:file={classes}"])
    make(jvm, jdk)
    assert jvm.order("snapshot") == "ready"
    before = classes.read_text()
    assert "fireworks.agent.SelfCheck" in before
    assert jvm.order("resume fw-1") == "ready"
    assert classes.read_text().removeprefix(before) == ""
