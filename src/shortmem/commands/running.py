"""What long-running commands share: a budget, progress reports and Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shortmem.learning import Budget
from shortmem.sources import UNLIMITED, Source

# Called now and then with the share of the work that is done, and the value so far if there is one.
Progress = Callable[[float, float | None], None]


def budget_for(
    source: Source,
    steps: int | None,
    episodes: int | None,
    seconds: float | None,
    method: object = None,
) -> Budget:
    """The user's budget, or else the source's default, which a method may lower."""
    if steps is None and episodes is None and seconds is None:
        steps = min(source.training_steps, getattr(method, "default_steps", UNLIMITED))
    return Budget(steps, episodes, seconds)


@contextmanager
def stopping_on_interrupt(stop: threading.Event) -> Iterator[None]:
    """Let the first Ctrl-C set `stop`, so that work ends in good order. A second one interrupts."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    ours = in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def on_interrupt(*_: object) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    if ours:
        signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    except BaseException:
        stop.set()  # Threads must not work on for a caller that has gone.
        raise
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
