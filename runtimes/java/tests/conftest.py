import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from jvm import Jvm

HERE = Path(__file__).parent
JDK_8 = Path(os.environ.get("FIREWORKS_JDK8", HERE.parents[2] / ".tools/jdk8"))
# FIREWORKS_JVMS takes the homes of other JVMs to test on, with colons between them.
JVMS = os.environ.get("FIREWORKS_JVMS", f"{JDK_8}:/usr/lib/jvm/default-java").split(":")
JARS = {
    "crac-0.1.3": "io/github/crac/org-crac/0.1.3/org-crac-0.1.3",
    "crac-1.4.0": "org/crac/crac/1.4.0/crac-1.4.0",
    "crac-1.5.0": "org/crac/crac/1.5.0/crac-1.5.0",
    "libraries/bson": "org/mongodb/bson/5.2.1/bson-5.2.1",
    "libraries/lang": "org/apache/commons/commons-lang3/3.17.0/commons-lang3-3.17.0",
    "libraries/math": "org/apache/commons/commons-math3/3.6.1/commons-math3-3.6.1",
}


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder with the agent, the programs of the tests, and their jars from Maven Central."""
    folder = tmp_path_factory.mktemp("java")
    subprocess.run(["sh", HERE.parent / "build.sh", JDK_8, "agent"], cwd=folder, check=True)
    for name, path in JARS.items():
        url = f"https://repo.maven.apache.org/maven2/{path}.jar"
        subprocess.run(
            ["curl", "-fsSL", "--retry", "3", "--create-dirs", "-o", f"{folder}/{name}.jar", url], check=True
        )
    for program in "host", "action":
        (folder / program).mkdir()
        javac = [JDK_8 / "bin/javac", "-Xlint:all", "-Werror", "-encoding", "UTF-8", "-d", program]
        sources = (HERE / program).rglob("*.java")
        subprocess.run([*javac, "-cp", "crac-0.1.3.jar:libraries/*", *sources], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session", params=JVMS, ids=os.path.basename)
def jdk(request):
    home = Path(request.param)
    version = subprocess.run([home / "bin/java", "-version"], capture_output=True, text=True, check=True).stderr
    return SimpleNamespace(home=home, release=int(re.search(r'version "(?:1\.)?(\d+)', version)[1]))


@pytest.fixture
def start(jdk, built, tmp_path):
    """Starts JVMs until the action is loaded, and ends them after the test."""
    jvms = []

    def start(main="com.acme.shop.Main#main", crac="crac-1.5.0", options=(), listens=True, agent=built / "agent"):
        jvms.append(Jvm(jdk, built, tmp_path / str(len(jvms)), main, crac, options, listens, agent))
        if listens:
            jvms[-1].accept()
        jvms[-1].wait_until_loaded()
        return jvms[-1]

    yield start
    for jvm in jvms:
        jvm.close()
