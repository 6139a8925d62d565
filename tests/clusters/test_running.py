import json

import dask
import pytest
from distributed import Client, LocalCluster
from tornado.iostream import IOStream

from clusters.helpers import checked, result
from slurm_fixture import wait_for
from ubusweep.errors import InputError, WorkError
from ubusweep.sweep.clusters import Placement, connect, running, settings
from ubusweep.sweep.clusters.keys import new_key


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A user's own cluster, with TLS from Dask's configuration."""
    monkeypatch.setattr(running, "RECOUNT_SECONDS", 0)
    loopback = {"host": "127.0.0.1", "protocol": "tls", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(settings.tls(*new_key()) | {"distributed.comm.timeouts.connect": "2s"}),
        LocalCluster(
            n_workers=1, threads_per_worker=2, memory_limit=8 * 10**9, processes=False, **loopback
        ) as own,
    ):
        (tmp_path / "scheduler.json").write_text(json.dumps({"address": own.scheduler_address}))
        yield own


def test_a_users_client_is_followed_and_left_running(cluster, tmp_path):
    with Client(cluster) as client:
        placement = Placement(client=client)
        assert (placement.slots, placement.memory_per_worker) == (2, 4 * 10**9)
        with connect(placement, 3, tmp_path) as pool:
            assert (pool.client, pool.slots) == (client, 2)
            cluster.scale(2)
            checked(pool, lambda: pool.slots == 3)
        assert client.submit(abs, -1).result() == 1
    with pytest.raises(InputError, match="client is closed"):
        Placement(client=client)


def test_a_scheduler_file_leads_to_a_cluster_that_is_left_running(cluster, tmp_path):
    for _ in range(2):
        with connect(Placement(scheduler_file=tmp_path / "scheduler.json"), 9, tmp_path) as pool:
            assert (pool.slots, result(pool, abs, -1)) == (2, 1)
        assert pool.client.status == "closed"


def test_a_scheduler_that_goes_or_has_gone_is_an_error(cluster, tmp_path):
    placement = Placement(scheduler_file=tmp_path / "scheduler.json")
    with connect(placement, 1, tmp_path) as pool:
        cluster.close()
        with pytest.raises(WorkError, match="scheduler was lost"):
            checked(pool, lambda: False)
    with pytest.raises(WorkError, match="cannot connect to the scheduler"), connect(placement, 1, tmp_path):
        pass


@pytest.mark.parametrize("link", ["requests", "reports"])
def test_so_is_one_that_goes_just_before_a_tls_handshake(cluster, tmp_path, monkeypatch, link):
    start_tls, attempts = IOStream.start_tls, []

    def too_late(stream, *arguments, **options):
        attempts.append(stream.close())
        return start_tls(stream, *arguments, **options)

    async def cut(client):
        requests, reports = client.rpc.available[client.scheduler.addr], client.scheduler_comm.comm
        for comm in list(requests) if link == "requests" else [reports]:
            comm.abort()

    with connect(Placement(scheduler_file=tmp_path / "scheduler.json"), 1, tmp_path) as pool:
        monkeypatch.setattr(IOStream, "start_tls", too_late)
        pool.client.sync(cut, pool.client)
        wait_for(lambda: link == "requests" or attempts)  # the client reconnects for reports by itself
        with pytest.raises(WorkError, match="scheduler was lost"):
            pool.check()
    assert attempts
    assert pool.client.status == "closed"
