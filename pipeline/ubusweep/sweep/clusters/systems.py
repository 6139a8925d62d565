"""What differs between batch systems, beyond what dask-jobqueue knows: their options and job listings."""

import getpass
import re
import shlex
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from dask_jobqueue.core import Job
from dask_jobqueue.lsf import LSFJob
from dask_jobqueue.pbs import PBSJob
from dask_jobqueue.sge import SGEJob
from dask_jobqueue.slurm import SLURMJob

from ubusweep.sweep.clusters.keeper import Phase, State
from ubusweep.sweep.clusters.profile import Profile


class System(ABC):
    job_class: ClassVar[type[Job]]
    directives: ClassVar[tuple[str, ...]]
    """Every job gets these. Jobs open their own logs, since no system can be told of just any path."""
    script_on_stdin: ClassVar[bool] = False
    accepted: ClassVar[str]
    """Matches the line in which a submission is answered, and captures the job's id."""
    phases: ClassVar[dict[str, Phase]]
    """By the system's word for a job's state. Any other word means that the job is queued or suspended."""

    def job(self, profile: Profile, workers: int) -> Job:
        """A dask-jobqueue job, for its header and commands. Its own script would leave paths unquoted."""
        options = {
            "name": "ubusweep",
            "job_name": "ubusweep",
            "cores": workers,
            "processes": workers,
            "memory": workers * profile.memory_per_worker,
            "queue": _quoted(profile.partition),
            "walltime": _clock(profile.walltime),
            "job_directives_skip": profile.omit_directives,
        }
        options |= self.options(profile, workers)
        own = [*self.directives, *self.sizing(profile, workers)]
        kept = [line for line in own if not any(part in line for part in profile.omit_directives)]
        return self.job_class(**options, job_extra_directives=[*kept, *profile.directives])

    def sizing(self, profile: Profile, workers: int) -> list[str]:
        """Requests that dask-jobqueue leaves out."""
        return []

    @abstractmethod
    def options(self, profile: Profile, workers: int) -> dict[str, Any]:
        """Further arguments of `job_class`."""

    @abstractmethod
    def listing_command(self) -> list[str]:
        """Lists the user's jobs, one to a line that starts with its id."""

    @abstractmethod
    def state(self, columns: list[str]) -> State:
        """From one job's line of the listing."""

    def states(self, listing: str) -> dict[str, State]:
        jobs = re.finditer(r"^ *(\d+)\S* +\S.*", listing, re.MULTILINE)
        return {job[1]: self.state(job[0].split()) for job in jobs}

    def _state_called(self, word: str) -> State:
        return State(self.phases.get(word, Phase.QUEUED), word)


class Slurm(System):
    job_class = SLURMJob
    accepted = r"(?:Submitted batch job )?(\d+)(?:$|;| on cluster)"
    directives = ("--output=/dev/null",)
    phases: ClassVar = {
        "RUNNING": Phase.RUNNING,
        **dict.fromkeys(("COMPLETED", "CANCELLED", "TIMEOUT", "DEADLINE", "PREEMPTED"), Phase.ENDED),
        **dict.fromkeys(("FAILED", "BOOT_FAIL", "NODE_FAIL", "OUT_OF_MEMORY"), Phase.ENDED),
    }
    # Slurm accepts jobs that ask for more than is allowed, and keeps them pending for ever.
    never_starts = re.compile(
        r"Partition(TimeLimit|Config)|PerJob|BadConstraints|Invalid(Account|QOS)|NotAllowed"
        r"|DependencyNeverSatisfied|requeued.held"
    )

    def options(self, profile: Profile, workers: int) -> dict[str, Any]:
        # dask-jobqueue would round up to whole GiB, which can be more than a node has.
        mebibytes = -(-workers * profile.memory_per_worker // 2**20)
        return {"account": _quoted(profile.account), "job_mem": f"{mebibytes}M"}

    def listing_command(self) -> list[str]:
        return ["squeue", "--me", "--all", "--states=all", "--noheader", "--format=%A %T %r"]

    def state(self, columns: list[str]) -> State:
        reason = " ".join(columns[2:])
        if columns[1] == "PENDING" and self.never_starts.search(reason):
            return State(Phase.STUCK, reason)
        return self._state_called(columns[1])


class Pbs(System):
    job_class = PBSJob
    accepted = r"(\d+)(?:$|\.)"
    directives = ("-S /bin/bash", "-V", "-j oe", "-o /dev/null")
    phases: ClassVar = {"R": Phase.RUNNING, "C": Phase.ENDED, "F": Phase.ENDED}

    def options(self, profile: Profile, workers: int) -> dict[str, Any]:
        return {"account": _quoted(profile.account)}

    def listing_command(self) -> list[str]:
        return ["qstat", "-u", getpass.getuser()]

    def state(self, columns: list[str]) -> State:
        return self._state_called(columns[-2])


class Sge(System):
    job_class = SGEJob
    accepted = r"(?:Your job )?(\d+)(?:$| \()"
    directives = ("-S /bin/bash", "-V", "-o /dev/null")
    phases: ClassVar = {"r": Phase.RUNNING, "Rr": Phase.RUNNING, "Eqw": Phase.STUCK}

    def options(self, profile: Profile, workers: int) -> dict[str, Any]:
        return {"project": _quoted(profile.account)}

    def sizing(self, profile: Profile, workers: int) -> list[str]:
        environment = _quoted(profile.parallel_environment)
        slots = [f"-pe {environment} {workers}"] if environment else []
        return [*slots, f"-l mem_free={profile.memory_per_worker}"]

    def listing_command(self) -> list[str]:
        return ["qstat", "-u", getpass.getuser()]

    def state(self, columns: list[str]) -> State:
        return self._state_called(columns[4])


class Lsf(System):
    job_class = LSFJob
    accepted = r"Job <(\d+)>"
    directives = ("-o /dev/null",)
    script_on_stdin = True  # only then does bsub read the directives
    phases: ClassVar = {"RUN": Phase.RUNNING} | dict.fromkeys(("DONE", "EXIT", "ZOMBI"), Phase.ENDED)

    def options(self, profile: Profile, workers: int) -> dict[str, Any]:
        hours, minutes = divmod(-(-profile.walltime // 60), 60)
        return {"project": profile.account, "walltime": f"{hours}:{minutes:02}"}  # LSFJob quotes the project

    def listing_command(self) -> list[str]:
        return ["bjobs", "-a", "-noheader", "-o", "jobid stat"]

    def state(self, columns: list[str]) -> State:
        return self._state_called(columns[1])


SYSTEMS: dict[str, System] = {"slurm": Slurm(), "pbs": Pbs(), "sge": Sge(), "lsf": Lsf()}


def _quoted(name: str | None) -> str | None:
    return name and shlex.quote(name)


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
