"""The dispatcher's ZeroMQ sockets: one that all workers push to, and one to each of them."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import cast

import zmq

from reconciler import wire
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.turns import Turns

MESSAGES_PER_STEP = 64
BYTES_PER_MESSAGE = 2**14  # A frame counts as one more message for each of these.
DRAIN_SECONDS = 1

_DONTWAIT = int(zmq.DONTWAIT)
_EVENTS = int(zmq.EVENTS)
_POLLIN = int(zmq.POLLIN)


class Channel:
    def __init__(
        self,
        directory: str,
        turns: Turns,
        received: Callable[[int, list[wire.ToDispatcher]], None],
        step: Callable[[], None],
    ) -> None:
        self._directory = directory
        self._received = received
        self._step = step
        self._turns = turns
        self._is_drained = asyncio.Event()
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._inbound = self._context.socket(zmq.PULL)
        self._inbound.bind(wire.dispatcher_address(directory))
        self._outbound: dict[int, zmq.Socket[bytes]] = {}
        self._unsent: dict[int, list[wire.ToWorker]] = {}
        self._loop = asyncio.get_running_loop()
        self._descriptor = self._inbound.fileno()
        self._loop.add_reader(self._descriptor, self._read)
        self._loop.call_soon(self._read)

    def connect(self, worker: int) -> None:
        socket = self._outbound[worker] = self._context.socket(zmq.PUSH)
        socket.setsockopt(zmq.SNDHWM, 0)  # Slots bound what is in flight, so nothing is dropped.
        socket.connect(wire.worker_address(self._directory, worker))

    def disconnect(self, worker: int) -> None:
        self._unsent.pop(worker, None)
        if socket := self._outbound.pop(worker, None):
            socket.close()

    def post(self, worker: int, message: wire.ToWorker) -> None:
        """Queue a message for the next `flush`. One for a worker that is gone is dropped."""
        if worker in self._outbound:
            self._unsent.setdefault(worker, []).append(message)

    def flush(self) -> None:
        while self._unsent:
            worker, messages = self._unsent.popitem()
            self._outbound[worker].send(wire.encode(messages), _DONTWAIT)

    def send(self, worker: int, message: wire.ToWorker) -> None:
        self.post(worker, message)
        self.flush()

    async def drained(self) -> None:
        """Wait until the messages that have arrived are handled, unless more keep coming."""
        self._read()
        if not self._is_drained.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(DRAIN_SECONDS):
                    await self._is_drained.wait()

    def _read(self) -> None:
        self._is_drained.clear()
        self._turns.take(self._read_some)

    def _read_some(self) -> bool:
        """The descriptor signals edges, so there is more to do until nothing is left."""
        left = MESSAGES_PER_STEP
        while left > 0 and cast(int, self._inbound.get(_EVENTS)) & _POLLIN:
            frame = self._inbound.recv(_DONTWAIT)
            try:
                worker, messages = wire.decode_for_dispatcher(frame)
            except wire.UNDECODABLE as error:
                log.error("A frame from a worker cannot be decoded, and is dropped: %s", error)
                left -= 1
            else:
                self._received(worker, messages)
                left -= len(messages) + len(frame) // BYTES_PER_MESSAGE
        if left < MESSAGES_PER_STEP:
            self._step()
        if left > 0:
            self._is_drained.set()
        return left <= 0

    def close(self) -> None:
        self._loop.remove_reader(self._descriptor)
        self._outbound, self._unsent = {}, {}
        self._context.destroy()
