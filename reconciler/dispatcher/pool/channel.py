"""The dispatcher's ZeroMQ sockets: one that all workers push to, and one to each of them.

The workers listen and we connect. ZeroMQ aborts a process that has no file descriptor left to
accept a connection, whereas it repeats an attempt to connect.
"""

import asyncio
import contextlib
import os
from collections.abc import Callable

import zmq

from reconciler import wire
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.outbox import Outbox
from reconciler.dispatcher.turns import Turns

MESSAGES_PER_STEP = 64
BYTES_PER_MESSAGE = 2**14  # A frame counts as one more message for each of these.
DRAIN_SECONDS = 1
RECONNECT_MS = 5  # A new worker waits up to twice this long for us.

_DONTWAIT = int(zmq.DONTWAIT)


class Channel:
    """Sends each worker its messages in batches, and reads theirs within the loop's budget."""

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
        self._context.setsockopt(zmq.RECONNECT_IVL, RECONNECT_MS)
        self._inbound = self._context.socket(zmq.PULL)
        # For a poll that does not wait, which is cheaper than pyzmq's reading of an option.
        self._readable = [(self._inbound, int(zmq.POLLIN))]
        self._outbound: dict[int, tuple[zmq.Socket[bytes], Outbox]] = {}
        self._to_flush: set[int] = set()
        self._loop = asyncio.get_running_loop()
        self._descriptor = self._inbound.fileno()
        self._loop.add_reader(self._descriptor, self._read)
        self._loop.call_soon(self._read)

    def connect(self, worker: int) -> None:
        """It need not listen yet. Raises OSError, and then holds nothing."""
        try:
            socket = self._context.socket(zmq.PUSH)
        except zmq.ZMQError as error:
            raise OSError(error.errno, error.strerror) from None
        self._outbound[worker] = socket, Outbox()
        socket.setsockopt(zmq.SNDHWM, 0)  # The outbox bounds what is in flight.
        socket.connect(wire.address_to(self._directory, worker))
        self._inbound.connect(wire.address_from(self._directory, worker))
        self._loop.call_soon(self._read)  # Any use of that socket may swallow its signal.

    def disconnect(self, worker: int) -> None:
        self._to_flush.discard(worker)
        self._outbound.pop(worker)[0].close()
        self._inbound.disconnect(wire.address_from(self._directory, worker))
        self._loop.call_soon(self._read)
        for address in (wire.address_to, wire.address_from):
            with contextlib.suppress(OSError):
                os.unlink(address(self._directory, worker).removeprefix("ipc://"))

    def post(self, worker: int, message: wire.ToWorker) -> None:
        """Queue a message for the next `flush`. One for a worker that is gone is dropped."""
        if outbound := self._outbound.get(worker):
            outbound[1].add(message)
            self._to_flush.add(worker)

    def note(self, worker: int, receipt: wire.Receipt) -> None:
        """The next `flush` sends what there is room for now."""
        self._outbound[worker][1].note(receipt)
        self._to_flush.add(worker)

    def flush(self) -> None:
        while self._to_flush:
            socket, outbox = self._outbound[self._to_flush.pop()]
            while frame := outbox.next_frame():
                socket.send(frame, _DONTWAIT)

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
        if self._inbound.closed:
            return False
        left = MESSAGES_PER_STEP
        while left > 0 and zmq.zmq_poll(self._readable, 0):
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
        self._outbound, self._to_flush = {}, set()
        self._context.destroy()
