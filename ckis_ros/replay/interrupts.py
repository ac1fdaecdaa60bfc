"""Makes sure that Ctrl-C stops a run.

A KeyboardInterrupt can get lost on its way up: Numba turns one into a SystemError or a TypingError, Python
ignores one in a finalizer, and a user's adapter may catch it. So the signal is also noted, and raised again.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_noted: list[int] = []


def _note(number: int, _: Any) -> None:
    _noted.append(number)


def _note_and_raise(number: int, _: Any) -> None:
    _noted.append(number)
    raise KeyboardInterrupt


def stop_if_interrupted() -> None:
    """Raise KeyboardInterrupt if one was lost within `interruptible`."""
    if _noted:
        raise KeyboardInterrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends in KeyboardInterrupt if Python raises one for a signal, whatever becomes of that one."""
    with _handled_by(_note_and_raise, in_place_of=(signal.default_int_handler,)):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a step that must not stop half-way. It doesn't start after Ctrl-C, and holds one until its end."""
    with _handled_by(_note, in_place_of=(signal.default_int_handler, _note_and_raise)):
        stop_if_interrupted()
        yield


@contextmanager
def _handled_by(handler: Callable[[int, Any], None], in_place_of: tuple[Any, ...]) -> Iterator[None]:
    """Leaves alone a handler of the calling program's, and signals that are ignored."""
    previous = {}
    if threading.current_thread() is threading.main_thread():  # No other gets signals.
        current = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        previous = {number: one for number, one in current.items() if one in in_place_of}
    try:
        for number in previous:
            signal.signal(number, handler)
        yield
    finally:
        for number, one in previous.items():
            signal.signal(number, one)
        if _noted:
            if signal.default_int_handler in previous.values():  # The outermost use.
                _noted.clear()
            raise KeyboardInterrupt from None
