"""The dispatcher's ZeroMQ sockets: one that all workers push to, and one to each of them."""

import asyncio
from collections.abc import Callable
from typing import cast

import zmq

from reconciler import wire
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.turns import Turns

FRAMES_PER_TURN = 64

_DONTWAIT = int(zmq.DONTWAIT)
_EVENTS = int(zmq.EVENTS)
_POLLIN = int(zmq.POLLIN)


class Channel:
    def __init__(
        self,
        directory: str,
        turns: Turns,
        received: Callable[[int, list[wire.ToDispatcher]], None],
        drained: Callable[[], None],
    ) -> None:
        self._directory = directory
        self._received = received
        self._drained = drained
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._inbound = self._context.socket(zmq.PULL)
        self._inbound.bind(wire.dispatcher_address(directory))
        self._outbound: dict[int, zmq.Socket[bytes]] = {}
        self._unsent: dict[int, list[wire.ToWorker]] = {}
        self._loop = asyncio.get_running_loop()
        self._descriptor = self._inbound.fileno()
        self._loop.add_reader(self._descriptor, self.read)
        self._loop.call_soon(self.read)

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

    def read(self) -> None:
        """The descriptor signals edges, so read until nothing is left or come back unasked."""
        if self._inbound.closed:
            return
        for _ in range(FRAMES_PER_TURN):
            if not cast(int, self._inbound.get(_EVENTS)) & _POLLIN:
                break
            try:
                worker, messages = wire.decode_for_dispatcher(self._inbound.recv(_DONTWAIT))
            except wire.UNDECODABLE as error:
                log.error("A frame from a worker cannot be decoded, and is dropped: %s", error)
            else:
                self._received(worker, messages)
        else:
            self._loop.call_soon(self.read)
        self._drained()

    def close(self) -> None:
        self._loop.remove_reader(self._descriptor)
        self._outbound, self._unsent = {}, {}
        self._context.destroy()
