"""The rules for replacing jobs and for giving up, against a batch system that the test plays."""

import pytest

from ubusweep.errors import WorkError
from ubusweep.sweep.clusters.keeper import ATTEMPTS, Keeper, Phase, State, worker_name
from ubusweep.sweep.clusters.run_folder import RunFolder


class Queue:
    poll_interval, connect_timeout = 1, 100

    def __init__(self):
        self.jobs, self.submitted, self.down = {}, 0, False

    def submit(self, name, workers):
        self.submitted += 1
        self.jobs[name] = State(Phase.QUEUED)
        return name

    def states(self):
        if self.down:
            raise WorkError("the controller is down")
        return dict(self.jobs)

    def cancel(self, ids):
        for job in ids:
            self.jobs.pop(job, None)


@pytest.fixture
def keeper(tmp_path):
    keeper = Keeper(Queue(), [1, 1], RunFolder(tmp_path))
    keeper.review(0)
    return keeper


def move(keeper, seat, phase, now=0):
    keeper.launcher.jobs[keeper.seats[seat].id] = State(phase)
    keeper.review(now)


def join(keeper, seat):
    keeper.roster.add(f"address-{seat}", worker_name(keeper.seats[seat].name, "0"))
    move(keeper, seat, Phase.RUNNING)


def test_queued_jobs_may_wait_for_ever(keeper):
    for now in range(10):
        keeper.review(now * 1e6)
    assert keeper.launcher.submitted == 2


def test_jobs_that_worked_are_replaced_without_limit(keeper):
    for _ in range(20):
        join(keeper, 0)
        keeper.roster.remove("address-0")
        move(keeper, 0, Phase.ENDED)
    assert (keeper.launcher.submitted, len(keeper.launcher.jobs)) == (22, 2)


def test_a_requeued_job_gets_its_full_time_to_connect_again(keeper):
    move(keeper, 0, Phase.RUNNING, now=0)
    move(keeper, 0, Phase.QUEUED, now=50)
    move(keeper, 0, Phase.RUNNING, now=5000)
    keeper.review(5099)
    assert keeper.launcher.submitted == 2
    keeper.review(5101)
    assert (keeper.launcher.submitted, len(keeper.launcher.jobs)) == (3, 2)


def test_repeated_failure_is_reported_without_waiting_for_the_queue(keeper):
    for _ in range(ATTEMPTS - 1):
        move(keeper, 0, Phase.ENDED)
    with pytest.raises(WorkError, match="did not connect"):
        move(keeper, 0, Phase.ENDED)


def test_jobs_that_die_while_their_workers_join_are_not_replaced_for_ever(keeper):
    keeper.seats[:] = keeper.seats[:1]
    keeper.seats[0].workers = 2

    def half_start():
        join(keeper, 0)
        keeper.roster.remove("address-0")
        move(keeper, 0, Phase.ENDED)

    for _ in range(ATTEMPTS - 1):
        half_start()
    with pytest.raises(WorkError, match="did not connect"):
        half_start()


def test_one_bad_node_does_not_end_a_run_that_has_others(keeper):
    move(keeper, 1, Phase.RUNNING)
    for _ in range(ATTEMPTS):
        move(keeper, 0, Phase.ENDED)
    join(keeper, 1)
    assert keeper.launcher.submitted == ATTEMPTS + 1
    keeper.roster.remove("address-1")
    for _ in range(ATTEMPTS):
        move(keeper, 1, Phase.ENDED)
    with pytest.raises(WorkError, match="did not connect"):
        move(keeper, 1, Phase.ENDED)


def test_an_outage_of_the_batch_system_matters_only_without_workers(keeper):
    join(keeper, 0)
    keeper.launcher.down = True
    keeper.review(0)
    keeper.review(1e6)
    keeper.roster.remove("address-0")
    with pytest.raises(WorkError, match="the controller is down"):
        keeper.review(1e6)
