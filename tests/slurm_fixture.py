"""A private one-node Slurm on loopback. Tests never submit to a site's own.

from slurm_fixture import slurm, slurm_daemons  # noqa: F401

def test_something(slurm):
    run(["ubusweep", "run", ..., "--cluster", slurm.profile(jobs=2)])
    slurm.wait_until_empty()
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SMALL_AND_ON_LOOPBACK = {"jobs": 1, "cores": 1, "memory": "2GB", "host": "127.0.0.1", "poll_interval": 0.2}


def wait_for(condition, seconds=90):
    """The first true value of `condition()`. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)
    return value


def write_profile(folder, system="slurm", **keys):
    """The shipped profile, filled in and made small. A key given as None is left out."""
    shipped = tomllib.loads((ROOT / "cluster" / f"{system}.toml").read_text())
    profile = shipped | {"partition": "debug", "account": "physics"} | SMALL_AND_ON_LOOPBACK | keys
    path = folder / "profile.toml"
    path.write_text("".join(f"{key} = {json.dumps(v)}\n" for key, v in profile.items() if v is not None))
    return path


@dataclass
class Slurm:
    folder: Path

    def profile(self, **keys):
        return write_profile(self.folder, **keys)

    def call(self, *command):
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout

    def jobs(self, states=None):
        """The ids of the jobs that have not ended, or of those in `states`, such as "running"."""
        only = [f"--states={states}"] if states else []
        return self.call("squeue", "--noheader", "--format=%A", *only).split()

    def wait_until_empty(self):
        wait_for(lambda: not self.jobs())


def free_port_pair():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            try:
                socket.create_server(("127.0.0.1", port + 1)).close()
            except OSError:
                continue
            return port


@pytest.fixture(scope="session")
def slurm_daemons():
    """The path of the running Slurm's configuration."""
    path = os.environ["PATH"] + ":/usr/sbin"
    if not all(shutil.which(name, path=path) for name in ("slurmctld", "slurmd", "sbatch", "munged")):
        pytest.skip("Slurm is not installed (Debian: slurmctld slurmd slurm-client munge)")
    if os.geteuid() != 0:
        pytest.skip("only root can start the private Slurm")
    if socket.gethostbyname(socket.gethostname()) != "127.0.0.1":
        pytest.skip("the private Slurm stays on loopback only if the host name resolves to 127.0.0.1")
    script = ROOT / ".ci" / "slurm"
    # Not under pytest's folder, whose path is too long for a Unix socket and closed to munge.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        environment = os.environ | {"TEST_SLURM_PORT": str(free_port_pair())}
        yield subprocess.check_output([script, "start", folder], env=environment, text=True).strip()
        subprocess.run([script, "stop", folder], check=True)


@pytest.fixture
def slurm(slurm_daemons, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm_daemons)
    private = Slurm(tmp_path)
    yield private
    private.call("scancel", "--user=root")
    private.wait_until_empty()
