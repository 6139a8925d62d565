"""Jobs in a batch system.

dask-jobqueue writes their headers. Its clusters are not used, because they hide failed submissions and
never learn that a job has ended.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Collection, Sequence

from ubusweep.errors import WorkError
from ubusweep.sweep.clusters.keeper import State
from ubusweep.sweep.clusters.profile import Profile
from ubusweep.sweep.clusters.run_folder import RunFolder
from ubusweep.sweep.clusters.systems import SYSTEMS

COMMAND_SECONDS = 60
LISTING_FILTERS = ("SQUEUE_", "SCANCEL_")
"""Variables with these prefixes would hide our jobs, or make cancelling ask questions."""
NO_SUCH_JOB = re.compile(
    r"No job found|Unknown Job Id|does not exist|(has|already) finished|invalid state|No matching job", re.I
)
"""PBS, SGE and LSF count it as a failure when they have no job to list or to cancel."""


class BatchLauncher:
    def __init__(self, profile: Profile, folder: RunFolder) -> None:
        self.profile, self.folder = profile, folder
        self.system = SYSTEMS[profile.system]
        self.poll_interval, self.connect_timeout = profile.poll_interval, profile.connect_timeout

    def script(self, name: str, workers: int) -> str:
        lines = [
            "#!/bin/bash",
            self.system.job(self.profile, workers).job_header,
            f"exec >>{_shell_words([str(self.folder.log(name))])} 2>&1",
            *self.profile.setup,
            f"exec {_shell_words(self.folder.command(name, workers, self.profile.python))}",
        ]
        return "\n".join(lines) + "\n"

    def submit(self, name: str, workers: int) -> str:
        submit, script = str(self.system.job_class.submit_command), self.script(name, workers)
        if self.system.script_on_stdin:
            answer = _call([submit], stdin=script)
        else:
            path = self.folder.path / "job.sh"  # the batch system takes a copy
            self.folder.write(path, script)
            answer = _call([submit, str(path)])
        # Sites print banners, with numbers in them, ahead of the answer.
        for line in reversed(answer.splitlines()):
            if match := re.match(self.system.accepted, line):
                return match[1]
        raise WorkError(f"{submit} gave no job id, but: {answer.strip()}")

    def states(self) -> dict[str, State]:
        return self.system.states(_call(self.system.listing_command(), harmless=NO_SUCH_JOB))

    def cancel(self, ids: Collection[str]) -> None:
        _call([str(self.system.job_class.cancel_command), *ids], harmless=NO_SUCH_JOB)


def _shell_words(words: Sequence[str]) -> str:
    """Quoted on one line, so that no part of a path can pass for a directive."""
    return shlex.join(words).replace("\n", "'$'\\n''")


def _call(command: list[str], stdin: str = "", harmless: re.Pattern[str] | None = None) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(LISTING_FILTERS)}
    try:
        # In its own session, Ctrl-C cannot end the command between a job's acceptance and its answer.
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            env=environment,
            timeout=COMMAND_SECONDS,
            start_new_session=True,
        )
    except OSError as error:
        raise WorkError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise WorkError(f"{command[0]} gave no answer in {COMMAND_SECONDS} s") from None
    message = done.stderr.strip() or done.stdout.strip()
    if done.returncode and not (harmless and harmless.search(message)):
        raise WorkError(f"{command[0]} failed with exit status {done.returncode}: {message}")
    return done.stdout
