"""Usage: make_environment.py FILE PREFIX. Installs a conda environment file into a new folder.

tools/environment.sh runs this in a virtual environment that holds installer_requirements.txt.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

import rattler
import yaml


async def make(file: Path, prefix: Path) -> None:
    dependencies = yaml.safe_load(file.read_text())["dependencies"]
    # The wheel takes the libraries' licences from the unpacked packages, so they are kept.
    cache = prefix.parent / "packages"
    records = await rattler.solve(
        ["conda-forge"],
        [each for each in dependencies if isinstance(each, str)],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=cache, execute_link_scripts=True, show_progress=False
    )
    for section in dependencies:
        if isinstance(section, dict):
            pip = [str(prefix / "bin/python"), "-I", "-m", "pip", "install", "--quiet"]
            subprocess.run([*pip, "--root-user-action=ignore", *section["pip"]], check=True)


if __name__ == "__main__":
    try:
        asyncio.run(make(*map(Path, sys.argv[1:])))
    except Exception as error:  # Rattler's errors have no common base.
        sys.exit(f"error: can't install {sys.argv[1]}: {error}")
