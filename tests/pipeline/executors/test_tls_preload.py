"""A broken TLS connection does not affect the thread's other connections."""

import asyncio
import socket

import pytest
from distributed.security import Security
from tornado.iostream import IOStream, StreamClosedError

from lsa_pipeline.pipeline.executors import tls_preload  # noqa: F401


def test_a_broken_pipe_leaves_other_connections_open():
    security = Security.temporary()

    def connect_streams():
        server, client = map(IOStream, socket.socketpair())
        return asyncio.gather(
            server.start_tls(True, security.get_listen_args("scheduler")["ssl_context"]),
            client.start_tls(False, security.get_connection_args("client")["ssl_context"]),
        )

    async def exchange_after_failure():
        (server, client), (broken_server, broken_client) = await connect_streams(), await connect_streams()
        broken_client.close()
        with pytest.raises(StreamClosedError):
            await broken_server.write(b"lost")
        reply = server.read_bytes(2)
        await client.write(b"ok")
        assert await reply == b"ok"
        server.close()
        client.close()

    asyncio.run(exchange_after_failure())
