import subprocess
import sys

import pytest
from guest_agent import CLONES, Agent


def pytest_addoption(parser):
    parser.addoption("--pypy", metavar="PROGRAM", help="run the launcher on this PyPy")


def pytest_configure(config):
    config.addinivalue_line("markers", "cpython: holds only for a launcher on CPython")
    config.addinivalue_line("markers", "pypy: holds only for a launcher on PyPy")


def pytest_collection_modifyitems(config, items):
    other = "cpython" if config.getoption("pypy", None) else "pypy"
    items[:] = [item for item in items if not item.get_closest_marker(other)]


@pytest.fixture(scope="session", autouse=True)
def preloaded_library():
    subprocess.run([CLONES / "build.sh"], check=True)


@pytest.fixture
def start(tmp_path, pytestconfig):
    """Starts launchers up to `ready`, and ends them and their children after the test."""
    agents, interpreter = [], pytestconfig.getoption("pypy", None) or sys.executable

    def start(files, startup=None):
        agents.append(Agent(tmp_path / str(len(agents)), files, startup, interpreter))
        agents[-1].expect("ready")
        return agents[-1]

    yield start
    for agent in agents:
        agent.close()
