"""Installs conda-forge packages: conda_install.py FOLDER PATH_WHEN_RUN SPEC..."""

import asyncio
import sys
import tempfile
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def main(folder: str, path_when_run: str, specs: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=Path(folder).parent) as scratch:
        cache = Path(scratch)
        records = await solve(
            ["conda-forge"], specs, gateway=Gateway(cache_dir=cache), virtual_packages=VirtualPackage.detect()
        )
        print(f"installing {len(records)} packages", flush=True)
        await install(records, folder, cache_dir=cache, alternative_target_prefix=path_when_run, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
