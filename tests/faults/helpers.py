"""A user's study whose gradient can be slowed or made to crash, with no change to its values."""

import subprocess
import sys
from contextlib import contextmanager

from running import data
from ubusweep.study.loading import load_study
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.driver import prepare_store, reduce_store, run_part

MODEL = """
import os, time, types
from pathlib import Path
from forces_beside import force

def build(d):
    here = Path(__file__).parent

    def grad(x):
        if len(x) in (8, 16, 24):  # levels of a tile of seeds, and none of the driver's checks
            with (here / f"calls-{os.getpid()}").open("a") as calls:
                calls.write(".")
            if (here / "slow").exists():
                time.sleep(0.02)
            if (here / f"crash-{d}").exists():
                os._exit(3)
        return force(x)

    return types.SimpleNamespace(m=1, L=2, grad=grad)
"""


def users_study(folder, d=(2, 3), seeds=8, burn_in=20):
    folder.mkdir(exist_ok=True)
    (folder / "model.py").write_text(MODEL)
    (folder / "forces_beside.py").write_text("import numpy\ndef force(x): return x + numpy.tanh(x - 1)\n")
    (folder / "study.toml").write_text(
        'target = {kind = "python", factory = "model.py:build"}\n'
        f"grid = {{d = {list(d)}, h = 0.5, seeds = {seeds}}}\n"
        f"run = {{time = 10, burn_in = {burn_in}, keep = 3}}\n"
    )
    return folder / "study.toml"


def calls(study):
    """How often each process has called the gradient, the earliest first."""
    stats = sorted((file.stat() for file in study.parent.glob("calls-*")), key=lambda stat: stat.st_mtime_ns)
    return [stat.st_size for stat in stats]


def run_here(study, store):
    prepare_store(study := load_study(study), store)
    assert run_part(study, store, 0, 1) == []
    reduce_store(store, Placement(), progress=False)


def undisturbed(study, folder):
    run_here(study, folder / "undisturbed.zarr")
    return data(folder / "undisturbed.zarr")


@contextmanager
def background(*arguments):
    # A test run that is itself in the background would pass on that SIGINT is ignored.
    code = "import signal, ubusweep.cli; signal.signal(2, signal.default_int_handler); ubusweep.cli.main()"
    line = [sys.executable, "-c", code, *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
