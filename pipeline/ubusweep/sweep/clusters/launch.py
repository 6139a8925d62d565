"""The program that a job runs: `python launch.py RUN_FOLDER JOB_NAME WORKERS`.

It is run by path, because ubusweep itself may be importable only on the driver's `sys.path`.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path


def main(run_folder: str, name: str, workers: str) -> None:
    briefing = json.loads(Path(run_folder, "briefing.json").read_text())
    os.environ.update(briefing["environment"])
    os.chdir(briefing["folder"])
    sys.path[:] = briefing["path"] + [entry for entry in sys.path if entry not in briefing["path"]]
    for module in briefing["preload"]:
        import_module(module)

    from ubusweep.sweep.clusters.node import run_node

    run_node(Path(run_folder), name, int(workers), briefing["parent"])


if __name__ == "__main__":
    main(*sys.argv[1:])
