"""The program that a job runs: `python launch.py RUN_FOLDER JOB_NAME WORKERS`.

It is run by path, because ubusweep itself may be importable only on the driver's `sys.path`.
"""

import json
import os
import signal
import sys
import time
from importlib import import_module
from pathlib import Path


def main(path: Path, job: str, workers: int) -> None:
    briefing = json.loads((path / "briefing.json").read_text())
    os.environ.update(briefing["environment"])
    os.chdir(briefing["folder"])
    sys.path[:] = briefing["path"] + [entry for entry in sys.path if entry not in briefing["path"]]
    from ubusweep.sweep.importing import importing

    with importing():
        for module in (*briefing["preload"], "ubusweep.sweep.clusters.node"):
            import_module(module)
    _serve(path, job, workers, briefing["local_driver"])


def _serve(path: Path, job: str, workers: int, local_driver: int | None) -> None:
    from ubusweep.sweep.clusters.node import keep_workers
    from ubusweep.sweep.clusters.run_folder import RunFolder
    from ubusweep.sweep.clusters.worker import Contact

    folder = RunFolder(path)

    def leave_if_orphaned() -> None:
        if local_driver is not None and os.getppid() != local_driver:
            folder.clear()
            os.killpg(0, signal.SIGKILL)  # a local job is a process group of its own

    while local_driver is not None and not folder.address.exists():
        leave_if_orphaned()
        time.sleep(0.01)
    contact = Contact(folder.address.read_text(), folder.tls, folder.scratch)
    if local_driver is None:
        print(f"{os.uname().nodename}: connecting to {contact.address}")
    try:
        keep_workers(contact, job, workers, leave_if_orphaned)
    finally:
        time.sleep(0.1)  # a dying driver loses its sockets just before its children
        leave_if_orphaned()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
