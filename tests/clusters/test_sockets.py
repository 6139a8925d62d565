import select
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from ubusweep.sweep.clusters.keys import new_key
from ubusweep.sweep.clusters.sockets import isolate_failures


@pytest.fixture
def connect(tmp_path):
    """Makes both ends of a TLS connection on loopback."""
    isolate_failures()
    key = tmp_path / "key.pem"
    key.write_text("".join(new_key()))
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    server.load_cert_chain(key)
    client.load_verify_locations(key)
    client.check_hostname = False
    with ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as port, ThreadPoolExecutor() as pool:

        def connect():
            far = pool.submit(client.wrap_socket, socket.create_connection(port.getsockname()))
            near = server.wrap_socket(port.accept()[0], server_side=True)
            return stack.enter_context(near), stack.enter_context(far.result())

        yield connect


def write_to_the_dead(near, far):
    far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    far.close()
    select.select([near], [], [], 30)
    with pytest.raises(ConnectionError):
        near.send(b"lost")


def test_a_dead_peer_does_not_fail_a_read_from_another(connect):
    near, far = connect()
    write_to_the_dead(*connect())
    near.setblocking(False)
    with pytest.raises(ssl.SSLWantReadError):
        near.recv_into(bytearray(5))
    far.sendall(b"alive")
    near.settimeout(30)
    assert near.recv(5) == b"alive"


def test_a_dead_peer_does_not_fail_a_write_that_must_wait(connect):
    near, _ = connect()
    write_to_the_dead(*connect())
    near.setblocking(False)
    with pytest.raises(ssl.SSLWantWriteError):
        near.sendall(bytes(2**27))
