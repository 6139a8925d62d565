"""Kill drivers, workers and batch jobs at random moments, and compare each store with an undisturbed one.

    python benchmarks/kills.py --cluster slurm.toml

Without a Slurm profile, only local drivers and workers are killed. The profile must give at least two jobs a
wall time of one minute. Only the processes and jobs that this script started are killed.
"""

import argparse
import hashlib
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

LOCAL = {"driver, preparing": 16, "driver, running": 10, "driver, storing results": 16, "worker": 44}
MODEL = """
import os, time, types, numpy
def build(d):
    def grad(x):
        if pause:
            time.sleep(pause)
        return x + numpy.tanh(x - 1)
    pause = float(os.environ["GRADIENT_SECONDS"])
    return types.SimpleNamespace(m=1, L=2, grad=grad)
"""
PYTHON = 'target = {kind = "python", factory = "model.py:build"}\n'
PRODUCT = 'target = {kind = "product"}\nrun = {time = 30, burn_in = 10, keep = 5}\n'
# Each study is run as a first grid and then a larger one, with an unstable step among its h.
FIRST = "grid = {d = [3, 2100], h = [0.5, 9.0], seeds = 48}\n"
LARGER = "grid = {d = [2, 3, 2100], h = [0.3, 0.5, 9.0], seeds = 56}\ndynamics.schemes = ['ubu', 'baoab']\n"
STUDIES = {
    "product": [PRODUCT + grid for grid in (FIRST, LARGER)],
    "python": [
        PYTHON + "run = {time = 20, burn_in = 10}\n" + grid.replace("2100", "20") for grid in (FIRST, LARGER)
    ],
    "long": [PYTHON + "grid = {d = 2, h = 0.5, seeds = 16}\nrun = {time = 1, burn_in = 1000}\n"],
}
LONG_GRADIENT_SECONDS = 0.012  # a cell then outlasts a job
# Drivers are forked from a process that has done their imports, which would take most of the time.
DRIVERS = multiprocessing.get_context("forkserver")
DRIVERS.set_forkserver_preload(["ubusweep.cli", "ubusweep.sweep.driver", "dask.array", "distributed"])
REAPING = threading.Lock()  # starting a process also collects the others' exit statuses


def digests(store: Path) -> dict[Path, bytes]:
    """Every file but the root, which holds the time of creation, and the logs."""
    files = (file for group in store.glob("[!.]*/") for file in group.rglob("*") if file.is_file())
    return {file.relative_to(store): hashlib.sha256(file.read_bytes()).digest() for file in files}


def drive(arguments: list[str], log: Path, pause: float) -> None:
    from ubusweep.cli import main

    os.environ["GRADIENT_SECONDS"], sys.argv[1:] = str(pause), arguments
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    main()


def start(study: Path, store: Path, options: Sequence[str], pause: float = 0) -> BaseProcess:
    arguments = ["run", str(study), "--store", str(store), *options]
    driver = DRIVERS.Process(target=drive, args=(arguments, store.with_suffix(".log"), pause))
    with REAPING:
        driver.start()
    return driver


def exit_status(driver: BaseProcess) -> int | None:
    with REAPING:
        return driver.exitcode


def require_success(driver: BaseProcess, store: Path) -> None:
    wait([driver.sentinel])
    if status := exit_status(driver):
        sys.exit(f"a run ended with status {status}:\n{store.with_suffix('.log').read_text()}")


def jobs_of(store: Path, state: str) -> list[str]:
    command = ["squeue", "--me", "--noheader", f"--states={state}", "--format=%A %o"]
    lines = subprocess.check_output(command, text=True).splitlines()
    return [line.split()[0] for line in lines if f"{store}/" in line]


