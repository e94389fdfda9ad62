"""Stopping a command promptly, and in good order, on SIGTERM or Ctrl-C."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Terminated(BaseException):
    """SIGTERM, raised so that a run cleans up as it does for Ctrl-C."""


def _terminate(number: int, frame: object) -> None:
    raise Terminated


@contextmanager
def raising_on_signals() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM, and have the main thread notice any signal at once.

    Only that thread runs handlers. A signal that lands on another would leave it asleep, in a
    wait that lasts until some task ends.
    """
    with ExitStack() as undo:
        undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _terminate))
        if hasattr(signal, "pthread_kill"):  # On Windows, Dask's waits wake by themselves.
            arrived, sender = map(undo.enter_context, socket.socketpair())
            sender.setblocking(False)
            waker = threading.Thread(target=_wake, args=(threading.get_ident(), arrived))
            waker.start()
            undo.callback(waker.join)
            undo.callback(sender.shutdown, socket.SHUT_WR)
            nudge = signal.signal(signal.SIGURG, lambda *_: None)
            undo.callback(signal.signal, signal.SIGURG, nudge)
            undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sender.fileno()))
        yield


def _wake(thread: int, arrived: socket.socket) -> None:
    """Interrupt a thread's wait with a harmless signal, each time another signal arrives."""
    while number := arrived.recv(1):
        if number[0] != signal.SIGURG:
            signal.pthread_kill(thread, signal.SIGURG)
