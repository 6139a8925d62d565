"""Jobs on this machine, as process groups."""

import os
import signal
import subprocess
from collections.abc import Collection
from contextlib import suppress

from ubusweep.errors import WorkError
from ubusweep.sweep.clusters.keeper import Phase, State
from ubusweep.sweep.clusters.run_folder import RunFolder


class LocalLauncher:
    poll_interval = 0.2
    connect_timeout = 300.0

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def submit(self, name: str, workers: int) -> str:
        try:
            with self.folder.log(name).open("ab") as log:
                # In its own session, Ctrl-C reaches only the driver, which then ends the whole group.
                process = subprocess.Popen(
                    self.folder.command(name, workers),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            raise WorkError(f"cannot start local workers: {error}") from None
        self.processes[str(process.pid)] = process
        return str(process.pid)

    def states(self) -> dict[str, State]:
        states = {}
        for job, process in self.processes.items():
            if process.poll() is None:
                states[job] = State(Phase.RUNNING)
            else:
                _kill_group(process)
                states[job] = State(Phase.ENDED, f"exit status {process.returncode}")
        return states

    def cancel(self, ids: Collection[str]) -> None:
        for job in ids:
            process = self.processes.pop(job)
            _kill_group(process)
            process.wait()


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a group of zombies
        os.killpg(process.pid, signal.SIGKILL)