@dataclass
class Victim:
    """A running driver. Each kill waits for a random moment, and says whether it found something to kill."""

    driver: BaseProcess
    store: Path
    chance: random.Random
    started: int = field(default_factory=time.time_ns)

    def _after(self, event: Callable[[], object], most_seconds: float) -> bool:
        while exit_status(self.driver) is None and not event():
            time.sleep(0.003)
        time.sleep(self.chance.uniform(0, most_seconds))
        return exit_status(self.driver) is None

    def _touched(self, name: str) -> bool:
        with suppress(FileNotFoundError):
            return (self.store / name).stat().st_mtime_ns > self.started
        return False

    def _done(self) -> int:
        return sum(len(os.listdir(folder)) for folder in self.store.glob("cells/*/statistics"))  # noqa: PTH208

    def _among_cells(self) -> bool:
        self._after(lambda: any(map(self._touched, self.store.glob(".work/run-*"))), 0)
        goal = self._done() + self.chance.randint(1, 16)
        return self._after(lambda: self._done() >= goal, 0.05)

    def kill(self, kind: str) -> bool:
        if kind == "driver, preparing":
            due = self._after(lambda: self._touched("zarr.json"), 0.2)
        elif kind == "driver, storing results":
            due = self._after(lambda: self._touched(".work/staging"), 0.4)
        else:
            due = self._among_cells()
        if not due:
            return False
        if kind == "scancel":
            ids = jobs_of(self.store, "RUNNING")
            return bool(ids) and not subprocess.run(["scancel", self.chance.choice(ids)]).returncode
        with suppress(psutil.NoSuchProcess):
            if kind != "worker":
                self.driver.kill()
                wait([self.driver.sentinel])
                return exit_status(self.driver) == -signal.SIGKILL
            jobs = psutil.Process(self.driver.pid).children()
            if workers := [worker for job in jobs for worker in job.children()]:
                self.chance.choice(workers).kill()
                return True
        return False


class Trial:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.chance = folder, random.Random(seed)
        self.kills: Counter[str] = Counter()
        self.same: list[bool] = []
        self._references: dict[str, dict[Path, bytes]] = {}
        (folder / "model.py").write_text(MODEL)

    def _files(self, name: str) -> list[Path]:
        files = [self.folder / f"{name}-{stage}.toml" for stage in range(len(STUDIES[name]))]
        for file, text in zip(files, STUDIES[name], strict=True):
            file.write_text(text)
        return files

    def _compare(self, name: str, store: Path) -> None:
        if name not in self._references:
            for file in self._files(name):
                require_success(start(file, calm := self.folder / f"{name}.zarr", ["--workers=1"]), calm)
            self._references[name] = digests(calm)
        self.same.append(digests(store) == self._references[name])
        print(f"{store.name}: same bits {self.same[-1]}; {dict(self.kills)}", file=sys.stderr)

    def disturb(self, wanted: Counter[str], options: Sequence[str], names: Sequence[str]) -> None:
        """Run studies until that many kills have landed."""
        while wanted - self.kills:
            name = names[len(self.same) % len(names)]
            store = self.folder / f"{name}-{len(self.same)}.zarr"
            for file in self._files(name):
                victim, left = Victim(start(file, store, options), store, self.chance), wanted - self.kills
                kinds = self.chance.sample(list(left.elements()), min(20, left.total()))
                # In the order of a run, so that each can land.
                for kind in sorted(kinds, key=lambda kind: ("results" in kind) - ("preparing" in kind)):
                    self.kills[kind] += (landed := victim.kill(kind))
                    if landed and kind.startswith("driver"):
                        victim = Victim(start(file, store, options), store, self.chance)
                require_success(victim.driver, store)
            self._compare(name, store)

    def outlast(self, options: Sequence[str]) -> None:
        """Cells that are longer than their jobs' wall time."""
        store, expired = self.folder / "expiring.zarr", set[str]()
        driver = start(*self._files("long"), store, options, LONG_GRADIENT_SECONDS)
        while exit_status(driver) is None:
            expired.update(jobs_of(store, "TIMEOUT"))
            time.sleep(1)
        require_success(driver, store)
        self.kills["wall time"] = len(expired)
        self._compare("long", store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cluster", metavar="PROFILE", help="also use scancel and wall times")
    parser.add_argument("--share", type=float, default=1, help="of the full number of kills")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()

    def scaled(counts: dict[str, int]) -> Counter[str]:
        return Counter({kind: max(1, round(count * given.share)) for kind, count in counts.items()})

    with TemporaryDirectory(prefix="kills-", dir=Path.cwd()) as folder, ThreadPoolExecutor() as beside:
        trial, patient = Trial(Path(folder), given.seed), Trial(Path(folder), given.seed)
        batch = [f"--cluster={given.cluster}"]
        expiring = beside.submit(patient.outlast, batch) if given.cluster else None
        trial.disturb(scaled(LOCAL), ["--workers=2"], ["product", "python"])
        if expiring:
            trial.disturb(scaled({"scancel": 12}), batch, ["python"])
            expiring.result()
    kills, same = trial.kills + patient.kills, trial.same + patient.same
    print("| Killed | Times |\n|---|---|")
    for kind, count in [*sorted(kills.items()), ("all", kills.total())]:
        print(f"| {kind} | {count} |")
    print(f"\n{sum(same)} of {len(same)} studies ended with the same bits as an undisturbed one.")
    sys.exit(0 if all(same) else 1)


if __name__ == "__main__":
    main()
