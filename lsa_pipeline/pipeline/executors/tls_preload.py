"""Importing this module keeps one broken TLS connection from closing the process's other connections.

When a TLS operation fails with an operating system error, such as a broken pipe, CPython 3.14 leaves that
error in OpenSSL's queue, which belongs to the thread. Each later read that would block then raises it again,
on any connection of the event loop. A scheduler would thus drop its workers when one peer disconnects.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import wraps

from tornado.iostream import SSLIOStream

_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _clear_errors_after[**P, R](operation: Callable[P, R]) -> Callable[P, R]:
    @wraps(operation)
    def run_and_clear(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return operation(*arguments, **keywords)
        finally:
            # `ssl` has no function that clears the queue, but a rejected cipher list does.
            with suppress(ssl.SSLError):
                _CONTEXT.set_ciphers("")

    return run_and_clear


# Tornado closes a stream after any failed read, write or handshake, on the same thread.
SSLIOStream.close_fd = _clear_errors_after(SSLIOStream.close_fd)  # type: ignore[method-assign]
