"""How the sweep scales with cells, workers and d, and how near `plan` comes. Prints Markdown.

    python benchmarks/scale.py [cells] [workers] [tasks] [memory] [plan] [--cells 10000]

It needs two idle cores, and writes about 2 GB under the current folder.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

import ubusweep
from commands import Usage, command
from ubusweep.kernels.compiling import processor
from ubusweep.store.root import Store
from ubusweep.sweep.clusters import Placement
from ubusweep.sweep.driver import prepare_store
from ubusweep.sweep.executors import worker_pool
from ubusweep.sweep.graph import Graph
from ubusweep.sweep.job import Job
from ubusweep.sweep.tiles import Task

Rows = Iterator[tuple[str, str, str]]
STORE = Path("out.zarr")
MODEL = """
import types, numpy
def build(d):
    return types.SimpleNamespace(m=1, L=2, mode=numpy.zeros(d), grad=lambda x: x + numpy.tanh(x))
"""
TARGETS = {kind: f'kind = "{kind}"' for kind in ("gaussian", "product", "ridge")}
TARGETS["python"] = 'kind = "python", factory = "model.py:build"'
OPEN = """
import sys, time, ubusweep
ubusweep.open
start = time.perf_counter()
ubusweep.open(sys.argv[1])["results"].w2.values
print(time.perf_counter() - start)
"""


def study_file(target: str, d: Any, h: Any, seeds: int, run: str = "") -> str:
    grid = f"grid = {{d = {d}, h = {h}, seeds = {seeds}}}"
    Path("study.toml").write_text(f"target = {{{TARGETS[target]}}}\n{grid}\nrun = {{{run}}}\n")
    return "study.toml"


def run(study: str, workers: int) -> Usage:
    shutil.rmtree(STORE, ignore_errors=True)
    return command("run", study, "--store", STORE, "--workers", workers)


def cells(count: int) -> Rows:
    times = []
    for total in (count, 10 * count):
        steps = np.linspace(0.25, 0.5, max(1, total // 1000)).tolist()
        study = study_file("gaussian", list(range(2, 12)), steps, 100, "time = 100, keep = 4")
        times.append((used := run(study, 2)).seconds)
        name, done = f"{total:,} small cells", ubusweep.status(STORE).done
        files = sum(len(names) for _, _, names in os.walk(STORE))
        opening = float(subprocess.check_output([sys.executable, "-c", OPEN, STORE]))
        yield f"{name}: run on two workers", f"{used.seconds:.1f} s", ""
        yield f"{name}: files a cell", f"{files / done:.2f}", "at most 5"
        yield f"{name}: driver's memory", f"{used.driver_bytes / 1e6:.0f} MB", "under 1 GB"
        yield f"{name}: opening the results, after imports", f"{opening:.2f} s", "under 1 s"
        yield f"{name}: `status`", f"{command('status', STORE).seconds:.1f} s", ""
        yield f"{name}: `plan`", f"{command('plan', study).seconds:.1f} s", ""
    yield "Time for ten times the cells", f"{times[1] / times[0]:.1f} times", "at most 12"


def workers() -> Rows:
    """One worker is the driver itself, so all that Dask costs counts against the two."""
    study = study_file("product", 2048, [0.25, 0.5], 32, "time = 40000, keep = 0")
    one, two = (run(study, count).seconds for count in (1, 2))
    yield (
        "Two workers against one, with start-up",
        f"{one / two:.2f} ({one:.0f} s, {two:.0f} s)",
        "at least 1.8",
    )


def tasks(count: int = 3000) -> Rows:
    """Tasks with no cells, through the driver's own loop. The driver's process holds the scheduler too."""
    shutil.rmtree(STORE, ignore_errors=True)
    prepare_store(study := ubusweep.Study(target={"kind": "gaussian"}, grid={"d": 2, "h": 0.5}), STORE)
    with worker_pool(Placement(workers=2), 2) as pool:
        graph = Graph(pool, Job(Store.open(STORE), study), progress=False)
        graph.run_tasks([Task([], 1)] * 20)
        start, cpu = time.perf_counter(), time.process_time()
        graph.run_tasks([Task([], 1)] * count)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    yield "An empty task: the driver's CPU time", f"{1e3 * cpu / count:.2f} ms", ""
    yield "An empty task: elapsed, on two workers", f"{1e3 * seconds / count:.2f} ms", ""


def memory() -> Rows:
    for target in ("gaussian", "product", "python"):
        study = study_file(target, 10**6, 0.5, 4, "time = 4, burn_in = 2")
        planned = json.loads(command("plan", study, "--json").output)["peak_memory_bytes"]
        used = run(study, 1)
        sizes = "{:.0f} MB (planned {:.0f}, driver {:.0f})".format(
            *np.divide([used.cell_bytes, planned, used.driver_bytes], 1e6)
        )
        yield f"A worker's memory at d = 1,000,000, `{target}`", sizes, "under 2 GB"


def plan() -> Rows:
    large = {
        "gaussian": (100_000, 1000),
        "product": (20_000, 1500),
        "ridge": (512, 1500),
        "python": (4000, 2500),
    }
    for target, (d, length) in large.items():
        small = [2, 4, 8], [0.25, 0.3, 0.4, 0.5], 160, "time = 50"
        for size, grid in {"small": small, "large": (d, 0.25, 8, f"time = {length}")}.items():
            study = study_file(target, *grid)
            planned, used = json.loads(command("plan", study, "--json").output), run(study, 1)
            ratios = (
                f"{planned['core_hours'] * 3600 / used.cpu_seconds:.2f} of {used.cpu_seconds:.0f} s, "
                f"{planned['peak_memory_bytes'] / used.cell_bytes:.2f} of {used.cell_bytes / 1e6:.0f} MB"
            )
            yield f"`plan` over measured, {size} `{target}` cells", ratios, "0.5 to 2, at least 1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--cells", type=int, default=10_000, help="the smaller study's, in whole thousands")
    given = parser.parse_args()
    parts = {
        "cells": cells(given.cells),
        "workers": workers(),
        "tasks": tasks(),
        "memory": memory(),
        "plan": plan(),
    }
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    print(f"On {processor()}, {psutil.cpu_count()} cores.\n\n| What | Measured | Target |\n|---|---|---|")
    with TemporaryDirectory(prefix="scale-", dir=Path.cwd()) as folder, chdir(folder):
        Path("model.py").write_text(MODEL)
        for target in TARGETS:  # compiles
            command("plan", study_file(target, 2, 0.5, 1))
        for name in given.parts or parts:
            for row in parts[name]:
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
