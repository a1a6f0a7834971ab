"""Stepping the copies of a slow environment in several processes at once.

A lane is given its process when it first opens, and is seeded the same wherever it lives, so the
number of processes never changes a result. Workers start only once steps have proved slow enough
to repay the messages. If the environment cannot be rebuilt in a worker, all lanes stay here.
"""

from __future__ import annotations

import signal
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from time import perf_counter
from typing import Any

from shortmem.errors import ShortmemError
from shortmem.sources.environment.interface import SpacesInterface
from shortmem.sources.environment.lanes import Copies

SECONDS_PER_PROCESS = 9e-6  # a step must take this long for each process that shares the lanes
MOST_PROCESSES = 8
TIMED_STEPS = 40
WAKEFUL = 0.005  # seconds
PATIENCE = 2.0  # seconds that a worker gets to close its environments


class Workers:
    """The processes that the streams of one source share."""

    def __init__(self, make: Callable[[], Any], jobs: int) -> None:
        self.make = make
        self.connections: list[Any] = []
        self.dropped: list[list[int]] = []  # for each worker, the streams that it may close
        self.keys = count()
        self.undecided = jobs > 1
        self._jobs = jobs
        self._processes: list[Any] = []
        self._timings: list[float] = []

    def note(self, seconds: float, steps: int) -> None:
        """Take in the time of some steps, and start the workers if it is due."""
        self._timings += [seconds / steps] * steps
        if len(self._timings) >= TIMED_STEPS:
            self.undecided = False
            usual = sorted(self._timings)[len(self._timings) // 4]
            wanted = min(int(usual / SECONDS_PER_PROCESS), self._jobs, MOST_PROCESSES)
            if wanted > 1:
                self._start(wanted - 1)

    def _start(self, count: int) -> None:
        from gymnasium.vector.utils import CloudpickleWrapper
        from joblib.externals.loky.backend import get_context

        # Unlike a fork this is safe beside threads, and unlike a spawn it does not rerun a script.
        context = get_context("loky")
        try:
            for _ in range(count):
                ours, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs,), daemon=True)
                process.start()
                theirs.close()
                self._processes.append(process)
                self.connections.append(ours)
                self.dropped.append([])
                ours.send(CloudpickleWrapper(self.make))
            for connection in self.connections:
                connection.recv()
        except Exception:
            self.close()

    def close(self) -> None:
        while self.connections:
            self.connections.pop().close()
        while self._processes:
            process = self._processes.pop()
            process.join(PATIENCE)
            if process.is_alive():
                process.terminate()


class SharedCopies(Copies):
    """Copies, of which the workers hold a share."""

    def __init__(self, interface: SpacesInterface, count: int, workers: Workers) -> None:
        super().__init__(interface, count, workers.make)
        self._workers = workers
        self._key = next(workers.keys)
        self._homes: dict[int, int] = {}  # each lane's worker, counted from 1; 0 is this process

    def begin(self, lanes: list[int], seeds: list[int | None]) -> None:
        for lane in lanes:
            if lane not in self._homes:
                homes = list(self._homes.values())
                self._homes[lane] = home = min(
                    range(1 + len(self._workers.connections)), key=homes.count
                )
                if home and home not in homes:
                    self._exchange({home: ("open", self.interface, self.count)}, lambda: None)
        self._share("begin", super().begin, lanes, seeds)

    def step(self, lanes: list[int], actions: list[int]) -> None:
        if not self._workers.undecided:
            self._share("step", super().step, lanes, actions)
            return
        started = perf_counter()
        super().step(lanes, actions)
        self._workers.note(perf_counter() - started, len(lanes))

    def close(self) -> None:
        super().close()
        for dropped in self._workers.dropped:  # This may run at any moment, so it sends nothing.
            dropped.append(self._key)

    def _share(self, verb: str, local: Callable[..., None], lanes: list[int], inputs: Any) -> None:
        if not self._workers.connections:
            local(lanes, inputs)
            return
        shares: dict[int, tuple[list[int], list[Any]]] = {0: ([], [])}
        for lane, given in zip(lanes, inputs, strict=True):
            own_lanes, own_inputs = shares.setdefault(self._homes[lane], ([], []))
            own_lanes.append(lane)
            own_inputs.append(given)
        requests = {home: (verb, *share) for home, share in shares.items() if home}
        for home, reply in self._exchange(requests, lambda: local(*shares[0])).items():
            own = shares[home][0]
            self.observations[own], self.rewards[own] = reply[:2]
            self.terminated[own], self.truncated[own] = reply[2:4]
            if reply[4] is not None or self.allowed is not None:
                for k, lane in enumerate(own):
                    self.note_mask(lane, None if reply[4] is None else reply[4][k])

    def _exchange(self, requests: dict[int, Any], meanwhile: Callable[[], None]) -> dict[int, Any]:
        connections = self._workers.connections
        for home, request in requests.items():
            dropped = self._workers.dropped[home - 1]
            connections[home - 1].send((self._key, [dropped.pop() for _ in dropped[:]], *request))
        try:
            meanwhile()
        finally:
            try:
                replies = {home: _receive(connections[home - 1]) for home in requests}
            except (EOFError, OSError) as error:
                raise RuntimeError("the process that ran some of its copies has died") from error
        for reply in replies.values():
            if isinstance(reply, Exception):
                raise reply
        return replies


def _receive(connection: Any) -> Any:
    """Stay awake for a moment first. Linux tends to wake a sleeper on the core of whoever woke it,
    and the two would then take turns there."""
    until = perf_counter() + WAKEFUL
    while not connection.poll() and perf_counter() < until:
        pass
    return connection.recv()


def _serve(connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The main process decides when to stop.
    streams: dict[int, Copies] = {}
    # A worker that cannot make the environment just leaves, which tells the main process so.
    with suppress(Exception):
        make = connection.recv().fn
        make().close()
        connection.send(None)
        while True:
            key, dropped, verb, *arguments = _receive(connection)
            for old in dropped:
                if old in streams:
                    streams.pop(old).close()
            if verb == "open":
                streams[key] = Copies(arguments[0], arguments[1], make)
            connection.send(None if verb == "open" else _answer(streams[key], verb, *arguments))
    for copies in streams.values():
        copies.close()


def _answer(copies: Copies, verb: str, lanes: list[int], inputs: list[Any]) -> Any:
    try:
        getattr(copies, verb)(lanes, inputs)
    except ShortmemError as error:
        return error
    except Exception as error:  # Its own class might not survive the trip.
        return RuntimeError(f"{type(error).__name__}: {error}")
    # Lists travel faster than short arrays.
    outcomes = (
        each[lanes].tolist() for each in (copies.rewards, copies.terminated, copies.truncated)
    )
    allowed = None if copies.allowed is None else copies.allowed[lanes]
    return copies.observations[lanes], *outcomes, allowed
