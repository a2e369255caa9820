import subprocess

import pytest
from guest_agent import CLONES, Agent


@pytest.fixture(scope="session", autouse=True)
def preloaded_library():
    subprocess.run([CLONES / "build.sh"], check=True)


@pytest.fixture
def start(tmp_path):
    """Starts launchers up to `ready`, and ends them and their children after the test."""
    agents = []

    def start(files, startup=None):
        agents.append(Agent(tmp_path / str(len(agents)), files, startup))
        agents[-1].expect("ready")
        return agents[-1]

    yield start
    for agent in agents:
        agent.close()
