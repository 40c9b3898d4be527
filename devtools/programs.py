"""Finding a server program on this machine, or else fetching it from conda-forge."""

import asyncio
import fcntl
import glob
import os
import shutil
import tempfile
from pathlib import Path

# Not under the home folder: when root runs the tests, the servers run as nobody, who must be able to read it.
CACHE = Path(tempfile.gettempdir(), f"csv-ingest-programs-{os.geteuid()}")


def from_conda_forge(spec):
    """The `bin` folder of an environment with this package."""
    from rattler import VirtualPackage, install, solve

    async def fetch():
        records = await solve(["conda-forge"], [spec], virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)

    CACHE.mkdir(mode=0o755, exist_ok=True)
    if CACHE.stat().st_uid != os.geteuid():
        raise RuntimeError(f"{CACHE} belongs to another user")
    prefix = CACHE / "".join(filter(str.isalnum, spec))
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            asyncio.run(fetch())
            (prefix / "complete").touch()
    return prefix / "bin"


def program(name, conda_package=None):
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return Path(found)
    if conda_package is None:
        raise RuntimeError(f"{name} is not installed. On Debian: apt-get install {name}")
    return from_conda_forge(conda_package) / name


def postgres_bin(major=None):
    installed = sorted(glob.glob(f"/usr/lib/postgresql/{major or '[1-9][5-9]'}/bin/initdb"))
    if not installed and not major and (on_path := shutil.which("initdb")):
        installed = [os.path.realpath(on_path)]
    return Path(installed[-1]).parent if installed else from_conda_forge(f"postgresql {major or 18}.*")
