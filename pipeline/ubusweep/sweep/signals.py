"""Signals that ask the driver to stop, made to unwind it so that it leaves no jobs behind."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import FrameType

_STOPS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


class Terminated(KeyboardInterrupt):
    """The driver was sent SIGTERM, or lost its terminal."""


def unwinding_on_termination() -> AbstractContextManager[None]:
    def unwind(number: int, frame: FrameType | None) -> None:
        raise Terminated(signal.Signals(number).name)

    # nohup ignores SIGHUP, and must stay in force.
    hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL else []
    return _handling([signal.SIGTERM, *hangup], unwind)


@contextmanager
def exiting_when_stopped() -> Iterator[None]:
    """For a command: one line, and the shell's status for the signal, in place of a traceback."""
    try:
        with unwinding_on_termination():
            yield
    except KeyboardInterrupt as stop:
        number = signal.Signals[str(stop)] if isinstance(stop, Terminated) else signal.SIGINT
        with suppress(OSError):  # the terminal may have gone
            print(f"ubusweep: stopped by {number.name}. The same command resumes.", file=sys.stderr)
        sys.exit(128 + number)


@contextmanager
def deferring_stops() -> Iterator[Callable[[], bool]]:
    """Gives a test of whether a signal has asked to stop. The stop is raised on leaving, or at a second one.

    Raised at any moment, it could be lost in Numba's compiler, or come out of a kernel as another error.
    """
    handlers = {int(number): handler for number in _STOPS if callable(handler := signal.getsignal(number))}
    stops: list[BaseException] = []

    def defer(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as stop:
            stops.append(stop)
            if len(stops) > 1:
                raise

    try:
        with _handling(handlers, defer):
            yield lambda: bool(stops)
    finally:
        if stops:
            raise stops[0]


@contextmanager
def uninterrupted_cleanup() -> Iterator[ExitStack]:
    """An `ExitStack` whose unwinding is not cut short by a second Ctrl-C."""
    stack = ExitStack()
    try:
        yield stack
    finally:
        with _handling(_STOPS, lambda number, frame: None):
            stack.close()


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                restore.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield
