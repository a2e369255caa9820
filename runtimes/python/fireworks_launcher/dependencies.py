"""The packages that an action brings: its `virtualenv` folder, or a `requirements.txt` to make one from."""

import os
import site
import subprocess
import sys
from pathlib import Path

from . import logs
from .failure import LoadFailure
from .interpreter import PYPY

_VERSION = f"{'pypy' if PYPY else 'python'}{sys.version_info.major}.{sys.version_info.minor}"


def activate(root: Path) -> None:
    """Put the action's packages first on `sys.path`."""
    folder, requirements = root / "virtualenv", root / "requirements.txt"
    if not folder.is_dir():
        if not requirements.is_file():
            return
        _install(requirements, folder)
    scripts = [path for name in ("bin", "Scripts") if (path := folder / name / "activate_this.py").is_file()]
    packages = _site_packages(folder)
    if not scripts and not packages:
        raise LoadFailure("Invalid virtualenv. Zip file does not include 'activate_this.py' or 'site-packages'.")

    before = list(sys.path)
    if scripts:
        exec(compile(scripts[0].read_bytes(), scripts[0], "exec", dont_inherit=True), {"__file__": str(scripts[0])})
    else:
        os.environ["VIRTUAL_ENV"] = str(folder)
        os.environ["PATH"] = os.pathsep.join([str(folder / "bin"), *os.get_exec_path()])
    # A script from Windows names its packages with backslashes, and an old one takes Python 3.10 for 3.1.
    if packages and os.path.realpath(packages) not in map(os.path.realpath, sys.path):
        site.addsitedir(str(packages))
    sys.path.sort(key=before.__contains__)


def _site_packages(folder: Path) -> Path | None:
    patterns = (f"lib/{_VERSION}/site-packages", "[Ll]ib/site-packages", "lib*/python*/site-packages")
    return next((path for pattern in patterns for path in sorted(folder.glob(pattern))), None)


def _install(requirements: Path, folder: Path) -> None:
    # Isolated, so that the action's modules cannot stand in for those that pip imports.
    pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check"]
    options = ["--ignore-installed", "--no-cache-dir", "--no-compile", "--no-warn-script-location"]
    done = subprocess.run(
        [*pip, *options, "--prefix", str(folder), "--requirement", str(requirements)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        logs.warn(done.stdout.rstrip())
        lines = done.stdout.strip().splitlines() or [f"pip ended with status {done.returncode}"]
        cause = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
        raise LoadFailure(f"requirements.txt could not be installed: {cause}")
    # The file may have listed nothing.
    (folder / "lib" / _VERSION / "site-packages").mkdir(parents=True, exist_ok=True)
