"""Drivers and probes shared by the cluster tests."""

import json
import os
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from slurm_fixture import wait_for
from ubusweep.sweep.clusters.keys import new_key

HOSTILE = "a b; touch pwned $(touch pwned) `touch pwned` 'c' \"d\" %j \\ & é\n#SBATCH --bogus"

BUSY_DRIVER = """
import json, os, sys, time
from pathlib import Path
from ubusweep.sweep.clusters import Placement, connect

def busy(index):
    import ctypes
    Path(f"busy-{os.getpid()}").touch()
    ctypes.CDLL(None).sleep(600)  # outside the GIL, like a kernel

try:
    with connect(Placement(**json.loads(sys.argv[1])), 2, Path("work")) as pool:
        futures = pool.client.map(busy, range(2))
        Path("submitted").touch()
        while True:
            pool.check()
            time.sleep(0.1)
except KeyboardInterrupt as stop:
    print(type(stop).__name__)
"""


@contextmanager
def busy_driver(folder, launcher=(), **placement):
    """A driver process that gives two endless tasks to its workers."""
    command = [*launcher, sys.executable, "-c", BUSY_DRIVER, json.dumps(placement, default=str)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes) as driver:
        try:
            wait_for(lambda: (folder / "submitted").exists() or driver.poll() is not None)
            assert driver.returncode is None, driver.stderr.read()
            yield driver
        finally:
            driver.kill()


def busy_workers(folder):
    """The two processes that run the busy driver's tasks, and their parents."""
    wait_for(lambda: len(list(folder.glob("busy-*"))) == 2)
    workers = [psutil.Process(int(path.name.removeprefix("busy-"))) for path in folder.glob("busy-*")]
    return [*workers, *(worker.parent() for worker in workers)]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_gone(processes):
    wait_for(lambda: not any(map(alive, processes)), seconds=20)


def checked(pool, condition):
    """Wait as a sweep does."""
    return wait_for(lambda: pool.check() or condition())


def result(pool, function, *args):
    future = pool.client.submit(function, *args, pure=False)
    checked(pool, future.done)
    return future.result()


def listening(processes):
    return {
        f"{port.laddr.ip}:{port.laddr.port}"
        for process in processes
        for port in process.net_connections()
        if port.status == psutil.CONN_LISTEN
    }


def greeting(address, folder, key):
    """What our server at `address` says over TLS to the holder of `key`, a (certificate, key) or None.

    Dask speaks first, and only after the handshake. The server is trusted, so a refusal is its own.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key:
        (folder / "offered.pem").write_text("".join(key))
        context.load_cert_chain(folder / "offered.pem")
    with suppress(ssl.SSLError, ConnectionError), context.wrap_socket(_dial(address)) as connection:
        return connection.recv(100)
    return b""


def assert_admits_only(key, address, folder):
    assert greeting(address, folder, key)
    assert not greeting(address, folder, None)
    assert not greeting(address, folder, new_key())
    with _dial(address) as plain, suppress(ConnectionError):
        plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert plain.recv(100)[:1] in (b"", b"\x15")  # closed, or a TLS alert


def assert_private(pool, work_folder, scratch):
    """Each process of a started cluster has one port, on loopback, that opens only to the run's key."""
    (run,) = work_folder.iterdir()
    key = (run / "certificate.pem").read_text(), (run / "key.pem").read_text()
    assert stat.S_IMODE(run.stat().st_mode) == 0o700
    assert stat.S_IMODE((run / "key.pem").stat().st_mode) == 0o600
    pids = pool.client.run(os.getpid)
    workers = [psutil.Process(pid) for pid in pids.values()]
    processes = [psutil.Process(), *workers, *(worker.parent() for worker in workers)]
    addresses = {address.removeprefix("tls://") for address in [pool.client.scheduler.address, *pids]}
    assert listening(processes) == addresses
    for address in addresses:
        assert address.startswith("127.0.0.1:")
        assert_admits_only(key, address, scratch)
    secret = key[1].splitlines()[1]
    assert not any(secret in f"{process.cmdline()} {process.environ()}" for process in processes)
    assert [path.name for path in run.iterdir() if path.is_file() and secret in path.read_text()] == [
        "key.pem"
    ]


def _dial(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=30)
