"""The worker's two sockets. The main thread receives; any thread may send, under a lock."""

import itertools
import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import msgspec
import zmq

from reconciler import wire

M = TypeVar("M")

MAX_UNSENT = 64
CHECK_PARENT_MS = 5000


class Link:
    def __init__(self, boot: wire.Boot) -> None:
        self._id = boot.id
        self._parent = boot.parent
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._inbound = self._context.socket(zmq.PULL)
        self._inbound.setsockopt(zmq.RCVTIMEO, CHECK_PARENT_MS)
        self._inbound.bind(wire.address_to(boot.directory, boot.id))
        self._outbound = self._context.socket(zmq.PUSH)
        self._outbound.setsockopt(zmq.SNDHWM, 0)
        self._outbound.setsockopt(zmq.SNDTIMEO, CHECK_PARENT_MS)
        self._outbound.bind(wire.address_from(boot.directory, boot.id))
        self._taken = self._receipted = 0  # Bytes.
        # Messages leave in the order in which they were queued, whichever thread flushes. So the
        # report of a write always reaches the dispatcher before that run's next question.
        self._unsent: deque[msgspec.Raw] = deque()
        self._sending = threading.Lock()
        self._question_ids = itertools.count(1)
        self._asking: dict[int, Callable[[wire.Answer], object]] = {}
        self._partial: dict[int, list[wire.Answer]] = {}
        self._early: list[wire.ToWorker] = []  # Received during `wait_for`, and not yet handled.

    def receive(self) -> list[wire.ToWorker]:
        if self._early:
            messages, self._early = self._early, []
            return messages
        frame = self._receive_frame()
        self._taken += len(frame)
        if self._taken - self._receipted >= wire.RECEIPT_BYTES:
            self._receipted = self._taken
            self.send(wire.Receipt(self._taken))
        return wire.decode_for_worker(frame)

    def _receive_frame(self) -> bytes:
        while True:
            try:
                return self._inbound.recv()
            except zmq.Again:
                self._end_if_orphaned()

    def _send_frame(self, frame: bytes) -> None:
        """It waits only while the dispatcher is not connected."""
        while True:
            try:
                self._outbound.send(frame)
                return
            except zmq.Again:
                self._end_if_orphaned()

    def _end_if_orphaned(self) -> None:
        """The watchdog kills us when the dispatcher dies, unless both died together."""
        if os.getppid() != self._parent:
            os.killpg(0, signal.SIGKILL)

    def wait_for(self, kind: type[M]) -> M | None:
        """Before serving: the next message of that kind, or None on being told to exit."""
        others: list[wire.ToWorker] = []
        while True:
            messages = self.receive()
            for position, message in enumerate(messages):
                if isinstance(message, kind):
                    self._early = others + messages[position + 1 :]
                    return message
                if isinstance(message, wire.Exit):
                    return None
                others.append(message)

    def post(self, message: wire.ToDispatcher) -> None:
        """Queue a message to travel with the next that is sent."""
        self._queue(message)
        if len(self._unsent) >= MAX_UNSENT:
            self.flush()

    def send(self, message: wire.ToDispatcher) -> None:
        self._queue(message)
        self.flush()

    def _queue(self, message: wire.ToDispatcher) -> None:
        # Encoded now, so that a bad one fails its sender and not the whole frame.
        self._unsent.append(msgspec.Raw(wire.encode(message)))

    def flush(self) -> None:
        with self._sending:
            messages: list[object] = [self._unsent.popleft() for _ in range(len(self._unsent))]
            if messages and not self._outbound.closed:
                self._send_frame(wire.encode((self._id, messages)))

    def count_request(self, method: str, status: int) -> None:
        self.post(wire.Requested(method, status))

    def ask(self, run: int, question: wire.Question, then: Callable[[wire.Answer], object]) -> None:
        """`then` is called on the main thread."""
        number = next(self._question_ids)
        self._asking[number] = then
        self.send(wire.Ask(number, run, question))

    def ask_and_wait(self, run: int, question: wire.Question) -> wire.Answer:
        answers: list[wire.Answer] = []
        answered = threading.Lock()
        answered.acquire()

        def deliver(answer: wire.Answer) -> None:
            answers.append(answer)
            answered.release()

        self.ask(run, question, deliver)
        answered.acquire()
        return answers[0]

    def answered(self, answer: wire.Answer) -> None:
        if answer.more:
            self._partial.setdefault(answer.id, []).append(answer)
            return
        if parts := self._partial.pop(answer.id, None):
            answer.entries = [entry for part in (*parts, answer) for entry in part.entries]
        self._asking.pop(answer.id)(answer)

    def close(self) -> None:
        self.flush()
        with self._sending:
            self._inbound.close()
            self._outbound.close(linger=200)
        self._context.term()
