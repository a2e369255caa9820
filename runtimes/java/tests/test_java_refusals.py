import zipfile

import pytest

ACCEPTS = "The annotation fireworks-snapshot true accepts that"


@pytest.mark.parametrize(
    "method, named",
    [
        ("Libraries#objectId", "org.bson.types.ObjectId drew"),
        ("org.library.Ids#next", "org.library.Ids.<clinit>(Ids.java:7)"),
        ("org.library.Library#uuid", "Library.uuid("),
        ("org.library.Library#threadLocal", "Library.threadLocal("),
        ("org.library.Library#splittable", "Library.splittable("),
        ("org.library.Library#seedsFromTheClock", "Library.seedsFromTheClock("),
        ("org.library.Library#keepsSubclass", "Library$Xorshift is a random generator"),
        ("Libraries#twister", "math3.random.BitsStreamGenerator is a random generator"),
        ("Resources#drawsBefore", "org.library.Ids drew"),
    ],
)
def test_what_a_library_may_keep_is_unsafe(start, method, named):
    jvm = start()
    jvm.call(method)
    answer = jvm.order("snapshot")
    assert answer.startswith("unsafe ") and named in answer and answer.endswith(ACCEPTS)


def test_the_annotation_accepts_what_libraries_keep(start):
    jvm = start()
    for method in "Libraries#objectId", "Libraries#twister", "org.library.Library#keepsSubclass":
        jvm.call(method)
    assert jvm.order("snapshot accepts-sharing") == "ready"


@pytest.mark.parametrize("method, named", [("makesEngine", "Engine"), ("keepsSecureSubclass", "Buffered")])
def test_no_annotation_accepts_an_unknown_secure_generator(start, method, named):
    jvm = start()
    jvm.call(f"org.library.Library#{method}")
    assert jvm.order("snapshot accepts-sharing").startswith(f"unsafe org.library.Library${named} is a secure")


def test_semerus_use_of_openssl_is_unsafe(start):
    jvm = start()
    jvm.call("sun.security.ec.NativeECKeyPairGenerator#load")
    assert "may have started OpenSSL's random generator" in jvm.order("snapshot accepts-sharing")


def test_what_keeps_nothing_gets_a_snapshot_in_silence(start):
    jvm = start()
    for method in "Main#harmless", "org.library.Library#onlyMakesGenerators", "org.library.Library#dropsSubclass":
        jvm.call(method)
    jvm.clone()
    assert jvm.log() == ""


def test_the_actions_own_draws_get_one_warning(start):
    jvm = start()
    jvm.call("Main#id")
    jvm.call("Libraries#randomString")
    jvm.clone()
    [warning] = jvm.log().splitlines()
    assert "com.acme.shop.Main.id(Main.java:" in warning and "Libraries.randomString(" in warning


@pytest.mark.parametrize(
    "main, answer",
    [
        ("com.acme.shop.api.v1.Orders", "ready"),
        ("com.acme.Main", "ready"),
        ("com.acme.sh.Main", "unsafe"),
        (None, "unsafe"),
    ],
)
def test_the_main_class_says_which_code_is_the_actions_own(start, main, answer):
    jvm = start(main=main)
    jvm.call("Main#id")
    assert jvm.order("snapshot").split()[0] == answer


def test_many_draws_do_not_hide_a_static_initialiser(start):
    jvm = start()
    jvm.call("Main#drawMany")
    jvm.call("org.library.Ids#next")
    assert jvm.order("snapshot").startswith("unsafe org.library.Ids drew")


def test_the_warning_says_when_tracing_stopped(start):
    jvm = start()
    jvm.call("Main#drawMany")
    jvm.clone()
    assert "not all of them were traced" in jvm.log()


def test_an_agent_that_ran_earlier_is_unsafe(start, tmp_path):
    with zipfile.ZipFile(tmp_path / "earlier.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Premain-Class: Earlier\n")
    jvm = start(options=[f"-javaagent:{tmp_path}/earlier.jar"])
    assert jvm.call("Main#id")
    assert jvm.order("snapshot accepts-sharing").startswith("unsafe Earlier was loaded before")


def test_a_jvm_that_stores_seeds_is_unsafe(start, tmp_path):
    (tmp_path / "security").write_text("securerandom.source=\n")
    jvm = start(options=[f"-Djava.security.properties={tmp_path}/security"])
    assert jvm.order("snapshot").startswith("unsafe its JVM keeps a store of seeds")


def test_a_jdk_that_the_rewriter_cannot_read_is_unsafe(start, built, tmp_path):
    """Without ASM the rewriter throws, as it does for a class file that is too new. The JVM ignores that."""
    for jar in "agent.jar", "boot.jar", "rewriter.jar":
        (tmp_path / jar).write_bytes((built / "agent" / jar).read_bytes())
    with zipfile.ZipFile(built / "agent/asm.jar") as whole, zipfile.ZipFile(tmp_path / "asm.jar", "w") as broken:
        for name in whole.namelist():
            if not name.endswith("/ClassReader.class"):
                broken.writestr(name, whole.read(name))
    jvm = start(agent=tmp_path)
    assert jvm.call("Main#id")
    answer = jvm.order("snapshot accepts-sharing")
    assert answer.startswith("unsafe fireworks cannot reseed") and "java.util.Random is not noticed" in answer
