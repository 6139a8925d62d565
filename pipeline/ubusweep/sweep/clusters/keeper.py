"""Keeps a set of jobs alive, and decides when their workers will never come.

A job is a batch job or a local process group. Either way it runs `launch.py`.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from itertools import count
from typing import NamedTuple, Protocol

from ubusweep.errors import WorkError
from ubusweep.sweep.clusters.run_folder import RunFolder

ATTEMPTS = 3
"""Starts in a row that may end before the workers have connected."""
DEPARTURE_SECONDS = 3.0

logger = logging.getLogger(__name__)


class Phase(Enum):
    QUEUED = auto()
    RUNNING = auto()
    STUCK = auto()  # queued for a reason that waiting does not cure
    ENDED = auto()


class State(NamedTuple):
    phase: Phase
    detail: str = ""
    """In the launcher's own words."""


class Launcher(Protocol):
    """Each method raises `WorkError` when it fails."""

    poll_interval: float
    connect_timeout: float

    def submit(self, name: str, workers: int) -> str:
        """Start or queue a job, and return its id."""

    def states(self) -> dict[str, State]:
        """By job id. Jobs that have ended may be left out."""

    def cancel(self, ids: Collection[str]) -> None: ...


def worker_name(job: str, suffix: str) -> str:
    return f"{job}.{suffix}"


class Roster:
    """Which jobs' workers are connected. The scheduler's thread writes it, and others read."""

    def __init__(self) -> None:
        self._job_by_address: dict[str, str] = {}
        self.joins: Counter[str] = Counter()
        """How many workers of each job have connected at any time."""

    def add(self, address: str, name: object) -> None:
        job = str(name).partition(".")[0]
        self.joins[job] += 1
        self._job_by_address[address] = job

    def remove(self, address: str) -> None:
        self._job_by_address.pop(address, None)

    def connected(self) -> Counter[str]:
        return Counter(self._job_by_address.copy().values())


@dataclass
class Seat:
    """A place that one job after another fills."""

    workers: int
    name: str = ""
    id: str | None = None
    failed_starts: int = 0
    silent_since: float | None = None
    """Since when the job has been running with no worker connected."""

    @property
    def abandoned(self) -> bool:
        return self.failed_starts >= ATTEMPTS


class Keeper:
    def __init__(self, launcher: Launcher, sizes: Sequence[int], folder: RunFolder) -> None:
        self.launcher, self.folder = launcher, folder
        self.roster = Roster()
        self.seats = [Seat(workers) for workers in sizes]
        self._names = (f"job-{number}" for number in count(1))
        self.stopping = threading.Event()
        self._error: Exception | None = None
        self._last_failure = ""
        self._launcher_failing_since: float | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Tend the jobs on a thread, where a slow batch system delays nothing and Ctrl-C loses no job id."""
        thread = threading.Thread(target=self._tend, name="ubusweep jobs", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self.stopping.set()
            thread.join()
            self._cancel_all()
            self._await_departure()

    def check(self) -> None:
        if self._error:
            raise self._error

    def _tend(self) -> None:
        try:
            self._fill_seats()
            while not self.stopping.wait(self.launcher.poll_interval):
                self.review(time.monotonic())
        except Exception as error:
            self._error = error

    def review(self, now: float) -> None:
        """Replace the jobs that have ended. Raises `WorkError` if no more workers can be expected."""
        try:
            states = self.launcher.states()
            connected = self.roster.connected()
            for seat in self.seats:
                if seat.name in connected:
                    seat.silent_since = None
                elif seat.id is not None:
                    self._review_silent(seat, states.get(seat.id, State(Phase.ENDED)), now)
            self._fill_seats()
        except WorkError as error:
            self._ride_out(error, now)
        else:
            self._launcher_failing_since = None
        if self._hopeless():
            raise WorkError(f"workers did not connect in {ATTEMPTS} attempts. {self._last_failure}")

    def _review_silent(self, seat: Seat, state: State, now: float) -> None:
        timeout = self.launcher.connect_timeout
        if state.phase is Phase.QUEUED:
            seat.silent_since = None
        elif state.phase is Phase.STUCK:
            self._vacate(seat, f"cannot start ({state.detail}).")
        elif state.phase is Phase.ENDED:
            detail = f" ({state.detail})" if state.detail else ""
            self._vacate(seat, f"ended{detail}. {self.folder.log_tail(seat.name)}")
        elif seat.silent_since is None:
            seat.silent_since = now
        elif now - seat.silent_since > timeout:
            self._vacate(seat, f"ran for {timeout:g} s with no worker. {self.folder.log_tail(seat.name)}")

    def _vacate(self, seat: Seat, what_happened: str) -> None:
        assert seat.id is not None
        self.launcher.cancel([seat.id])
        if self.roster.joins[seat.name] >= seat.workers:
            seat.failed_starts = 0
        else:
            seat.failed_starts += 1
            self._last_failure = f"Job {seat.id} {what_happened}"
            if seat.abandoned and self.roster.connected():
                logger.warning("Going on with %d fewer workers. %s", seat.workers, self._last_failure)
        seat.id = seat.silent_since = None

    def _fill_seats(self) -> None:
        for seat in self.seats:
            if seat.id is None and not seat.abandoned and not self.stopping.is_set():
                seat.name = next(self._names)
                seat.id = self.launcher.submit(seat.name, seat.workers)

    def _ride_out(self, error: WorkError, now: float) -> None:
        """A batch system that is down for a while must not end a run of days."""
        if self._launcher_failing_since is None:
            self._launcher_failing_since = now
            logger.warning("Will try again: %s", error)
        if now - self._launcher_failing_since > self.launcher.connect_timeout and not self.roster.connected():
            raise error

    def _hopeless(self) -> bool:
        abandoned = [seat.abandoned for seat in self.seats]
        starting = any(seat.silent_since is not None for seat in self.seats)
        # If no job has ever worked, those that are still queued would fail in the same way, hours later.
        return all(abandoned) or (any(abandoned) and not starting and not self.roster.joins)

    def _cancel_all(self) -> None:
        if ids := [seat.id for seat in self.seats if seat.id is not None]:
            try:
                self.launcher.cancel(ids)
            except WorkError as error:
                logger.warning("Could not cancel jobs %s: %s", " ".join(ids), error)

    def _await_departure(self) -> None:
        """Cancelling takes a moment, and the caller may be about to hand the store to another driver."""
        deadline = time.monotonic() + DEPARTURE_SECONDS
        while self.roster.connected() and time.monotonic() < deadline:
            time.sleep(0.005)
