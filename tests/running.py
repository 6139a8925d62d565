"""Studies, stores and commands for the tests that run whole sweeps."""

import hashlib
import subprocess
import sys

from ubusweep import Study


def study(d=(4, 9), h=(0.5, 0.25), seeds=4, target=None, dynamics=None, **run):
    grid = {"d": d, "h": h, "seeds": seeds}
    return Study(target=target or {"kind": "gaussian"}, grid=grid, dynamics=dynamics or {}, run=run)


def digests(store, *groups):
    """The content of each file under those groups, or in the whole store."""
    files = (file for group in groups or [""] for file in (store / group).rglob("*") if file.is_file())
    return {str(file.relative_to(store)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def data(store):
    """The digests of everything that must not depend on how a study was run."""
    found = digests(store, "cells", "trajectories", "results", "fits", "slopes")
    return {name: digest for name, digest in found.items() if not name.endswith(".partial")}


def command(*arguments, **options):
    line = [sys.executable, "-m", "ubusweep", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)
