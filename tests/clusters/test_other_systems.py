"""PBS, SGE and LSF, against stand-ins for their commands that answer in the documented formats."""

import os
import subprocess

import pytest

from clusters.helpers import HOSTILE
from slurm_fixture import write_profile
from ubusweep.errors import WorkError
from ubusweep.sweep.clusters.batch import BatchLauncher
from ubusweep.sweep.clusters.keeper import Phase
from ubusweep.sweep.clusters.profile import load_profile
from ubusweep.sweep.clusters.run_folder import RunFolder

COMMANDS = {
    "pbs": ("qsub", "qstat", "qdel"),
    "sge": ("qsub", "qstat", "qdel"),
    "lsf": ("bsub", "bjobs", "bkill"),
}
ACCEPTED = {
    "pbs": "41.head2.example",
    "sge": 'Your job 41 ("ubusweep") has been submitted',
    "lsf": "Job <41> is submitted to queue <debug>.",
}
LISTING = {
    "pbs": """
head2:
                                                            Req'd  Req'd   Elap
Job ID          Username Queue    Jobname    SessID NDS TSK Memory Time  S Time
--------------- -------- -------- ---------- ------ --- --- ------ ----- - -----
41.head2        ada      debug    ubusweep     2213   1   2    2gb 01:00 R 00:01
42.head2        ada      debug    ubusweep      --    1   2    2gb 01:00 Q   --
""",
    "sge": """
job-ID  prior   name       user         state submit/start at     queue          slots ja-task-ID
-------------------------------------------------------------------------------------------------
     41 0.55500 ubusweep   ada          r     01/02/2025 10:00:00 debug@node1        2
     42 0.00000 ubusweep   ada          qw    01/02/2025 10:00:01                    2
""",
    "lsf": "41 RUN\n42 PEND\n",
}
DIRECTIVES = {
    "pbs": [
        "#PBS -q debug",
        "#PBS -A 'a b'",
        "#PBS -l select=1:ncpus=2:mem=1908MB",
        "#PBS -l walltime=25:00:30",
    ],
    "sge": ["#$ -q debug", "#$ -P 'a b'", "#$ -pe smp 2", "#$ -l mem_free=1000000000", "#$ -l h_rt=25:00:30"],
    "lsf": ["#BSUB -q debug", '#BSUB -P "a b"', "#BSUB -n 2", "#BSUB -W 25:01"],
}


@pytest.fixture(params=COMMANDS)
def system(request):
    return request.param


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Installs a command that records what it is given, and then answers."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def install(name, answer, status=0):
        command = tmp_path / "bin" / name
        command.with_suffix(".answer").write_text(answer)
        record = 'if [ -f "$1" ]; then cat "$1"; else cat; printf %s "$*"; fi >"$0.given"'
        command.write_text(f'#!/bin/sh\n{record}\ncat "$0.answer" >&{2 if status else 1}\nexit {status}\n')
        command.chmod(0o755)
        return command.with_suffix(".given")

    return install


def launcher_for(folder, system, **keys):
    (folder / HOSTILE).mkdir()
    profile = write_profile(folder, system, cores=2, account="a b", walltime="1-01:00:30", **keys)
    return BatchLauncher(load_profile(profile), RunFolder(folder / HOSTILE))


def test_jobs_are_submitted_listed_and_cancelled(tmp_path, system, stand_in):
    launcher, (submit, show, cancel) = launcher_for(tmp_path, system), COMMANDS[system]
    script = stand_in(submit, f"2025 allocations end in 30 days\n{ACCEPTED[system]}\n")
    assert launcher.submit("job-1", 2) == "41"
    assert set(DIRECTIVES[system]) <= set(script.read_text().splitlines())
    stand_in(show, LISTING[system])
    phases = {job: state.phase for job, state in launcher.states().items()}
    assert phases == {"41": Phase.RUNNING, "42": Phase.QUEUED}
    cancelled = stand_in(cancel, "")
    launcher.cancel(["41", "42"])
    assert cancelled.read_text() == "41 42"


def test_a_refusal_is_passed_on(tmp_path, system, stand_in):
    stand_in(COMMANDS[system][0], "No such queue", status=1)
    with pytest.raises(WorkError, match="No such queue"):
        launcher_for(tmp_path, system).submit("job-1", 2)


def test_a_missing_command_is_named(tmp_path, system, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WorkError, match=f"cannot run {COMMANDS[system][0]}"):
        launcher_for(tmp_path, system).submit("job-1", 2)


def test_paths_reach_the_program_as_text(tmp_path, system):
    launcher = launcher_for(tmp_path, system, python="echo")
    script = launcher.script("job-1", 2)
    assert "\n#SBATCH" not in script
    subprocess.run(["bash", "-c", script], cwd=tmp_path, check=True)
    assert launcher.folder.log("job-1").read_text().endswith(f" {tmp_path / HOSTILE} job-1 2\n")
    assert not list(tmp_path.rglob("pwned"))


def test_directives_can_be_left_out_and_added(tmp_path):
    launcher = launcher_for(tmp_path, "sge", omit_directives=["mem_free", "h_rt"], directives=["-l h_rt=5"])
    requests = [line for line in launcher.script("job-1", 2).splitlines() if line.startswith("#$ -l")]
    assert requests == ["#$ -l h_rt=5"]
